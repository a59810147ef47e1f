"""Environments that the benchmarks train on. Other processes load this file by its path."""

import time
from pathlib import Path

import gymnasium
import numpy as np

from brainyard import ActionSpec, Actuator, AgentBatch, Scene, VectorSensor


class Race(Scene):
    """Two runners on a line head for a flag. After eight steps the nearer one wins."""

    def __init__(self, num_envs=32):
        super().__init__()
        self.places, self.flags = np.zeros((num_envs, 2)), np.zeros((num_envs, 1))
        self.runners = self.add(
            AgentBatch(
                "Runner",
                2 * num_envs,
                sensors=[VectorSensor("view", 2, self.view)],
                actuators=[Actuator("run", ActionSpec(1), self.run)],
                teams=np.tile([0, 1], num_envs),
                begin_episode=self.line_up,
            )
        )

    def line_up(self, _rows):
        self.places[:], self.flags[:] = (self.rng.uniform(-1, 1, x.shape) for x in (self.places, self.flags))

    def view(self):
        return np.column_stack([self.places.ravel(), self.flags.repeat(2)])

    def run(self, actions):
        self.places += 0.3 * actions.continuous.reshape(-1, 2)
        if self.runners.episode_steps[0] == 7:
            gaps = abs(self.places - self.flags)
            self.runners.add_reward(np.sign(gaps[:, ::-1] - gaps).ravel())
            self.runners.end_episode()


class Slow(gymnasium.Wrapper):
    """CartPole with a step that first computes for `burn` seconds, and sleeps for `wait`."""

    def __init__(self, burn=0.0, wait=0.0):
        super().__init__(gymnasium.make("CartPole-v1"))
        self.burn, self.wait = burn, wait

    def step(self, action):
        end = time.thread_time() + self.burn  # processor time, so that sharing a core does not help
        while time.thread_time() < end:
            pass
        if self.wait:
            time.sleep(self.wait)
        return super().step(action)


def fail_if_told():
    """Raises or hangs, if the working folder has a file called "raise" or "hang"."""
    if Path("raise").exists():
        raise RuntimeError("as ordered")
    if Path("hang").exists():
        time.sleep(3600)


class FaultyCartPole(gymnasium.Wrapper):
    def __init__(self):
        super().__init__(gymnasium.make("CartPole-v1"))

    def step(self, action):
        fail_if_told()
        return super().step(action)


class FaultySticks:
    """Take one or two of seven, and win with the last."""

    n_players = n_actions = 2

    def start(self):
        return 7, 0

    def to_play(self, state):
        return state[1]

    def legal(self, state):
        return [True, state[0] > 1]

    def play(self, state, action):
        fail_if_told()
        return state[0] - action - 1, 1 - state[1]

    def outcome(self, state):
        return None if state[0] else [2 * state[1] - 1, 1 - 2 * state[1]]

    def features(self, state, player):
        return [state[0], state[1] == player]
