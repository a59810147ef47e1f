"""Noticing that an environment has chance."""

import numpy as np
from jaxtyping import Int

from brainyard.learners.buffers.ring import Ring

_MOST_MOVES = 100_000  # that are remembered at once


class ChanceWatch:
    """Looks for one action that leads from one observation to different ones.

    So it sees nothing where observations never repeat.
    """

    def __init__(self) -> None:
        self._results: dict[int, int] = {}

    def finds_chance(self, ring: Ring, slots: Int[np.ndarray, " slots"]) -> bool:
        features, actions, following = (ring.columns[name] for name in ("features", "action", "following"))
        if len(self._results) > _MOST_MOVES:
            self._results.clear()
        for slot in slots.tolist():
            move = hash((features[slot].tobytes(), int(actions[slot])))
            result = hash(features[following[slot]].tobytes())
            if self._results.setdefault(move, result) != result:
                return True
        return False
