"""Tiny games whose answers can be worked out, and untrained search models."""

from functools import cache
from pathlib import Path

import numpy as np
from paths import ROOT

import brainyard
from brainyard.brains.model_info import ModelInfo
from brainyard.learners.registry import ALGORITHMS
from brainyard.learners.settings import Situation
from brainyard.runs.best_file import stamped

GAMES_FILE = str(Path(__file__).resolve())
NIM_FILE = str(ROOT / "examples" / "games" / "nim.py")
SMALL_PLANNER = {
    "num_envs": 64,
    "progress": False,
    "eval_interval": 0,
    "network_settings": {"hidden_units": 32, "num_layers": 1},
}
QUICK_PLANNING = {"simulations": 8, "steps_per_update": 256, "batch_size": 128, "replay_ratio": 8}


class Pile:
    """Take one to three sticks, and win with the last. Whoever leaves a number in `again` moves again.

    All players but the first take at most `others_take`.
    """

    n_actions = 3

    def __init__(self, sticks=10, players=2, again=(), others_take=3):
        self.sticks, self.n_players, self.again = sticks, players, tuple(again)
        self.others_take = others_take

    def start(self):
        return self.sticks, 0

    def to_play(self, state):
        return state[1]

    def legal(self, state):
        return [taken < min(state[0], self.others_take if state[1] else 3) for taken in range(3)]

    def play(self, state, action):
        left = state[0] - action - 1
        return left, state[1] if left == 0 or left in self.again else (state[1] + 1) % self.n_players

    def outcome(self, state):
        return None if state[0] else [1 if seat == state[1] else -1 for seat in range(self.n_players)]

    def features(self, state, player):
        return np.arange(self.sticks + 1) == state[0]


class Lock:
    """One player, who is paid for each digit of the code that is right."""

    n_players, n_actions, code = 1, 3, (2, 0, 1, 1)

    def start(self):
        return ()

    def to_play(self, state):
        return 0

    def legal(self, state):
        return [True] * 3

    def play(self, state, action):
        return (*state, action)

    def outcome(self, state):
        return [np.mean(np.equal(state, self.code))] if len(state) == 4 else None

    def features(self, state, player):
        return np.eye(4)[[*state, *[3] * (4 - len(state))]]


def forced_wins(game):
    """For each position that its mover wins whatever all the others do: the moves that keep that."""

    @cache
    def wins(state, seat):
        if (outcome := game.outcome(state)) is not None:
            return outcome[seat] == 1
        results = [wins(game.play(state, move), seat) for move in np.flatnonzero(game.legal(state))]
        return any(results) if game.to_play(state) == seat else all(results)

    states = [(left, seat) for left in range(1, game.sticks + 1) for seat in range(game.n_players)]
    return {
        state: [move for move in np.flatnonzero(game.legal(state)) if wins(game.play(state, move), state[1])]
        for state in states
        if wins(state, state[1])
    }


def planner(algo, situation, seed=0, network=(), **hyperparameters):
    algorithm = ALGORITHMS[algo]
    settings = algorithm.settings(**hyperparameters).fitted(situation)
    shape = brainyard.NetworkSettings(**{"hidden_units": 32, "num_layers": 1, **dict(network)})
    return algorithm.create(situation, settings, settings.fitted_network(shape, situation), seed)


@cache
def untrained_model(game="tic-tac-toe", algo="alphazero", seed=0):
    rules = brainyard.new_board(game).rules
    learner = planner(algo, Situation(rules.spec, 1, rules), seed, buffer_size=4096)
    return stamped(learner.export(), ModelInfo(rules.name, rules.spec, seed))


def write_model(path="model.onnx", *arguments, **options):
    Path(path).write_bytes(untrained_model(*arguments, **options))
    return Path(path)
