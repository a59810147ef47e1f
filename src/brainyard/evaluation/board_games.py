"""Board games between two brains, from varied openings or deals, and with the seats swapped."""

from collections.abc import Generator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from brainyard.brains.teams import clear_memory
from brainyard.core.errors import InputError
from brainyard.core.protocols import Brain
from brainyard.envs.game_vec_env import moves_of, steps_of
from brainyard.games.chance import CHANCE
from brainyard.games.rules import Luck, Rules, States, luck_of, random_actions
from brainyard.rollout.collector import Exchange

_GAMES_AT_ONCE, _MAX_OPENINGS = 2048, 4096


@dataclass(frozen=True)
class Match:
    """The results of some games. There is one entry per game, from the first brain's side."""

    points: NDArray[np.float64]  # 1 for a win, a half for a draw
    outcomes: NDArray[np.float64]  # the mean over its seats
    openings: NDArray[np.int64]  # games with the same number began alike
    moves: list[list[int]]
    seats: NDArray[np.bool_]  # which of them the first brain had


def playing_match(
    rules: Rules,
    brains: tuple[Brain, Brain],
    games: int,
    seed: int,
    *,
    opening_moves: int | None = None,
    is_first_alone: bool = False,
) -> Generator[Exchange, object, Match]:
    """Plays the games, and pauses before each move.

    Each opening is played twice. One brain has one seat and the other the rest; then they swap. Both
    games have the same rolls and cards, which cancels much of the luck. With `is_first_alone`, the
    first brain only ever has one seat.
    """
    rng, pairs = np.random.default_rng(seed), np.arange(games) // 2
    if rules.has_luck:  # such games differ without any random moves
        starts, lines = _deals(rules, int(pairs[-1]) + 1, opening_moves or 0, rng)
    else:
        starts, lines = _openings(rules, min(int(pairs[-1]) + 1, _MAX_OPENINGS), opening_moves, rng)
    openings = pairs % len(starts)
    moves = [list(lines[number]) for number in openings]
    lone_seats = pairs % rules.n_players if rules.n_players > 2 else 0 * pairs
    is_alone = lone_seats[:, None] == np.arange(rules.n_players)
    is_first = is_alone ^ (np.arange(games) % 2 == 1)[:, None]
    if is_first_alone:
        is_first = np.arange(games)[:, None] % rules.n_players == np.arange(rules.n_players)
    outcomes = np.zeros(is_first.shape)
    for part in (slice(start, start + _GAMES_AT_ONCE) for start in range(0, games, _GAMES_AT_ONCE)):
        luck = _paired_luck(pairs[part] - pairs[part][0], rng)
        outcomes[part] = yield from _play_out(
            rules, brains, starts[openings[part]], is_first[part], moves[part], luck
        )
    ours, theirs = (np.mean(outcomes, axis=1, where=seats) for seats in (is_first, ~is_first))
    return Match((np.sign(np.round(ours - theirs, 6)) + 1) / 2, ours, openings, moves, is_first)


def _paired_luck(pairs: NDArray[np.int64], rng: np.random.Generator) -> Luck:
    """Random numbers of which the two games of a pair get the same first one, the same second, and so on."""
    counts, table = np.zeros(len(pairs), np.int64), list[NDArray[np.float64]]()

    def luck(games: NDArray[np.int64]) -> NDArray[np.float64]:
        while len(table) <= counts.max():
            table.append(rng.random(pairs[-1] + 1))
        uniforms = np.array(
            [table[count][pair] for count, pair in zip(counts[games], pairs[games], strict=True)]
        )
        counts[games] += 1
        return uniforms

    return luck


def _play_out(
    rules: Rules,
    brains: tuple[Brain, Brain],
    states: States,
    is_first: NDArray[np.bool_],
    moves: list[list[int]],
    luck: Luck,
) -> Generator[Exchange, object, NDArray[np.float64]]:
    """Each game's outcome. `is_first` marks the first brain's seats, and `moves` is added to."""
    outcomes, running = np.zeros(is_first.shape), np.arange(len(states))
    for brain in brains:
        clear_memory(brain)
    # Two deterministic players can go round in circles where random ones never would. That is a draw.
    for _ in range(max(1000, 10 * rules.typical_length)):
        view = rules.view(states[running])
        while len(rows := running[view.to_play == CHANCE]):
            numbers = rules.draw(states[rows], luck(rows))
            states[rows] = _played(rules, states[rows], numbers, [moves[row] for row in rows])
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
                states[boards] = _played(rules, states[boards], actions, [moves[row] for row in boards])
    return outcomes


def _played(rules: Rules, states: States, actions: NDArray[np.int64], lines: list[list[int]]) -> States:
    for line, action in zip(lines, actions.tolist(), strict=True):
        line.append(action)
    return rules.play(states, actions)


def _deals(
    rules: Rules, count: int, length: int, rng: np.random.Generator
) -> tuple[States, list[tuple[int, ...]]]:
    """The starts, each after `length` random moves of the players, unless it ends sooner."""
    states, lines = rules.start(count), [list[int]() for _ in range(count)]
    for _ in range(length):
        view = rules.view(states := rules.settled(states, luck_of(rng), lines))
        if not len(rows := np.flatnonzero(~view.is_over)):
            raise InputError(
                f"No random game of {rules.name} outlasted {length} opening moves. Ask for fewer."
            )
        actions = random_actions(view.legal[rows], rng)
        states[rows] = _played(rules, states[rows], actions, [lines[row] for row in rows])
    return states, [*map(tuple, lines)]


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
