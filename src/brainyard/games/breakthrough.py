"""Breakthrough."""

import numpy as np
from numpy.typing import NDArray

from brainyard.games.grids import MOVES, WINNER, GridGame, GridState, require_size
from brainyard.games.protocol import Images

_WAYS = 3  # forward and left, straight on, forward and right


def _cell(game: GridGame, player: int, rank: int, column: int) -> int:
    """A cell's number. Ranks count from the player's home row, so both sides look alike to a network."""
    return int((game.rows - 1 - rank if player else rank) * game.columns + column)


class Breakthrough(GridGame):
    """Race pawns to the far row; they step forward, and capture diagonally."""

    name = "breakthrough"

    def __init__(self, rows: int = 8, columns: int = 8) -> None:
        self.rows, self.columns = require_size("rows", rows, 3), require_size("columns", columns, 2)
        self.n_actions = rows * columns * _WAYS  # (rank * columns + column) * 3 + way

    def start(self) -> GridState:
        state, pawns = super().start(), self.columns * (2 if self.rows >= 6 else 1)
        state[:pawns], state[MOVES - pawns : MOVES] = 1, 2
        return state

    def legal(self, state: GridState) -> NDArray[np.bool_]:
        player, allowed = state[MOVES] % 2, np.zeros(self.n_actions, np.bool_)
        for rank in range(self.rows - 1):
            for column in range(self.columns):
                if state[_cell(self, player, rank, column)] != player + 1:
                    continue
                for way in range(_WAYS):
                    if 0 <= column + way - 1 < self.columns:
                        target = state[_cell(self, player, rank + 1, column + way - 1)]
                        is_open = target == 0 or (way != 1 and target != player + 1)
                        allowed[(rank * self.columns + column) * _WAYS + way] = is_open
        return allowed

    def play(self, state: GridState, action: int) -> GridState:
        after, player = state.copy(), state[MOVES] % 2
        rank, column = divmod(action // _WAYS, self.columns)
        after[_cell(self, player, rank, column)] = 0
        after[_cell(self, player, rank + 1, column + action % _WAYS - 1)] = player + 1
        after[MOVES] += 1
        if rank + 2 == self.rows or 2 - player not in after[:MOVES]:
            after[WINNER] = player + 1
        return after

    def outcome(self, state: GridState) -> tuple[float, float] | None:
        if not state[WINNER]:
            return None
        return (1.0, -1.0) if state[WINNER] == 1 else (-1.0, 1.0)

    def features(self, state: GridState, player: int) -> NDArray[np.float32]:
        """Own pawns and the other's, with this player's home row first."""
        planes = np.empty((2, self.rows, self.columns), np.float32)
        for rank in range(self.rows):
            for column in range(self.columns):
                owner = state[_cell(self, player, rank, column)]
                planes[0, rank, column] = owner == player + 1
                planes[1, rank, column] = owner == 2 - player
        return planes

    def symmetries(self, features: np.ndarray, actions: np.ndarray) -> Images:
        yield features[..., ::-1], actions.reshape(self.rows, self.columns, _WAYS)[:, ::-1, ::-1]

    def action_name(self, state: GridState, action: int) -> str:
        player, (rank, column) = self.to_play(state), divmod(action // _WAYS, self.columns)
        cells = _cell(self, player, rank, column), _cell(self, player, rank + 1, column + action % _WAYS - 1)
        return "".join(map(self._cell_name, cells))
