"""Board games in the page. Each request names the whole game so far, so the server keeps none."""

import hashlib
import json
from functools import lru_cache

from brainyard.brains.levels import Level
from brainyard.brains.model import Model
from brainyard.brains.onnx_brain import OnnxBrain
from brainyard.brains.sessions import read_model
from brainyard.core.errors import InputError
from brainyard.core.protocols import Brain
from brainyard.games import GAMES
from brainyard.games.board import Board, legal_stretch
from brainyard.games.checks import rules_of
from brainyard.games.lookup import find_game
from brainyard.games.rules import Rules
from brainyard.play.board_players import board_brain, decided
from brainyard.play.players import refuse_level
from brainyard.search.results import SearchStats
from brainyard.web.board import forms
from brainyard.web.board.pictures import coordinates_of, grid_of, move_of
from brainyard.web.board.run_index import RunIndex

_PINNED_MODELS = 8
_LINE_SHOWN = 8


@lru_cache(8)
def _rules(target: str, options: str) -> Rules:
    is_built_in = target.lower().partition("(")[0].strip().replace("_", "-") in GAMES
    if not (is_built_in and (make := find_game(target))):
        raise InputError(f"The page plays {', '.join(GAMES)}. For {target}, use `brainyard play`.")
    return rules_of(make(**json.loads(options)))


@lru_cache(2)
def _brain(model: bytes | None, rules: Rules, simulations: int, level: Level | None) -> Brain:
    if model is None:
        refuse_level("plain search", level)
        return board_brain(f"uct:{simulations}", rules, 0)
    searches = level is None and Model(model, "The model").search
    brain = OnnxBrain(model, simulations=simulations if searches else None, level=level)
    brain.bind(rules.spec)
    return brain


class Games:
    """Answers the Play page: what a position looks like, and what the opponent would do there."""

    def __init__(self, index: RunIndex) -> None:
        self._index = index
        self._models: dict[str, bytes] = {}

    def position(self, form: forms.Position) -> dict[str, object]:
        before = self._board(form.replace(moves=form.moves[:-1]))
        board = before.after(form.moves[-1:])
        return {
            **grid_of(board),
            **coordinates_of(board),
            "stones_fall": board.rules.extras.stones_fall,
            "to_play": board.to_play,
            "outcome": board.outcome,
            "legal": [move_of(board, action) for action in board.legal_moves],
            "last": move_of(before, form.moves[-1]) if form.moves else None,
        }

    def think(self, form: forms.Thinking) -> dict[str, object]:
        if (board := self._board(form)).outcome:
            raise InputError("The game is over, so there is no move to make.")
        pinned = self._pin(form) if form.run else None
        brain = _brain(self._models[pinned] if pinned else None, board.rules, form.simulations, form.level)
        moves, found = decided(brain, board.rules, board.rules.batch([board.state]))
        step = brain.info.step if isinstance(brain, OnnxBrain) else None
        search = _search(board, found.stats(0)) if found else None
        return {"action": int(moves[0]), "pinned": pinned, "step": step, "search": search}

    def _board(self, form: forms.Position) -> Board:
        config = self._index.run(form.run).config() if form.run else {}
        rules = _rules(str(config.get("target") or form.game), json.dumps(config.get("env_args") or {}))
        return Board.start(rules).after(form.moves)

    def _pin(self, form: forms.Thinking) -> str:
        """The key of the opponent's model, which is held so that a game keeps the one it began with."""
        if form.pinned and form.pinned in self._models and not form.follow:
            return form.pinned
        data = read_model(self._index.model(form.run or "", form.game, "latest" if form.follow else "best"))
        self._models[key := hashlib.sha256(data).hexdigest()] = data
        self._models = dict([*self._models.items()][-_PINNED_MODELS:])
        return key


def _search(board: Board, stats: SearchStats) -> dict[str, object]:
    tried = [action for action in board.legal_moves if stats.visits[action]]
    moves = [
        move_of(board, action)
        | {
            "visits": int(stats.visits[action]),
            "value": float(stats.q_values[action]),
            "prior": float(stats.priors[action]),
        }
        for action in sorted(tried, key=lambda action: (action != stats.action, -stats.visits[action]))
    ]
    line = [
        move_of(at, action) | {"player": at.to_play}
        for at, action in legal_stretch(board, stats.principal_line[:_LINE_SHOWN])
    ]
    return {"value": stats.value, "is_solved": stats.is_solved, "moves": moves, "line": line}
