"""A policy's memory, an LSTM. A state is its hidden half and then its cell half, as in ML-Agents."""

from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from brainyard.nets.graph import Tensor, join
from brainyard.nets.settings import MemorySettings
from brainyard.nets.weights import AnyArray

Recurrent = Float[AnyArray, "gates width"]  # the weights from the hidden half to the four gates
Drives = Float[AnyArray, "time batch gates"]  # what the inputs add to the gates
States = Float[AnyArray, "time batch memory"]
Continues = Bool[AnyArray, "time batch 1"]
Saved = tuple[Callable[[States], tuple[Drives]], Float[Array, "time batch width"]]


class RecurrentState(NamedTuple):
    """The state that each row was decided with.

    With `continues`, the rows are sequences laid side by side: all first steps, then all second ones.
    A row that continues the one before it takes its state from there, so gradients reach back in time.
    """

    memory: Float[AnyArray, "batch memory"]
    continues: Bool[AnyArray, " batch"] | None = None


def _advance(
    recurrent: Recurrent, state: Float[AnyArray, "batch memory"], drive: Float[AnyArray, "batch gates"]
) -> Float[Array, "batch memory"]:
    hidden, cell = jnp.split(state, 2, axis=1)
    # The right operand is rearranged for every product, so the large one goes left.
    let_in, let_out, keep, new = jnp.split(drive + (recurrent @ hidden.T).T, 4, axis=1)
    cell = jax.nn.sigmoid(keep) * cell + jax.nn.sigmoid(let_in) * jnp.tanh(new)
    return jnp.concatenate([jax.nn.sigmoid(let_out) * jnp.tanh(cell), cell], axis=1)


def _states(recurrent: Recurrent, driven: Drives, stored: States, continues: Continues) -> States:
    def step(state: AnyArray, row: tuple[AnyArray, AnyArray, AnyArray]) -> tuple[AnyArray, Array]:
        drive, own, goes_on = row
        state = _advance(recurrent, jnp.where(goes_on, state, own), drive)
        return state, state

    return jax.lax.scan(step, stored[0], (driven, stored, continues))[1]


def _forward(
    recurrent: Recurrent, driven: Drives, stored: States, continues: Continues
) -> tuple[States, Saved]:
    states, pull_back = jax.vjp(lambda drives: _states(recurrent, drives, stored, continues), driven)
    before = jnp.where(continues, jnp.concatenate([stored[:1], states[:-1]]), stored)
    return states, (pull_back, before[..., : recurrent.shape[1]])


def _backward(saved: Saved, cotangent: States) -> tuple[Recurrent, Drives, None, None]:
    """The recurrent weights' gradient as one product, not one for each step. Stored states are data."""
    pull_back, hidden = saved
    (drives,) = pull_back(cotangent)
    return jnp.tensordot(drives, hidden, ((0, 1), (0, 1))), drives, None, None


_unroll = jax.custom_vjp(_states)
_unroll.defvjp(_forward, _backward)


class LSTM(eqx.Module):
    """One LSTM layer, with its weights in ONNX's layout: the gates are input, output, forget and cell."""

    input_weight: Float[AnyArray, "1 gates inputs"]
    state_weight: Float[AnyArray, "1 gates width"]
    bias: Float[AnyArray, "1 2*gates"]
    sequence_length: int = eqx.field(static=True)

    @classmethod
    def create(cls, inputs: int, settings: MemorySettings, rng: np.random.Generator) -> "LSTM":
        width = settings.memory_size // 2
        first, second = (
            (rng.standard_normal((1, 4 * width, size)) / size**0.5).astype(np.float32)
            for size in (inputs, width)
        )
        bias = np.zeros((1, 8 * width), np.float32)
        bias[0, 2 * width : 3 * width] = 1  # it starts by remembering
        return cls(first, second, bias, settings.sequence_length)

    @property
    def width(self) -> int:
        return int(self.state_weight.shape[2])

    def __call__(
        self, x: Float[Array, "batch inputs"], state: RecurrentState
    ) -> Float[Array, "batch 2*{self.width}"]:
        """The state after each row."""
        driven = x @ self.input_weight[0].T + self.bias.reshape(2, -1).sum(axis=0)
        recurrent = self.state_weight[0]

        if state.continues is None:
            return _advance(recurrent, state.memory, driven)
        columns = (driven, state.memory, state.continues[:, None])
        rows = tuple(each.reshape(self.sequence_length, -1, each.shape[1]) for each in columns)
        return jnp.reshape(_unroll(recurrent, *rows), (len(x), -1))

    def to_onnx(self, x: Tensor, memory: Tensor) -> Tensor:
        states = [half.reshape(1, -1, self.width) for half in memory.split([self.width] * 2)]
        weights = self.input_weight, self.state_weight, self.bias
        x = x.reshape(1, -1, self.input_weight.shape[2])
        _, *states = x.graph.node_with_outputs(3, "LSTM", x, *weights, "", *states, hidden_size=self.width)
        return join([half.reshape(-1, self.width) for half in states])
