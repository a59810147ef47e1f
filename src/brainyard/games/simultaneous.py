"""A game of simultaneous moves, as one in which they are made one by one and kept secret."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from brainyard.games.protocol import Game, GameExtras, State

# The optional members that take a state first, and mean the same here.
_OF_A_STATE = ("chance_outcomes", "points_so_far", "picture", "picture_for", "action_name")


class Choosing(NamedTuple):
    """The game's own state, and the moves that have been chosen there and are not made yet."""

    state: State
    chosen: tuple[int, ...] = ()


class InTurns:
    """`game` is shown only whole rounds of moves, so it cannot let a secret one slip."""

    hidden_information = True

    def __init__(self, game: Any) -> None:
        self._game, self._extras = game, GameExtras.of(game)
        self.n_players, self.n_actions, self.name = game.n_players, game.n_actions, self._extras.name

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "simultaneous_moves":
            raise AttributeError(name)
        member = getattr(self._game, name)
        return (lambda at, *more: member(at.state, *more)) if name in _OF_A_STATE else member

    def start(self) -> Choosing:
        return Choosing(self._game.start())

    def to_play(self, at: Choosing) -> int:
        return self._movers(at)[len(at.chosen)]

    def legal(self, at: Choosing) -> ArrayLike:
        flags: ArrayLike = self._game.legal(at.state, self.to_play(at))
        return flags

    def play(self, at: Choosing, action: int) -> Choosing:
        if self._extras.chances(at.state):
            return Choosing(self._game.play(at.state, action))
        if len(chosen := (*at.chosen, action)) < len(self._movers(at)):
            return Choosing(at.state, chosen)
        return Choosing(self._game.play(at.state, chosen))

    def outcome(self, at: Choosing) -> ArrayLike | None:
        outcome: ArrayLike | None = self._game.outcome(at.state)
        return outcome

    def features(self, at: Choosing, player: int) -> ArrayLike:
        seen: ArrayLike = self._game.features(at.state, player)
        return seen

    def _movers(self, at: Choosing) -> Sequence[int]:
        movers: Sequence[int] = np.ravel(self._game.to_play(at.state)).tolist()
        return movers


def in_turns(game: Game) -> Game:
    """The game itself, unless it says that it has `simultaneous_moves`."""
    return InTurns(game) if getattr(game, "simultaneous_moves", False) else game
