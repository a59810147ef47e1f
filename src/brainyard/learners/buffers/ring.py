"""The replay ring of SAC, DQN and MuZero."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
from numpy.typing import NDArray

from brainyard.core.errors import InputError
from brainyard.core.table import NO_ROW, link_rows

_USABLE_SHARE = 0.8  # of the machine's memory


class Ring:
    """Columns of one fixed length, in which the newest rows overwrite the oldest.

    Rows are named by their slots. Three columns are always there: `id` is a row's agent, `done` marks the
    last row of an episode, and `following` is the slot of the episode's next row, or `NO_ROW`.
    """

    def __init__(self, capacity: int, columns: Mapping[str, np.ndarray]) -> None:
        own = {"id": np.int64, "done": np.bool_, "following": np.int32}
        self.columns: dict[str, np.ndarray] = {name: np.zeros(capacity, kind) for name, kind in own.items()}
        self.columns |= columns
        self.capacity = capacity
        self.total = 0  # rows ever added; row n lies in slot n % capacity
        self._n_linked = 0
        self._waiting = np.empty(0, np.int64)  # those of the linked rows whose next row is still to come

    def __len__(self) -> int:
        return min(self.total, self.capacity)

    def add(self, count: int, values: Mapping[str, np.ndarray]) -> None:
        if 2 * count > self.capacity:
            raise InputError(f"buffer_size must be at least twice the {count} agents that ask at once.")
        start = self.total % self.capacity
        end = start + count
        slots = slice(start, end) if end <= self.capacity else np.arange(start, end) % self.capacity
        for name, column in values.items():
            self.columns[name][slots] = column
        self.columns["following"][slots] = NO_ROW
        self.total += count

    def link(self) -> NDArray[np.int64]:
        """Brings `following` up to date, and gives the slots of the rows that were new or waiting."""
        numbers = np.concatenate([self._waiting, np.arange(self._n_linked, self.total)])
        numbers = numbers[numbers >= self.total - self.capacity]
        slots = numbers % self.capacity
        done = self.columns["done"][slots]
        following = link_rows(self.columns["id"][slots], done)
        has_next = following != NO_ROW
        self.columns["following"][slots[has_next]] = slots[following[has_next]]
        self._waiting, self._n_linked = numbers[~has_next & ~done], self.total
        return slots

    def newest(self, count: int) -> tuple[slice, slice]:
        """The slots of the newest rows, oldest first: up to the ring's end, and then from its start."""
        count = min(count, len(self))
        start = (self.total - count) % self.capacity
        wrapped = max(0, start + count - self.capacity)
        return slice(start, start + count - wrapped), slice(0, wrapped)

    def arrays(self) -> dict[str, np.ndarray]:
        """A copy of every row, oldest first. Call `link` first."""
        older, newer = self.newest(len(self))
        arrays = {name: np.concatenate([each[older], each[newer]]) for name, each in self.columns.items()}
        following = arrays["following"]
        arrays["following"] = np.where(following == NO_ROW, NO_ROW, (following - older.start) % self.capacity)
        return arrays

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Takes the newest rows that fit. Episodes that were under way stay cut."""
        dropped = max(0, len(arrays["id"]) - self.capacity)
        self.total = self._n_linked = len(arrays["id"]) - dropped
        for name, column in self.columns.items():
            if arrays[name].dtype != column.dtype:
                self.columns[name] = np.zeros(column.shape, arrays[name].dtype)
            self.columns[name][: self.total] = arrays[name][dropped:]
        following = self.columns["following"][: self.total]
        following[following != NO_ROW] -= dropped


def _memory_bytes() -> int:
    limit = psutil.virtual_memory().total
    with suppress(OSError, ValueError):  # a container's own
        limit = min(limit, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return int(limit)


def require_room(steps: int, needed: int) -> None:
    """Refuses a ring of `needed` bytes that this machine could not hold."""
    if needed > (usable := _USABLE_SHARE * _memory_bytes()):
        raise InputError(
            f"A replay buffer of {steps:,} steps needs {needed / 2**30:,.1f} GiB, but this machine can spare "
            f"{usable / 2**30:,.1f}. Set buffer_size to {int(steps * usable / needed):,} or less."
        )
