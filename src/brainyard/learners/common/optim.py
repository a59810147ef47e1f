"""Minibatch gradient descent on one network, with all of its steps in a single compiled call."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float
from numpy.typing import NDArray

from brainyard.core.errors import BrainyardError
from brainyard.nets.devices import spread, turn_on_devices
from brainyard.nets.normalizer import Inputs
from brainyard.nets.weights import Packing, named_arrays, with_arrays

Network = TypeVar("Network")
# (network, features, minibatch, coefficients) -> (loss, metrics by name)
Loss = Callable[[Any, Any, Any, Any], tuple[Float[Array, ""], dict[str, Float[Array, ""]]]]

ADAM = optax.scale_by_adam(eps=1e-5)
# Below this many multiplications per minibatch, sharing a product between cores costs more than it saves.
_SMALL_PRODUCT = 2**24
_MIN_MUON_SIDE = 32
# One vector compiles and steps faster than many small arrays. With large ones, the copying costs more.
_MAX_PACKED_WEIGHTS = 2**15


class Schedule(NamedTuple):
    """Row numbers for each step, padded so that the shape seldom changes, and how to take the steps.

    With a third axis, a step's rows come in pieces, whose gradients are averaged.
    """

    minibatches: NDArray[np.int32]
    n_minibatches: int
    learning_rate: float
    max_grad_norm: float
    weight_decay: float = 0.0


@dataclass(frozen=True)
class TrainState(Generic[Network]):
    """A network with its Adam state."""

    network: Network
    adam: optax.ScaleByAdamState

    @classmethod
    def start(cls, network: Network) -> "TrainState[Network]":
        zeros = np.zeros_like(Packing.of(network).pack(network))
        return cls(network, optax.ScaleByAdamState(np.zeros((), np.int32), zeros, zeros))

    def descended(
        self,
        loss: Loss,
        inputs: Inputs,
        observations: Sequence[Any],
        batch: Any,
        coefficients: Any,
        schedule: Schedule,
        *,
        sources: NDArray[np.int32] | None = None,
        orthogonalize: bool = False,
    ) -> tuple["TrainState[Network]", dict[str, float]]:
        """The network after every step of `schedule`, and the mean of each of the loss's metrics.

        `sources` gives each row of `batch` its row of `observations`, or several. By default they match.
        """
        packing = Packing.of(self.network)
        weights = packing.pack(self.network)
        descend = compiled(_descend, 3, weights.size * schedule.minibatches.shape[-1])
        given = (inputs, observations, batch, sources)
        with turn_on_devices():
            weights, adam, metrics = jax.device_get(
                descend(loss, packing, orthogonalize, weights, self.adam, given, coefficients, schedule)
            )
        require_finite(weights, adam.nu, *metrics.values())
        return TrainState(packing.unpack(weights), adam), {
            name: float(value) for name, value in metrics.items()
        }

    def arrays(self, name: str) -> dict[str, NDArray[Any]]:
        packing = Packing.of(self.network)
        return {
            **named_arrays(self.network, f"{name}."),
            **named_arrays(packing.unpack(self.adam.mu), f"adam.{name}.mean."),
            **named_arrays(packing.unpack(self.adam.nu), f"adam.{name}.square."),
            f"adam.{name}.count": np.asarray(self.adam.count),
        }

    def restored(
        self, name: str, arrays: Mapping[str, NDArray[Any]], *, weights_only: bool
    ) -> "TrainState[Network]":
        network = with_arrays(self.network, arrays, f"{name}.")
        if weights_only:
            return TrainState.start(network)
        pack = Packing.of(network).pack
        mean, square = (
            pack(with_arrays(network, arrays, f"adam.{name}.{part}.")) for part in ("mean", "square")
        )
        return TrainState(network, optax.ScaleByAdamState(arrays[f"adam.{name}.count"], mean, square))


def with_moments(adam: optax.ScaleByAdamState, change: Callable[[Any], Any]) -> optax.ScaleByAdamState:
    return adam._replace(mu=change(adam.mu), nu=change(adam.nu))


def require_finite(*arrays: Any) -> None:
    if not all(np.isfinite(values).all() for values in arrays):
        raise BrainyardError(
            "The update diverged and was dropped. Lower learning_rate, or turn normalisation on."
        )


def clipped(gradient: Any, max_norm: Any) -> Any:
    scale = jnp.minimum(1.0, max_norm / (optax.tree.norm(gradient) + 1e-6))
    return jax.tree.map(lambda each: each * scale, gradient)


def features_at(inputs: Inputs, observations: Sequence[Any], rows: Any) -> Any:
    picked = [each.at[rows.ravel()].get(mode="promise_in_bounds") for each in observations]
    return inputs(picked).reshape(*rows.shape, -1)


def _muon(adam_step: Any, momentum: Any) -> Any:
    """Adam's step for one array; or for a large matrix, its momentum made nearly orthogonal.

    This is Muon (Jordan et al., 2024), scaled to the usual size of Adam's steps (arXiv:2502.16982).
    """

    x = momentum
    if x.ndim != 2 or min(x.shape) < _MIN_MUON_SIDE:
        return adam_step
    is_tall = x.shape[0] > x.shape[1]
    x = (x.T if is_tall else x) / (jnp.linalg.norm(x) + 1e-12)
    for _ in range(4):  # a Newton-Schulz iteration, which moves every singular value towards 1
        gram = x @ x.T
        x = 3.4445 * x + (-4.775 * gram + 2.0315 * gram @ gram) @ x
    return 0.2 * max(x.shape) ** 0.5 * (x.T if is_tall else x)


def compiled(function: Callable[..., Any], n_static: int, multiplications: int) -> Callable[..., Any]:
    return _compiled(function, n_static, multiplications >= _SMALL_PRODUCT)


@cache
def _compiled(function: Callable[..., Any], n_static: int, is_large: bool) -> Callable[..., Any]:
    options = {"xla_cpu_multi_thread_eigen": is_large}
    return jax.jit(function, static_argnums=tuple(range(n_static)), compiler_options=options)


def _descend(
    loss: Loss,
    packing: Packing[Any],
    orthogonalize: bool,
    weights: Float[Array, " weights"],
    adam: optax.ScaleByAdamState,
    given: tuple[Inputs, Sequence[Any], Any, Any],
    coefficients: Any,
    schedule: Schedule,
) -> tuple[Any, Any, dict[str, Any]]:
    inputs, observations, batch, sources = given
    is_packed = weights.size <= _MAX_PACKED_WEIGHTS and not orthogonalize
    if not is_packed:
        weights, adam = packing.unpack(weights), with_moments(adam, packing.unpack)

    @jax.jit  # so that finding the metrics' names and running the loop share one trace
    def gradient_at(weights: Any, rows: Any) -> tuple[Any, dict[str, Any]]:
        minibatch, seen = jax.tree.map(
            lambda column: column.at[rows].get(mode="promise_in_bounds"), (batch, sources)
        )
        features = features_at(inputs, observations, rows if seen is None else seen)
        features, minibatch = spread((features, minibatch))
        gradient_of = jax.grad(
            lambda w: loss(packing.unpack(w) if is_packed else w, features, minibatch, coefficients),
            has_aux=True,
        )
        return gradient_of(weights)  # type: ignore[no-any-return]

    def step(index: Any, carry: tuple[Any, Any, Any]) -> tuple[Any, Any, Any]:
        weights, adam, totals = carry
        if (rows := schedule.minibatches[index]).ndim == 1:
            gradient, metrics = gradient_at(weights, rows)
        else:
            gradient, metrics = jax.lax.scan(
                lambda sums, piece: (
                    jax.tree.map(lambda a, b: a + b / len(rows), sums, gradient_at(weights, piece)),
                    None,
                ),
                jax.tree.map(jnp.zeros_like, (weights, totals)),
                rows,
            )[0]
        gradient = clipped(gradient, schedule.max_grad_norm)
        direction, adam = ADAM.update(gradient, adam)
        if orthogonalize:
            direction = jax.tree.map(
                lambda d, mu, g: _muon(d, 0.9 * mu + 0.1 * g), direction, adam.mu, gradient
            )
        rate, decay = schedule.learning_rate, schedule.weight_decay
        weights = jax.tree.map(lambda w, d: w - rate * (d + decay * w), weights, direction)
        return weights, adam, jax.tree.map(jnp.add, totals, metrics)

    first, last = jnp.int32(0), jnp.int32(schedule.n_minibatches)
    some_rows = jax.ShapeDtypeStruct(schedule.minibatches.shape[-1:], jnp.int32)
    totals = dict.fromkeys(jax.eval_shape(gradient_at, weights, some_rows)[1], jnp.float32(0))
    weights, adam, totals = jax.lax.fori_loop(first, last, step, (weights, adam, totals))
    if not is_packed:
        weights, adam = packing.pack(weights), with_moments(adam, packing.pack)
    return weights, adam, {name: total / schedule.n_minibatches for name, total in totals.items()}
