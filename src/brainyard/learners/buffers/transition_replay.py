"""Off-policy experience: a ring of every agent's rows, each linked to the same agent's next."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from brainyard.brains.sampler import MEMORY
from brainyard.core.errors import InputError
from brainyard.core.specs import BehaviorSpec
from brainyard.core.steps import Actions, Steps
from brainyard.core.table import NO_ROW, link_rows
from brainyard.learners.buffers.sum_tree import SumTree
from brainyard.learners.off_policy.settings import require_room

_MIN_PRIORITY = 1e-3


class TransitionReplay:
    """Rows are named by their slots. Images are bytes, until one comes that bytes cannot hold."""

    def __init__(
        self, spec: BehaviorSpec, size: int, memory: int, exponent: float, rng: np.random.Generator
    ) -> None:
        actions = spec.actions
        self._size, self._exponent, self._rng = size, exponent, rng
        self._keys = [f"observation_{index}" for index in range(len(spec.observations))]
        shapes: dict[str, tuple[tuple[int, ...], type]] = {
            "id": ((), np.int64),
            "reward": ((), np.float32),
            "terminated": ((), bool),
            "done": ((), bool),
            "legal": ((actions.mask_size,), bool),
            "continuous": ((actions.continuous_size,), np.float32),
            "choices": ((len(actions.discrete_branches),), np.int32),
            "entropies": ((bool(actions.continuous_size) + len(actions.discrete_branches),), np.float32),
            MEMORY: ((memory,), np.float32),
            "following": ((), np.int32),
        }
        for key, each in zip(self._keys, spec.observations, strict=True):
            shapes[key] = each.shape, np.uint8 if each.is_image else np.float32
        self.columns: dict[str, NDArray[Any]] = {
            name: np.zeros((size, *shape), kind) for name, (shape, kind) in shapes.items()
        }
        self._priorities, self._highest = SumTree(size) if exponent else None, 1.0
        self._count = 0  # of rows ever added
        self._waiting, self._linked = np.empty(0, np.int64), 0  # rows with no outcome yet, as of that count
        self.has_transitions = False

    @property
    def observations(self) -> list[NDArray[Any]]:
        return [self.columns[key] for key in self._keys]

    def add(self, steps: Steps, actions: Actions) -> None:
        if 2 * len(steps) > self._size:
            raise InputError(f"buffer_size must be at least twice the {len(steps)} agents that ask at once.")
        if self._count + len(steps) - self._linked > self._size // 2:
            self.link()
        start = self._count % self._size
        slots: Any = slice(start, start + len(steps))
        if slots.stop > self._size:
            slots = np.arange(start, slots.stop) % self._size
        legal = True if steps.action_masks is None else steps.action_masks
        given = {"id": steps.agent_ids, "reward": steps.total_rewards, "terminated": steps.terminated}
        given |= {"done": steps.done, "legal": legal, "following": NO_ROW, **actions.extras}  # type: ignore[dict-item]
        for key, values in zip(self._keys, steps.observations, strict=True):
            given[key] = self._as_stored(key, values)
        for name, values in given.items():
            self.columns[name][slots] = values
        self._count += len(steps)

    def _as_stored(self, key: str, values: NDArray[np.float32]) -> NDArray[Any]:
        if self.columns[key].dtype != np.uint8:
            return values
        scaled = values * np.float32(255)
        rounded = np.rint(scaled).clip(0, 255)
        if np.abs(rounded - scaled).max() < 0.01:
            return np.asarray(rounded)
        require_room(
            self._size, sum(each.nbytes for each in self.columns.values()) + 3 * self.columns[key].nbytes
        )
        wider, used = np.zeros(self.columns[key].shape, np.float32), min(self._count, self._size)
        wider[:used] = self.columns[key][:used] / np.float32(255)
        self.columns[key] = wider
        return values

    def link(self) -> NDArray[np.int64]:
        """Makes the rows since the last call ready to draw, and gives their slots."""
        fresh, columns = np.arange(self._linked, self._count), self.columns
        numbers = np.concatenate([self._waiting[self._waiting >= self._count - self._size], fresh])
        slots = numbers % self._size
        following = link_rows(columns["id"][slots], columns["done"][slots])
        is_whole = following != NO_ROW
        columns["following"][slots[is_whole]] = slots[following[is_whole]]
        if self._priorities:
            self._priorities[slots] = is_whole * self._highest
        self._waiting, self._linked = numbers[~is_whole & ~columns["done"][slots]], self._count
        self.has_transitions |= bool(is_whole.any())
        return fresh % self._size

    def draw(self, count: int) -> NDArray[np.int64]:
        """Rows that have an outcome. Call `link` first."""
        if self._priorities:
            return self._priorities.draw(count, self._rng)
        used, following = min(self._count, self._size), self.columns["following"]
        rows = self._rng.integers(used, size=count)
        for _ in range(3):
            if not len(lacking := np.flatnonzero(following[rows] == NO_ROW)):
                return rows
            rows[lacking] = self._rng.integers(used, size=len(lacking))
        if len(lacking := np.flatnonzero(following[rows] == NO_ROW)):
            pool = rows[following[rows] != NO_ROW]
            rows[lacking] = self._rng.choice(
                pool if len(pool) else np.flatnonzero(following[:used] != NO_ROW), len(lacking)
            )
        return rows

    def draw_sequences(self, count: int, length: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Rows of shape (length, count), and the drawn row that each follows on from.

        At an episode's end, a sequence goes on from a new draw.
        """
        rows, following = self.draw(length * count).reshape(length, count), self.columns["following"]
        origins = rows.copy()
        for step in range(1, length):
            after = following[rows[step - 1]]
            continues = following[after] != NO_ROW
            rows[step, continues], origins[step, continues] = after[continues], origins[step - 1, continues]
        return rows, origins

    def weights(self, rows: NDArray[np.int64], correction: float) -> NDArray[np.float32]:
        """They undo that share of the priorities' bias, and have a mean of 1."""
        if not self._priorities:
            return np.ones(len(rows), np.float32)
        weights = self._priorities[rows] ** -correction
        return np.asarray(weights / weights.mean(), np.float32)

    def set_errors(self, rows: NDArray[Any], errors: NDArray[np.float32]) -> None:
        if self._priorities:
            self._priorities[rows] = priorities = (errors + _MIN_PRIORITY) ** self._exponent
            self._highest = max(0.99 * self._highest, float(priorities.max()))

    def arrays(self) -> dict[str, NDArray[Any]]:
        """Oldest first."""
        self.link()
        oldest = self._count % self._size if self._count > self._size else 0
        used = min(self._count, self._size)
        arrays = {name: np.roll(column[:used], -oldest, axis=0) for name, column in self.columns.items()}
        arrays["following"] = np.where(
            arrays["following"] == NO_ROW, NO_ROW, (arrays["following"] - oldest) % self._size
        )
        return arrays

    def restore(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        """The newest rows that fit. Episodes that were under way stay cut, and priorities start equal."""
        dropped = max(0, len(arrays["id"]) - self._size)
        self._count = self._linked = count = len(arrays["id"]) - dropped
        # Version 1 has no entropies.
        arrays = {"entropies": np.zeros((len(arrays["id"]), 1), np.float32), **arrays}
        for name, column in self.columns.items():
            if arrays[name].dtype != column.dtype:
                self.columns[name] = np.zeros(column.shape, arrays[name].dtype)
            self.columns[name][:count] = arrays[name][dropped:]
        following = self.columns["following"][:count]
        following[following != NO_ROW] -= dropped
        self.has_transitions = bool((following != NO_ROW).any())
        if self._priorities:
            self._priorities[np.arange(count)] = following != NO_ROW
