"""Board games in the page. Each request names the whole game so far, so the server keeps none."""

import hashlib
import json
from functools import lru_cache

import numpy as np

from brainyard.brains.levels import Level
from brainyard.brains.model import Model
from brainyard.brains.onnx_brain import OnnxBrain
from brainyard.brains.sessions import read_model
from brainyard.config.players import RANDOM
from brainyard.core.errors import InputError
from brainyard.core.protocols import Brain
from brainyard.games import GAMES
from brainyard.games.board import Board, legal_stretch
from brainyard.games.checks import rules_of
from brainyard.games.lookup import find_game
from brainyard.games.rules import Rules
from brainyard.play.board_players import board_brain, decided_on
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
        return board_brain(RANDOM if rules.has_secrets else f"uct:{simulations}", rules, 0)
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
        *earlier, board = self._boards(form)
        rules, seat = board.rules, min(form.seat, board.rules.n_players - 1)
        is_shown = board.to_play == seat or not rules.has_secrets
        own_turns = [count for count, each in enumerate(earlier) if each.to_play == seat]
        return {
            **grid_of(board, seat),
            **coordinates_of(board),
            "stones_fall": rules.extras.stones_fall,
            "has_secrets": rules.has_secrets,
            "has_points": rules.has_points,
            "players": rules.n_players,
            "seat": seat,
            "to_play": board.to_play,
            "outcome": board.outcome,
            "legal": [move_of(board, action) for action in board.legal_moves] if is_shown else [],
            "last": move_of(earlier[-1], form.moves[-1]) if earlier and not rules.has_secrets else None,
            "undo_to": own_turns[-1] if own_turns else None,
        }

    def think(self, form: forms.Thinking) -> dict[str, object]:
        if (board := self._boards(form)[-1]).outcome:
            raise InputError("The game is over, so there is no move to make.")
        pinned = self._pin(form) if form.run else None
        brain = _brain(self._models[pinned] if pinned else None, board.rules, form.simulations, form.level)
        action, stats = decided_on(brain, board)
        step = brain.info.step if isinstance(brain, OnnxBrain) else None
        search = _search(board, stats) if stats else None
        return {"action": action, "pinned": pinned, "step": step, "search": search}

    def _boards(self, form: forms.Position) -> list[Board]:
        """The board before each of the players' moves, and then the present one."""
        config = self._index.run(form.run).config() if form.run else {}
        rules = _rules(str(config.get("target") or form.game), json.dumps(config.get("env_args") or {}))
        rng = np.random.default_rng(form.seed)
        boards = [Board.start(rules).after_chance(rng)]
        for move in form.moves:
            boards.append(boards[-1].play(move).after_chance(rng))
        return boards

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
