"""Remembering a network's answers, since trees keep reaching the same positions."""

import numpy as np
from numpy import ndarray

from brainyard.core.system.kernels import leaf_kernel
from brainyard.search.worlds import Floats, Predict

_BYTES = 2**24
_CACHED = -1
# The rows of `places`: for each position its slot and the number of its miss, and each miss's position.
_SLOT, _MISS, _ASKER = range(3)


class PositionCache:
    """A `Predict` for one thread, keyed by a 64-bit hash of the features. New entries evict old ones."""

    def __init__(self, predict: Predict, n_actions: int, n_players: int) -> None:
        self._predict = predict
        slots = 1 << max(0, (_BYTES // (4 * (n_actions + n_players) + 12)).bit_length() - 1)
        self._factors: ndarray = np.empty(0, np.uint64)
        self._keys = np.zeros(slots, np.uint64)
        self._awaited = np.zeros(slots, np.int32)  # the miss that will fill each slot, or _CACHED
        self._answers = [np.empty((slots, width), np.float32) for width in (n_actions, n_players)]

    def __call__(self, features: Floats) -> tuple[Floats, Floats]:
        if len(self._factors) != features.shape[1]:
            rng = np.random.default_rng(0)
            self._factors = rng.integers(2**64, size=features.shape[1:2], dtype=np.uint64)
        places = np.empty((3, len(features)), np.int64)
        misses = _look_up(self._keys, self._awaited, self._factors, features.view(np.uint32), places)
        try:
            new = self._predict(features.take(places[_ASKER, :misses], axis=0)) if misses else self._answers
        except BaseException:
            self._keys[:] = 0  # slots were claimed for answers that never came
            raise
        return self._answer(places, self._answers[0], new[0]), self._answer(places, self._answers[1], new[1])

    def _answer(self, places: ndarray, table: Floats, new: Floats) -> Floats:
        out = np.empty((places.shape[1], table.shape[1]), np.float32)
        _store_and_read(places, self._awaited, table, new, out)
        return out


@leaf_kernel
def _look_up(keys: ndarray, awaited: ndarray, factors: ndarray, words: ndarray, places: ndarray) -> int:
    """Fills `places`, and counts the misses. Equal rows share one miss."""
    misses = 0
    for row in range(len(words)):
        # A sum with random factors, whose terms need not wait for each other. Round floats end in zeros,
        # which would leave the key's low bits unused, so each is folded first.
        key = np.uint64(0)
        for index in range(words.shape[1]):
            word = np.uint64(words[row, index])
            key += factors[index] * (word ^ (word >> np.uint64(23)))
        slot = np.int64(key >> np.uint64(33)) & (len(keys) - 1)
        if keys[slot] != key | np.uint64(1):
            keys[slot], awaited[slot], places[_ASKER, misses] = key | np.uint64(1), misses, row
            misses += 1
        places[_SLOT, row], places[_MISS, row] = slot, awaited[slot]
    return misses


@leaf_kernel
def _store_and_read(places: ndarray, awaited: ndarray, table: ndarray, new: ndarray, out: ndarray) -> None:
    """Goes in the order of `_look_up`, so each row reads its slot before a later one takes that over."""
    for row in range(len(out)):
        slot, miss = places[_SLOT, row], places[_MISS, row]
        awaited[slot] = _CACHED
        for column in range(out.shape[1]):
            if miss != _CACHED:
                table[slot, column] = new[miss, column]
            out[row, column] = table[slot, column]
