"""Cutting a varying number of rows into shapes that seldom change, since each new one is compiled."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from brainyard.core.specs import BehaviorSpec
from brainyard.nets.devices import bucket_size
from brainyard.nets.normalizer import Inputs
from brainyard.nets.settings import NetworkSettings
from brainyard.nets.weights import AnyArray

Columns = TypeVar("Columns")

_MAX_PIECE_ROWS = 4096
# Convolutions run twice as fast on as few pixels at a time as stay in the processor's cache.
_CACHED_NUMBERS = 2**20
# Padding more than this many numbers to a power of two costs more than compiling again.
_LARGE_COLUMN = 2**20


class Dataset(NamedTuple):
    """Rows for a network to read. `batch` is any tree of arrays with a row for each of `sources`.

    `sources` gives each row its row of `observations`, or several: now and next, or a whole group's.
    """

    inputs: Inputs
    observations: Sequence[AnyArray]
    sources: Int[AnyArray, "rows ..."]
    batch: object = None

    def minibatch(self, rows: Int[Array, " batch"]) -> tuple[Float[Array, "batch ... features"], object]:
        """The features and the batch of these rows, inside a compiled call."""
        batch, sources = _take((self.batch, self.sources), rows)
        return self.inputs(_take(self.observations, sources.ravel())).reshape(*sources.shape, -1), batch


def _take(columns: Columns, rows: AnyArray) -> Columns:
    taken: Columns = jax.tree.map(lambda column: column.at[rows].get(mode="promise_in_bounds"), columns)
    return taken


class Minibatches(NamedTuple):
    """The rows of each gradient step. Those after the first `n_used` are padding.

    With a third axis, a step's rows come in pieces, whose gradients are averaged.
    """

    rows: Int[AnyArray, "steps ... batch"]
    n_used: int

    @classmethod
    def in_order(cls, count: int, size: int) -> "Minibatches":
        return cls(np.arange(count * size, dtype=np.int32).reshape(count, size), count)


def sequence_length(network: NetworkSettings) -> int:
    return network.memory.sequence_length if network.memory else 1


class Batcher:
    """Shuffles rows into minibatches. With a `length` above 1 they hold sequences, as in `RecurrentState`."""

    def __init__(
        self,
        size: int,
        epochs: int,
        rng: np.random.Generator,
        spec: BehaviorSpec,
        length: int = 1,
        expected_rows: int = 1,
    ) -> None:
        self._sequences, self._length, self._epochs, self._rng = max(1, size // length), length, epochs, rng
        self._most_rows = expected_rows
        pixels = self._sequences * length * sum(each.size for each in spec.observations if each.is_image)
        divisors = (n for n in range(1, self._sequences) if self._sequences % n == 0)
        self._pieces = next((n for n in divisors if pixels / n <= _CACHED_NUMBERS), self._sequences)

    def shuffled(self, n_rows: int, limit: int = 0) -> Minibatches:
        """Every epoch's minibatches. Each leaves out a random remainder, or has `limit` rows if given."""
        length, size, rng = self._length, self._sequences * self._length, self._rng
        per_epoch = max(1, (limit or n_rows) // size)
        self._most_rows = max(self._most_rows, n_rows)
        room = self._epochs * max(per_epoch, bucket_size(self._most_rows) // size)
        rows: np.ndarray = np.zeros((room, size), np.int32)
        for epoch in range(self._epochs):
            starts = np.resize(
                rng.permutation(max(1, n_rows // length)),
                (per_epoch, self._pieces, 1, self._sequences // self._pieces),
            )
            if length > 1:
                starts = (starts * length + rng.integers(n_rows) + np.arange(length)[:, None]) % n_rows
            rows[epoch * per_epoch : (epoch + 1) * per_epoch] = starts.reshape(per_epoch, size)
        if self._pieces > 1:
            rows = rows.reshape(room, self._pieces, -1)
        return Minibatches(rows, self._epochs * per_epoch)

    def padded(self, columns: Columns) -> Columns:
        """Each array with rows of zeros added, up to a length that seldom changes."""

        def pad(column: np.ndarray) -> np.ndarray:
            self._most_rows = max(self._most_rows, len(column))
            rows = bucket_size(self._most_rows)
            if column.size > _LARGE_COLUMN:
                rows = -(-self._most_rows // (rows // 8)) * (rows // 8)
            return _padded(column, rows)

        padded: Columns = jax.tree.map(pad, columns)
        return padded


def _padded(column: np.ndarray, rows: int) -> np.ndarray:
    padded = np.zeros((rows, *column.shape[1:]), column.dtype)
    padded[: len(column)] = column
    return padded


def outputs_of(
    function: Callable[..., Array], network: object, data: Dataset
) -> Float[np.ndarray, "rows ..."]:
    """`function(network, features, batch)` for every row of `data`, computed a piece at a time."""
    n_rows, numbers = len(data.sources), data.sources[0].size * sum(x[0].size for x in data.observations)
    size = min(bucket_size(n_rows), _MAX_PIECE_ROWS, bucket_size(_CACHED_NUMBERS // 2 // numbers))
    pieces = []
    for start in range(0, n_rows, size):
        sources, batch = jax.tree.map(
            lambda column, at=start: _padded(column[at : at + size], size), (data.sources, data.batch)
        )
        observations = [each[sources.ravel()] for each in data.observations]
        pieces.append(_apply(function, network, Dataset(data.inputs, observations, sources, batch)))
    return np.concatenate(pieces, dtype=np.float64)[:n_rows]


@partial(jax.jit, static_argnums=0)
def _apply(function: Callable[..., Array], network: object, piece: Dataset) -> Array:
    """The function's outputs for a piece whose observations are already in the order of its sources."""
    return function(network, piece.inputs(piece.observations).reshape(*piece.sources.shape, -1), piece.batch)
