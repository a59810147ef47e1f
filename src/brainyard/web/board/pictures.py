"""Boards in the form that the page draws."""

from string import ascii_lowercase

import numpy as np

from brainyard.games.board import Board
from brainyard.games.grids import MOVES, WINNER, GridGame, GridState
from brainyard.games.in_a_row import InARow


def grid_of(board: Board, seat: int = 0) -> dict[str, object]:
    """The cells of a board of stones, or the text that this seat may see of any other."""
    game = board.rules.game
    if not isinstance(game, GridGame):
        return {"text": board.picture_for(seat)}
    cells, winning = board.state[:MOVES].tolist(), _winning_cells(game, board.state)
    return {"rows": game.rows, "columns": game.columns, "cells": cells, "winning": winning}


def coordinates_of(board: Board) -> dict[str, list[str]]:
    """The labels of a built-in game's rows and columns. Where stones fall, only columns have any."""
    game = board.rules.game
    if not isinstance(game, GridGame):
        return {}
    if board.rules.extras.stones_fall:
        return {"column_names": [*map(board.name_of, range(game.columns))], "row_names": []}
    rows = [str(game.rows - row) for row in range(game.rows)]
    return {"column_names": [*ascii_lowercase[: game.columns]], "row_names": rows}


def _winning_cells(game: GridGame, state: GridState) -> list[int]:
    """Every stone of a line that is long enough, or the pawn that reached the far row."""
    if not state[WINNER]:
        return []
    owned = {divmod(cell, game.columns) for cell in np.flatnonzero(state[:MOVES] == state[WINNER]).tolist()}
    if isinstance(game, InARow):
        lines = (
            {(row + step * down, column + step * right) for step in range(game.line)}
            for row, column in owned
            for down, right in ((0, 1), (1, 0), (1, 1), (1, -1))
        )
        winning = {place for line in lines if line <= owned for place in line}
    else:
        winning = {place for place in owned if place[0] == (game.rows - 1 if state[WINNER] == 1 else 0)}
    return sorted(row * game.columns + column for row, column in winning)


def move_of(board: Board, action: int) -> dict[str, object]:
    """A move's name and, on a board of stones, the cell that it fills and the one that it leaves, if any."""
    if not isinstance(board.rules.game, GridGame):
        return {"action": action, "name": board.name_of(action)}
    before, after = board.state[:MOVES], board.play(action).state[:MOVES]
    (filled,) = np.flatnonzero((after != before) & (after != 0)).tolist()
    left = np.flatnonzero((after != before) & (after == 0)).tolist()
    return {"action": action, "name": board.name_of(action), "to": filled, "from": left[0] if left else None}
