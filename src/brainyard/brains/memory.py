"""Recurrent memory for each agent, with no Python per agent."""

import numpy as np
from numpy.typing import NDArray

from brainyard.core.steps import MAX_SILENT_AGENTS, Steps


class AgentMemory:
    """A vector of `size` numbers for each agent, which lasts for its episode."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._ids = np.empty(0, np.int64)  # sorted
        self._values = np.empty((0, size), np.float32)
        self._times = np.empty(0, np.int64)  # which call of `remember` last wrote each row
        self._time = 0

    def __len__(self) -> int:
        return len(self._ids)

    def recall(self, steps: Steps) -> NDArray[np.float32]:
        """Each row's memory. A finished row has its episode's, and the same id's next starts from zeros."""
        places, known = self._find(steps.agent_ids)
        memory = np.zeros((len(steps), self.size), np.float32)
        memory[known] = self._values[places[known]]
        if steps.n_decisions < len(steps):
            kept = np.ones(len(self._ids), bool)
            kept[places[known & steps.done]] = False
            known[known] = ~kept[places[known]]
            memory[known & ~steps.done] = 0
            self._keep(kept)
        return memory

    def remember(self, steps: Steps, memory: NDArray[np.float32]) -> None:
        ids, memory = steps.agent_ids[~steps.done], memory[~steps.done]
        places, known = self._find(ids)
        self._time += 1
        self._values[places[known]], self._times[places[known]] = memory[known], self._time
        if not known.all():
            self._ids = np.concatenate([self._ids, ids[~known]])
            self._values = np.concatenate([self._values, memory[~known]])
            self._times = np.concatenate([self._times, np.full(np.count_nonzero(~known), self._time)])
            if (excess := len(self) - len(ids) - MAX_SILENT_AGENTS) > 0:
                self._keep(np.argpartition(self._times, excess - 1)[excess:])
            self._keep(np.argsort(self._ids))

    def _keep(self, rows: np.ndarray) -> None:
        self._ids, self._values, self._times = self._ids[rows], self._values[rows], self._times[rows]

    def _find(self, ids: NDArray[np.int64]) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        places = np.searchsorted(self._ids, ids)
        known = places < len(self._ids)
        known[known] = self._ids[places[known]] == ids[known]
        return places, known
