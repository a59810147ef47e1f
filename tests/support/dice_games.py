"""Tiny games with chance or secrets, whose answers can be worked out."""

import random
from pathlib import Path

import gymnasium
import numpy as np

DICE_FILE = str(Path(__file__).resolve())


class Reroll(gymnasium.Env):
    """Cash a die (0), or throw it once more (1) and cash that. It pays to keep a 4, 5 or 6."""

    observation_space, action_space = gymnasium.spaces.MultiDiscrete([6, 2]), gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seen = np.array([self.np_random.integers(6), 0])
        return self.seen, {}

    def step(self, action):
        face, is_second = self.seen
        if action and not is_second:
            self.seen = np.array([self.np_random.integers(6), 1])
            return self.seen, 0.0, False, False, {}
        return np.array([face, 1]), face + 1.0, True, False, {}


def faces_kept(brain):
    return [face + 1 for face in range(6) if brain.act(np.array([face, 0])) == 0]


class Wager:
    """Take 3 points for certain, the sum of two dice less 5, or a four-sided die's double. The last pays 5.

    The dice are thrown one by one, and the features do not say which are coming.
    """

    n_players, n_actions, outcomes_are_points = 1, 3, True

    def start(self):
        return ()

    def to_play(self, state):
        return 0

    def legal(self, state):
        return [True] * 3

    def chance_outcomes(self, state):
        return {(): None, (2,): dict.fromkeys(range(1, 5), 0.25)}.get(state, 6)

    def play(self, state, action):
        return (*state, action)

    def outcome(self, state):
        if state and len(state) == (1, 3, 2)[state[0]]:
            return [(3, sum(state[1:]) - 3, 2 * state[-1])[state[0]]]
        return None

    def features(self, state, player):
        return [len(state) > 0]


class Miner:
    """Dig up to three times. Each pays a point, and ends the game with a chance of 40 %. Leaving pays 1."""

    n_players, n_actions = 1, 2

    def start(self):
        return 0, 0, "choose"

    def to_play(self, state):
        return 0

    def legal(self, state):
        return [state[1] < 3, True]

    def chance_outcomes(self, state):
        return [0.6, 0.4] if state[2] == "dig" else None

    def play(self, state, action):
        points, digs, stage = state
        if stage == "dig":
            return points, digs, ("choose", "over")[action]
        return points + 1, digs + 1, ("dig", "over")[action]

    def points_so_far(self, state):
        return state[0]

    def outcome(self, state):
        return [state[0]] if state[2] == "over" else None

    def features(self, state, player):
        return np.eye(5)[state[1]]


class Hands:
    """Rock, paper and scissors, where a win with scissors pays double. The equilibrium is 1/2, 1/4, 1/4."""

    n_players, n_actions = 2, 3
    simultaneous_moves = outcomes_are_points = True
    PAYS = ((0, -1, 1), (1, 0, -2), (-1, 2, 0))

    def start(self):
        return ()

    def to_play(self, state):
        return 0, 1

    def legal(self, state, player):
        return [True] * 3

    def play(self, state, actions):
        return actions

    def outcome(self, state):
        return (self.PAYS[state[0]][state[1]], -self.PAYS[state[0]][state[1]]) if state else None

    def features(self, state, player):
        return [*(state or (0, 0)), player]


class HighCard:
    """Each has a card of a shuffled deck. The first bets or folds, and then the second calls or folds."""

    n_players = n_actions = 2
    hidden_information = True

    def start(self):
        return (), ()

    def chance_outcomes(self, state):
        return None if state[0] else 10**9

    def to_play(self, state):
        return len(state[1])

    def legal(self, state):
        return [True, True]

    def play(self, state, action):
        deck, moves = state
        return (deck, (*moves, action)) if deck else (tuple(random.Random(action).sample(range(13), 13)), ())

    def outcome(self, state):
        deck, moves = state
        if moves in ((0,), (1, 0)):
            return (0.5, -0.5) if moves[0] else (-0.5, 0.5)
        return ((1, -1) if deck[0] > deck[1] else (-1, 1)) if len(moves) == 2 else None

    def features(self, state, player):
        return [state[0][player] / 12, player]
