"""Testing a game's rules and symmetries, by playing it at random in plain Python."""

from numbers import Integral
from typing import NamedTuple

import numpy as np

from brainyard.core.errors import InputError, describe, refusal_listing
from brainyard.games.compiled import CompiledRules
from brainyard.games.peeking import NO_SEARCH, find_hidden, listed
from brainyard.games.protocol import MAX_PLAYERS, REQUIRED, Game, GameExtras, State
from brainyard.games.rules import MAX_MOVES, Rules, Symmetries, random_actions

MAX_ACTIONS, MAX_FEATURES = 2**16, 2**20
_NO_CHANCE = f"a game may not use chance. {NO_SEARCH}"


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

    def differs(self, other: "_Seen") -> str | None:
        for name, ours, theirs in zip(self._fields, self, other, strict=True):
            if ours.shape != theirs.shape or not np.allclose(ours, theirs):
                return f"{name}()"
        return None


def rules_of(game: Game) -> Rules:
    """A game's rules. One random game is played first, so that a broken one cannot spoil a run."""
    if problems := find_problems(game, games=1):
        raise refusal_listing("The game breaks its protocol", problems)
    return CompiledRules(game) if GameExtras.of(game).compiled else Rules(game)


def find_problems(game: Game, games: int, seed: int = 0) -> list[str]:
    """The first fault that is met, with the moves that lead to it."""
    if missing := [name for name in REQUIRED if not hasattr(game, name)]:
        return [f"it lacks {name}" for name in missing]
    rng = np.random.default_rng(seed)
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
        text = str(error) if isinstance(error, _Fault | InputError) else f"it raised {describe(error)}"
        fault, advice, _ = text.partition(f". {NO_SEARCH}")
        return [f"{fault}, after the moves {listed(moves)}{advice}" if moves else text]


def compiled_problems(game: Game, games: int) -> list[str]:
    """Where the compiled rules and the same code in plain Python part ways, as on an overflow."""
    both, rng = (Rules(game), CompiledRules(game)), np.random.default_rng(0)
    states = [rules.start(games) for rules in both]
    for _ in range(MAX_MOVES):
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
        sizes = ("n_players", game.n_players, MAX_PLAYERS), ("n_actions", game.n_actions, MAX_ACTIONS)
        for name, value, most in sizes:
            if not isinstance(value, Integral) or not 1 <= int(value) <= most:
                raise _Fault(f"{name} must be a whole number from 1 to {most:,}, not {value!r}")
        self._game, self._extras, start = game, GameExtras.of(game), game.start()
        if self._extras.compiled and not (isinstance(start, np.ndarray) and start.ndim == 1):
            raise _Fault("a compiled game's state must be a NumPy array of one dimension")
        self._shape = np.shape(game.features(start, 0))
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
        seen = self._look(state)
        if what := seen.differs(self._look(game.start())):
            raise _Fault(f"two calls of start() differ in {what}; {_NO_CHANCE}")
        while True:
            self._compare_images(seen, mirrored, moves)
            if seen.outcome.size:
                return
            if len(moves) == MAX_MOVES:
                raise _Fault("a random game does not end; count the moves in the state, and call a draw")
            action = int(rng.choice(np.flatnonzero(seen.legal)))
            moves.append(action)
            after = game.play(state, action)
            if after is None or seen.differs(self._look(state)):
                raise _Fault("play() must give a new state, and leave the one that it is given as it is")
            if self._extras.compiled and (after.shape, after.dtype) != (state.shape, state.dtype):
                raise _Fault("play() of a compiled game must keep the state's size and type")
            seen = self._look(after)
            if what := seen.differs(self._look(game.play(state, action))):
                raise _Fault(f"one move played twice differs in {what}; {_NO_CHANCE}")
            state = after
            mirrored = [
                game.play(image, int(np.argmax(actions == action)))
                for image, (_, actions) in zip(mirrored, self._symmetries, strict=True)
            ]

    def _compare_images(self, seen: _Seen, mirrored: list[State], moves: list[int]) -> None:
        for number, (features, actions) in enumerate(self._symmetries, 1):
            legal = seen.legal[actions] if seen.legal.size else seen.legal
            expected = seen._replace(legal=legal, features=seen.features[:, features])
            if what := expected.differs(self._look(mirrored[number - 1])):
                advice = "" if moves else "; yield only those that keep the starting position"
                raise _WrongSymmetry(
                    f"symmetry {number} is wrong (counting from 1, without the identity): the game played in "
                    f"its image differs in {what}{advice}"
                )

    def _look(self, state: State) -> _Seen:
        game, nothing = self._game, np.empty(0)
        features = [np.array(game.features(state, player), np.float32) for player in range(game.n_players)]
        if any(each.shape != self._shape or not np.isfinite(each).all() for each in features):
            raise _Fault(f"features() must always give finite numbers in the shape {self._shape}")
        flat = np.reshape(features, (len(features), -1))
        if not isinstance(self._extras.picture(state), str):
            raise _Fault("picture() must give text")
        if (result := game.outcome(state)) is not None:
            outcome = np.array(result, np.float64)
            if outcome.shape != (game.n_players,) or not (np.abs(outcome) <= 1).all():
                raise _Fault(
                    f"outcome() must give None, or one number from -1 to 1 per player, not {result!r:.60}"
                )
            return _Seen(outcome, nothing, nothing, flat)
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
        return _Seen(nothing, np.array(player), legal, flat)
