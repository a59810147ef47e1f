"""A game's rules, applied to a whole batch of states."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from brainyard.core.errors import BrainyardError, EnvError, InputError, describe
from brainyard.core.specs import ActionSpec, BehaviorSpec, ObservationSpec
from brainyard.core.steps import Steps
from brainyard.games.protocol import Game, GameExtras, State

# A random game that lasts longer is taken to be endless.
MAX_MOVES = 20_000
# One state per row: vectors for a compiled game, objects for any other.
States = NDArray[State]
Playouts = tuple[NDArray[np.float32], NDArray[np.int64]]  # each game's outcome, and its length
STUCK = "An unfinished game has no legal move, or no player to make one. Run `brainyard check` on it."


class View(NamedTuple):
    """What the rules say of a batch of states. A finished game has only `outcomes`, and else zeros."""

    to_play: NDArray[np.int64]
    legal: NDArray[np.bool_]
    features: NDArray[np.float32]  # flat, from the side of the player to move
    is_over: NDArray[np.bool_]
    outcomes: NDArray[np.float32]


class Symmetries(NamedTuple):
    """A row for each symmetry, the identity first. The image of flat features `x` is `x[features[row]]`."""

    features: NDArray[np.int32]
    actions: NDArray[np.int32]

    @classmethod
    def identity(cls, n_features: int, n_actions: int) -> "Symmetries":
        return cls(np.arange(n_features, dtype=np.int32)[None], np.arange(n_actions, dtype=np.int32)[None])

    @classmethod
    def of(cls, game: Game, feature_shape: tuple[int, ...]) -> "Symmetries":
        """A game's, found by letting it rearrange arrays that hold their own indices."""
        (features,), (actions,) = cls.identity(int(np.prod(feature_shape)), game.n_actions)
        rearrange = GameExtras.of(game).symmetries
        images = [(features, actions), *rearrange(features.reshape(feature_shape).copy(), actions.copy())]
        pairs = [(tuple(np.ravel(seen).tolist()), tuple(np.ravel(done).tolist())) for seen, done in images]
        if any(sorted(seen) != features.tolist() or sorted(done) != actions.tolist() for seen, done in pairs):
            raise InputError("symmetries() may only rearrange the entries of the two arrays that it is given")
        distinct = dict.fromkeys(pairs)
        return cls(*(np.array(side, np.int32) for side in zip(*distinct, strict=True)))


@contextmanager
def blaming_the_game() -> Iterator[None]:
    try:
        yield
    except BrainyardError:
        raise
    except Exception as error:
        raise EnvError(f"The game raised {describe(error)}. Run `brainyard check` on it.") from error


class Rules:
    """A game as the rest of Brainyard uses it. This class calls the game's methods in plain Python."""

    is_compiled = False

    def __init__(self, game: Game) -> None:
        self.game, self.extras = game, GameExtras.of(game)
        self.name = self.extras.name
        self.n_players, self.n_actions = int(game.n_players), int(game.n_actions)
        self.feature_shape = np.shape(game.features(game.start(), 0))
        self.n_features = math.prod(self.feature_shape)
        self.spec = BehaviorSpec((ObservationSpec(self.feature_shape),), ActionSpec(0, (self.n_actions,)))

    @cached_property
    def symmetries(self) -> Symmetries:
        return Symmetries.of(self.game, self.feature_shape)

    @cached_property
    def typical_length(self) -> int:
        """The mean number of moves in a few random games."""
        lengths = self.play_out(self.start(64 if self.is_compiled else 8), np.random.default_rng(0))[1]
        return round(float(lengths.mean()))

    def batch(self, states: Sequence[State]) -> States:
        return np.fromiter(states, object, len(states))

    def start(self, count: int) -> States:
        return np.repeat(self.batch([self.game.start()]), count, axis=0)

    @blaming_the_game()
    def play(self, states: States, actions: NDArray[np.int64]) -> States:
        """The states after one move each, which must be legal."""
        return self.batch([*map(self.game.play, states, actions.tolist())])

    @blaming_the_game()
    def view(self, states: States) -> View:
        game, view = self.game, self._blank_view(len(states))
        for row, state in enumerate(states):
            if (outcome := game.outcome(state)) is not None:
                view.is_over[row], view.outcomes[row] = True, outcome
                continue
            view.to_play[row] = player = game.to_play(state)
            view.legal[row] = game.legal(state)
            view.features[row] = np.ravel(game.features(state, player))
            if not 0 <= player < self.n_players or not view.legal[row].any():
                raise EnvError(STUCK)
        return view

    @blaming_the_game()
    def features(self, states: States, players: NDArray[np.int64]) -> NDArray[np.float32]:
        features = np.empty((len(states), self.n_features), np.float32)
        for row, player in enumerate(players.tolist()):
            features[row] = np.ravel(self.game.features(states[row], player))
        return features

    @blaming_the_game()
    def play_out(self, states: States, rng: np.random.Generator) -> Playouts:
        """One random game from each state. An endless one counts as a draw."""
        game, (outcomes, lengths) = self.game, self._blank_playouts(len(states))
        for row, state in enumerate(states):
            while (outcome := game.outcome(state)) is None and lengths[row] < MAX_MOVES:
                (moves,) = np.asarray(game.legal(state)).nonzero()
                state = game.play(state, int(moves[int(rng.random() * len(moves))]))
                lengths[row] += 1
            outcomes[row] = 0 if outcome is None else outcome
        return outcomes, lengths

    def play_randomly(self, states: States, moves: NDArray[np.int64], rng: np.random.Generator) -> States:
        """Each state after up to its number of random moves. It stops short of the game's end."""
        states = states.copy()
        rows = np.flatnonzero(moves > 0)
        legal = self.view(states[rows]).legal
        for done in range(1, int(moves.max(initial=0)) + 1):
            after = self.play(states[rows], random_actions(legal, rng))
            view = self.view(after)
            states[rows[~view.is_over]] = after[~view.is_over]
            goes_on = ~view.is_over & (moves[rows] > done)
            rows, legal = rows[goes_on], view.legal[goes_on]
        return states

    def _blank_view(self, count: int) -> View:
        return View(
            np.zeros(count, np.int64),
            np.zeros((count, self.n_actions), np.bool_),
            np.zeros((count, self.n_features), np.float32),
            np.zeros(count, np.bool_),
            np.zeros((count, self.n_players), np.float32),
        )

    def _blank_playouts(self, count: int) -> Playouts:
        return np.zeros((count, self.n_players), np.float32), np.zeros(count, np.int64)


def rules_in(steps: Steps) -> Rules | None:
    """The rules that came with a board game's batch."""
    return steps.rules if isinstance(steps.rules, Rules) else None


def random_actions(legal: NDArray[np.bool_], rng: np.random.Generator) -> NDArray[np.int64]:
    """One legal action for each row, all equally likely."""
    return np.asarray((rng.random(legal.shape) + legal).argmax(axis=1), np.int64)
