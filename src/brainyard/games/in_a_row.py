"""Games won by a straight line of stones."""

import numpy as np
from numpy.typing import NDArray

from brainyard.games.grids import MOVES, WINNER, GridGame, GridState, require_size
from brainyard.games.protocol import Images


class InARow(GridGame):
    """Place stones to make a `line`. An action is a cell, row by row, or a column where stones fall."""

    def __init__(self, rows: int, columns: int, line: int, *, stones_fall: bool) -> None:
        self.rows, self.columns = require_size("rows", rows, 1), require_size("columns", columns, 1)
        self.line = require_size("line", line, 2, max(rows, columns, 2))
        self.stones_fall = stones_fall
        self.n_actions = columns if stones_fall else rows * columns

    def legal(self, state: GridState) -> NDArray[np.bool_]:
        is_free = np.empty(self.n_actions, np.bool_)
        for action in range(self.n_actions):  # a column is open while its top cell is
            is_free[action] = state[action] == 0
        return is_free

    def play(self, state: GridState, action: int) -> GridState:
        after, stone = state.copy(), state[MOVES] % 2 + 1
        row, column = action // self.columns, action % self.columns
        while self.stones_fall and row + 1 < self.rows and not state[(row + 1) * self.columns + column]:
            row += 1
        after[row * self.columns + column] = stone
        after[MOVES] += 1
        for down, right in ((0, 1), (1, 0), (1, 1), (1, -1)):
            length = 1
            for way in (1, -1):
                r, c = row + way * down, column + way * right
                while 0 <= r < self.rows and 0 <= c < self.columns and state[r * self.columns + c] == stone:
                    length, r, c = length + 1, r + way * down, c + way * right
            if length >= self.line:
                after[WINNER] = stone
        return after

    def outcome(self, state: GridState) -> tuple[float, float] | None:
        if state[WINNER]:
            return (1.0, -1.0) if state[WINNER] == 1 else (-1.0, 1.0)
        return (0.0, 0.0) if state[MOVES] == self.rows * self.columns else None

    def features(self, state: GridState, player: int) -> NDArray[np.float32]:
        """Own stones, the other's, and whether this player went second."""
        planes = np.empty((3, self.rows * self.columns), np.float32)
        for cell in range(self.rows * self.columns):
            planes[0, cell] = state[cell] == player + 1
            planes[1, cell] = state[cell] == 2 - player
            planes[2, cell] = player
        return planes.reshape(3, self.rows, self.columns)

    def symmetries(self, features: np.ndarray, actions: np.ndarray) -> Images:
        if self.stones_fall:
            yield features[..., ::-1], actions[::-1]
            return
        cells = actions.reshape(self.rows, self.columns)
        for turns in range(4):
            planes, grid = np.rot90(features, turns, (1, 2)), np.rot90(cells, turns)
            yield planes, grid
            yield planes[..., ::-1], grid[:, ::-1]

    def action_name(self, state: GridState, action: int) -> str:
        return str(action) if self.stones_fall else self._cell_name(action)


class TicTacToe(InARow):
    """Three in a row on a 3 by 3 board."""

    name = "tic-tac-toe"

    def __init__(self, size: int = 3, line: int = 3) -> None:
        super().__init__(require_size("size", size, 2), size, line, stones_fall=False)


class ConnectFour(InARow):
    """Drop stones into columns to make four in a row."""

    name = "connect-four"

    def __init__(self, rows: int = 6, columns: int = 7, line: int = 4) -> None:
        super().__init__(rows, columns, line, stones_fall=True)


class Gomoku(InARow):
    """Five or more in a row on a large board."""

    name = "gomoku"

    def __init__(self, size: int = 15, line: int = 5) -> None:
        super().__init__(require_size("size", size, 2), size, line, stones_fall=False)
