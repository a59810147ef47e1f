"""The numbers and flags in Gymnasium's and PettingZoo's `info`, as statistics."""

import math
from collections.abc import Mapping
from itertools import islice
from numbers import Real
from typing import TypeGuard

import numpy as np
from numpy.typing import NDArray

from brainyard.core.statistics import MAX_STATISTICS


class InfoStatistics:
    """An episode's statistic is the last value that its infos gave under that key."""

    def __init__(self) -> None:
        self._open: dict[int, dict[object, object]] = {}  # by agent
        self._columns: dict[str, NDArray[np.float64]] = {}  # the same for a vector; NaN for nothing
        self._ended: dict[int, dict[str, float]] = {}
        self._totals: dict[str, tuple[float, int]] = {}

    def add(self, agent: int, info: Mapping[str, object], is_last: bool = False) -> None:
        if info:
            self._open.setdefault(agent, {}).update(info.items())
        if is_last:
            self._close(agent)

    def add_vector(self, info: Mapping[str, object], rows: NDArray[np.bool_]) -> None:
        """A vector environment's info, for these of its rows."""
        for key, values in info.items():
            if isinstance(values, np.ndarray) and values.shape == rows.shape and str(key)[:1] != "_":
                given = rows & np.asarray(info.get(f"_{key}", True))
                # Gymnasium keeps NumPy's flags as objects.
                if values.dtype.kind in "biuf" or (given.any() and all(map(_is_number, values[given]))):
                    if key not in self._columns:
                        self._columns[key] = np.full(len(rows), np.nan)
                    self._columns[key][given] = values[given]

    def end_vector(self, rows: NDArray[np.bool_]) -> None:
        for agent in np.flatnonzero(rows).tolist() if self._columns else ():
            self._close(agent)

    def restart(self) -> None:
        self._open, self._columns, self._ended = {}, {}, {}

    def of(self, agent: int) -> dict[str, float]:
        """Those of an agent's last episode or, if none has ended since the restart, of its present one."""
        return self._ended[agent] if agent in self._ended else self._so_far(agent)

    def take_means(self) -> dict[str, float]:
        """The means over the episodes that have ended since the last call."""
        totals, self._totals = self._totals, {}
        return {name: total / count for name, (total, count) in islice(totals.items(), MAX_STATISTICS)}

    def _so_far(self, agent: int) -> dict[str, float]:
        given = self._open.get(agent) or {key: column[agent] for key, column in self._columns.items()}
        numbers = (
            (key, float(value)) for key, value in given.items() if isinstance(key, str) and _is_number(value)
        )
        return dict(islice((each for each in numbers if math.isfinite(each[1])), MAX_STATISTICS))

    def _close(self, agent: int) -> None:
        self._ended[agent] = figures = self._so_far(agent) if self._open or self._columns else {}
        self._open.pop(agent, None)
        for column in self._columns.values():
            column[agent] = np.nan
        for name, value in figures.items():
            total, count = self._totals.get(name, (0.0, 0))
            self._totals[name] = total + value, count + 1


def _is_number(value: object) -> TypeGuard[float]:
    return isinstance(value, Real | np.bool_)
