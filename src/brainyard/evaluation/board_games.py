"""Board games between two brains, from varied openings and with the seats swapped."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from brainyard.brains.onnx_brain import OnnxBrain
from brainyard.core.errors import InputError
from brainyard.core.protocols import Brain
from brainyard.core.scores import Returns
from brainyard.core.seeds import derive_seed
from brainyard.envs.game_vec_env import moves_of, steps_of
from brainyard.evaluation.requests import Played, Playing, Request
from brainyard.games.rules import Rules, States, random_actions
from brainyard.play.players import HEURISTIC, Player, Repeater
from brainyard.play.uct import baseline

_GAMES_AT_ONCE, _MAX_OPENINGS = 2048, 4096


class BoardEvaluator:
    """Plays a board game of several players, which needs its rules and no environment."""

    def __init__(self, rules: Rules, on_move: Callable[[], None] = lambda: None) -> None:
        self._rules, self._on_move = rules, on_move

    def playing(self, request: Request) -> Playing:
        yield {}
        assert request.opponent
        name, seed = self._rules.name, request.seed
        brains = self._brain(request.lineup[name], seed, 0), self._brain(request.opponent[name], seed, 1)
        match = play_match(self._rules, brains, request.episodes, seed, on_move=self._on_move)
        pairs = np.arange(request.episodes) // 2  # two games share each opening
        return Played(
            {name: Returns.of(match.outcomes, pairs, match.points - 0.5)}, sum(map(len, match.moves))
        )

    def _brain(self, player: Player, seed: int, side: int) -> Brain:
        assert not isinstance(player, Repeater)
        if player == HEURISTIC:
            raise InputError("A board game has no heuristic. Name a model, random or uct:N.")
        if isinstance(player, str):
            return baseline(player, self._rules, derive_seed(seed, "side", side))
        return (
            OnnxBrain(player, seed=derive_seed(seed, "side", side)) if isinstance(player, bytes) else player
        )


@dataclass(frozen=True)
class Match:
    """One entry per game, from the first brain's side."""

    points: NDArray[np.float64]  # 1 for a win, a half for a draw
    outcomes: NDArray[np.float64]  # the mean over its seats
    openings: NDArray[np.int64]  # games with the same number began alike
    moves: list[list[int]]


def play_match(
    rules: Rules,
    brains: tuple[Brain, Brain],
    games: int,
    seed: int,
    *,
    opening_moves: int | None = None,
    on_move: Callable[[], None] = lambda: None,
) -> Match:
    """Each opening is played twice. One brain has one seat and the other the rest; then they swap."""
    rng, pairs = np.random.default_rng(seed), np.arange(games) // 2
    starts, lines = _openings(rules, min(int(pairs[-1]) + 1, _MAX_OPENINGS), opening_moves, rng)
    openings = pairs % len(starts)
    moves = [list(lines[number]) for number in openings]
    lone_seats = pairs % rules.n_players if rules.n_players > 2 else 0 * pairs
    is_alone = lone_seats[:, None] == np.arange(rules.n_players)
    is_first = is_alone ^ (np.arange(games) % 2 == 1)[:, None]
    outcomes = np.concatenate(
        [
            _play_out(rules, brains, starts[openings[part]], is_first[part], moves[part], on_move)
            for part in (slice(start, start + _GAMES_AT_ONCE) for start in range(0, games, _GAMES_AT_ONCE))
        ]
    )
    ours, theirs = (np.mean(outcomes, axis=1, where=seats) for seats in (is_first, ~is_first))
    return Match((np.sign(np.round(ours - theirs, 6)) + 1) / 2, ours, openings, moves)


def _play_out(
    rules: Rules,
    brains: tuple[Brain, Brain],
    states: States,
    is_first: NDArray[np.bool_],
    moves: list[list[int]],
    on_move: Callable[[], None],
) -> NDArray[np.float64]:
    """Each game's outcome. `is_first` marks the first brain's seats, and `moves` is added to."""
    outcomes, running = np.zeros(is_first.shape), np.arange(len(states))
    # Two deterministic players can go round in circles where random ones never would. That is a draw.
    for _ in range(max(1000, 10 * rules.typical_length)):
        view = rules.view(states[running])
        outcomes[running] = view.outcomes
        running, to_play = running[~view.is_over], view.to_play[~view.is_over]
        if not len(running):
            break
        turns = is_first[running, to_play]
        for brain, boards in zip(brains, (running[turns], running[~turns]), strict=True):
            if len(boards):
                on_move()
                steps = steps_of(rules, states[boards], boards)
                assert steps.action_masks is not None
                actions = moves_of(brain.decide(steps), steps.action_masks)
                states[boards] = rules.play(states[boards], actions)
                for board, action in zip(boards.tolist(), actions.tolist(), strict=True):
                    moves[board].append(action)
    return outcomes


def _openings(
    rules: Rules, count: int, length: int | None, rng: np.random.Generator
) -> tuple[States, list[tuple[int, ...]]]:
    """Different random openings: by default the shortest that give `count`, within a third of a game."""
    states, lines = rules.start(8 * count), np.empty((8 * count, 0), np.int64)
    for _ in range(max(1, rules.typical_length // 3) if length is None else length):
        if length is None and len(np.unique(lines, axis=0)) >= count and lines.size:
            break
        actions = random_actions(rules.view(states).legal, rng)
        after = rules.play(states, actions)
        goes_on = ~rules.view(after).is_over
        if not goes_on.any():
            if length is None:
                break
            raise InputError(
                f"No random game of {rules.name} outlasted {length} opening moves. Ask for fewer."
            )
        states, lines = after[goes_on], np.column_stack([lines, actions])[goes_on]
    distinct = list({tuple(line): row for row, line in enumerate(lines.tolist())}.items())[:count]
    return states[[row for _, row in distinct]], [line for line, _ in distinct]
