"""Board games between two brains, from varied openings and with the seats swapped."""

from collections.abc import Generator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from brainyard.core.errors import InputError
from brainyard.core.protocols import Brain
from brainyard.envs.game_vec_env import moves_of, steps_of
from brainyard.games.rules import Rules, States, random_actions
from brainyard.rollout.collector import Exchange

_GAMES_AT_ONCE, _MAX_OPENINGS = 2048, 4096


@dataclass(frozen=True)
class Match:
    """The results of some games. There is one entry per game, from the first brain's side."""

    points: NDArray[np.float64]  # 1 for a win, a half for a draw
    outcomes: NDArray[np.float64]  # the mean over its seats
    openings: NDArray[np.int64]  # games with the same number began alike
    moves: list[list[int]]


def playing_match(
    rules: Rules,
    brains: tuple[Brain, Brain],
    games: int,
    seed: int,
    *,
    opening_moves: int | None = None,
) -> Generator[Exchange, object, Match]:
    """Plays the games, and pauses before each move.

    Each opening is played twice. One brain has one seat and the other the rest; then they swap.
    """
    rng, pairs = np.random.default_rng(seed), np.arange(games) // 2
    starts, lines = _openings(rules, min(int(pairs[-1]) + 1, _MAX_OPENINGS), opening_moves, rng)
    openings = pairs % len(starts)
    moves = [list(lines[number]) for number in openings]
    lone_seats = pairs % rules.n_players if rules.n_players > 2 else 0 * pairs
    is_alone = lone_seats[:, None] == np.arange(rules.n_players)
    is_first = is_alone ^ (np.arange(games) % 2 == 1)[:, None]
    outcomes = np.zeros(is_first.shape)
    for part in (slice(start, start + _GAMES_AT_ONCE) for start in range(0, games, _GAMES_AT_ONCE)):
        outcomes[part] = yield from _play_out(
            rules, brains, starts[openings[part]], is_first[part], moves[part]
        )
    ours, theirs = (np.mean(outcomes, axis=1, where=seats) for seats in (is_first, ~is_first))
    return Match((np.sign(np.round(ours - theirs, 6)) + 1) / 2, ours, openings, moves)


def _play_out(
    rules: Rules,
    brains: tuple[Brain, Brain],
    states: States,
    is_first: NDArray[np.bool_],
    moves: list[list[int]],
) -> Generator[Exchange, object, NDArray[np.float64]]:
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
                yield {}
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
