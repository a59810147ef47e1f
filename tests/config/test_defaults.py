"""What a run with no config gets, and that stored runs keep what they had."""

import shutil
from pathlib import Path

import gymnasium
import numpy as np
import onnx
import pytest
from gymnasium import spaces
from paths import FORMATS
from worlds import Match

import brainyard
from brainyard import InputError, NetworkSettings
from brainyard.config.algorithms import default_algorithm, situation_of
from brainyard.config.layers import layer_of, read_layer
from brainyard.config.mlagents.translation import read_config
from brainyard.config.resolve import choose_learner
from brainyard.config.targets import find_target
from brainyard.learners.registry import BUILT_IN


class Shaped(gymnasium.Env):
    def __init__(self, seen=None, joints=0, bound=1.0):
        self.observation_space = seen or spaces.Box(-1, 1, (3,))
        self.action_space = spaces.Box(-bound, bound, (joints,)) if joints else spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0.0, False, False, {}


def chosen(target, num_envs=None, env_args=None, **config):
    env, layer = find_target(target).open(num_envs, env_args or {}), layer_of(config)
    (name,) = env.specs
    situation = situation_of(env, name, layer)
    algo = default_algorithm(situation, name, layer).algo
    return choose_learner(layer_of({"algo": algo}).under(layer), name, situation)


CAMERA = spaces.Box(0, 255, (84, 84, 3), np.uint8)


@pytest.mark.parametrize(
    ("env_args", "config", "algo"),
    [
        ({}, {}, "ppo"),
        ({"joints": 2}, {}, "ppo"),
        ({"joints": 3}, {}, "sac"),
        ({"joints": 3, "bound": np.inf}, {}, "ppo"),
        ({"joints": 3, "seen": CAMERA}, {}, "ppo"),
        ({"joints": 3}, {"num_envs": 64}, "ppo"),
        ({"joints": 3}, {"hyperparameters": {"learning_rate": 1e-3}}, "ppo"),
        ({"joints": 3}, {"network_settings": {"memory": True}}, "ppo"),
        ({"joints": 3}, {"network_settings": {"hidden_units": 32}}, "sac"),
        ({"seen": spaces.Discrete(9)}, {}, "dqn"),
        ({"seen": spaces.Discrete(9)}, {"hyperparameters": {"num_epoch": 2}}, "ppo"),
        ({"seen": spaces.Discrete(9), "joints": 1}, {}, "ppo"),
    ],
)
def test_the_algorithm_follows_from_the_spaces_and_the_config(env_args, config, algo):
    assert chosen(Shaped, env_args=env_args, **config).algo == algo


def test_groups_get_poca_and_a_scene_that_needs_memory_gets_one_unless_the_config_says_no():
    assert chosen("push").algo == "poca"
    assert chosen("push", hyperparameters={"shared_critic": True}).algo == "ppo"
    assert chosen("hallway").network_settings.memory
    assert not chosen("hallway", network_settings={"memory": False}).network_settings.memory
    assert not chosen("hallway", env_args={"history": 7}).network_settings.memory


def test_the_discount_follows_a_long_time_limit_and_not_the_name():
    def gamma(limit):
        gymnasium.register(name := f"Limited{limit}-v0", Shaped, max_episode_steps=limit)
        return chosen(name, env_args={"joints": 1}).hyperparameters.gamma

    assert (gamma(300), gamma(500), gamma(1000)) == (0.99, 0.998, 0.999)


def test_sac_plays_few_copies_of_long_episodes_unless_told_otherwise():
    gymnasium.register("LongWalk-v0", Shaped, max_episode_steps=500, kwargs={"joints": 3})

    def stored(**given):
        result = brainyard.train("LongWalk-v0", max_steps=16, eval_max_steps=2, progress=False, **given)
        values = read_layer(result.run_dir / "configuration.yaml").values
        return values["algo"], values["num_envs"]

    assert (stored(), stored(num_envs=8), stored(algo="ppo")) == (("sac", 4), ("sac", 8), ("ppo", 16))


def test_a_body_with_few_steps_gets_a_wider_network():
    widths = [
        chosen(Shaped, env_args={"joints": 3}, max_steps=x).network_settings.hidden_units
        for x in ("1e5", 1e6)
    ]
    assert widths == [256, 128]


def test_a_learning_rate_that_was_given_is_not_steered():
    assert chosen(Shaped).hyperparameters.target_kl
    assert chosen(Shaped, hyperparameters={"learning_rate": 1e-3}).hyperparameters.target_kl is None


def test_only_a_large_camera_is_halved():
    sizes = {side: spaces.Box(0, 255, (side, side, 3), np.uint8) for side in (40, 84)}
    networks = {side: chosen(Shaped, env_args={"seen": x}).network_settings for side, x in sizes.items()}
    assert {side: each.downscale for side, each in networks.items()} == {40: 1, 84: 2}


def test_the_choice_is_printed_and_stored(command):
    done = command("train", "FrozenLake-v1", "--max-steps=20", "--set=n_episodes_per_eval=1")
    assert "FrozenLake-v1 learns by dqn, since its states can be counted" in done.err
    assert read_layer(Path("results/FrozenLake-v1/configuration.yaml")).values["algo"] == "dqn"


@pytest.mark.parametrize("path", sorted(FORMATS.glob("*/*/configuration.yaml")), ids=str)
def test_a_stored_config_leaves_no_key_to_the_defaults_of_a_later_release(path):
    values, written = read_config(path).values, read_layer(path).values
    assert values["hyperparameters"].keys() >= BUILT_IN[values["algo"]].settings.model_fields.keys() - {
        "random_moves",  # its default came with version 2, whose runs state it
        *(("value_unit", "learns_chance") if "version-3" in str(path) else ()),  # a checkpoint's weights say
    }
    assert values["network_settings"].keys() == NetworkSettings.model_fields.keys()
    assert values["hyperparameters"].items() >= written["hyperparameters"].items()


def test_a_run_of_version_1_resumes_as_the_plain_algorithm_that_it_was():
    shutil.copytree(FORMATS / "version-1" / "sac", "results/sac")
    brainyard.train("Pendulum-v1", run_id="sac", resume=True, max_steps=520, progress=False)
    stored = read_layer(Path("results/sac/configuration.yaml")).values
    wanted = {"pessimism": 1, "target_entropy": -1, "normalize_returns": False, "n_steps": 3}
    assert stored["hyperparameters"].items() >= wanted.items()
    assert not stored["network_settings"]["normalize"]


def test_hidden_units_may_list_each_layer():
    settings = {"max_opts": 1, "progress": False, "n_episodes_per_eval": 1}
    result = brainyard.train(Match, network_settings={"hidden_units": [12, "8", 4.0]}, **settings)
    weights = brainyard.load(result.best_model).model.data
    shapes = {x.name: tuple(x.dims) for x in onnx.load_from_string(weights).graph.initializer}
    assert [shapes[f"actor.body.layers.{index}.weight"] for index in range(3)] == [(3, 12), (12, 8), (8, 4)]
    resumed = brainyard.train(Match, resume=True, **settings | {"max_opts": 2})
    assert resumed.opts == 2
    assert brainyard.train(Match, initialize_from="Match", **settings).opts == 1


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"hidden_units": []}, "or a list of up to 32"),
        ({"hidden_units": [64, 0]}, "from 1 to 8192"),
        ({"hidden_units": [64, True]}, "from 1 to 8192"),
        ({"hidden_units": [64, 32], "num_layers": 3}, "lists 2 layers, not 3"),
    ],
)
def test_a_wrong_list_of_layers_is_explained(given, message):
    with pytest.raises(InputError, match=message):
        NetworkSettings(**given)
