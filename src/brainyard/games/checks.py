"""Testing a game's rules and symmetries, by playing it at random in plain Python."""

from collections.abc import Iterable, Iterator
from numbers import Integral
from typing import NamedTuple

import numpy as np

from brainyard.core.errors import InputError, describe, refusal_listing
from brainyard.games.chance import MAX_OUTCOME, Chances
from brainyard.games.compiled import CompiledRules
from brainyard.games.openspiel import OpenSpielGame, OpenSpielRules
from brainyard.games.peeking import OPEN_CHANCE, find_hidden, listed
from brainyard.games.protocol import MAX_PLAYERS, REQUIRED, Game, GameExtras, State
from brainyard.games.rules import (
    BEYOND_A_WIN,
    MAX_MOVES,
    Rules,
    Symmetries,
    first_decision,
    luck_of,
    random_actions,
)
from brainyard.games.simultaneous import InTurns, in_turns

MAX_ACTIONS, MAX_FEATURES = 2**16, 2**20
_NO_CHANCE = f"a game may not use chance by itself. {OPEN_CHANCE}"
_SHUFFLE = 1000  # with more outcomes than this, random games seldom show two that look alike
# With chance, finding a game's image means trying every outcome, so it is followed only this far.
_MIRRORED_MOVES, _MOST_SETTLINGS = 8, 2000


class _Fault(Exception):
    pass


class _WrongSymmetry(_Fault):
    pass


class _Seen(NamedTuple):
    """Everything that a game says about one state."""

    outcome: np.ndarray
    to_play: np.ndarray
    legal: np.ndarray
    features: np.ndarray  # one flat row per player
    chance_outcomes: np.ndarray

    def differs(self, other: "_Seen") -> str | None:
        for name, ours, theirs in zip(self._fields, self, other, strict=True):
            if ours.shape != theirs.shape or not np.allclose(ours, theirs):
                return f"{name}()"
        return None


def rules_of(game: Game) -> Rules:
    """A game's rules. One random game is played first, so that a broken one cannot spoil a run."""
    if problems := find_problems(game, games=1):
        raise refusal_listing("The game breaks its protocol", problems)
    if isinstance(game, OpenSpielGame):
        return OpenSpielRules(game)
    return CompiledRules(game) if GameExtras.of(game).compiled else Rules(in_turns(game))


def find_problems(game: Game, games: int, seed: int = 0) -> list[str]:
    """The first fault that is met, with the moves that lead to it."""
    if missing := [name for name in REQUIRED if not hasattr(game, name)]:
        return [f"it lacks {name}" for name in missing]
    game, rng = in_turns(game), np.random.default_rng(seed)
    moves: list[int] = []
    try:
        try:
            tester = _Tester(game)
            for _ in range(games):
                tester.play(moves, rng)
                moves.clear()
        except _WrongSymmetry:  # as a game's image also seems to be, if it starts from another seed
            if not (hidden := find_hidden(game, games, seed)):
                raise
            return hidden
        return find_hidden(game, games, seed)
    except Exception as error:
        is_ours = isinstance(error, _Fault | InputError)
        text = str(error) if is_ours else f"it raised {describe(error)}"
        fault, stop, advice = text.partition(". ") if is_ours else (text, "", "")
        return [f"{fault}, after the moves {listed(moves)}{stop}{advice}" if moves else text]


def compiled_problems(game: Game, games: int) -> list[str]:
    """Where the compiled rules and the same code in plain Python part ways, as on an overflow."""
    both, rng = (Rules(game), CompiledRules(game)), np.random.default_rng(0)
    states = [rules.start(games) for rules in both]
    for move in range(MAX_MOVES):
        lucks = (luck_of(np.random.default_rng(move)) for _ in both)
        states = [rules.settled(each, luck) for rules, each, luck in zip(both, states, lucks, strict=True)]
        plain, compiled = (rules.view(each) for rules, each in zip(both, states, strict=True))
        for name, wanted in plain._asdict().items():
            if not np.allclose(wanted, compiled._asdict()[name]):
                return [f"the compiled rules and plain Python disagree on {name}"]
        if plain.is_over.all():
            break
        actions = random_actions(plain.legal, rng)[~plain.is_over]
        states = [rules.play(each[~plain.is_over], actions) for rules, each in zip(both, states, strict=True)]
    return []


class _Tester:
    """Plays random games, and raises `_Fault` where one breaks the protocol."""

    def __init__(self, game: Game) -> None:
        _check_members(game)
        self._game, self._extras, start = game, GameExtras.of(game), game.start()
        self._is_repeatable = not (isinstance(game, OpenSpielGame) and game.draws_by_itself)
        if self._extras.compiled and not (isinstance(start, np.ndarray) and start.ndim == 1):
            raise _Fault("a compiled game's state must be a NumPy array of one dimension")
        _checked_chances(game, self._extras, start)
        self._shape = np.shape(game.features(first_decision(game), 0))
        if not 1 <= len(self._shape) <= 3 or not 1 <= np.prod(self._shape) <= MAX_FEATURES:
            raise _Fault(
                f"features() must give 1 to {MAX_FEATURES:,} numbers in one to three dimensions, "
                f"not the shape {self._shape}"
            )
        if game.outcome(start) is not None:
            raise _Fault("the game is over at its start; outcome() must give None until it ends")
        self._symmetries = list(zip(*Symmetries.of(game, self._shape), strict=True))[1:]

    def play(self, moves: list[int], rng: np.random.Generator) -> None:
        game = self._game
        state, mirrored = game.start(), [game.start() for _ in self._symmetries]
        seen, n_decisions = self._look(state), 0
        if self._is_repeatable and (what := seen.differs(self._look(game.start()))):
            raise _Fault(f"two calls of start() differ in {what}; {_NO_CHANCE}")
        while True:
            chances = None if seen.outcome.size else self._extras.chances(state)
            if self._extras.chance_outcomes and n_decisions > _MIRRORED_MOVES:
                mirrored = []
            if not chances:
                mirrored = self._compare_images(seen, mirrored, moves)
            if seen.outcome.size:
                return
            if len(moves) == MAX_MOVES:
                raise _Fault("a random game does not end; count the moves in the state, and call a draw")
            action = chances.pick(rng.random()) if chances else int(rng.choice(np.flatnonzero(seen.legal)))
            moves.append(action)
            mover, (state, seen) = seen.to_play, self._move(state, seen, action)
            if not chances:
                n_decisions += 1
                if seen.chance_outcomes.size and not self._extras.hidden_information:
                    self._features(state, [int(mover)])  # a search values a move before chance answers it
                mirrored = [
                    game.play(image, int(np.argmax(actions == action)))
                    for image, (_, actions) in zip(mirrored, self._symmetries, strict=False)
                ]

    def _move(self, state: State, seen: _Seen, action: int) -> tuple[State, _Seen]:
        after = self._game.play(state, action)
        if after is None or seen.differs(self._look(state)):
            raise _Fault("play() must give a new state, and leave the one that it is given as it is")
        if self._extras.compiled and (after.shape, after.dtype) != (state.shape, state.dtype):
            raise _Fault("play() of a compiled game must keep the state's size and type")
        seen = self._look(after)
        if self._is_repeatable and (what := seen.differs(self._look(self._game.play(state, action)))):
            raise _Fault(f"one move played twice differs in {what}; {_NO_CHANCE}")
        return after, seen

    def _compare_images(self, seen: _Seen, mirrored: list[State], moves: list[int]) -> list[State]:
        """The images once chance has done in them as in the game. None if that cannot be followed."""
        images = []
        for number, (image, (features, actions)) in enumerate(
            zip(mirrored, self._symmetries, strict=False), 1
        ):
            legal = seen.legal[actions] if seen.legal.size else seen.legal
            expected, what = seen._replace(legal=legal, features=seen.features[:, features]), None
            for count, state in enumerate(self._settlings(image)):
                if count == _MOST_SETTLINGS:
                    return []
                if not self._is_like(state, expected.features[0]):
                    what = what or "features()"
                elif not (what := expected.differs(self._look(state))):
                    images.append(state)
                    break
            if what:
                advice = "" if moves else "; yield only those that keep the starting position"
                raise _WrongSymmetry(
                    f"symmetry {number} is wrong (counting from 1, without the identity): the game played in "
                    f"its image differs in {what}{advice}"
                )
        return images

    def _is_like(self, state: State, features: np.ndarray) -> bool:
        """A quick first test, since chance may lead to many states."""
        return bool(
            (np.abs(np.ravel(self._game.features(state, 0)) - features) <= 1e-4 * (1 + abs(features))).all()
        )

    def _settlings(self, state: State) -> Iterator[State]:
        """Every state to which chance may lead from here."""
        if self._game.outcome(state) is not None or not (chances := self._extras.chances(state)):
            yield state
            return
        for number in chances.numbers:
            yield from self._settlings(self._game.play(state, number))

    def _features(self, state: State, players: Iterable[int]) -> np.ndarray:
        features = [np.array(self._game.features(state, player), np.float32) for player in players]
        if any(each.shape != self._shape or not np.isfinite(each).all() for each in features):
            raise _Fault(f"features() must always give finite numbers in the shape {self._shape}")
        return np.reshape(features, (len(features), -1))

    def _look(self, state: State) -> _Seen:
        game, extras, nothing = self._game, self._extras, np.empty(0)
        result = game.outcome(state)
        if extras.points_so_far and not np.isfinite(np.float64(extras.points_so_far(state))).all():
            raise _Fault("points_so_far() must give one finite number")
        if result is None and (chances := _checked_chances(game, extras, state)).size:
            return _Seen(nothing, nothing, nothing, nothing, chances)
        flat = self._features(state, range(game.n_players))
        if not isinstance(extras.picture(state), str):
            raise _Fault("picture() must give text")
        if extras.picture_for and not isinstance(extras.picture_for(state, 0), str):
            raise _Fault("picture_for() must give text")
        if result is not None:
            outcome = np.array(result, np.float64)
            if outcome.shape != (game.n_players,) or not np.isfinite(outcome).all():
                raise _Fault(f"outcome() must give None, or one number per player, not {result!r:.60}")
            if np.abs(outcome).max() > 1 and not extras.outcomes_are_points:
                raise InputError(f"outcome() gave {result!r:.60}, which is not from -1 to 1. {BEYOND_A_WIN}")
            return _Seen(outcome, nothing, nothing, flat, nothing)
        player, legal = game.to_play(state), np.array(game.legal(state))
        if not isinstance(player, Integral) or not 0 <= int(player) < game.n_players:
            raise _Fault(f"to_play() must give a player from 0 to {game.n_players - 1}, not {player!r}")
        if legal.shape != (game.n_actions,) or not ((legal == 0) | (legal == 1)).all():
            raise _Fault(
                f"legal() must give true or false for each of the {game.n_actions} actions, not "
                f"{legal.tolist()!r:.60}"
            )
        if not legal.any():
            raise _Fault(
                "an unfinished game has no legal move; end it in outcome(), or add a move that passes"
            )
        return _Seen(nothing, np.array(player), legal, flat, nothing)


def _check_members(game: Game) -> None:
    """What a game says about itself must fit together."""
    extras = GameExtras.of(game)
    sizes = ("n_players", game.n_players, MAX_PLAYERS), ("n_actions", game.n_actions, MAX_ACTIONS)
    for name, value, most in sizes:
        if not isinstance(value, Integral) or not 1 <= int(value) <= most:
            raise _Fault(f"{name} must be a whole number from 1 to {most:,}, not {value!r}")
    if extras.compiled and isinstance(game, InTurns):
        raise _Fault(
            "a compiled game cannot have simultaneous_moves; let its players move in turn, keep those moves "
            "out of features(), and give it `hidden_information = True`"
        )
    if extras.points_so_far and not (game.n_players == 1 and extras.outcomes_are_points):
        raise _Fault(
            "points_so_far() is for one player, whose outcome is points; pay all in outcome() instead"
        )
    if extras.hidden_information and hasattr(game, "symmetries"):
        raise _Fault("symmetries() is for a search, which a game with secrets has none of; remove it")


def _checked_chances(game: Game, extras: GameExtras, state: State) -> np.ndarray:
    """A chance node's outcomes, in a form to compare. It is empty where a player moves."""
    if (given := extras.chance_outcomes(state) if extras.chance_outcomes else None) is None:
        return np.empty(0)
    if extras.compiled and not (isinstance(given, np.ndarray) and given.dtype.kind == "f"):
        raise _Fault("chance_outcomes() of a compiled game must give None, or a NumPy array of probabilities")
    fault = _Fault(
        "chance_outcomes() must give None where a player moves, and else probabilities that add up to 1, or "
        f"the count of equally likely outcomes (at most {MAX_OUTCOME + 1:,}), not {given!r:.60}"
    )
    if isinstance(given, Integral):
        if isinstance(given, bool) or not 1 <= int(given) <= MAX_OUTCOME + 1:
            raise fault
        if int(given) > _SHUFFLE and not hasattr(game, "hidden_information"):
            raise InputError(
                "it shuffles, and a search would read the deck. Give it `hidden_information = True`, or "
                "False if every player sees all that is shuffled"
            )
        return np.array([int(given)])
    try:
        numbers, probabilities = Chances.of(given)
        listed = np.array([numbers, probabilities], np.float64)
    except (TypeError, ValueError):
        raise fault from None
    is_numbered = all(isinstance(each, Integral) and 0 <= each <= MAX_OUTCOME for each in numbers)
    if not (is_numbered and (listed[1] > 0).all() and abs(listed[1].sum() - 1) <= 1e-3):
        raise fault
    return listed
