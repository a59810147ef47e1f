"""Episode returns and lengths from a stream of `Steps`, with no Python per agent."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from brainyard.core.steps import Steps
from brainyard.core.table import Table

DEFAULT_EVAL_MAX_STEPS = 10_000  # where an episode outside training is cut off
_ONE, _ZERO = np.ones(1, np.int64), np.zeros(1)


class Episodes(NamedTuple):
    agent_ids: NDArray[np.int64]
    returns: NDArray[np.float64]
    lengths: NDArray[np.int64]  # in decisions
    group_returns: NDArray[np.float64]  # the group's share of `returns`

    def played(self) -> "Episodes":
        """Without those that ended before their agent's first decision."""
        return Episodes._make(column[self.lengths > 0] for column in self)


class EpisodeTracker:
    def __init__(self) -> None:
        self._rows = Table()

    def add(self, steps: Steps) -> None:
        columns = {"id": steps.agent_ids, "reward": steps.total_rewards, "done": steps.done, "rows": _ONE}
        columns["group"] = _ZERO if steps.group_rewards is None else steps.group_rewards
        self._rows.append(len(steps), columns)

    def take_finished(self) -> Episodes:
        """The episodes that ended since the last call, in the order in which they ended."""
        rows = self._rows
        if not len(rows):
            return Episodes(np.empty(0, np.int64), np.empty(0), np.empty(0, np.int64), np.empty(0))
        order = np.argsort(rows["id"], kind="stable")
        ids, done = rows["id"][order], rows["done"][order]
        firsts = np.flatnonzero(np.concatenate([[True], (ids[1:] != ids[:-1]) | done[:-1]]))
        lasts = order[np.append(firsts[1:], len(order)) - 1]
        # Each episode folds into its last row, so an unfinished one carries its totals forward.
        for name in ("reward", "rows", "group"):
            rows[name][lasts] = np.add.reduceat(rows[name][order], firsts)
        lasts.sort()
        ended = lasts[rows["done"][lasts]]
        finished = Episodes(
            rows["id"][ended], rows["reward"][ended], rows["rows"][ended] - 1, rows["group"][ended]
        )
        rows.keep(lasts[~rows["done"][lasts]])
        return finished

    def disregard_all(self) -> None:
        """Neither the episodes so far nor those under way will count as played."""
        self.take_finished()
        if len(self._rows):
            self._rows["rows"][:] = -(2**62)

    def unfinished(self) -> Episodes:
        """The episodes under way, with their totals as of the last `take_finished`."""
        return Episodes(self._rows["id"], self._rows["reward"], self._rows["rows"], self._rows["group"])
