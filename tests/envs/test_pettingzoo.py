from functools import partial

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env
from pettingzoo import ParallelEnv
from pettingzoo.test import parallel_api_test, parallel_seed_test
from pettingzoo.utils import parallel_to_aec
from small_agents import Counter, game
from worlds import SMALL

import brainyard
from brainyard import Actions, InputError, RandomBrain, Scene, make_env, to_gymnasium, to_pettingzoo
from brainyard.tasks import TASKS

pytestmark = pytest.mark.filterwarnings("ignore:.*(infinity|having a spec|not all possible_agents)")


class Relay(ParallelEnv):
    """Everyone is paid for naming a coin. runner_1 stops after one step, and the others after three."""

    metadata = {"name": "relay"}  # noqa: RUF012
    render_mode = None
    possible_agents = ("runner_0", "runner_1", "coach")

    def observation_space(self, agent):
        return spaces.Box(0, 3, (3,))

    def action_space(self, agent):
        return spaces.Discrete(3 if agent == "coach" else 2)

    def reset(self, seed=None, options=None):
        self.rng = self.rng if seed is None else np.random.default_rng(seed)
        self.agents, self.time = list(self.possible_agents), 0
        return self.look()

    def look(self):
        self.coin = self.rng.integers(2)
        infos = {agent: {"action_mask": [1, 1, 0]} if agent == "coach" else {} for agent in self.agents}
        return dict.fromkeys(self.agents, np.array([self.coin, self.time, 0])), infos

    def step(self, actions):
        assert list(actions) == self.agents and actions["coach"] != 2
        rewards = {agent: float(action == self.coin) for agent, action in actions.items()}
        self.time += 1
        observations, infos = self.look()
        terminated = {agent: agent == "runner_1" for agent in self.agents}
        truncated = dict.fromkeys(self.agents, self.time == 3)
        self.agents = [agent for agent in self.agents if not (terminated[agent] or truncated[agent])]
        return observations, rewards, terminated, truncated, infos


@pytest.mark.parametrize("target", [Relay, lambda: parallel_to_aec(Relay())], ids=["parallel", "turn-based"])
def test_both_forms_learn_with_masks_and_agents_that_stop_early(target):
    result = brainyard.train(target, max_opts=30, hyperparameters=SMALL, progress=False)
    runner, coach = (
        brainyard.evaluate(each.best_model, target, episodes=200) for each in result.behaviors.values()
    )
    assert list(result.behaviors) == ["runner", "coach"]
    assert (runner.mean, coach.mean) == (2, 3)  # each game has runners that earn 1 and 3


@pytest.mark.parametrize(
    "name",
    ["tictactoe_v3", "classic.tictactoe_v3", "classic/tictactoe-v3", "pettingzoo.classic.tictactoe_v3"],
)
def test_a_game_of_tic_tac_toe_pays_both_players(name):
    env = make_env(f"pettingzoo:{name}", 1)
    steps = env.reset(0)["player"]
    for turn, square in enumerate([0, 3, 1, 4, 2]):
        assert (steps.agent_ids.tolist(), steps.action_masks.sum()) == ([turn % 2], 9 - turn)
        steps = env.step({"player": Actions(discrete=[[square]])})["player"]
    finished = dict(zip(steps.agent_ids[steps.terminated], steps.rewards[steps.terminated], strict=True))
    assert finished == {0: 1, 1: -1}
    assert (steps.agent_ids[-1], steps.action_masks[-1].sum(), steps.n_decisions) == (0, 9, 1)


def test_evaluating_a_zero_sum_game_counts_both_seats():
    score = brainyard.evaluate("random", "pettingzoo:tictactoe_v3", episodes=600)
    assert (score.opponent, score.mean) == ("random", pytest.approx(0, abs=0.1))  # the first seat earns 0.3


def test_an_unknown_pettingzoo_module_is_explained():
    with pytest.raises(InputError, match="no module 'tictactoe_v99'"):
        make_env("pettingzoo:tictactoe_v99")


SCENES = {name: partial(make_env, name, 1) for name in TASKS} | {
    "per-agent": game,
    "mixed rates": lambda: Scene(Counter(max_steps=5), Counter(max_steps=9, decision_period=2)),
}


@pytest.mark.parametrize("name", SCENES)
def test_a_scene_passes_pettingzoos_checks(name):
    parallel_api_test(to_pettingzoo(SCENES[name]()), num_cycles=320)
    parallel_seed_test(lambda: to_pettingzoo(SCENES[name]()), num_cycles=30)


@pytest.mark.parametrize("name", ["balance", "gridworld", "hallway", "per-agent"])
def test_a_scene_with_one_agent_passes_gymnasiums_checks(name):
    check_env(to_gymnasium(SCENES[name](), render_mode=None if name == "per-agent" else "rgb_array"))


def test_an_exported_scene_tells_the_same_story():
    scene, exported = make_env("forager", 1), to_pettingzoo(make_env("forager", 1))
    steps, brain = scene.reset(5)["Forager"], RandomBrain(scene.specs["Forager"].actions, 0)
    exported.reset(seed=5)
    while exported.agents:
        actions = brain.decide(steps)
        named = {
            f"Forager_{i}": {"continuous": actions.continuous[i], "discrete": actions.discrete[i, 0]}
            for i in range(4)
        }
        observations, rewards, _, truncated, _ = exported.step(named)
        steps = scene.step({"Forager": actions})["Forager"]
        assert np.array_equal(list(observations.values()), steps.observations[0][:4])
        assert (list(rewards.values()), list(truncated.values())) == (
            steps.rewards[:4].tolist(),
            steps.truncated[:4].tolist(),
        )
    assert all(truncated.values())
    with pytest.raises(InputError, match="use to_pettingzoo"):
        to_gymnasium(scene)
