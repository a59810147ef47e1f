"""Numbers and flags in `info` are statistics, however the environments are batched."""

import gymnasium
import numpy as np
import pytest
from flawed import Guess
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import brainyard
from brainyard import RandomBrain
from brainyard.rollout.collector import LocalCollector


class Counting(gymnasium.Env):
    """Three steps. Only the reset gives `level`, only the second step `bonus`, and every step `time`."""

    observation_space, action_space = gymnasium.spaces.Box(0, 9, (1,)), gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.zeros(1, np.float32), {"level": 7, "time": 0}

    def step(self, action):
        self.time += 1
        info = {
            "time": self.time,
            "won": np.bool_(self.time == 3),
            "odd": np.nan,
            "text": "a",
            "list": np.ones(2),
        }
        return (
            np.zeros(1, np.float32),
            0.0,
            self.time == 3,
            False,
            info | ({"bonus": 0.5} if self.time == 2 else {}),
        )


@pytest.mark.parametrize("mode", [None, *AutoresetMode])
def test_an_episodes_statistic_is_the_last_value_given(mode):
    env = brainyard.make_env(SyncVectorEnv([Counting] * 2, autoreset_mode=mode) if mode else Counting)
    collector = LocalCollector(env, {name: RandomBrain(x.actions, 0) for name, x in env.specs.items()}, 0)
    for _ in range(12):
        collector.exchange()
    assert (
        env.statistics()
        == env.episode_statistics("Counting", 1)
        == {"level": 7, "time": 3, "won": 1, "bonus": 0.5}
    )
    assert env.statistics() == {}


def test_they_are_in_a_runs_records():
    table = brainyard.train(Guess, max_steps=3000, eval_interval=0, progress=False).records()
    assert table["statistics/is_success"][0] == pytest.approx(table["mean_reward"][0])
    assert len({len(column) for column in table.values()}) == 1 and "statistics/note" not in table
