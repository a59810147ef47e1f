"""Finding what a game's state tells a search, but its features never showed the player.

Features may leave out whatever a player could know from having watched the game: its history, or a count
of moves. So two games are played side by side. They look the same to one player up to a decision of that
player's, and then get the same moves. If they part, the decision rested on something hidden.
"""

import copy
import random
from collections.abc import Hashable, Mapping, Sequence, Set

import numpy as np

from brainyard.games.chance import CHANCE
from brainyard.games.openspiel import OpenSpielGame
from brainyard.games.protocol import Game, GameExtras, State

OPEN_CHANCE = "Leave each roll or shuffle to Brainyard, through chance_outcomes()"
_SECRETS = "If they may not, give the game `hidden_information = True`"
_LEAST_MOVES, _MOVES_PER_GAME = 600, 30  # how long to look, for each game that the check plays
_MOVES_COMPARED = 4  # of those that are legal in one position
_MOST_MOVES = 300  # of one game
_MOST_SHARED = 1000  # moves that are looked for in both of two games
# A count flips few bits at a time, and so does a board that is kept in bits.
_SEED_FLIPS, _LEAST_JUMP = 6, 2**12
_GENERATORS = (random.Random, np.random.Generator, np.random.RandomState)

Line = Sequence[int]
Shown = tuple[Hashable, ...]  # all that one player is shown of a state
Views = Mapping[int, Sequence[Shown]]  # after each move, by player


def find_hidden(game: Game, games: int, seed: int) -> list[str]:
    """The first hidden thing that random games show, if there is any."""
    if isinstance(game, OpenSpielGame):  # it declares what it hides
        return []
    finder = _Finder(game, np.random.default_rng(seed))
    while finder.moves < max(_LEAST_MOVES, _MOVES_PER_GAME * games):
        if found := finder.hidden_at_start():
            return [f"{found}, since search would know what is to come. {OPEN_CHANCE}"]
        if found := finder.hidden_in_play():
            return [found]
    return []


class _Finder:
    """Plays the games side by side. `moves` counts every move that it has made."""

    def __init__(self, game: Game, rng: np.random.Generator) -> None:
        self._game, self._extras, self._rng = game, GameExtras.of(game), rng
        self.moves = 0
        # By what all players see and the move then made: a state, and what they saw next.
        self._results: dict[tuple[int, int], tuple[State, int]] = {}

    def hidden_at_start(self) -> str | None:
        first, second = self._game.start(), self._game.start()
        if isinstance(first, np.ndarray) and first.dtype != object and np.array_equal(first, second):
            return None
        if (later := self._parting(first, second, None)) is None:
            return None
        parted = f"the games part after the moves {listed(later)}" if later else "so do their features"
        return (
            f"two calls of start() differ in {_difference(first, second)}, and {parted}. That is chance, "
            "such as a seed or a shuffle, which start() may not use"
        )

    def hidden_in_play(self) -> str | None:
        game, state, line = self._game, self._game.start(), list[int]()
        while game.outcome(state) is None and len(line) < _MOST_MOVES:
            moves = self._moves(state)
            picks = self._rng.choice(len(moves), min(len(moves), _MOVES_COMPARED), replace=False)
            actions = [moves[index] for index in picks]
            options = {action: self._play(state, action) for action in actions}
            views = {action: self._views(after) for action, after in options.items()}
            found = self._hidden_move(state, options, views) or self._seed_in(state, options, views)
            if found:
                return f"after the moves {listed(line)}, {found}" if line else found
            line.append(actions[0])
            state = options[actions[0]]
        return None

    def _hidden_move(self, state: State, options: Mapping[int, State], views: Views) -> str | None:
        if self._extras.hidden_information:
            return None
        mover, (first, *others) = self._mover(state), options
        whose = "chance's" if mover == CHANCE else f"player {mover}'s"
        for player in set(range(self._game.n_players)) - {mover}:
            alike = (each for each in others if views[each][player] == views[first][player])
            if (other := next(alike, None)) is None:
                continue
            if (later := self._parting(options[first], options[other], player)) is not None:
                return (
                    f"{whose} move is hidden: features() shows player {player} the same after "
                    f"{first} as after {other}, yet the games part after the further moves {listed(later)}. "
                    f"The move is kept in {_difference(options[first], options[other])}. Search would read "
                    f"that, and cheat. If players may know it, show it in features(). {_SECRETS}"
                )
        return None

    def _seed_in(self, state: State, options: Mapping[int, State], views: Views) -> str | None:
        """A seed that is the same in every game. Only the way it changes tells it from a count."""
        if self._mover(state) == CHANCE:
            return None
        seen = hash(self._views(state))
        for action, after in options.items():
            if self._game.outcome(after) is not None:
                continue
            earlier, result = self._results.setdefault((seen, action), (state, hash(views[action])))
            if result != hash(views[action]):
                theirs, before, now = _parts(earlier), _parts(state), _parts(after)
                for place, value in before.items():
                    if value != theirs.get(place) and _is_scrambled(value, now.get(place)):
                        return (
                            f"move {action} has different results in states with equal features, because of "
                            f"{place}. That is a seed for chance, which features() does not show. "
                            f"{OPEN_CHANCE}"
                        )
        return None

    def _parting(self, first: State, second: State, player: int | None) -> Line | None:
        """The moves after which `player`, having decided blind, sees two games differ. None is everyone."""
        game, line, has_decided = self._game, list[int](), player is None
        watchers = range(game.n_players) if player is None else [player]
        while len(line) < _MOST_MOVES:
            if any(self._view(first, each) != self._view(second, each) for each in watchers):
                return line if has_decided else None
            if game.outcome(first) is not None:
                return None
            ours, theirs = self._moves(first), self._moves(second)
            if not (
                common := ours if ours == theirs else sorted(x for x in ours[:_MOST_SHARED] if x in theirs)
            ):
                return None
            has_decided |= self._mover(first) == player and len(common) > 1
            line.append(action := common[int(self._rng.integers(len(common)))])
            first, second = self._play(first, action), self._play(second, action)
        return None

    def _mover(self, state: State) -> int:
        return CHANCE if self._extras.chances(state) else int(self._game.to_play(state))

    def _moves(self, state: State) -> Sequence[int]:
        chances = self._extras.chances(state)
        return chances.numbers if chances else np.flatnonzero(self._game.legal(state)).tolist()

    def _play(self, state: State, action: int) -> State:
        self.moves += 1
        return self._game.play(state, action)

    def _views(self, state: State) -> tuple[Shown, ...]:
        return tuple(self._view(state, player) for player in range(self._game.n_players))

    def _view(self, state: State, player: int) -> Shown:
        """All that a player is shown. Of a finished game, only the outcome matters."""
        game = self._game
        if (outcome := game.outcome(state)) is not None:
            return (np.asarray(outcome, np.float32).round(5).tobytes(),)
        if (mover := self._mover(state)) == CHANCE:
            return (mover,)
        legal = np.asarray(game.legal(state), bool).tobytes() if mover == player else None
        return mover, legal, np.asarray(game.features(state, player), np.float32).tobytes()


def _parts(value: object, place: str = "state", depth: int = 5) -> dict[str, object]:
    """The plain values in a state, by the expression that gives each. A generator's is its next number."""
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(value, _GENERATORS):
        return {place: int(2**53 * copy.deepcopy(value).random())}
    if isinstance(value, int | float | str | bytes | Set):
        return {place: value}
    if isinstance(value, Mapping | Sequence):
        items = value.items() if isinstance(value, Mapping) else enumerate(value)
        children = {f"{place}[{key!r}]": each for key, each in items}
    else:
        children = {f"{place}.{key}": each for key, each in getattr(value, "__dict__", {}).items()}
    nested = (_parts(each, name, depth - 1) for name, each in children.items() if depth)
    return {name: part for parts in nested for name, part in parts.items()}


def _difference(first: State, second: State) -> str:
    ours, theirs = _parts(first), _parts(second)
    places = [place for place in {**ours, **theirs} if ours.get(place) != theirs.get(place)]
    return ", ".join(places[:3]) + ", ..." * (len(places) > 3) or "the state"


def _is_scrambled(before: object, after: object) -> bool:
    if not (isinstance(before, int) and isinstance(after, int)):
        return False
    return abs(before - after) >= _LEAST_JUMP and (before ^ after).bit_count() >= _SEED_FLIPS


def listed(line: Line) -> str:
    """Moves as a message shows them."""
    return ",".join(map(str, line)) if len(line) <= 60 else f"of a game of {len(line):,}"
