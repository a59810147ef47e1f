"""What a search moves through: a real game, or a learned model that acts like one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from brainyard.core.errors import InputError
from brainyard.core.steps import RowIndex
from brainyard.games.chance import CHANCE, MAX_BRANCHES
from brainyard.games.rules import Branches, Rules, States, View

Floats = NDArray[np.float32]
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]
# Networks list the players from the one to move onwards, so that every seat looks alike to them.
Represent = Callable[[Floats], Floats]  # features -> hidden state
# hidden state or features -> logits, values. With chance, AlphaZero's values are followed by those for a
# chance node, and MuZero's logits by those of its learned outcomes, which `Imagine` takes as further actions.
Predict = Callable[[Floats], tuple[Floats, Floats]]
# hidden state, action -> hidden state, rewards, how many seats further on the next mover sits; and the
# logits and values of the new state, which saves a second call.
Imagine = Callable[[Floats, Integers], tuple[Floats, Floats, Integers, Floats, Floats]]

OUTCOME_BOUNDS = (-1.0, 1.0)
_OBJECT_BYTES = 1024  # a guess at the size of a state in Python
_NO_BRANCHES = Branches.blank(0)
RARE_OUTCOME = 0.02  # as a share of the likeliest: below this, a learned outcome is not searched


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


class Moves(NamedTuple):
    """The edges to follow, one per row. With `by_chance`, the action is an outcome."""

    actions: Integers
    movers: Integers
    by_chance: Integers


class Arrivals(NamedTuple):
    """New nodes, one per row. `to_play` may count on past the last seat.

    `values` start with the player to move. `rewards` start with the one who moved here, or, in a finished
    game, with seat 0. At a chance node, the player is the one who moved last.
    """

    states: States
    to_play: Integers
    legal: NDArray[np.bool_]
    logits: Floats
    values: Floats
    rewards: Floats
    is_over: NDArray[np.bool_]
    branches: Branches = _NO_BRANCHES


class World(Protocol):
    """Gives a search its roots, and then the nodes that moves lead to."""

    n_actions: int
    n_players: int
    n_outcomes: int  # the most that a chance node has
    bounds: tuple[float, float] | None  # of any value, where they are known
    state_bytes: int
    suits_threads: bool

    def begin(self, positions: Positions) -> Arrivals: ...

    def advance(self, states: States, moves: Moves) -> Arrivals: ...


def require_no_secrets(rules: Rules) -> None:
    if rules.has_secrets:
        raise InputError(
            f"{rules.name} has hidden information, which a search would read. Name a model, or random."
        )


class RealGame:
    """The rules move, and a network evaluates. A game's outcome is the reward for its last move."""

    def __init__(self, rules: Rules, predict: Predict | None) -> None:
        require_no_secrets(rules)
        self.bounds = None if rules.has_points else OUTCOME_BOUNDS
        self.n_outcomes = MAX_BRANCHES * rules.has_chance
        self._rules, self._predict = rules, predict
        self.n_actions, self.n_players = rules.n_actions, rules.n_players
        # Threads cannot speed Python up, and a user's may not expect them.
        self.suits_threads = rules.is_compiled
        self.state_bytes = rules.start(1).nbytes if rules.is_compiled else _OBJECT_BYTES

    def begin(self, positions: Positions) -> Arrivals:
        assert positions.states is not None
        states, view = positions.states, self._rules.view(positions.states)
        logits, values = self._evaluate(states, view, None)
        return Arrivals(states, view.to_play, view.legal, logits, values, view.outcomes, view.is_over)

    def advance(self, states: States, moves: Moves) -> Arrivals:
        rules, after = self._rules, self._rules.play(states, moves.actions)
        view, branches, is_chance = rules.view(after), _NO_BRANCHES, None
        if rules.has_chance:
            branches = rules.branches(after, is_chance := view.to_play == CHANCE)
            view.to_play[is_chance] = moves.movers[is_chance]
            rows = np.flatnonzero(is_chance > moves.by_chance)
            view.features[rows] = rules.features(after[rows], moves.movers[rows])
        logits, values = self._evaluate(after, view, is_chance)
        rewards = rules.rewards(states, after, view)
        return Arrivals(after, view.to_play, view.legal, logits, values, rewards, view.is_over, branches)

    def _evaluate(self, states: States, view: View, is_chance: Flags | None) -> tuple[Floats, Floats]:
        assert self._predict
        logits, values = self._predict(view.features)
        if not self.n_outcomes:
            return logits, values
        own, before_chance = values[:, : self.n_players], values[:, self.n_players :]
        return logits, own.copy() if is_chance is None else np.where(is_chance[:, None], before_chance, own)


class RandomPlayouts(RealGame):
    """One random game values each leaf. The priors only shuffle the order in which moves are first tried."""

    def __init__(self, rules: Rules, rng: np.random.Generator) -> None:
        super().__init__(rules, None)
        self._rng = rng
        self.suits_threads = False  # so that a seed gives the same playouts on any number of cores

    def _evaluate(self, states: States, view: View, is_chance: Flags | None) -> tuple[Floats, Floats]:
        logits = self._rng.random((len(states), self.n_actions), np.float32) * np.float32(1e-3)
        seats = (view.to_play[:, None] + np.arange(self.n_players)) % self.n_players
        outcomes = self._rules.play_out(states, self._rng)[0]
        if self._rules.pays_along:
            outcomes[:, 0] -= self._rules.points(states)
        return logits, np.take_along_axis(outcomes, seats, axis=1)


class NoisyRoots:
    """A world in which a player's first impression is off: Gumbel noise is added to each root's logits."""

    def __init__(self, world: World, scale: float, rng: np.random.Generator) -> None:
        self._world, self._scale, self._rng = world, scale, rng
        self.n_actions, self.n_players, self.n_outcomes = world.n_actions, world.n_players, world.n_outcomes
        self.bounds, self.state_bytes = world.bounds, world.state_bytes
        self.suits_threads = False  # so that a seed gives the same noise on any number of cores

    def begin(self, positions: Positions) -> Arrivals:
        roots = self._world.begin(positions)
        noise = self._rng.gumbel(scale=self._scale, size=roots.logits.shape)
        return roots._replace(logits=roots.logits + noise.astype(np.float32))

    def advance(self, states: States, moves: Moves) -> Arrivals:
        return self._world.advance(states, moves)


@dataclass(eq=False)
class LearnedModel:
    """MuZero's world, of hidden states. Below the root every action is allowed, and no game ends.

    With `n_outcomes` it is Stochastic MuZero's (Antonoglou et al., 2022): each action leads to an afterstate,
    which is a chance node.
    """

    represent: Represent
    imagine: Imagine
    predict: Predict
    n_actions: int
    n_players: int
    state_bytes: int
    bounds: tuple[float, float] | None = None
    n_outcomes: int = 0
    suits_threads = True

    def __post_init__(self) -> None:
        self._all_legal, self._none_over = np.ones((0, self.n_actions), np.bool_), np.zeros(0, np.bool_)

    def begin(self, positions: Positions) -> Arrivals:
        hidden = self.represent(positions.features)
        logits, values = self.predict(hidden)
        logits = np.ascontiguousarray(logits[:, : self.n_actions])
        rewards, is_over = np.zeros_like(values), np.zeros(len(hidden), np.bool_)
        return Arrivals(hidden, positions.to_play, positions.legal, logits, values, rewards, is_over)

    def advance(self, states: States, moves: Moves) -> Arrivals:
        actions = moves.actions + self.n_actions * moves.by_chance if self.n_outcomes else moves.actions
        hidden, rewards, turns, logits, values = self.imagine(states, actions)
        branches = _NO_BRANCHES
        if self.n_outcomes:  # the move is paid, and the turn passes, with its outcome
            branches = self._branches(logits[:, self.n_actions :], moves.by_chance == 0)
            logits, turns = np.ascontiguousarray(logits[:, : self.n_actions]), turns * moves.by_chance
            rewards[moves.by_chance == 0] = 0
        if len(hidden) > len(self._none_over):
            self._all_legal = np.ones((len(hidden), self.n_actions), np.bool_)
            self._none_over = np.zeros(len(hidden), np.bool_)
        # The two arrays of flags may have rows to spare.
        to_play = moves.movers + turns
        return Arrivals(hidden, to_play, self._all_legal, logits, values, rewards, self._none_over, branches)

    def _branches(self, logits: Floats, is_chance: Flags) -> Branches:
        weights = np.exp(logits - logits.max(axis=1, keepdims=True))
        numbers = np.argsort(weights < RARE_OUTCOME, axis=1, kind="stable")
        weights = np.take_along_axis(weights * (weights >= RARE_OUTCOME), numbers, axis=1)
        return Branches(numbers, weights / weights.sum(axis=1, keepdims=True) * is_chance[:, None])
