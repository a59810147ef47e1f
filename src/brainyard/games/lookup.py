"""From a game's name to the game, without any of the training packages."""

import inspect
import pkgutil
import re
from collections.abc import Callable
from functools import partial

from brainyard.core.errors import InputError
from brainyard.games import GAMES
from brainyard.games.openspiel import OpenSpielGame
from brainyard.games.protocol import Game

_OPENSPIEL = "openspiel:"
_WITH_OPTIONS = re.compile(r"([\w-]+)\s*(?:\((.*)\))?")
_OPTION = re.compile(r"\s*(\w+)\s*=\s*([0-9]{1,9})\s*")


def find_game(target: str) -> Callable[..., Game] | None:
    """What makes `connect-four`, `gomoku(size=9)` or `openspiel:NAME`; None for any other target."""
    text = target.strip()
    if text.lower().startswith(_OPENSPIEL):
        return partial(OpenSpielGame, text[len(_OPENSPIEL) :])
    parts = _WITH_OPTIONS.fullmatch(text.lower())
    if not parts or (name := parts[1].replace("_", "-")) not in GAMES:
        return None
    options = [_OPTION.fullmatch(each) for each in (parts[2] or "").split(",") if each.strip()]
    if not all(options):
        raise InputError(f"Cannot read the options of '{target}'. Write them as in gomoku(size=9,line=4).")
    return partial(_built_in, name, **{option[1]: int(option[2]) for option in options if option})


def _built_in(name: str, /, **options: object) -> Game:
    kind = pkgutil.resolve_name(GAMES[name])
    known = inspect.signature(kind).parameters
    if unknown := options.keys() - known.keys():
        raise InputError(f"{name} has no option '{min(unknown)}'. It has {', '.join(known)}.")
    game: Game = kind(**options)
    return game
