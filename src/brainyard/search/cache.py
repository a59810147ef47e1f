"""Remembering a network's answers, since trees keep reaching the same positions."""

import numpy as np
from numpy import ndarray

from brainyard.core.system.kernels import leaf_kernel
from brainyard.search.worlds import Floats, Predict

_BYTES = 2**24
_CACHED = -1


class PositionCache:
    """A `Predict` for one thread, keyed by a 64-bit hash of the features. New entries evict old ones."""

    def __init__(self, predict: Predict, n_actions: int, n_players: int) -> None:
        self._predict, self._widths = predict, (n_actions, n_players)
        slots = 1 << max(0, (_BYTES // (4 * (n_actions + n_players) + 12)).bit_length() - 1)
        self._factors: ndarray = np.empty(0, np.uint64)
        self._keys = np.zeros(slots, np.uint64)
        self._askers = np.zeros(slots, np.int32)
        self._answers = np.empty((slots, n_actions + n_players), np.float32)

    def __call__(self, features: Floats) -> tuple[Floats, Floats]:
        count = len(features)
        logits, values = (np.empty((count, width), np.float32) for width in self._widths)
        places, table = np.empty((3, count), np.int64), (self._keys, self._askers, self._answers)
        if len(self._factors) != features.shape[1]:
            rng = np.random.default_rng(0)
            self._factors = rng.integers(2**64, size=features.shape[1:2], dtype=np.uint64)
        misses = _look_up(*table, self._factors, features.view(np.uint32), logits, values, places)
        if misses:
            try:
                answers = self._predict(features.take(places[1, :misses], axis=0))
            except BaseException:
                self._keys[:] = 0  # slots were claimed for answers that never came
                raise
            _store(self._askers, self._answers, *answers, logits, values, places)
        return logits, values


@leaf_kernel
def _look_up(
    keys: ndarray,
    askers: ndarray,
    answers: ndarray,
    factors: ndarray,
    words: ndarray,
    logits: ndarray,
    values: ndarray,
    places: ndarray,
) -> int:
    """Copies the cached answers out, and counts the misses. Equal rows share one miss.

    `places` gets each row's miss number, then each miss's row and slot.
    """
    misses, width = 0, logits.shape[1]
    for row in range(len(words)):
        # A sum with random factors, whose terms need not wait for each other. Round floats end in zeros,
        # which would leave the key's low bits unused, so each is folded first.
        key = np.uint64(0)
        for index in range(words.shape[1]):
            word = np.uint64(words[row, index])
            key += factors[index] * (word ^ (word >> np.uint64(23)))
        slot = np.int64(key >> np.uint64(33)) & (len(keys) - 1)
        if keys[slot] != key | np.uint64(1):
            keys[slot], askers[slot] = key | np.uint64(1), misses
            places[1, misses], places[2, misses] = row, slot
            misses += 1
        places[0, row] = askers[slot]
        if askers[slot] == _CACHED:
            for action in range(width):
                logits[row, action] = answers[slot, action]
            for seat in range(values.shape[1]):
                values[row, seat] = answers[slot, width + seat]
    return misses


@leaf_kernel
def _store(
    askers: ndarray,
    answers: ndarray,
    new_logits: ndarray,
    new_values: ndarray,
    logits: ndarray,
    values: ndarray,
    places: ndarray,
) -> None:
    width = logits.shape[1]
    for row in range(len(logits)):
        miss = places[0, row]
        if miss == _CACHED:
            continue
        slot = places[2, miss]
        for action in range(width):
            logits[row, action] = new_logits[miss, action]
        for seat in range(values.shape[1]):
            values[row, seat] = new_values[miss, seat]
        if askers[slot] == miss:
            askers[slot] = _CACHED
            for action in range(width):
                answers[slot, action] = new_logits[miss, action]
            for seat in range(values.shape[1]):
                answers[slot, width + seat] = new_values[miss, seat]
