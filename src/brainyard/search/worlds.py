"""What a search moves through: a real game, or a learned model that acts like one."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from brainyard.core.kernels import kernel
from brainyard.games.rules import Rules, States

Floats = NDArray[np.float32]
Integers = NDArray[np.int64]
# Networks list the players from the one to move onwards, so that every seat looks alike to them.
Represent = Callable[[Floats], Floats]  # features -> hidden state
Predict = Callable[[Floats], tuple[Floats, Floats]]  # hidden state or features -> logits, values
# hidden state, action -> hidden state, rewards, how many seats further on the next mover sits
Imagine = Callable[[Floats, Integers], tuple[Floats, Floats, Integers]]

OUTCOME_BOUNDS = (-1.0, 1.0)


class Positions(NamedTuple):
    """Where searches start. The real rules need `states`, and a learned model the other three."""

    features: Floats
    legal: NDArray[np.bool_]
    to_play: Integers
    states: States | None = None

    @classmethod
    def of(cls, rules: Rules, states: States) -> "Positions":
        view = rules.view(states)
        return cls(view.features, view.legal, view.to_play, states)

    def rows(self, rows: Any) -> "Positions":
        states = None if self.states is None else self.states[rows]
        return Positions(self.features[rows], self.legal[rows], self.to_play[rows], states)


class Arrivals(NamedTuple):
    """New nodes, one per row. `values` and the `rewards` for getting here are by seat."""

    states: NDArray[Any]
    to_play: Integers
    legal: NDArray[np.bool_]
    logits: Floats
    values: Floats
    rewards: Floats
    is_over: NDArray[np.bool_]


class World(Protocol):
    n_actions: int
    n_players: int
    bounds: tuple[float, float] | None  # of any value, where they are known

    def begin(self, positions: Positions) -> Arrivals: ...

    def advance(self, states: NDArray[Any], actions: Integers, movers: Integers) -> Arrivals: ...


@partial(kernel, nogil=False)  # too short to be worth handing the GIL over
def by_seat(from_mover: Floats, movers: Integers) -> Floats:
    values, seats = np.empty_like(from_mover), from_mover.shape[1]
    for row in range(len(movers)):
        for offset in range(seats):
            seat = movers[row] + offset
            values[row, seat - seats if seat >= seats else seat] = from_mover[row, offset]
    return values


class RealGame:
    """The rules move, and a network judges. A game's outcome is the reward for its last move."""

    bounds: tuple[float, float] | None = OUTCOME_BOUNDS

    def __init__(self, rules: Rules, predict: Predict) -> None:
        self._rules, self._predict = rules, predict
        self.n_actions, self.n_players = rules.n_actions, rules.n_players

    def begin(self, positions: Positions) -> Arrivals:
        assert positions.states is not None
        return self._arrive(positions.states)

    def advance(self, states: NDArray[Any], actions: Integers, movers: Integers) -> Arrivals:
        return self._arrive(self._rules.play(states, actions))

    def _arrive(self, states: States) -> Arrivals:
        view = self._rules.view(states)
        logits, values = self._judge(states, view.features, view.to_play)
        return Arrivals(states, view.to_play, view.legal, logits, values, view.outcomes, view.is_over)

    def _judge(self, states: States, features: Floats, to_play: Integers) -> tuple[Floats, Floats]:
        logits, values = self._predict(features)
        return logits, by_seat(values, to_play)


class RandomPlayouts(RealGame):
    """One random game judges each leaf. The priors only shuffle the order in which moves are first tried."""

    def __init__(self, rules: Rules, rng: np.random.Generator) -> None:
        self._rules, self._rng = rules, rng
        self.n_actions, self.n_players = rules.n_actions, rules.n_players

    def _judge(self, states: States, features: Floats, to_play: Integers) -> tuple[Floats, Floats]:
        logits = self._rng.random((len(states), self.n_actions), np.float32) * np.float32(1e-3)
        return logits, self._rules.play_out(states, self._rng)[0]


class LearnedModel:
    """Its state is the hidden state. Below the root every action is allowed, and no game ever ends."""

    def __init__(
        self,
        represent: Represent,
        imagine: Imagine,
        predict: Predict,
        *,
        n_actions: int,
        n_players: int,
        bounds: tuple[float, float] | None = None,
    ) -> None:
        self._represent, self._imagine, self._predict = represent, imagine, predict
        self.n_actions, self.n_players, self.bounds = n_actions, n_players, bounds

    def begin(self, positions: Positions) -> Arrivals:
        rewards = np.zeros((len(positions.legal), self.n_players), np.float32)
        return self._arrive(self._represent(positions.features), positions.to_play, positions.legal, rewards)

    def advance(self, states: NDArray[Any], actions: Integers, movers: Integers) -> Arrivals:
        hidden, rewards, turns = self._imagine(states, actions)
        legal = np.ones((len(hidden), self.n_actions), np.bool_)
        return self._arrive(hidden, (movers + turns) % self.n_players, legal, by_seat(rewards, movers))

    def _arrive(
        self, hidden: Floats, to_play: Integers, legal: NDArray[np.bool_], rewards: Floats
    ) -> Arrivals:
        logits, values = self._predict(hidden)
        is_over = np.zeros(len(hidden), np.bool_)
        return Arrivals(hidden, to_play, legal, logits, by_seat(values, to_play), rewards, is_over)
