"""Recurrent memory for each agent, with no Python per agent."""

import numpy as np
from numpy.typing import NDArray

from brainyard.core.steps import Steps


class AgentMemory:
    def __init__(self, size: int) -> None:
        self._ids = np.empty(0, np.int64)  # sorted
        self._values = np.empty((0, size), np.float32)

    def __len__(self) -> int:
        return len(self._ids)

    def recall(self, steps: Steps) -> NDArray[np.float32]:
        """Each row's memory. A finished row has its episode's, and the same id's next starts from zeros."""
        places, known = self._find(steps.agent_ids)
        memory = np.zeros((len(steps), self._values.shape[1]), np.float32)
        memory[known] = self._values[places[known]]
        if steps.n_decisions < len(steps):
            kept = np.ones(len(self._ids), bool)
            kept[places[known & steps.done]] = False
            known[known] = ~kept[places[known]]
            memory[known & ~steps.done] = 0
            self._ids, self._values = self._ids[kept], self._values[kept]
        return memory

    def remember(self, steps: Steps, memory: NDArray[np.float32]) -> None:
        ids, memory = steps.agent_ids[~steps.done], memory[~steps.done]
        places, known = self._find(ids)
        self._values[places[known]] = memory[known]
        if not known.all():
            all_ids = np.concatenate([self._ids, ids[~known]])
            order = np.argsort(all_ids)
            self._ids, self._values = all_ids[order], np.concatenate([self._values, memory[~known]])[order]

    def _find(self, ids: NDArray[np.int64]) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        places = np.searchsorted(self._ids, ids)
        known = places < len(self._ids)
        known[known] = self._ids[places[known]] == ids[known]
        return places, known
