"""The optimiser loop of every learner: many steps of minibatch gradient descent in one compiled call."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int

from brainyard.core.errors import BrainyardError
from brainyard.learners.common.minibatches import Dataset, Minibatches
from brainyard.nets.devices import devices_lock, shard_rows
from brainyard.nets.weights import AnyArray, Packing, named_arrays, with_arrays

Network = TypeVar("Network")
Scalar = Float[Array, ""]
LossAndMetrics = tuple[Scalar, dict[str, Array]]
History = dict[str, np.ndarray]  # each metric, with a row for each gradient step

_ADAM_EPSILON = 1e-5
_ADAM = optax.scale_by_adam(eps=_ADAM_EPSILON)
_MUON = optax.contrib.scale_by_muon(ns_steps=4, beta=0.9)
_MIN_MUON_SIDE = 32
# Below this many multiplications per minibatch, sharing a product between cores costs more than it saves.
_SMALL_PRODUCT = 2**24
# One vector compiles and steps faster than many small arrays. With large ones, the copying costs more.
_MAX_PACKED_WEIGHTS = 2**15


class Optimizer(NamedTuple):
    """How gradient steps are taken. These numbers may change from call to call without compiling."""

    learning_rate: float
    max_grad_norm: float | None = None
    weight_decay: float = 0.0
    # A target network moves `tau` of the way to the trained one, once in this many steps.
    tau: float = 1.0
    target_update_interval: int = 1
    epsilon: float = _ADAM_EPSILON  # Adam takes smaller steps along gradients below this


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class TrainState(Generic[Network]):
    """A network in training, with its Adam moments and perhaps a target network.

    They stay in the form in which the loop steps them: one vector each if the network is small.
    """

    weights: AnyArray | Network
    adam: optax.ScaleByAdamState
    target: AnyArray | Network | None
    packing: Packing[Network] = field(metadata={"static": True})
    uses_muon: bool = field(metadata={"static": True})

    @classmethod
    def start(
        cls, network: Network, *, with_target: bool = False, uses_muon: bool = False
    ) -> "TrainState[Network]":
        packing = Packing.of(network)
        vector = packing.pack(network)
        is_packed = len(vector) <= _MAX_PACKED_WEIGHTS and not uses_muon  # Muon needs the matrices
        weights = vector if is_packed else packing.unpack(vector)
        zeros = jax.tree.map(np.zeros_like, weights)
        adam = optax.ScaleByAdamState(np.zeros((), np.int32), zeros, zeros)
        return cls(weights, adam, weights if with_target else None, packing, uses_muon)

    @cached_property
    def network(self) -> Network:
        """The network, with NumPy arrays."""
        return self.unpacked(jax.tree.map(np.asarray, self.weights))

    @property
    def n_steps(self) -> int:
        return int(self.adam.count)

    def packed(self, network: Network) -> AnyArray | Network:
        return self.packing.pack(network) if isinstance(self.weights, AnyArray) else network

    def unpacked(self, weights: AnyArray | Network) -> Network:
        return self.packing.unpack(weights) if isinstance(weights, AnyArray) else weights

    def with_network(self, network: Network) -> "TrainState[Network]":
        """Other weights, with the same moments."""
        return replace(self, weights=self.packed(network))

    def restarted(self, network: Network) -> "TrainState[Network]":
        """Other weights, with no moments yet."""
        return self.start(network, with_target=self.target is not None, uses_muon=self.uses_muon)

    def trained(
        self,
        loss: Callable[..., LossAndMetrics],
        data: Dataset,
        minibatches: Minibatches,
        optimizer: Optimizer,
        **arguments: object,
    ) -> tuple["TrainState[Network]", History]:
        """The state after a step down `loss(network, features, batch, **arguments)` for each minibatch.

        A bool among the arguments is fixed when the loop is compiled. A target network is given as `target`.
        """
        flags = tuple((name, value) for name, value in arguments.items() if isinstance(value, bool))
        arrays = {name: value for name, value in arguments.items() if not isinstance(value, bool)}
        n_weights = sum(each.size for each in jax.tree.leaves(self.weights))
        run = _compiled(_loop, 2, n_weights * minibatches.rows.shape[-1] >= _SMALL_PRODUCT)
        with devices_lock():
            state, total, history = run(loss, flags, self, data, minibatches, optimizer, arrays)
            history = {name: np.asarray(values)[: minibatches.n_used] for name, values in history.items()}
        if not all(np.isfinite(each).all() for each in (np.asarray(total), *history.values())):
            raise BrainyardError(
                "The update diverged and was dropped. Lower learning_rate, or turn normalisation on."
            )
        return state, history

    def arrays(self, name: str, *, prefix: str | None = None) -> dict[str, np.ndarray]:
        """Its arrays under a checkpoint's keys. Those of the weights start with `prefix`, or the name."""
        arrays = {f"adam.{name}.count": np.asarray(self.adam.count)}
        parts = jax.device_get((self.weights, self.adam.mu, self.adam.nu, self.target))
        for key, part in zip(_prefixes(name, prefix), parts, strict=True):
            arrays |= named_arrays(self.unpacked(part), key)
        return arrays

    def restored(
        self, arrays: Mapping[str, np.ndarray], name: str, *, prefix: str | None = None
    ) -> "TrainState[Network]":
        """The state that gave these `arrays`."""

        def read(key: str) -> AnyArray | Network:
            return self.packed(with_arrays(self.network, arrays, key))

        weights, mean, square, target = _prefixes(name, prefix)
        return replace(
            self,
            weights=read(weights),
            adam=optax.ScaleByAdamState(arrays[f"adam.{name}.count"], read(mean), read(square)),
            target=None if self.target is None else read(target),
        )


def _prefixes(name: str, prefix: str | None) -> tuple[str, str, str, str]:
    return f"{name}." if prefix is None else prefix, f"adam.{name}.mean.", f"adam.{name}.square.", "target."


def mean_metrics(*histories: Mapping[str, np.ndarray | float]) -> dict[str, float]:
    """Each metric's mean over every step in which it was recorded."""
    names = dict.fromkeys(name for history in histories for name in history)
    return {
        name: float(np.hstack([each[name] for each in histories if name in each]).mean()) for name in names
    }


@cache
def _compiled(function: Callable[..., object], n_static: int, is_large: bool) -> jax.stages.Wrapped:
    options = {"xla_cpu_multi_thread_eigen": is_large}
    return jax.jit(function, static_argnums=range(n_static), compiler_options=options)


def _loop(
    loss: Callable[..., LossAndMetrics],
    flags: tuple[tuple[str, bool], ...],
    state: TrainState[Network],
    data: Dataset,
    minibatches: Minibatches,
    optimizer: Optimizer,
    arguments: dict[str, object],
) -> tuple[TrainState[Network], Scalar, dict[str, Array]]:
    """The new state, the sum of its weights (which is finite only if each is), and each step's metrics."""

    @jax.jit  # so that finding the metrics' shapes and running the loop share one trace
    def gradient_at(state: TrainState[Network], rows: Int[Array, " batch"]) -> object:
        features, batch = shard_rows(data.minibatch(rows))
        target = {} if state.target is None else {"target": state.unpacked(state.target)}

        def objective(weights: Array | Network) -> LossAndMetrics:
            return loss(state.unpacked(weights), features, batch, **target, **arguments, **dict(flags))

        return jax.grad(objective, has_aux=True)(state.weights)

    shapes = jax.eval_shape(gradient_at, state, jax.ShapeDtypeStruct(minibatches.rows.shape[-1:], jnp.int32))

    def step(index: Int[Array, ""], carry: tuple[TrainState[Network], object]) -> object:
        (state, history), rows = carry, minibatches.rows[index]

        def add_piece(sums: object, piece: Int[Array, " batch"]) -> tuple[object, None]:
            return jax.tree.map(lambda a, b: a + b / len(rows), sums, gradient_at(state, piece)), None

        if rows.ndim == 1:
            gradient, metrics = gradient_at(state, rows)
        else:
            (gradient, metrics), _ = jax.lax.scan(add_piece, optax.tree.zeros_like(shapes), rows)
        history = jax.tree.map(lambda steps, value: steps.at[index].set(value), history, metrics)
        return _stepped(state, gradient, optimizer), history

    history = {name: jnp.zeros((len(minibatches.rows), *each.shape)) for name, each in shapes[1].items()}
    state, history = jax.lax.fori_loop(jnp.int32(0), jnp.int32(minibatches.n_used), step, (state, history))
    return state, optax.tree.sum(state.weights), history


def _stepped(
    state: TrainState[Network], gradient: Array | Network, optimizer: Optimizer
) -> TrainState[Network]:
    """One gradient step, which a target network then follows."""
    limit, stateless = optimizer.max_grad_norm, optax.EmptyState()
    plain = optax.scale_by_adam(eps=optimizer.epsilon)
    chain = optax.chain(
        optax.identity() if limit is None else optax.clip_by_global_norm(limit),
        optax.GradientTransformation(_ADAM.init, _scale_by_muon) if state.uses_muon else plain,
        optax.add_decayed_weights(optimizer.weight_decay),
        optax.scale_by_learning_rate(optimizer.learning_rate),
    )
    updates, (_, adam, *_) = chain.update(
        gradient, (stateless, state.adam, stateless, stateless), state.weights
    )
    weights, target = optax.apply_updates(state.weights, updates), state.target
    if target is not None:
        is_due = adam.count % optimizer.target_update_interval == 0
        target = optax.incremental_update(weights, target, optimizer.tau * is_due)
    return replace(state, weights=weights, adam=adam, target=target)


def _scale_by_muon(gradient: object, adam: optax.ScaleByAdamState, _: object) -> tuple[object, object]:
    """Muon's step (Jordan et al., 2024) for each large matrix, and Adam's for the other arrays.

    Muon's momentum is Adam's first moment, so a checkpoint suits either optimiser.
    """

    def step(own: Array, momentum: Array, adam_step: Array) -> object:
        if own.ndim != 2 or min(own.shape) < _MIN_MUON_SIDE:
            return adam_step
        direction, _ = _MUON.update(own, _MUON.init(own)._replace(count=adam.count, mu=momentum))
        return 0.2 * max(own.shape) ** 0.5 * direction  # the usual size of Adam's steps (arXiv:2502.16982)

    adam_steps, stepped = _ADAM.update(gradient, adam)
    return jax.tree.map(step, gradient, adam.mu, adam_steps), stepped
