"""A planning learner's experience: a ring of rows, each linked to the next one of its episode."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from brainyard.core.table import NO_ROW, link_rows
from brainyard.games.symmetries import Symmetries
from brainyard.learners.muzero import unrolling
from brainyard.learners.muzero.unrolling import REWARD, ROW, VALUE, Unrolled
from brainyard.search.worlds import Positions

_MIN_PRIORITY = 1e-3


class Visits(NamedTuple):
    """New rows. A stream is an agent, or a whole board. `values` and `rewards` are by seat."""

    streams: NDArray[np.int64]
    positions: Positions
    rewards: NDArray[Any]  # for arriving here
    terminated: NDArray[np.bool_]
    done: NDArray[np.bool_]
    actions: NDArray[np.int64]
    policy: NDArray[np.float32]
    values: NDArray[np.float32]
    # The search's value stands for the rest of the episode: it is certain, or the move was random.
    ends_return: NDArray[np.bool_]


class Targets(NamedTuple):
    """How returns and unrolled sequences are made."""

    gamma: float
    lambd: float
    td_steps: int
    unroll_steps: int
    later_features: bool
    # In a board game the outcome is the value of every absorbing state, and not a reward. Then only the
    # prediction network has to recognise a win.
    keeps_outcome: bool = False


class Replay:
    def __init__(self, capacity: int, symmetries: Symmetries, n_players: int, *, keeps_states: bool) -> None:
        self.n_features = n_features = symmetries.features.shape[1]
        self.n_actions = n_actions = symmetries.actions.shape[1]
        self.total = 0  # rows ever added; row n lies in slot n % capacity
        self._capacity, self._symmetries, self._keeps_states = capacity, symmetries, keeps_states
        self._rows = np.zeros(capacity, ROW)
        self._features = np.zeros((capacity, n_features), np.float32)
        self._legal = np.zeros((capacity, n_actions), np.bool_)
        self._policy = np.zeros((capacity, n_actions), np.float32)
        self._values = np.zeros((capacity, 2, n_players), np.float32)
        self._errors = np.zeros(capacity, np.float32)
        self._is_linked = np.zeros(capacity, np.bool_)
        self._states: NDArray[Any] | None = None
        # Each running stream's newest row.
        self._open_streams = self._open_rows = np.empty(0, np.int64)

    def add(self, visits: Visits) -> None:
        positions, numbers = visits.positions, self.total + np.arange(len(visits.streams))
        slots = numbers % self._capacity
        self.total += len(numbers)
        rows = np.empty(len(slots), ROW)
        rows["following"], rows["action"], rows["player"] = NO_ROW, visits.actions, positions.to_play
        rows["terminated"], rows["ends_return"] = visits.terminated, visits.ends_return
        self._rows[slots], self._features[slots], self._legal[slots] = (
            rows,
            positions.features,
            positions.legal,
        )
        self._policy[slots], self._errors[slots], self._is_linked[slots] = visits.policy, np.nan, False
        self._values[slots, VALUE], self._values[slots, REWARD] = visits.values, visits.rewards
        if self._keeps_states and (states := positions.states) is not None:
            if self._states is None:
                self._states = np.empty((self._capacity, *states.shape[1:]), states.dtype)
            self._states[slots] = states

        is_kept = self._open_rows >= self.total - self._capacity
        streams = np.concatenate([self._open_streams[is_kept], visits.streams])
        numbers = np.concatenate([self._open_rows[is_kept], numbers])
        done = np.concatenate([np.zeros(np.count_nonzero(is_kept), bool), visits.done])
        following = link_rows(streams, done)
        is_linked, slots = following != NO_ROW, numbers % self._capacity
        self._rows["following"][slots[is_linked]] = slots[following[is_linked]]
        self._is_linked[slots[is_linked]] = True
        self._open_streams, self._open_rows = streams[~is_linked & ~done], numbers[~is_linked & ~done]

    def decisions(self, newest: int) -> NDArray[np.int64]:
        """The slots, among the newest rows, of the decisions whose next row is known."""
        start, end = (self.total - min(newest, self.total, self._capacity)), self.total
        first = start % self._capacity
        unwrapped = min(end - start, self._capacity - first)
        parts = first + np.flatnonzero(self._is_linked[first : first + unwrapped])
        return np.concatenate([parts, np.flatnonzero(self._is_linked[: end - start - unwrapped])])

    def draw(
        self,
        slots: NDArray[np.int64],
        count: int,
        exponent: float,
        targets: Targets,
        rng: np.random.Generator,
    ) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
        """Slots, drawn by how far search and return differ, and the weights that undo that bias."""
        if not exponent:
            return slots[rng.integers(len(slots), size=count)], np.ones(count, np.float32)
        self._measure(slots[np.isnan(self._errors[slots])], targets)
        priorities = (self._errors[slots].astype(np.float64) + _MIN_PRIORITY) ** exponent
        picks = rng.choice(len(slots), count, p=priorities / priorities.sum())
        self._measure(slots[picks], targets)
        return slots[picks], (priorities.mean() / priorities[picks]).astype(np.float32)

    def unrolled(
        self,
        slots: NDArray[np.int64],
        weights: NDArray[np.float32],
        targets: Targets,
        rng: np.random.Generator,
    ) -> tuple[NDArray[np.float32], Unrolled]:
        """The features and targets of the sequences that start at `slots`, each in a random symmetry."""
        count, steps, n_players = len(slots), targets.unroll_steps, self._values.shape[2]
        n_features, n_actions = self.n_features, self.n_actions
        features = np.zeros((steps + 1 if targets.later_features else 1, count, n_features), np.float32)
        batch = Unrolled(
            weights=weights,
            legal=np.empty((count, n_actions), np.bool_),
            actions=rng.integers(n_actions, size=(count, steps), dtype=np.int32),
            policies=np.zeros((count, steps + 1, n_actions), np.float32),
            values=np.zeros((count, steps + 1, n_players), np.float32),
            rewards=np.zeros((count, steps, n_players), np.float32),
            turns=np.zeros((count, steps), np.int32),
            is_known=np.zeros((count, steps + 1), np.bool_),
            is_live=np.zeros((count, steps + 1), np.bool_),
        )
        images = rng.integers(len(self._symmetries.actions), size=count)
        stored = (self._rows, self._features, self._legal, self._policy, self._values)
        unrolling.unroll(
            *stored,
            self._symmetries.features,
            self._symmetries.actions,
            slots,
            images,
            targets.gamma,
            targets.lambd,
            targets.td_steps,
            targets.keeps_outcome,
            np.empty(n_players),
            features,
            *batch[1:],
        )
        return features, batch

    def positions(self, slots: NDArray[np.int64]) -> Positions:
        states = None if self._states is None else self._states[slots]
        return Positions(
            self._features[slots], self._legal[slots], self._rows["player"][slots].astype(np.int64), states
        )

    def refresh(
        self, slots: NDArray[np.int64], policy: NDArray[np.float32], values: NDArray[np.float32]
    ) -> None:
        self._policy[slots], self._values[slots, VALUE] = policy, values

    def _measure(self, slots: NDArray[np.int64], targets: Targets) -> None:
        scratch = np.empty(self._values.shape[2])
        unrolling.measure_errors(self._rows, self._values, slots, *targets[:3], scratch, self._errors)
