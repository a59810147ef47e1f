"""Pig, solved by value iteration, and any policy's exact chance of beating that solution."""

from functools import cache

import numba
import numpy as np

from brainyard.envs.game_vec_env import steps_of
from brainyard.games.pig import ROLL


@numba.njit
def _chances(goal, first_rolls, second_rolls):
    """By player, own score, the other's and the turn's points: the chance that the one to move wins.

    A player's entry of 1 rolls, 0 holds, and -1 does whichever is better. Also gives what they did.
    """
    wins, rolls = np.ones((2, goal, goal, goal + 6)), np.stack((first_rolls, second_rolls))
    did = np.zeros(rolls.shape, np.int8)
    for total in range(2 * goal - 2, -1, -1):
        change = 1.0
        while change > 1e-11:
            change = 0.0
            for player in range(2):
                for own in range(max(0, total - goal + 1), min(total, goal - 1) + 1):
                    other = total - own
                    for turn in range(goal - own - 1, -1, -1):
                        roll = (
                            1
                            - wins[1 - player, other, own, 0]
                            + wins[player, own, other, turn + 2 : turn + 7].sum()
                        ) / 6
                        hold = 1 - wins[1 - player, other, own + turn, 0]
                        told = rolls[player, own, other, turn]
                        did[player, own, other, turn] = (roll > hold or turn == 0) if told < 0 else told
                        value = roll if did[player, own, other, turn] else hold
                        change = max(change, abs(value - wins[player, own, other, turn]))
                        wins[player, own, other, turn] = value
    return wins, did


@cache
def optimal_rolls(goal):
    free = np.full((goal, goal, goal), -1, np.int8)
    return _chances(goal, free, free)[1][0]


def share_against_optimal(rolls):
    """The chances of winning when it moves first, and second."""
    wins = _chances(len(rolls), rolls.astype(np.int8), optimal_rolls(len(rolls)))[0]
    return wins[0, 0, 0, 0], 1 - wins[1, 0, 0, 0]


def rolls_of(brain, rules):
    """Where a brain rolls, by its own score, the other's and the turn's points."""
    goal = rules.game.goal
    own, _, turn = grid = np.indices((goal, goal, goal))
    places = grid[:, own + turn < goal]
    states = np.zeros((places.shape[1], len(rules.start(1)[0])), np.int16)
    states[:, :3] = places.T
    rolls = np.zeros(own.shape, np.int8)
    for part in np.array_split(np.arange(len(states)), 1 + len(states) // 20_000):
        moves = brain.decide(steps_of(rules, states[part], np.arange(len(part)))).discrete[:, 0]
        rolls[tuple(places[:, part])] = moves == ROLL
    return rolls
