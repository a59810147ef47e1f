"""The random numbers behind a sampler's actions, which an agent may keep for several decisions."""

import numpy as np
from numpy.typing import NDArray

from brainyard.brains.memory import AgentMemory
from brainyard.core.steps import Steps

_LONGEST = 32  # in decisions


class HeldNoise:
    """Lets each agent keep its noise for a while: mostly briefly, and now and then for long.

    Independent draws cancel out, so a body that explores with them only trembles. The lengths follow
    a power law, as in arXiv:2006.01782.
    """

    def __init__(self, size: int, rng: np.random.Generator) -> None:
        self._rng = rng
        self._held = AgentMemory(1 + size)  # how many more decisions it lasts, and the noise

    def apply(self, steps: Steps, *noises: NDArray[np.float32]) -> None:
        """Overwrites the fresh `noises` of the agents that still hold earlier ones."""
        held = self._held.recall(steps)
        is_over = held[:, 0] < 1
        lengths = np.minimum(np.floor((1 - self._rng.random(len(held))) ** -2), _LONGEST)
        held[is_over] = np.column_stack([lengths, *noises])[is_over]
        held[:, 0] -= 1
        self._held.remember(steps, held)
        start = 1
        for noise in noises:
            noise[...] = held[:, start : start + noise.shape[1]]
            start += noise.shape[1]
