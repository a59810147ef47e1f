"""One position of a game, for people and programs that handle one at a time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral

import numpy as np

from brainyard.core.errors import InputError
from brainyard.games.chance import CHANCE, Chances
from brainyard.games.protocol import State
from brainyard.games.rules import Rules, View, luck_of


@dataclass(frozen=True, eq=False)
class Board:
    """A position, which never changes: `play` gives a new one. `brainyard.new_board` makes the first."""

    rules: Rules = field(repr=False)
    state: State = field(repr=False)
    moves: tuple[int, ...] = ()

    @classmethod
    def start(cls, rules: Rules) -> "Board":
        return cls(rules, rules.start(1)[0])

    @cached_property
    def view(self) -> View:
        return self.rules.view(self.rules.batch([self.state]))

    @property
    def to_play(self) -> int | None:
        return None if self.view.is_over[0] else int(self.view.to_play[0])

    @cached_property
    def chances(self) -> Chances | None:
        """What may happen, if chance is to move."""
        return self.rules.extras.chances(self.state) if self.to_play == CHANCE else None

    @property
    def legal_moves(self) -> Sequence[int]:
        if self.chances:
            return self.chances.numbers
        moves: list[int] = np.flatnonzero(self.view.legal[0]).tolist()
        return moves

    @property
    def outcome(self) -> tuple[float, ...] | None:
        """One number per player once the game is over."""
        return tuple(self.view.outcomes[0].tolist()) if self.view.is_over[0] else None

    def play(self, action: int | str) -> "Board":
        if isinstance(action, str) and not self.chances:
            action = next((move for move in self.legal_moves if self.name_of(move) == action), action)
        if self.outcome is not None:
            raise InputError(f"The game is over after {len(self.moves)} moves, so {action} cannot be played.")
        if not isinstance(action, Integral) or int(action) not in self.legal_moves:
            legal = self.listed_moves()
            raise InputError(f"Move {len(self.moves) + 1} cannot be {action!r}. The legal ones are {legal}.")
        after = self.rules.play(self.rules.batch([self.state]), np.array([action], np.int64))
        return Board(self.rules, after[0], (*self.moves, int(action)))

    def listed_moves(self) -> str:
        return ", ".join(map(str, self.legal_moves[:30])) + (", ..." if self.legal_moves[30:] else "")

    def after(self, actions: Iterable[int | str]) -> "Board":
        board = self
        for action in actions:
            board = board.play(action)
        return board

    def after_chance(self, seed: int | np.random.Generator | None = None) -> "Board":
        """The board once chance has made the moves that are due, at random."""
        line, luck = list(self.moves), luck_of(np.random.default_rng(seed))
        (state,) = self.rules.settled(self.rules.batch([self.state]), luck, [line])
        return Board(self.rules, state, tuple(line))

    def earlier_turns(self) -> Iterator["Board"]:
        """The boards before this one at which the same player was to move."""
        board = Board.start(self.rules)
        for move in self.moves:
            if board.to_play == self.to_play:
                yield board
            board = board.play(move)

    def name_of(self, action: int) -> str:
        return str(action if self.chances else self.rules.extras.action_name(self.state, action))

    def picture_for(self, player: int) -> str:
        """What one player may see. A game with secrets that does not draw this shows its features."""
        extras = self.rules.extras
        if extras.picture_for:
            return str(extras.picture_for(self.state, player))
        if not extras.hidden_information:
            return str(self)
        seen = np.asarray(self.rules.game.features(self.state, player), np.float32)
        return f"Your features:\n{np.array2string(seen, formatter={'float_kind': '{:g}'.format})}"

    def __str__(self) -> str:
        return self.rules.extras.picture(self.state)


def legal_stretch(board: Board, line: Iterable[int]) -> Iterator[tuple[Board, int]]:
    """Each move with the board before it. A learned model may imagine a forbidden move, which ends it."""
    for move in line:
        if board.chances or move not in board.legal_moves:
            return
        yield board, move
        board = board.play(move)
