"""Frames and boards in the form that the page draws."""

import io
from base64 import b64encode
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from brainyard.games.board import Board
from brainyard.games.grids import MOVES, GridGame

_MAX_SIDE = 640


def data_url(frame: NDArray[np.uint8]) -> str:
    image, stream = Image.fromarray(frame), io.BytesIO()
    image.thumbnail((_MAX_SIDE, _MAX_SIDE))
    image.save(stream, "JPEG", quality=88, subsampling=0)
    return f"data:image/jpeg;base64,{b64encode(stream.getvalue()).decode()}"


def grid_of(board: Board) -> dict[str, Any]:
    """A game that is not built in gives its text."""
    game = board.rules.game
    if not isinstance(game, GridGame):
        return {"text": str(board)}
    return {"rows": game.rows, "columns": game.columns, "cells": board.state[:MOVES].tolist()}


def move_of(board: Board, action: int) -> dict[str, Any]:
    """The cell that a built-in game's move fills, and the one that it leaves, if any."""
    before, after = board.state[:MOVES], board.play(action).state[:MOVES]
    (filled,), left = (
        np.flatnonzero((after != before) & (after.astype(bool) == is_full)).tolist()
        for is_full in (True, False)
    )
    return {"action": action, "name": board.name_of(action), "to": filled, "from": left[0] if left else None}
