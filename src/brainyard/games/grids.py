"""What the built-in games share: two players' stones on a grid.

A state is the cells (0 if empty, else the owner plus 1), then the moves so far, then the winner plus 1.
"""

from string import ascii_lowercase

import numpy as np
from numpy.typing import NDArray

from brainyard.core.errors import InputError

GridState = NDArray[np.int16]
MOVES, WINNER = -2, -1
MAX_SIDE = len(ascii_lowercase)


def require_size(name: str, value: object, low: int, high: int = MAX_SIDE) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not low <= value <= high:
        raise InputError(f"{name} must be a whole number from {low} to {high}, not {value!r}.")
    return value


class GridGame:
    """The base of the built-in games."""

    compiled = True
    n_players = 2
    stones_fall = False  # whether a move names only a column
    rows: int
    columns: int

    def to_play(self, state: GridState) -> int:
        return int(state[MOVES] % 2)

    def start(self) -> GridState:
        return np.zeros(self.rows * self.columns + 2, np.int16)

    def _cell_name(self, cell: int) -> str:
        return f"{ascii_lowercase[cell % self.columns]}{self.rows - cell // self.columns}"

    def picture(self, state: GridState) -> str:
        """The grid as text, with the names that moves use along its sides."""
        names = [*map(str, range(self.columns))] if self.stones_fall else ascii_lowercase[: self.columns]
        width = max(map(len, names))
        cells = [[".XO"[cell] for cell in row] for row in state[:MOVES].reshape(self.rows, -1)]
        labels = ["" if self.stones_fall else str(self.rows - row) for row in range(self.rows)]
        return "\n".join(
            f"{label:>2} " + " ".join(each.rjust(width) for each in line)
            for label, line in zip([*labels, ""], [*cells, names], strict=True)
        )
