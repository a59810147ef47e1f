"""A game's rules, applied to a whole batch of states."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from brainyard.core.errors import BrainyardError, EnvError, InputError, describe
from brainyard.core.specs import ActionSpec, BehaviorSpec, ObservationSpec
from brainyard.core.steps import Steps
from brainyard.games.chance import CHANCE, GOLDEN, MAX_BRANCHES
from brainyard.games.protocol import Game, GameExtras, State

# A random game that lasts longer is taken to be endless.
MAX_MOVES = 20_000
# One state per row: vectors for a compiled game, objects for any other.
States = NDArray[State]
Playouts = tuple[NDArray[np.float32], NDArray[np.int64]]  # each game's outcome, and its length
STUCK = "An unfinished game has no legal move, or no player to make one. Run `brainyard check` on it."
NO_OUTCOME = -1
ENDLESS_CHANCE = "Chance moves for ever, and no player does. Give None from chance_outcomes() at their turns."
BEYOND_A_WIN = "If they are points or chips, give the game `outcomes_are_points = True`"
# Random numbers from 0 to 1, one for each of the given rows of a batch.
Luck = Callable[[NDArray[np.int64]], NDArray[np.float64]]


class View(NamedTuple):
    """What the rules say of a batch of states. A finished game has only `outcomes`, and else zeros.

    A chance node has only `to_play`, which is `CHANCE`.
    """

    to_play: NDArray[np.int64]
    legal: NDArray[np.bool_]
    features: NDArray[np.float32]  # flat, from the side of the player to move
    is_over: NDArray[np.bool_]
    outcomes: NDArray[np.float32]

    def put(self, rows: NDArray[np.int64], other: "View") -> None:
        """Overwrites these rows with all of another view's."""
        for ours, theirs in zip(self, other, strict=True):
            ours[rows] = theirs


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


class Branches(NamedTuple):
    """Each chance node's outcomes, up to the first that has no probability. Other rows have none."""

    numbers: NDArray[np.int64]
    probabilities: NDArray[np.float32]

    @classmethod
    def blank(cls, count: int) -> "Branches":
        return cls(np.zeros((count, MAX_BRANCHES), np.int64), np.zeros((count, MAX_BRANCHES), np.float32))


def first_decision(game: Game) -> State:
    """A state in which chance has made its first moves, as it must have before `features` is asked."""
    extras, state = GameExtras.of(game), game.start()
    for count in range(1, MAX_MOVES):
        if game.outcome(state) is not None or not (chances := extras.chances(state)):
            return state
        state = game.play(state, chances.pick(count * GOLDEN % 1))
    raise InputError(ENDLESS_CHANCE)


def luck_of(rng: np.random.Generator) -> Luck:
    return lambda rows: rng.random(len(rows))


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
    is_repeatable = True  # the moves so far, with those of chance, say what the state is

    def __init__(self, game: Game) -> None:
        self.game, self.extras = game, GameExtras.of(game)
        self.name = self.extras.name
        self.n_players, self.n_actions = int(game.n_players), int(game.n_actions)
        self.has_chance = self.extras.chance_outcomes is not None
        self.has_secrets, self.has_points = self.extras.hidden_information, self.extras.outcomes_are_points
        self.has_luck = self.has_chance or self.has_secrets  # two games with the same players may differ
        self.pays_along = self.extras.points_so_far is not None
        self.feature_shape = np.shape(game.features(first_decision(game), 0))
        self.n_features = math.prod(self.feature_shape)
        self.spec = BehaviorSpec((ObservationSpec(self.feature_shape),), ActionSpec(0, (self.n_actions,)))

    @property
    def discount(self) -> float:
        """What a learner's gamma is by default.

        A game that pays along the way may go on for thousands of moves. And far ahead in a game of dice,
        every move looks like a sure win, so a player in no hurry would wait for ever.
        """
        is_race = self.has_chance and not (self.has_secrets or self.has_points)
        return 0.997 if self.pays_along or is_race else 1.0

    @cached_property
    def symmetries(self) -> Symmetries:
        return Symmetries.of(self.game, self.feature_shape)

    @cached_property
    def typical_length(self) -> int:
        """The mean number of the players' moves in a few random games."""
        return max(1, round(float(self._random_games[1].mean())))

    @cached_property
    def typical_outcome(self) -> float:
        """The size of an outcome: 1 for a win, and for points the power of two nearest to random play's."""
        size = float(np.sqrt(np.mean(self._random_games[0] ** 2))) if self.has_points else 0.0
        return 2.0 ** round(math.log2(size)) if size else 1.0

    @cached_property
    def has_large_features(self) -> bool:
        """Whether random play shows raw counts or scores, which a network needs scaled."""
        rng = np.random.default_rng(0)
        states = self.play_randomly(self.dealt(16, rng)[0], rng.integers(self.typical_length, size=16), rng)
        return bool(np.abs(self.view(states).features).max() > 2)

    @cached_property
    def _random_games(self) -> Playouts:
        count = (64 if self.is_compiled else 8) * (4 if self.has_points else 1)
        return self.play_out(self.start(count), np.random.default_rng(0))

    def batch(self, states: Sequence[State]) -> States:
        return np.fromiter(states, object, len(states))

    def start(self, count: int) -> States:
        return np.repeat(self.batch([self.game.start()]), count, axis=0)

    def dealt(self, count: int, rng: np.random.Generator) -> tuple[States, View]:
        """New games, at their first decision. One that chance ends before that is begun again."""
        states = self.settled(self.start(count), luck_of(rng))
        view = self.view(states)
        for _ in range(MAX_MOVES):
            if not len(rows := np.flatnonzero(view.is_over)):
                return states, view
            states[rows] = self.settled(self.start(len(rows)), luck_of(rng))
            view.put(rows, self.view(states[rows]))
        raise EnvError("Chance ends this game before any player has moved.")

    def settled(self, states: States, luck: Luck, lines: Sequence[list[int]] = ()) -> States:
        """The states once chance has made the moves that are due. These are added to `lines`, if given."""
        if not self.has_chance:
            return states
        states, rows = states.copy(), np.arange(len(states))
        for _ in range(MAX_MOVES):
            numbers = self.draw(states[rows], luck(rows))
            rows, numbers = rows[numbers != NO_OUTCOME], numbers[numbers != NO_OUTCOME]
            if not len(rows):
                return states
            states[rows] = self.play(states[rows], numbers)
            for row, number in zip(rows.tolist(), numbers.tolist(), strict=True) if lines else ():
                lines[row].append(number)
        raise EnvError(ENDLESS_CHANCE)

    @blaming_the_game()
    def draw(self, states: States, uniforms: NDArray[np.float64]) -> NDArray[np.int64]:
        """Each chance node's outcome for its random number, and `NO_OUTCOME` for any other state."""
        numbers = np.full(len(states), NO_OUTCOME)
        for row, (state, uniform) in enumerate(zip(states, uniforms.tolist(), strict=True)):
            if self.game.outcome(state) is None and (chances := self.extras.chances(state)):
                numbers[row] = chances.pick(uniform)
        return numbers

    @blaming_the_game()
    def branches(self, states: States, is_chance: NDArray[np.bool_]) -> Branches:
        branches = Branches.blank(len(states))
        for row in np.flatnonzero(is_chance).tolist():
            numbers, probabilities = self._branches_at(states[row])
            branches.numbers[row, : len(numbers)] = numbers
            branches.probabilities[row, : len(numbers)] = probabilities
        return branches

    def _branches_at(self, state: State) -> tuple[Sequence[int] | np.ndarray, Sequence[float] | np.ndarray]:
        chances = self.extras.chances(state)
        assert chances
        return chances.branches()

    @blaming_the_game()
    def points(self, states: States) -> NDArray[np.float64]:
        """What has been paid so far, in a game that `pays_along`."""
        assert self.extras.points_so_far
        return np.fromiter(map(self.extras.points_so_far, states), np.float64, len(states))

    def rewards(self, before: States, after: States, view: View) -> NDArray[np.float32]:
        """What each seat is paid for getting from one state to the next, whose `view` this is."""
        if not self.pays_along:
            return view.outcomes
        totals = np.where(view.is_over, view.outcomes[:, 0], self.points(after))
        return np.asarray(totals - self.points(before), np.float32)[:, None]

    @blaming_the_game()
    def play(self, states: States, actions: NDArray[np.int64]) -> States:
        """The states after one move each, which must be legal."""
        return self.batch([*map(self.game.play, states, actions.tolist())])

    @blaming_the_game()
    def view(self, states: States) -> View:
        game, chance, view = self.game, self.extras.chance_outcomes, self._blank_view(len(states))
        for row, state in enumerate(states):
            if (outcome := game.outcome(state)) is not None:
                view.is_over[row], view.outcomes[row] = True, outcome
                continue
            if chance and chance(state) is not None:
                view.to_play[row] = CHANCE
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
                if chances := self.extras.chances(state):
                    state = game.play(state, chances.pick(rng.random()))
                    continue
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
            after = self.settled(self.play(states[rows], random_actions(legal, rng)), luck_of(rng))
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
