"""Files of positions: one a line, as the moves so far, by their action numbers with commas between."""

import csv
import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from unicodedata import normalize

import numpy as np

from brainyard.core.errors import InputError, too_new
from brainyard.core.system.files import read_bytes, write_atomically
from brainyard.games.board import Board
from brainyard.games.chance import CHANCE
from brainyard.games.rules import Rules, States

POSITIONS_FORMAT_VERSION = 1
MAX_POSITIONS_BYTES = 2**24
_VERSION_LINE = re.compile(r"#\s*format_version:\s*([0-9]{1,9})")
_MOVE = re.compile(r"[0-9]{1,9}(\.0+)?|[0-9](\.[0-9]+)?[eE]\+?0?[0-8]")  # pandas and NumPy write floats
# Excel's line that names the separator is one, and its errors, such as #REF!, are not.
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?]).*|^sep=.$")
_PADDING = ",; \t"
# A spreadsheet's separator depends on its language, and it quotes a whole position that is in one cell.
_AS_COMMAS = str.maketrans(";\t", ",,", '"')

Line = tuple[int, ...]


def parse_moves(text: str, place: str) -> Line:
    """The action numbers in one line. Spreadsheets add quotes and empty cells, which are dropped."""
    try:
        (cells,) = csv.reader([normalize("NFKC", text).translate(_AS_COMMAS).strip().rstrip(_PADDING)])
    except csv.Error:
        cells = [text]
    words = [cell.strip() for cell in cells]
    if bad := [word for word in words if not (_MOVE.fullmatch(word) and float(word).is_integer())]:
        raise InputError(f"{place}: {bad[0][:40]!r} is not an action number. Write the moves as in 3,3,2.")
    return tuple(int(float(word)) for word in words)


def read_positions(path: Path) -> dict[str, Line]:
    """A file's positions, by `file:line`. An empty line is the start, except at the end; `#` is a comment."""
    data = read_bytes(path, "positions file", MAX_POSITIONS_BYTES)
    try:
        text = data.decode(json.detect_encoding(data))  # UTF-8 or UTF-16, with or without a BOM
    except UnicodeDecodeError as error:
        number = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{number}: this is not UTF-8 text. Save the file as UTF-8.") from None
    if (found := _VERSION_LINE.match(text)) and int(found[1]) > POSITIONS_FORMAT_VERSION:
        raise too_new(path, found[1])
    positions = {
        f"{path}:{number}": parse_moves(_COMMENT.sub("", line), f"{path}:{number}")
        for number, line in enumerate(text.rstrip(_PADDING + "\r\n").splitlines() or text.splitlines()[:1], 1)
        if not _COMMENT.match(line.lstrip())
    }
    if not positions:
        raise InputError(f"{path} has no positions. Write one on each line, as in 3,3,2.")
    return positions


def write_positions(path: Path, lines: Iterable[Sequence[int]]) -> None:
    """Writes version 1, which has no version line, so that any program can read it as plain rows."""
    write_atomically(path, "".join(",".join(map(str, line)) + "\n" for line in lines).encode())


def states_after(rules: Rules, positions: dict[str, Line]) -> States:
    """Every position's state, played out together."""
    places, lines = list(positions), list(positions.values())
    states, rows = rules.start(len(lines)), list(range(len(lines)))
    for depth in range(max(map(len, lines))):
        rows = [row for row in rows if len(lines[row]) > depth]
        actions = np.array([lines[row][depth] for row in rows], np.int64)
        view = rules.view(states[rows])
        is_legal = (actions < rules.n_actions) & view.legal[np.arange(len(rows)), actions % rules.n_actions]
        for index in np.flatnonzero(view.to_play == CHANCE):
            chances = rules.extras.chances(states[rows[index]])
            is_legal[index] = chances is not None and int(actions[index]) in chances.numbers
        if not is_legal.all():
            row = rows[int(np.argmin(is_legal))]
            try:
                Board(rules, states[row], lines[row][:depth]).play(lines[row][depth])
            except InputError as error:
                raise InputError(f"{places[row]}: {error}") from None
        states[rows] = rules.play(states[rows], actions)
    return states
