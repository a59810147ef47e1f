"""Cutting a varying number of rows into shapes that seldom change, since each new one is compiled."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from brainyard.core.specs import BehaviorSpec
from brainyard.learners.common.optim import Schedule
from brainyard.nets.normalizer import Inputs
from brainyard.nets.runtime import bucket_size
from brainyard.nets.settings import NetworkSettings

_MAX_PIECE_ROWS = 4096
# Convolutions run twice as fast on as few pixels at a time as stay in the processor's cache.
_CACHED_NUMBERS = 2**20
# Padding more than this many numbers to a power of two costs more than compiling again.
_LARGE_COLUMN = 2**20


def sequence_length(network: NetworkSettings) -> int:
    return network.memory.sequence_length if network.memory else 1


class Minibatches:
    """With a `length` above 1 they hold sequences, laid out as `RecurrentState` says."""

    def __init__(
        self,
        size: int,
        epochs: int,
        rng: np.random.Generator,
        spec: BehaviorSpec,
        length: int = 1,
        rows: int = 1,
    ) -> None:
        self._sequences, self._length, self._epochs, self._rng = max(1, size // length), length, epochs, rng
        self._rows = rows
        numbers = self._sequences * length * sum(each.size for each in spec.observations if each.is_image)
        fitting = (
            n
            for n in range(1, self._sequences)
            if self._sequences % n == 0 and numbers / n <= _CACHED_NUMBERS
        )
        self._pieces = next(fitting, self._sequences)

    def schedule(self, n_rows: int, learning_rate: float, max_grad_norm: float, limit: int = 0) -> Schedule:
        """An epoch leaves out a random remainder. If `limit` is not 0, it has that many rows instead."""
        length, size, rng = self._length, self._sequences * self._length, self._rng
        per_epoch = max(1, (limit or n_rows) // size)
        self._rows = max(self._rows, n_rows)
        minibatches: NDArray[np.int32] = np.zeros(
            (self._epochs * max(per_epoch, bucket_size(self._rows) // size), size), np.int32
        )
        for epoch in range(self._epochs):
            starts = np.resize(
                rng.permutation(max(1, n_rows // length)),
                (per_epoch, self._pieces, 1, self._sequences // self._pieces),
            )
            if length > 1:
                starts = (starts * length + rng.integers(n_rows) + np.arange(length)[:, None]) % n_rows
            minibatches[epoch * per_epoch : (epoch + 1) * per_epoch] = starts.reshape(per_epoch, size)
        if self._pieces > 1:
            minibatches = minibatches.reshape(len(minibatches), self._pieces, -1)
        return Schedule(minibatches, self._epochs * per_epoch, learning_rate, max_grad_norm)

    def padded(self, columns: Any) -> Any:
        def pad(column: NDArray[Any]) -> NDArray[Any]:
            self._rows = max(self._rows, len(column))
            rows = bucket_size(self._rows)
            if column.size > _LARGE_COLUMN:
                rows = -(-self._rows // (rows // 8)) * (rows // 8)
            return _padded(column, rows)

        return jax.tree.map(pad, columns)


def _padded(column: NDArray[Any], rows: int) -> NDArray[Any]:
    padded = np.zeros((rows, *column.shape[1:]), column.dtype)
    padded[: len(column)] = column
    return padded


@partial(jax.jit, static_argnums=0)
def _apply(
    function: Callable[..., Any], network: Any, inputs: Inputs, observations: Any, batch: Any, like: Any
) -> Any:
    return function(network, inputs(observations).reshape(*like.shape, -1), batch)


def outputs_of(
    function: Callable[[Any, Any, Any], Any],
    network: Any,
    inputs: Inputs,
    observations: Sequence[NDArray[Any]],
    sources: NDArray[np.intp],
    batch: Any = None,
) -> NDArray[np.float64]:
    """`function(network, features, batch)`, with a row for each of `sources`."""
    numbers = sources[0].size * sum(each[0].size for each in observations)
    size = min(bucket_size(len(sources)), _MAX_PIECE_ROWS, bucket_size(_CACHED_NUMBERS // 2 // numbers))
    pieces = []
    for start in range(0, len(sources), size):
        rows, own = jax.tree.map(
            lambda column, at=start: _padded(column[at : at + size], size), (sources, batch)
        )
        pieces.append(
            _apply(function, network, inputs, [each[rows.ravel()] for each in observations], own, rows)
        )
    return np.concatenate(pieces, dtype=np.float64)[: len(sources)]
