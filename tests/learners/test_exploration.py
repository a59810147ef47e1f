"""Finding a first reward, and learning alike at any scale of inputs and rewards."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from worlds import Match

import brainyard
from brainyard import ActionSpec, PPOSettings, Steps
from brainyard.brains.noise import HeldNoise
from brainyard.learners.common.payments import count_payments
from brainyard.learners.off_policy.scaling import ReturnScale
from brainyard.learners.ppo.control import UpdateControl, most_entropy
from brainyard.learners.ppo.novelty import VisitCounts


class Corridor(gymnasium.Env):
    """Moving costs, and only the far end pays. Independent random steps would need 400 to get there."""

    observation_space = spaces.Box(0, 1, (1,))

    def __init__(self, is_discrete=False):
        self.action_space = spaces.Discrete(2) if is_discrete else spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        self.place = self.time = 0
        return np.zeros(1), {}

    def step(self, action):
        stride = float(action[0]) if np.ndim(action) else 2.0 * action - 1
        self.place, self.time = max(0.0, self.place + stride), self.time + 1
        is_there = self.place >= 25
        return np.array([self.place / 25]), is_there - 0.002 * stride**2, is_there, self.time == 40, {}


@pytest.mark.parametrize("algo", ["ppo", "sac", "dqn"])
@pytest.mark.long
def test_a_distant_reward_is_found_only_by_exploring_until_paid(algo):
    def score(**own):
        own |= {"buffer_size": 512} if algo == "ppo" else {"batch_size": 32, "steps_per_update": 8}
        settings = {"env_args": {"is_discrete": algo == "dqn"}, "network_settings": {"hidden_units": 32}}
        result = brainyard.train(
            Corridor, algo=algo, max_steps=8000, hyperparameters=own, progress=False, **settings
        )
        return result.behaviors["Corridor"].best_reward

    assert score() > 0.9
    assert algo == "dqn" or score(explore_until_paid=False) < 0.1  # DQN's first guess may be to run on


def test_time_and_effort_are_no_payments_but_wins_endings_and_shaped_costs_are():
    rng = np.random.default_rng(0)
    actions, going = rng.uniform(-1, 1, (200, 2)), np.zeros(200, bool)
    effort = -1 - 0.1 * (actions**2).sum(axis=1)
    assert count_payments(np.zeros(200), going, actions) == count_payments(effort, going, actions) == 0
    assert count_payments(np.where(np.arange(200) < 3, 100, effort), going, actions) == 3
    assert count_payments(effort, np.arange(200) < 2, actions) == 2
    assert count_payments(1e-6 * (effort - rng.random(200)), going, actions) == 200


def test_held_noise_keeps_its_distribution_is_each_agents_own_and_ends_with_the_episode():
    rng = np.random.default_rng(0)
    held, ids, drawn = HeldNoise(1, rng), np.arange(300), []
    for _ in range(200):
        order, noise = rng.permutation(ids), rng.standard_normal((300, 1), np.float32)
        held.apply(Steps(order, [noise]), noise)
        drawn.append(noise[np.argsort(order), 0])
    drawn = np.array(drawn)
    assert (drawn.mean(), drawn.std()) == pytest.approx((0, 1), abs=0.05)
    mean_length = sum(length**-0.5 for length in range(1, 33))
    assert (drawn[1:] != drawn[:-1]).mean() == pytest.approx(1 / mean_length, abs=0.01)
    held.apply(Steps(ids, [noise], terminated=np.ones(300, bool)), noise)
    held.apply(Steps(ids, [noise]), fresh := np.full((300, 1), 7, np.float32))
    assert (fresh == 7).all()


@pytest.mark.parametrize("scale", [1e-4, 1, 1e4])
def test_a_place_is_novel_until_it_is_visited(scale):
    rng = np.random.default_rng(0)
    near = scale * rng.standard_normal((500, 2))
    counts = VisitCounts([near], rng)
    usual, far = counts.visit([near]).mean(), near[:1] + 20 * scale
    assert counts.visit([far])[0] > usual + 1
    assert counts.visit([far.repeat(500, axis=0)])[0] < usual


def test_the_step_size_follows_the_kl_and_the_bonus_holds_the_entropy_up():
    control = UpdateControl(PPOSettings(target_kl=0.02, min_entropy=0.5))
    for _ in range(300):  # a policy whose KL is the square of its step, and whose entropy follows its bonus
        metrics = {"approx_kl": 0.5 * control.rate_factor**2, "entropy": 10 * control.extra_beta}
        control.follow(metrics, most_entropy=2.0, share=1.0)
    assert (metrics["approx_kl"], metrics["entropy"]) == pytest.approx((0.02, 1.0), rel=0.01)
    legal = np.array([[1, 1, 0, 1, 0], [1, 1, 1, 1, 1]], bool)
    assert most_entropy(legal, ActionSpec(0, (3, 2))) == pytest.approx(np.log(2 * 1 * 3 * 2) / 2)


def test_the_unit_of_returns_is_about_half_a_typical_one():
    assert ReturnScale().updated(np.zeros(9), np.full(9, 0.99)).unit == 1
    assert ReturnScale().updated(np.full(9, -3.0), np.full(9, 0.99)).unit == pytest.approx(150, rel=0.01)


def scaled_match(inputs=1.0, rewards=1.0):
    env = gymnasium.wrappers.TransformReward(Match(), lambda reward: rewards * reward)
    space = spaces.Box(-np.inf, np.inf, (3,))
    return gymnasium.wrappers.TransformObservation(env, lambda seen: inputs * (seen + 3), space)


QUICK = {
    "ppo": {"buffer_size": 128, "batch_size": 64},
    "sac": {"batch_size": 32, "steps_per_update": 4, "buffer_init_steps": 200},
    "dqn": {"batch_size": 32, "exploration_steps": 500, "buffer_init_steps": 200},
    "muzero": {
        "steps_per_update": 128,
        "simulations": 4,
        "unroll_steps": 1,
        "reanalyse": 0,
        "learning_rate": 5e-3,
    },
}


@pytest.mark.parametrize("algo", ["ppo", "sac", "dqn", pytest.param("muzero", marks=pytest.mark.long)])
@pytest.mark.long
def test_no_learner_cares_about_the_scale_of_inputs_or_rewards(algo):
    for inputs, rewards in ((1e4, 1e-4), (1e-4, 1e5)):
        env_args = {"inputs": inputs, "rewards": rewards}
        settings = {"hyperparameters": QUICK[algo], "network_settings": {"hidden_units": 32}}
        result = brainyard.train(
            scaled_match, algo=algo, max_steps=2500, env_args=env_args, progress=False, **settings
        )
        assert result.behaviors["Match"].best_reward / rewards > 3.6  # by chance, 2
