"""What a search found."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

MAX_LINE = 24


@dataclass(frozen=True)
class SearchStats:
    """One search. Arrays have an entry per action, and `q_values` is NaN for those that were never tried.

    `value` and `q_values` are for the player to move. With `is_solved`, the value is certain.
    """

    action: int
    value: float
    values: tuple[float, ...]  # by seat
    visits: NDArray[np.int64]
    priors: NDArray[np.float32]
    q_values: NDArray[np.float32]
    principal_line: tuple[int, ...]
    is_solved: bool


class SearchResults(NamedTuple):
    """What a batch of searches found, one row per tree."""

    actions: NDArray[np.int64]
    to_play: NDArray[np.int32]
    visits: NDArray[np.int64]
    priors: NDArray[np.float32]
    q_values: NDArray[np.float32]
    policy: NDArray[np.float32]  # the improved policy, for a network to learn
    values: NDArray[np.float32]  # by seat: the mean over all simulations
    best_values: NDArray[np.float32]  # by seat: the best move's, which exploring does not drag down
    is_solved: NDArray[np.bool_]
    lines: NDArray[np.int64]  # padded with -1

    @classmethod
    def joined(cls, parts: Sequence["SearchResults"]) -> "SearchResults":
        return parts[0] if len(parts) == 1 else cls(*map(np.concatenate, zip(*parts, strict=True)))

    def stats(self, tree: int) -> SearchStats:
        return SearchStats(
            action=int(self.actions[tree]),
            value=float(self.values[tree, self.to_play[tree]]),
            values=tuple(self.values[tree].tolist()),
            visits=self.visits[tree],
            priors=self.priors[tree],
            q_values=self.q_values[tree],
            principal_line=tuple(action for action in self.lines[tree].tolist() if action >= 0),
            is_solved=bool(self.is_solved[tree]),
        )
