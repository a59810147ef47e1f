"""An agent that has gained inputs or actions acts as it did, and learns what is new."""

from functools import partial
from pathlib import Path

import contests
import gymnasium
import numpy as np
import pytest
from contests import Archery, Target
from drivers import DOORS, best_of, trained
from gymnasium import spaces
from hypothesis import given, strategies as st
from worlds import QUICK, SMALL

import brainyard
from brainyard import (
    ActionSpec,
    Actuator,
    AgentBatch,
    BehaviorSpec,
    EntitySensor,
    GridSensor,
    InputError,
    NetworkSettings,
    ObservationSpec,
    RaySensor,
    Scene,
    StackedSensor,
    VectorSensor,
)
from brainyard.core.protocols import LearnerState
from brainyard.envs.gym.spaces import behavior_spec
from brainyard.learners.registry import BUILT_IN
from brainyard.learners.settings import Situation
from brainyard.training.warm_start.matching import NoMatchError, match
from brainyard.training.warm_start.sources import Weights

AGENTS = 40


class World(Scene):
    """Its states depend on the seed alone, so that two forms of agent can meet the same ones."""

    def __init__(self, rays=5, tags=2, depth=2, numbers=3, cells=5, features=2, extra=False, actions=None):
        super().__init__()
        self.begin()
        eyes = RaySensor(
            "rays",
            lambda: self.poses,
            rays=rays,
            length=9,
            tags=tags,
            field_of_view=2,
            circles=lambda: self.things,
        )
        sensors = [
            StackedSensor(eyes, depth),
            StackedSensor(VectorSensor("state", numbers, lambda: self.numbers[:, :numbers]), depth),
            GridSensor(
                "map",
                lambda: self.poses[:, :2],
                lambda: self.things[..., [0, 1, 3]],
                height=cells,
                width=cells,
                tags=tags,
            ),
            EntitySensor("things", 6, features, lambda: self.things[..., :features]),
            VectorSensor("goal", numbers, lambda: self.numbers[:, 5 : 5 + numbers], goal=True),
            *([VectorSensor("compass", 2, lambda: self.poses[:, :2])] if extra else []),
        ]
        actuators = [Actuator(name, spec, lambda _: None) for name, spec in actions.items()]
        self.add(AgentBatch("B", AGENTS, sensors=sensors, actuators=actuators))

    def begin(self):
        self.poses, self.numbers = self.rng.uniform(-2, 2, (AGENTS, 3)), self.rng.normal(size=(AGENTS, 10))
        self.things = np.concatenate(
            [self.rng.uniform(-3, 3, (AGENTS, 6, 2)), np.ones((AGENTS, 6, 2))], axis=2
        )
        self.things[:, :3, 3] = 0

    update = begin


def learner_for(algo, spec, seed, **network):
    algorithm, situation = BUILT_IN[algo], Situation(spec, has_memory="memory" in network)
    settings = algorithm.settings(buffer_size=512).fitted(situation)
    network = settings.fitted_network(
        NetworkSettings(hidden_units=16, activation="relu", **network), situation
    )
    return algorithm.create(situation, settings, network, seed)


def scrambled(state):
    rng = np.random.default_rng(0)
    changed = {
        name: np.asarray(
            array
            + 0.3
            * abs(rng.normal(size=array.shape))
            * (1 if "observed" in name else rng.choice([-1, 1], array.shape)),
            array.dtype,
        )
        for name, array in state.arrays.items()
        if array.dtype.kind == "f"
    }
    return LearnerState({**state.arrays, **changed}, state.values)


def decisions(learner, scene):
    brain, batch, made = learner.brain(training=False), scene.reset(1)["B"], []
    for _ in range(4):
        made.append(brain.decide(batch))
        batch = scene.step({"B": made[-1]})["B"]
    return np.vstack([each.continuous for each in made]), np.vstack([each.discrete for each in made])


@pytest.mark.parametrize(
    ("algo", "network"),
    [
        ("ppo", {}),
        ("ppo", {"vis_encode_type": "match3", "memory": {"memory_size": 8}}),
        ("ppo", {"vis_encode_type": "fully_connected", "num_layers": 1}),
        ("poca", {"entity_encode_type": "flatten"}),
        ("sac", {}),
        ("sac", {"entity_encode_type": "flatten", "goal_conditioning_type": "none"}),
        ("dqn", {}),
    ],
)
def test_everything_may_grow_at_once_and_the_agent_acts_as_it_did(algo, network):
    size = int(algo != "dqn")
    before = World(actions={"legs": ActionSpec(2 * size, (3,)), "mouth": ActionSpec(0, (2, 4))})
    grown = {
        "arms": ActionSpec(size, (2,)),
        "legs": ActionSpec(3 * size, (5, 3)),
        "mouth": ActionSpec(0, (3, 4)),
    }
    cells = 5 if "vis_encode_type" in network else 7
    after = World(rays=15, tags=3, depth=3, numbers=5, cells=cells, features=3, extra=True, actions=grown)
    old, new = (
        learner_for(algo, each.specs["B"], seed, **network) for seed, each in enumerate((before, after))
    )
    old.restore(scrambled(old.state()))
    Weights("old", before.specs["B"], old.state()).load_into(new, after.specs["B"])
    (wanted, chosen), (continuous, discrete) = decisions(old, before), decisions(new, after)
    assert len(np.unique(chosen, axis=0)) > 1
    np.testing.assert_allclose(continuous[:, size : 3 * size], wanted, atol=1e-4)
    assert (discrete[:, [1, 3, 4]] == chosen).all() and not discrete[:, [0, 2]].any()
    assert not continuous[:, [0, 3] if size else []].any()
    # The critics came along too.
    stored, taken = old.state().arrays, new.state().arrays
    biases = [name for name in stored if name.startswith("critic") and name.endswith("layers.0.bias")]
    assert all((stored[name] == taken[name]).all() for name in biases if "encoders" not in name)


@given(st.integers(1, 9), st.integers(0, 9), st.integers(1, 3), st.integers(0, 2))
def test_each_old_ray_goes_to_the_nearest_new_one(rays, more_rays, tags, more_tags):
    sensors = [
        RaySensor("rays", list, rays=count, length=1, tags=kinds, circles=list)
        for count, kinds in ((rays, tags), (rays + more_rays, tags + more_tags))
    ]
    (places,) = match(*(BehaviorSpec([each.spec], ActionSpec(1)) for each in sensors)).inputs
    ray, tag = divmod(places, tags + more_tags)
    assert (tag == np.arange(rays * tags) % tags).all()
    gaps = abs(sensors[1].angles[ray] - sensors[0].angles.repeat(tags))
    assert gaps.max() <= np.pi / (rays + more_rays) / 2 + 1e-6


def spec_of(*observations):
    return BehaviorSpec([ObservationSpec((size,), name) for name, size in observations], ActionSpec(1))


def test_a_layout_that_was_never_recorded_is_worked_out_or_refused():
    def rays(count, tags):
        return BehaviorSpec(
            [RaySensor("rays", list, rays=count, length=1, tags=tags, circles=list).spec], ActionSpec(1)
        )

    assert match(spec_of(("rays", 22)), rays(11, 3)).inputs[0][:5].tolist() == [0, 1, 3, 4, 6]
    with pytest.raises(NoMatchError, match="does not record"):
        match(spec_of(("rays", 12)), rays(6, 3))  # six rays of two tags, or four of three
    # Unity's own: 7 rays, each with its tags, a flag and a distance.
    places = match(spec_of(("RayPerceptionSensor", 35)), spec_of(("RayPerceptionSensor", 42))).inputs[0]
    assert places[:7].tolist() == [0, 1, 2, 4, 5, 6, 7]
    with pytest.raises(NoMatchError, match="rays or tags"):
        match(spec_of(("RayPerceptionSensor", 35)), spec_of(("RayPerceptionSensor", 45)))
    deeper = match(
        spec_of(("VectorSensor_size2", 2)), spec_of(("StackingSensor_size3_VectorSensor_size2", 6))
    )
    assert deeper.inputs[0].tolist() == [4, 5]


def test_gymnasiums_spaces_are_matched_by_their_keys_and_values():
    def spec(seen, **done):
        return behavior_spec(seen, spaces.Dict(done))

    old = spec(spaces.MultiDiscrete([2, 2]), move=spaces.Discrete(2))
    found = match(
        old, spec(spaces.MultiDiscrete([3, 2]), fire=spaces.Discrete(2), move=spaces.Discrete(3, start=-1))
    )
    assert (found.inputs[0].tolist(), found.choices.tolist()) == ([0, 1, 3, 4], [3, 4])
    tables = (spec(spaces.Box(0, 1, (rows, 3)), move=spaces.Discrete(2)) for rows in (2, 4))
    with pytest.raises(NoMatchError, match="first, as a stack does, or last"):
        match(*tables)


@pytest.mark.parametrize("door", DOORS)
def test_a_new_tag_and_a_new_choice_change_nothing_and_self_play_goes_on(door):
    self_play = {"save_steps": 500} if door == "learn" else None
    old = trained(door, Archery, 600, run_id="old", self_play=self_play)
    grown = partial(Archery, tags=3, choices=4)
    new = trained(door, grown, 2, initialize_from="old", self_play=self_play)
    actions = []
    for model, target in (
        (old.best_model, Archery),
        (new.best_model, grown),
        (new.run_dir / "Archer.onnx", grown),
    ):
        batch = brainyard.make_env(target, 50).reset(0)["Archer"]
        actions.append(brainyard.load(model, deterministic=True).decide(batch))
    for each in actions[1:]:
        np.testing.assert_allclose(each.continuous, actions[0].continuous, atol=1e-5)
        assert (each.discrete == actions[0].discrete).all()
    assert actions[0].continuous.std() > 1e-3 and (new.run_dir / "Archer/opponents").is_dir()


def test_check_sees_a_changed_ray_and_a_resume_takes_it_up(command):
    model = trained("train", Archery, 200).best_model
    Path("short.yaml").write_text(f"target: {contests.__file__}:Archery\nenv_args: {{length: 3}}")
    checked = command("check", model, "short.yaml")
    assert (checked.status, "the length of sensor 'rays' is 12 in the model but 3" in checked.out) == (
        1,
        True,
    )
    trained("train", partial(Archery, length=3), 201, resume=True)
    assert command("check", model, "short.yaml").status == 0
    with pytest.raises(InputError, match="cannot be carried over"):
        trained("train", partial(Archery, choices=2), 1, run_id="less", initialize_from="run")


class Menu(gymnasium.Env):
    """Naming `(cue + shift) % 3` pays 1. A fourth choice, if there is one, pays 2."""

    observation_space = spaces.Discrete(3)

    def __init__(self, choices=3, shift=0):
        self.action_space, self.shift = spaces.Discrete(choices), shift

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = int(self.np_random.integers(3))
        return self.cue, {}

    def step(self, action):
        return self.cue, 2.0 if action == 3 else float(action == (self.cue + self.shift) % 3), True, False, {}


@pytest.mark.long
@pytest.mark.parametrize("algo", ["ppo", "sac", "dqn"])
def test_a_policy_that_is_sure_of_itself_still_learns_a_new_choice(algo):
    settings = QUICK if algo == "ppo" else {"hyperparameters": {"buffer_init_steps": 100}, "progress": False}
    old = brainyard.train(
        Menu, algo=algo, run_id="old", max_steps=5000 if algo == "ppo" else 2000, **settings
    )
    new = brainyard.train(Menu, initialize_from="old", env_args={"choices": 4}, max_steps=3000, **settings)
    assert (best_of(old).best_reward, best_of(new).best_reward) == (1, 2)


class Bullseye(Target):
    """Once it has moved only a near hit pays, which a policy that no longer scatters never makes."""

    def aim(self, actions):
        miss = abs(actions.continuous[:, 0] - self.shift)
        self.agents.add_reward(miss < 0.15 if self.shift else 1 - miss)
        self.agents.end_episode()


@pytest.mark.long
@pytest.mark.parametrize(("target", "moved"), [(Bullseye, {"shift": 0.7}), (Menu, {"shift": 1})])
def test_after_a_moved_goal_a_warm_start_explores_again(target, moved, monkeypatch):
    brainyard.train(target, run_id="old", max_steps=15_000, **QUICK)

    def reward(**options):
        return best_of(
            brainyard.train(target, env_args=moved, max_steps=4000, **options, **QUICK)
        ).best_reward

    fresh, warm = reward(), reward(initialize_from="old")
    monkeypatch.setattr(brainyard.PPO, "explore_again", lambda _: None)
    assert warm > fresh - 0.05 > reward(initialize_from="old") + 0.1


ENCODERS = """
import equinox as eqx, jax, numpy as np

class Right(eqx.Module):
    weight: jax.Array
    bias: jax.Array
    size: int = eqx.field(static=True, default=8)

    def __init__(self, spec, rng):
        self.weight, self.bias = rng.normal(0, 0.3, (spec.size, 8)).astype("float32"), np.zeros(8, "float32")

    def __call__(self, x):
        return jax.numpy.clip(x @ self.weight + self.bias, -2, 2)

    def to_onnx(self, graph, x):
        return graph.node("Clip", self.linear(graph, x), min=-2.0, max=2.0)

    def linear(self, graph, x):
        return graph.node("Gemm", x, graph.constant(self.weight), graph.constant(self.bias))

class NoBias(Right):
    def linear(self, graph, x):
        return graph.node("MatMul", x, graph.constant(self.weight))

class NoClip(Right):
    def to_onnx(self, graph, x):
        return self.linear(graph, x)

class Narrow(Right):
    def to_onnx(self, graph, x):
        return graph.columns(super().to_onnx(graph, x), 0, 4)

class Unknown(Right):
    def to_onnx(self, graph, x):
        return graph.node("Gelu", self.linear(graph, x))
"""


@pytest.mark.parametrize("name", ["NoBias", "NoClip", "Narrow", "Unknown"])
def test_an_encoder_whose_two_forms_differ_is_refused_before_training(name, command):
    Path("encoders.py").write_text(ENCODERS)
    flags = ("train", "CartPole-v1", "--max-steps=1", "--set")
    refused = command(*flags, f"network_settings.encoders.0=encoders.py:{name}")
    assert (refused.status, "to_onnx" in refused.err, Path("results").exists()) == (2, True, False)
    assert command(*flags, "network_settings.encoders.0=encoders.py:Right").status == 0


def test_a_learner_whose_export_is_another_policy_is_refused():
    env = brainyard.make_env(Target)

    class Stale(brainyard.PPO):
        def export(self):
            return brainyard.PPO(self.spec).export()  # right only until the first update

    learner = Stale(env.specs["Target"], brainyard.PPOSettings(**SMALL))
    with pytest.raises(InputError, match=r"Stale.export\(\) is not the trained policy"):
        brainyard.Trainer(
            env, None, learner, config=brainyard.TrainerConfig(max_opts=2), run_dir="run"
        ).train()
