"""The replay buffer of SAC and DQN: single transitions, drawn evenly or by priority."""

from collections.abc import Mapping

import numpy as np
from jaxtyping import Float, Int

from brainyard.brains.sampler import MEMORY
from brainyard.core.specs import BehaviorSpec
from brainyard.core.steps import Actions, Steps
from brainyard.core.table import NO_ROW
from brainyard.learners.buffers.images import BYTE_SCALE, as_bytes
from brainyard.learners.buffers.ring import Ring, require_room
from brainyard.learners.buffers.sum_tree import SumTree

Rows = Int[np.ndarray, " rows"]
_MIN_PRIORITY = 1e-3


class TransitionReplay:
    """A ring of every agent's rows. Images are stored as bytes, until one comes that bytes cannot hold."""

    def __init__(
        self, spec: BehaviorSpec, size: int, memory: int, exponent: float, rng: np.random.Generator
    ) -> None:
        continuous, branches = spec.actions.continuous_size, len(spec.actions.discrete_branches)
        self._keys = [f"observation_{index}" for index in range(len(spec.observations))]
        columns: dict[str, np.ndarray] = {
            "reward": np.zeros(size, np.float32),
            "terminated": np.zeros(size, bool),
            "legal": np.zeros((size, spec.actions.mask_size), bool),
            "continuous": np.zeros((size, continuous), np.float32),
            "choices": np.zeros((size, branches), np.int32),
            "entropies": np.zeros((size, bool(continuous) + branches), np.float32),
            MEMORY: np.zeros((size, memory), np.float32),
        }
        for key, each in zip(self._keys, spec.observations, strict=True):
            columns[key] = np.zeros((size, *each.shape), np.uint8 if each.is_image else np.float32)
        self.ring = Ring(size, columns)
        self.columns, self._exponent, self._rng = self.ring.columns, exponent, rng
        self._priorities, self._highest = SumTree(size) if exponent else None, 1.0
        self.has_transitions = self.has_terminations = False

    @property
    def observations(self) -> list[np.ndarray]:
        return [self.columns[key] for key in self._keys]

    def add(self, steps: Steps, actions: Actions) -> None:
        rows = {
            "id": steps.agent_ids,
            "reward": steps.total_rewards,
            "terminated": steps.terminated,
            "done": steps.done,
            "legal": np.ones(1, bool) if steps.action_masks is None else steps.action_masks,
            **actions.extras,
        }
        for key, values in zip(self._keys, steps.observations, strict=True):
            rows[key] = self._as_stored(key, values) if self.columns[key].dtype == np.uint8 else values
        self.ring.add(len(steps), rows)

    def _as_stored(self, key: str, images: np.ndarray) -> np.ndarray:
        """The images as bytes. If that would lose something, their column becomes one of floats."""
        if (small := as_bytes(images)) is not None:
            return small
        column, used = self.columns[key], len(self.ring)
        require_room(len(column), sum(each.nbytes for each in self.columns.values()) + 3 * column.nbytes)
        self.columns[key] = np.zeros(column.shape, np.float32)
        self.columns[key][:used] = column[:used] / BYTE_SCALE
        return images

    def link(self) -> None:
        """Makes the rows since the last call ready to draw."""
        self._admit(self.ring.link())

    def _admit(self, rows: Rows) -> None:
        has_next = self.columns["following"][rows] != NO_ROW
        self.has_transitions |= bool(has_next.any())
        self.has_terminations |= bool(self.columns["terminated"][rows].any())
        if self._priorities:
            self._priorities[rows] = has_next * self._highest

    def draw(self, count: int) -> Int[np.ndarray, " {count}"]:
        """Random rows that have a next row. Call `link` first."""
        if self._priorities:
            return self._priorities.draw(count, self._rng)
        used, following = len(self.ring), self.columns["following"]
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

    def draw_sequences(self, count: int, length: int) -> Int[np.ndarray, "2 {length} {count}"]:
        """Sequences of rows, and for each row the drawn one that it follows on from.

        At an episode's end, a sequence goes on from a new draw.
        """
        rows, following = self.draw(length * count).reshape(length, count), self.columns["following"]
        origins = rows.copy()
        for step in range(1, length):
            after = following[rows[step - 1]]
            continues = following[after] != NO_ROW
            rows[step, continues], origins[step, continues] = after[continues], origins[step - 1, continues]
        return np.stack([rows, origins])

    def weights(self, rows: Rows, correction: float) -> Float[np.ndarray, " rows"]:
        """Importance weights, with a mean of 1, that undo the share `correction` of the priorities' bias."""
        if not self._priorities:
            return np.ones(len(rows), np.float32)
        weights = self._priorities[rows] ** -correction
        return np.asarray(weights / weights.mean(), np.float32)

    def set_errors(self, rows: Rows, errors: Float[np.ndarray, " rows"]) -> None:
        if self._priorities:
            self._priorities[rows] = priorities = (errors + _MIN_PRIORITY) ** self._exponent
            self._highest = max(0.99 * self._highest, float(priorities.max()))

    def arrays(self) -> dict[str, np.ndarray]:
        self.link()
        return self.ring.arrays()

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Takes the rows that `arrays` gave, with equal priorities. Version 1 has no entropies."""
        self.ring.restore({"entropies": np.zeros((len(arrays["id"]), 1), np.float32), **arrays})
        self._admit(np.arange(len(self.ring)))
