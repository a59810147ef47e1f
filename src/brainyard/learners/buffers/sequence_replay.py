"""The replay buffer of AlphaZero and MuZero: searched positions, drawn as sequences of moves."""

import numpy as np
from jaxtyping import Float, Int

from brainyard.core.steps import Actions, Steps
from brainyard.core.table import NO_ROW
from brainyard.games.rules import Symmetries
from brainyard.learners.buffers import unrolling
from brainyard.learners.buffers.ring import Ring
from brainyard.learners.buffers.unrolling import REWARD, ROW, VALUE, StoredRows, TargetSettings, Unrolled
from brainyard.search.worlds import Positions

Slots = Int[np.ndarray, " slots"]
_MIN_PRIORITY = 1e-3


def searched_rows(steps: Steps, actions: Actions, positions: Positions) -> dict[str, np.ndarray]:
    """An exchange with a `SelfPlayActor`, as columns. A board's players share one id, and one last row."""
    seats = actions.extras["value"].shape[1]
    rewards = np.zeros((len(steps), seats))  # for arriving here, by seat
    rewards[np.arange(len(steps)), positions.to_play] = steps.total_rewards
    lasts = np.flatnonzero(steps.done).reshape(-1, seats)
    rewards[lasts[:, 0]] = rewards[lasts].sum(axis=1)
    columns = {**positions._asdict(), **actions.extras, "id": steps.agent_ids // seats}
    columns |= {"reward": rewards, "terminated": steps.terminated, "done": steps.done}
    rows = np.delete(np.arange(len(steps)), lasts[:, 1:].ravel())
    return {name: column[rows] for name, column in columns.items() if column is not None}


def _move_values(batch: Unrolled) -> Float[np.ndarray, "batch moves players"]:
    """Each move's reward plus the next state's value, whose players are listed from the next mover."""
    n_players = batch.values.shape[2]
    seats = (np.arange(n_players) - np.asarray(batch.turns)[..., None]) % n_players
    return np.asarray(batch.rewards + np.take_along_axis(np.asarray(batch.values[:, 1:]), seats, axis=2))


class SequenceReplay:
    """A ring of searched positions. With `keeps_states`, the real rules can search them again.

    With `keeps_afterstates`, each also has the chance node that its move led to.
    """

    def __init__(
        self,
        capacity: int,
        symmetries: Symmetries,
        n_players: int,
        *,
        keeps_states: bool,
        keeps_afterstates: bool = False,
    ) -> None:
        self.n_features, self.n_actions = symmetries.features.shape[1], symmetries.actions.shape[1]
        self.n_players, self._symmetries, self.keeps_states = n_players, symmetries, keeps_states
        self._stored = stored = StoredRows(
            np.zeros(capacity, ROW),
            np.zeros((capacity, self.n_features), np.float32),
            np.zeros((capacity, self.n_actions), np.bool_),
            np.zeros((capacity, self.n_actions), np.float32),
            np.zeros((capacity, 2, n_players), np.float32),
        )
        columns = {name: stored.rows[name] for name in ROW.names or ()}
        columns |= {"features": stored.features, "legal": stored.legal, "policy": stored.policy}
        columns |= {"value": stored.values[:, VALUE], "reward": stored.values[:, REWARD]}
        self._keeps_afterstates = keeps_afterstates
        if keeps_afterstates:
            columns |= {"afterstate": np.zeros_like(stored.features), "paid": np.zeros(capacity, np.float32)}
            columns["meets_chance"] = np.zeros(capacity, np.bool_)
        self.ring = Ring(capacity, {**columns, "error": np.zeros(capacity, np.float32)})

    def add(self, rows: dict[str, np.ndarray]) -> None:
        """Takes what `searched_rows` gave."""
        if self.keeps_states and "states" not in self.ring.columns:
            states = rows["states"]
            self.ring.columns["states"] = np.empty((self.ring.capacity, *states.shape[1:]), states.dtype)
        kept = {name: column for name, column in rows.items() if name != "states" or self.keeps_states}
        self.ring.add(len(rows["id"]), {**kept, "error": np.array(np.nan)})

    def rescale(self, factor: float) -> None:
        """Multiplies every stored reward and value."""
        self._stored.values[: len(self.ring)] *= factor

    def decisions(self, newest: int) -> Slots:
        """Links the rows, and gives those of the `newest` that are decisions with a next row."""
        self.ring.link()
        following, parts = self.ring.columns["following"], self.ring.newest(newest)
        return np.concatenate([part.start + np.flatnonzero(following[part] != NO_ROW) for part in parts])

    def draw(
        self, slots: Slots, count: int, exponent: float, targets: TargetSettings, rng: np.random.Generator
    ) -> tuple[Int[np.ndarray, " {count}"], Float[np.ndarray, " {count}"]]:
        """Slots, drawn by how far search and return differ, and the weights that undo that bias."""
        if not exponent:
            return slots[rng.integers(len(slots), size=count)], np.ones(count, np.float32)
        errors, scratch = self.ring.columns["error"], np.empty(self.n_players)
        unrolling.measure_errors(self._stored, slots[np.isnan(errors[slots])], targets, scratch, errors)
        priorities = (errors[slots].astype(np.float64) + _MIN_PRIORITY) ** exponent
        picks = rng.choice(len(slots), count, p=priorities / priorities.sum())
        unrolling.measure_errors(self._stored, slots[picks], targets, scratch, errors)
        return slots[picks], (priorities.mean() / priorities[picks]).astype(np.float32)

    def unrolled(
        self,
        slots: Slots,
        weights: Float[np.ndarray, " slots"],
        targets: TargetSettings,
        rng: np.random.Generator,
    ) -> tuple[Float[np.ndarray, "states slots features"], Unrolled]:
        """The features and targets of the sequences that start at `slots`, each in a random symmetry."""
        count, steps, n_actions, n_players = len(slots), targets.unroll_steps, self.n_actions, self.n_players
        n_states = (steps + 1 if targets.later_features else 1) + self._keeps_afterstates
        features, columns = np.zeros((n_states, count, self.n_features), np.float32), self.ring.columns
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
            move_values=np.zeros((count, int(self._keeps_afterstates), n_players), np.float32),
            meets_chance=columns["meets_chance"][slots]
            if self._keeps_afterstates
            else np.zeros(count, np.bool_),
        )
        orders = self._symmetries.features, self._symmetries.actions
        symmetries = *orders, rng.integers(len(orders[1]), size=count)
        out = tuple(map(np.asarray, batch))
        common = slots, symmetries, targets, np.empty(n_players)
        unrolling.unroll(self._stored, *common, features, out)
        if self._keeps_afterstates:
            afterstates = columns["afterstate"], columns["paid"]
            unrolling.add_afterstates(self._stored, afterstates, *common, features[1], out[-2])
        elif targets.learns_outcomes:
            batch = batch._replace(move_values=_move_values(batch))
        return features, batch

    def positions(self, slots: Slots) -> Positions:
        columns = self.ring.columns
        states = columns["states"][slots] if "states" in columns else None
        to_play = columns["to_play"][slots].astype(np.int64)
        return Positions(columns["features"][slots], columns["legal"][slots], to_play, states)

    def refresh(
        self,
        slots: Slots,
        policy: Float[np.ndarray, "slots actions"],
        values: Float[np.ndarray, "slots players"],
    ) -> None:
        """Replaces what an earlier search found."""
        self.ring.columns["policy"][slots], self.ring.columns["value"][slots] = policy, values
