"""Memory. A row's state is its hidden half and then its cell half, as in ML-Agents."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from brainyard.nets.onnx.graph import Graph
from brainyard.nets.settings import MemorySettings


class RecurrentState(NamedTuple):
    """The state that each row was decided with.

    With `continues`, the rows are sequences laid side by side: all first steps, then all second ones.
    A row that continues the one before it takes its state from there, so gradients reach back in time.
    """

    memory: Any
    continues: Any = None


def _advance(recurrent: Any, state: Any, drive: Any) -> Any:
    hidden, cell = jnp.split(state, 2, axis=1)
    # The right operand is rearranged for every product, so the large one goes left.
    let_in, let_out, keep, new = jnp.split(drive + (recurrent @ hidden.T).T, 4, axis=1)
    cell = jax.nn.sigmoid(keep) * cell + jax.nn.sigmoid(let_in) * jnp.tanh(new)
    return jnp.concatenate([jax.nn.sigmoid(let_out) * jnp.tanh(cell), cell], axis=1)


def _states(recurrent: Any, driven: Any, stored: Any, continues: Any) -> Any:
    def step(state: Any, row: tuple[Any, Any, Any]) -> tuple[Any, Any]:
        state = _advance(recurrent, jnp.where(row[2], state, row[1]), row[0])
        return state, state

    return jax.lax.scan(step, stored[0], (driven, stored, continues))[1]


def _forward(recurrent: Any, driven: Any, stored: Any, continues: Any) -> tuple[Any, Any]:
    states, pull_back = jax.vjp(lambda drives: _states(recurrent, drives, stored, continues), driven)
    before = jnp.where(continues, jnp.concatenate([stored[:1], states[:-1]]), stored)
    return states, (pull_back, before[..., : recurrent.shape[1]])


def _backward(kept: Any, cotangent: Any) -> tuple[Any, Any, None, None]:
    """The recurrent weights' gradient as one product, not one for each step. Stored states are data."""
    pull_back, hidden = kept
    (drives,) = pull_back(cotangent)
    return jnp.tensordot(drives, hidden, ((0, 1), (0, 1))), drives, None, None


_unroll = jax.custom_vjp(_states)
_unroll.defvjp(_forward, _backward)


class LSTM(eqx.Module):
    """The weights have ONNX's layout. Its gates are input, output, forget and cell."""

    input_weight: Any
    state_weight: Any
    bias: Any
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
        self, x: Float[Array, "batch inputs"], recall: RecurrentState
    ) -> Float[Array, "batch memory"]:
        """The state after each row."""
        driven = x @ self.input_weight[0].T + self.bias.reshape(2, -1).sum(axis=0)
        recurrent = self.state_weight[0]

        if recall.continues is None:
            return jnp.asarray(_advance(recurrent, recall.memory, driven))
        columns = (driven, recall.memory, recall.continues[:, None])
        rows = tuple(each.reshape(self.sequence_length, -1, each.shape[1]) for each in columns)
        return jnp.reshape(_unroll(recurrent, *rows), (len(x), -1))

    def to_onnx(self, graph: Graph, x: str, memory: str) -> str:
        states = [graph.reshape(half, 1, -1, self.width) for half in graph.split(memory, [self.width] * 2)]
        weights = map(graph.constant, (self.input_weight, self.state_weight, self.bias))
        x = graph.reshape(x, 1, -1, self.input_weight.shape[2])
        _, *states = graph.node_with_outputs(3, "LSTM", x, *weights, "", *states, hidden_size=self.width)
        return graph.join([graph.reshape(half, -1, self.width) for half in states])
