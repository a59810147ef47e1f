"""The first board of a game."""

from functools import lru_cache

from brainyard.core.errors import InputError, did_you_mean
from brainyard.games import GAMES
from brainyard.games.board import Board
from brainyard.games.checks import rules_of
from brainyard.games.lookup import find_game
from brainyard.games.protocol import Game


def new_board(game: str | Game | type[Game], **options: object) -> Board:
    """The start of a built-in or `openspiel:` game, by name, or of your own `Game`.

    Players batch their searches only on boards that come from one start, or from one name and options.
    """
    if isinstance(game, str):
        return _named(game, **options)
    if isinstance(game, type):
        return Board.start(rules_of(game(**options)))
    if options:
        raise InputError("Options cannot change a game that is already built.")
    return Board.start(rules_of(game))


@lru_cache(32)
def _named(name: str, /, **options: object) -> Board:
    if not (make := find_game(name)):
        hint = did_you_mean(name, GAMES) or f" Name one of {', '.join(GAMES)}, or pass your Game itself."
        raise InputError(f"Unknown game '{name}'.{hint}")
    return Board.start(rules_of(make(**options)))
