"""What a search moves through: a real game, or a learned model that acts like one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from brainyard.core.steps import RowIndex
from brainyard.games.rules import Rules, States, View

Floats = NDArray[np.float32]
Integers = NDArray[np.int64]
# Networks list the players from the one to move onwards, so that every seat looks alike to them.
Represent = Callable[[Floats], Floats]  # features -> hidden state
Predict = Callable[[Floats], tuple[Floats, Floats]]  # hidden state or features -> logits, values
# hidden state, action -> hidden state, rewards, how many seats further on the next mover sits; and the
# logits and values of the new state, which saves a second call.
Imagine = Callable[[Floats, Integers], tuple[Floats, Floats, Integers, Floats, Floats]]

OUTCOME_BOUNDS = (-1.0, 1.0)
_OBJECT_BYTES = 1024  # a guess at the size of a state in Python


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

    def rows(self, rows: RowIndex) -> "Positions":
        states = None if self.states is None else self.states[rows]
        return Positions(self.features[rows], self.legal[rows], self.to_play[rows], states)


class Arrivals(NamedTuple):
    """New nodes, one per row. `to_play` may count on past the last seat.

    `values` start with the player to move. `rewards` start with the one who moved here, or, in a finished
    game, with seat 0.
    """

    states: States
    to_play: Integers
    legal: NDArray[np.bool_]
    logits: Floats
    values: Floats
    rewards: Floats
    is_over: NDArray[np.bool_]


class World(Protocol):
    """Gives a search its roots, and then the nodes that moves lead to."""

    n_actions: int
    n_players: int
    bounds: tuple[float, float] | None  # of any value, where they are known
    state_bytes: int
    suits_threads: bool

    def begin(self, positions: Positions) -> Arrivals: ...

    def advance(self, states: States, actions: Integers, movers: Integers) -> Arrivals: ...


class RealGame:
    """The rules move, and a network evaluates. A game's outcome is the reward for its last move."""

    bounds: tuple[float, float] | None = OUTCOME_BOUNDS

    def __init__(self, rules: Rules, predict: Predict | None) -> None:
        self._rules, self._predict = rules, predict
        self.n_actions, self.n_players = rules.n_actions, rules.n_players
        # Threads cannot speed Python up, and a user's may not expect them.
        self.suits_threads = rules.is_compiled
        self.state_bytes = rules.start(1).nbytes if rules.is_compiled else _OBJECT_BYTES

    def begin(self, positions: Positions) -> Arrivals:
        assert positions.states is not None
        return self._arrive(positions.states)

    def advance(self, states: States, actions: Integers, movers: Integers) -> Arrivals:
        return self._arrive(self._rules.play(states, actions))

    def _arrive(self, states: States) -> Arrivals:
        view = self._rules.view(states)
        logits, values = self._evaluate(states, view)
        return Arrivals(states, view.to_play, view.legal, logits, values, view.outcomes, view.is_over)

    def _evaluate(self, states: States, view: View) -> tuple[Floats, Floats]:
        assert self._predict
        return self._predict(view.features)


class RandomPlayouts(RealGame):
    """One random game values each leaf. The priors only shuffle the order in which moves are first tried."""

    def __init__(self, rules: Rules, rng: np.random.Generator) -> None:
        super().__init__(rules, None)
        self._rng = rng
        self.suits_threads = False  # so that a seed gives the same playouts on any number of cores

    def _evaluate(self, states: States, view: View) -> tuple[Floats, Floats]:
        logits = self._rng.random((len(states), self.n_actions), np.float32) * np.float32(1e-3)
        seats = (view.to_play[:, None] + np.arange(self.n_players)) % self.n_players
        return logits, np.take_along_axis(self._rules.play_out(states, self._rng)[0], seats, axis=1)


class NoisyRoots:
    """A world in which a player's first impression is off: Gumbel noise is added to each root's logits."""

    def __init__(self, world: World, scale: float, rng: np.random.Generator) -> None:
        self._world, self._scale, self._rng = world, scale, rng
        self.n_actions, self.n_players = world.n_actions, world.n_players
        self.bounds, self.state_bytes = world.bounds, world.state_bytes
        self.suits_threads = False  # so that a seed gives the same noise on any number of cores

    def begin(self, positions: Positions) -> Arrivals:
        roots = self._world.begin(positions)
        noise = self._rng.gumbel(scale=self._scale, size=roots.logits.shape)
        return roots._replace(logits=roots.logits + noise.astype(np.float32))

    def advance(self, states: States, actions: Integers, movers: Integers) -> Arrivals:
        return self._world.advance(states, actions, movers)


@dataclass(eq=False)
class LearnedModel:
    """MuZero's world, of hidden states. Below the root every action is allowed, and no game ends."""

    represent: Represent
    imagine: Imagine
    predict: Predict
    n_actions: int
    n_players: int
    state_bytes: int
    bounds: tuple[float, float] | None = None
    suits_threads = True

    def __post_init__(self) -> None:
        self._all_legal, self._none_over = np.ones((0, self.n_actions), np.bool_), np.zeros(0, np.bool_)

    def begin(self, positions: Positions) -> Arrivals:
        hidden = self.represent(positions.features)
        logits, values = self.predict(hidden)
        rewards, is_over = np.zeros_like(values), np.zeros(len(hidden), np.bool_)
        return Arrivals(hidden, positions.to_play, positions.legal, logits, values, rewards, is_over)

    def advance(self, states: States, actions: Integers, movers: Integers) -> Arrivals:
        hidden, rewards, turns, logits, values = self.imagine(states, actions)
        if len(hidden) > len(self._none_over):
            self._all_legal = np.ones((len(hidden), self.n_actions), np.bool_)
            self._none_over = np.zeros(len(hidden), np.bool_)
        # The two arrays of flags may have rows to spare.
        return Arrivals(hidden, movers + turns, self._all_legal, logits, values, rewards, self._none_over)
