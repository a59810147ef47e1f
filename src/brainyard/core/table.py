"""A growing struct of arrays, and the order of each agent's rows in it."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

NO_ROW = -1


class Table:
    """Named columns of equal length. Rows are copied in, so callers may reuse their arrays."""

    def __init__(self) -> None:
        self._columns: dict[str, np.ndarray] = {}
        self._length = 0
        self._capacity = 0

    def __len__(self) -> int:
        return self._length

    def __contains__(self, name: str) -> bool:
        return name in self._columns

    def __getitem__(self, name: str) -> np.ndarray:
        """A view, valid until the table next changes."""
        return self._columns[name][: self._length]

    def append(self, n_rows: int, columns: Mapping[str, np.ndarray]) -> None:
        start, end = self._length, self._length + n_rows
        if end > self._capacity or not self._columns:
            self._grow(end + end // 2, columns)
        for name, values in columns.items():
            self._columns[name][start:end] = values
        self._length = end

    def keep(self, rows: NDArray[np.intp]) -> None:
        """Drop every other row."""
        for column in self._columns.values():
            column[: len(rows)] = column[rows]
        self._length = len(rows)

    def divide(self, name: str, divisor: np.floating) -> None:
        """Divides a column, if it is there, which then has the divisor's type."""
        if name in self._columns:
            self._columns[name] = self._columns[name] / divisor

    def copy_of(self, rows: NDArray[np.intp]) -> "Table":
        table = Table()
        table.append(len(rows), {name: column[rows] for name, column in self._columns.items()})
        return table

    def _grow(self, capacity: int, like: Mapping[str, np.ndarray]) -> None:
        for name, values in like.items():
            grown = np.empty((capacity, *values.shape[1:]), values.dtype)
            if self._length:
                grown[: self._length] = self[name]
            self._columns[name] = grown
        self._capacity = capacity


def link_rows(agent_ids: NDArray[np.int64], done: NDArray[np.bool_]) -> NDArray[np.intp]:
    """For each row, the same agent's next row in the same episode, or `NO_ROW`."""
    order = np.argsort(agent_ids, kind="stable")
    earlier, later = order[:-1], order[1:]
    continues = (agent_ids[earlier] == agent_ids[later]) & ~done[earlier]
    following = np.full(len(agent_ids), NO_ROW)
    following[earlier[continues]] = later[continues]
    return following


def continuations(rows: NDArray[np.intp], following: NDArray[np.intp]) -> NDArray[np.bool_]:
    """Which of `rows` follow on from the one before them."""
    return np.concatenate([[False], following[rows[:-1]] == rows[1:]])


def positions(following: NDArray[np.intp]) -> NDArray[np.intp]:
    """How many rows come before each one in its chain."""
    earlier = np.flatnonzero(following != NO_ROW)
    previous, counts = np.arange(len(following)), np.zeros(len(following), np.intp)
    previous[following[earlier]], counts[following[earlier]] = earlier, 1
    while (further := counts[previous]).any():  # each pass doubles how far back a row has counted
        counts += further
        previous = previous[previous]
    return counts
