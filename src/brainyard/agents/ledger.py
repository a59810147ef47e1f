"""The named rewards and the statistics of one behaviour's agents, added up over each episode."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from brainyard.agents.parts import ALL, Rows, Where
from brainyard.core.errors import InputError
from brainyard.core.statistics import MAX_STATISTICS, REWARD_PART, UNNAMED_PART, with_unnamed_part

# The rows of a part's array. What is pending has not been reported, and `set_reward` may yet replace it.
_PENDING, _PAID = range(2)
_SUM, _COUNT = range(2)  # of a statistic's


class EpisodeLedger:
    """Has an array with a column per slot for each name. A game that names nothing pays nothing for it."""

    def __init__(self, slots: int) -> None:
        self._returns = np.zeros(slots)
        self._parts: dict[str, NDArray[np.float64]] = {}
        self._statistics: dict[str, NDArray[np.float64]] = {}
        self._last: dict[str, NDArray[np.float64]] = {}  # of each slot's last episode; NaN for nothing
        self._has_ended = np.zeros(slots, bool)
        # Since the means were last taken: the ended episodes, and what the open ones do not hold.
        self._episodes, self._total, self._paid = 0, 0.0, dict[str, float]()
        self._recorded: dict[str, NDArray[np.float64]] = {}

    def pay(self, name: str, reward: ArrayLike, where: Where, *, is_final: bool = False) -> None:
        if name not in self._parts:
            self._parts[name] = self._new_array(name)
        self._parts[name][_PAID if is_final else _PENDING][where] += reward

    def forget_pending(self, where: Where) -> None:
        for part in self._parts.values():
            part[_PENDING][where] = 0

    def record(self, name: str, values: ArrayLike, where: Where) -> None:
        if name not in self._statistics:
            self._statistics[name], self._recorded[name] = self._new_array(name), np.zeros(2)
        own = self._statistics[name]
        own[_SUM][where] += values
        own[_COUNT][where] += 1

    def settle(self, rows: Rows, own: np.ndarray, shared: np.ndarray) -> None:
        """Notes that these agents' rewards, and their groups', have been reported."""
        if self._parts:
            self._returns[rows] += own + shared
            for part in self._parts.values():
                part[_PAID][rows] += part[_PENDING][rows]
                part[_PENDING][rows] = 0

    def close(self, rows: NDArray[np.intp]) -> None:
        self._has_ended[rows] = True
        self._episodes += len(rows)
        if self._parts:
            self._total += float(self._returns[rows].sum())
            for name, part in self._parts.items():
                self._paid[name] = self._paid.get(name, 0.0) + float(part[_PAID][rows].sum())
        for name, values in self._so_far(rows).items():
            if name not in self._last:
                self._last[name] = np.full(
                    len(self._returns), 0.0 if name.startswith(REWARD_PART) else np.nan
                )
            self._last[name][rows] = values

    def open(self, rows: NDArray[np.intp]) -> None:
        for name, own in self._statistics.items():
            self._recorded[name] += np.nansum(own[:, rows], axis=1)
        for array in (*self._parts.values(), *self._statistics.values()):
            array[:, rows] = 0
        if self._parts:
            self._returns[rows] = 0

    def restart(self) -> None:
        self._has_ended[:] = False

    def resize(self, slots: int) -> None:
        def grown(array: np.ndarray) -> np.ndarray:
            return np.pad(array, [*[(0, 0)] * (array.ndim - 1), (0, slots - array.shape[-1])])

        self._returns, self._has_ended = grown(self._returns), grown(self._has_ended)
        for arrays in (self._parts, self._statistics, self._last):
            arrays.update({name: grown(array) for name, array in arrays.items()})

    def of(self, slot: int) -> dict[str, float]:
        """The figures of a slot's last episode since the restart, or else of its present one."""
        arrays = self._last if self._has_ended[slot] else self._so_far(ALL)
        return {name: float(each[slot]) for name, each in arrays.items() if math.isfinite(each[slot])}

    def take_parts(self) -> dict[str, float]:
        """Each part's mean for an episode since the last call, by its bare name."""
        count, total, paid = self._episodes, self._total, self._paid
        self._episodes, self._total, self._paid = 0, 0.0, {}
        means = with_unnamed_part(
            {REWARD_PART + name: x / count for name, x in paid.items()}, total / max(1, count)
        )
        means = {UNNAMED_PART: 0.0, **means} if means else {}
        return {name.removeprefix(REWARD_PART): value for name, value in means.items()}

    def take_statistics(self) -> dict[str, tuple[float, float]]:
        """Each statistic's sum and count since the last call."""
        taken = {}
        for name, own in self._statistics.items():
            held = np.nansum(own, axis=1)
            total, count = (self._recorded[name] + held).tolist()
            taken[name], self._recorded[name] = (total, count), -held
        return taken

    def _so_far(self, rows: Rows) -> dict[str, NDArray[np.float64]]:
        figures = {REWARD_PART + name: part[_PAID][rows] for name, part in self._parts.items()}
        for name, own in self._statistics.items():
            counts = own[_COUNT][rows]
            figures[name] = own[_SUM][rows] / np.where(counts, counts, np.nan)
        return figures

    def _new_array(self, name: str) -> NDArray[np.float64]:
        if not isinstance(name, str) or not name:
            raise InputError(f"The name of a reward or a statistic is text, such as 'hit', not {name!r:.60}.")
        if len(self._parts) + len(self._statistics) >= MAX_STATISTICS:
            raise InputError(
                f"Rewards and statistics have over {MAX_STATISTICS} names, the last of them {name!r:.60}. "
                "Use one name for all of a kind."
            )
        return np.zeros((2, len(self._returns)))
