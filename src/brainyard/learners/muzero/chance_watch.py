"""Noticing that an environment has chance, from the first steps of a run."""

import numpy as np
from jaxtyping import Int

from brainyard.learners.buffers.ring import Ring

# The networks start anew once it is found, which is cheap only early on.
_MOST_STEPS = 5000


class ChanceWatch:
    """Looks for one action that leads from one observation to different ones.

    So it sees nothing where observations never repeat.
    """

    def __init__(self) -> None:
        self._results: dict[tuple[int, int], int] = {}
        self._steps = 0

    @property
    def is_done(self) -> bool:
        return self._steps >= _MOST_STEPS

    def finds_chance(self, ring: Ring, slots: Int[np.ndarray, " slots"]) -> bool:
        features, actions, following = (ring.columns[name] for name in ("features", "action", "following"))
        for slot in slots[: max(0, _MOST_STEPS - self._steps)].tolist():
            move, result = (
                (hash(features[slot].tobytes()), int(actions[slot])),
                hash(features[following[slot]].tobytes()),
            )
            self._steps += 1
            if self._results.setdefault(move, result) != result:
                return True
        return False
