"""Episode returns and lengths from a stream of `Steps`, with no Python per agent."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from brainyard.core.steps import MAX_SILENT_AGENTS, Steps
from brainyard.core.table import Table

DEFAULT_EVAL_MAX_STEPS = 10_000  # where an episode outside training is cut off
_ONE, _ZERO = np.ones(1, np.int64), np.zeros(1)


class Episodes(NamedTuple):
    """One row per episode."""

    agent_ids: NDArray[np.int64]
    returns: NDArray[np.float64]
    lengths: NDArray[np.int64]  # in decisions
    group_returns: NDArray[np.float64]  # the group's share of `returns`
    marks: NDArray[np.int64]  # the tracker's `mark` when each began

    def played(self) -> "Episodes":
        """Without those that ended before their agent's first decision."""
        return Episodes._make(column[self.lengths > 0] for column in self)


_COLUMNS = ("id", "reward", "rows", "group", "mark")
_NONE = Episodes._make(np.empty(0, kind) for kind in (np.int64, float, np.int64, float, np.int64))


class EpisodeTracker:
    """Adds up each agent's rows until its episode ends."""

    def __init__(self) -> None:
        self.mark = np.zeros(1, np.int64)
        self._rows = Table()
        self._abandoned = 0  # episodes that stop before this row will never end
        self._carried = 0  # how many rows the last `take_finished` left

    def __len__(self) -> int:
        return len(self._rows)

    def add(self, steps: Steps) -> None:
        columns = {"id": steps.agent_ids, "reward": steps.total_rewards, "done": steps.done, "rows": _ONE}
        columns["group"] = _ZERO if steps.group_rewards is None else steps.group_rewards
        columns["mark"] = self.mark
        self._rows.append(len(steps), columns)

    def take_finished(self) -> Episodes:
        """The episodes that ended since the last call, in the order in which they ended."""
        rows = self._rows
        if not len(rows):
            return _NONE
        order = np.argsort(rows["id"], kind="stable")
        ids, done = rows["id"][order], rows["done"][order]
        firsts = np.flatnonzero(np.concatenate([[True], (ids[1:] != ids[:-1]) | done[:-1]]))
        lasts = order[np.append(firsts[1:], len(order)) - 1]
        # Each episode folds into its last row, so an unfinished one carries its totals forward.
        for name in ("reward", "rows", "group"):
            rows[name][lasts] = np.add.reduceat(rows[name][order], firsts)
        rows["mark"][lasts] = rows["mark"][order[firsts]]
        lasts.sort()
        ended = lasts[rows["done"][lasts]]
        finished = Episodes._make(rows[name][ended] for name in _COLUMNS)
        under_way = lasts[~rows["done"][lasts] & (lasts >= self._abandoned)]
        # Agents that have not been heard from come first, in the order of their last rows.
        silent = int(under_way.searchsorted(self._carried))
        rows.keep(under_way[max(0, silent - MAX_SILENT_AGENTS) :])
        self._abandoned, self._carried = 0, len(rows)
        return finished._replace(lengths=finished.lengths - 1)

    def abandon(self) -> None:
        """Forget the episodes under way, after a reset."""
        self._abandoned = len(self._rows)

    def disregard_all(self) -> None:
        """Neither the episodes so far nor those under way will count as played."""
        self.take_finished()
        if len(self._rows):
            self._rows["rows"][:] = -(2**62)

    def unfinished(self) -> Episodes:
        """The episodes under way, with their totals as of the last `take_finished`."""
        return Episodes._make(self._rows[name] for name in _COLUMNS) if len(self._rows) else _NONE
