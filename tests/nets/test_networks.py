from dataclasses import replace
from functools import partial
from pathlib import Path

import jax
import numpy as np
import onnx
import pytest
from mlagents_checks import interface
from outside_data import UNITY_DATA, needs_unity_data
from scenes import Auction

import brainyard
from brainyard import ActionSpec, BehaviorSpec, InputError, NetworkSettings, ObservationSpec, Steps
from brainyard.brains.sessions import open_session
from brainyard.learners.common.policy_brain import PolicyBrain
from brainyard.nets.convolution import Convolution
from brainyard.nets.layers import product
from brainyard.nets.lstm import RecurrentState
from brainyard.nets.normalizer import Inputs, initial_moments
from brainyard.nets.onnx.policy import export_policy
from brainyard.nets.policy import Actor, Policy

VECTOR, IMAGE = ObservationSpec((3,)), ObservationSpec((2, 38, 41))
GOAL, CROWD = ObservationSpec((2,), is_goal=True), ObservationSpec((5, 3), is_entity_list=True)
MEMORY = {"memory": {"memory_size": 12, "sequence_length": 4}}
IMAGE_KINDS = ("simple", "nature_cnn", "resnet", "match3", "fully_connected")
NETWORKS = {
    **{kind: ((IMAGE, VECTOR), {"vis_encode_type": kind}, "clipped") for kind in IMAGE_KINDS},
    "entities alone": ((CROWD,), {}, "clipped"),
    "a goal, one layer": ((VECTOR, GOAL), {"num_layers": 1}, "clipped"),
    "everything": (
        (CROWD, GOAL, IMAGE, replace(CROWD, shape=(2, 4))),
        {**MEMORY, "entity_encode_type": "attention"},
        "clipped",
    ),
    "squashed": ((VECTOR,), {}, "squashed"),
    "squashed, with memory": ((VECTOR,), MEMORY, "squashed"),
    "greedy": ((VECTOR,), MEMORY, "greedy"),
}


def random_policy(spec, network, form="clipped"):
    rng, settings = np.random.default_rng(0), NetworkSettings(hidden_units=16, **network).completed()
    actor = Actor.create(spec, settings, rng, form, signals=2)
    actor = jax.tree.map(
        lambda w: w + rng.normal(0, 0.3 / max(w.shape) ** 0.5, w.shape).astype(np.float32), actor
    )
    moments = [
        m and m.updated(rng.normal(0.3, 0.5, (9, len(m.mean))))
        for m in initial_moments(spec.observations, settings)
    ]
    return Policy(Inputs.of(moments), actor)


def random_observations(spec, rows, rng):
    observations = [rng.random((rows, *each.shape), np.float32) for each in spec.observations]
    for values, each in zip(observations, spec.observations, strict=True):
        if each.is_entity_list:  # from none to all
            values[np.arange(each.shape[0]) >= np.arange(rows)[:, None]] = 0
    return observations


@pytest.mark.parametrize("case", NETWORKS)
def test_the_model_and_the_explorer_match_the_trained_network(case):
    observations, network, form = NETWORKS[case]
    spec = BehaviorSpec(observations, ActionSpec(0 if form == "greedy" else 2, (3, 2)))
    policy, rng = random_policy(spec, network, form), np.random.default_rng(1)
    model = export_policy(policy, spec)
    onnx.checker.check_model(model, full_check=True)
    orders = [each.ints for node in model.graph.node for each in node.attribute if each.name == "perm"]
    assert [0, 2, 3, 1] not in orders and [0, 3, 1, 2] not in orders  # Barracuda would change the layout
    if UNITY_DATA.is_dir():
        assert {node.op_type for node in model.graph.node} <= set(
            (UNITY_DATA / "sentis-operators.txt").read_text().split()
        )
    # The explorer starts with other weights, and must take these up.
    explorer = PolicyBrain(jax.tree.map(np.ones_like, policy), spec, live=True)
    explorer.follow(policy)
    session, legal = open_session(model.SerializeToString(), "model"), np.ones((7, 5), np.float32)
    seen = [random_observations(spec, 7, rng) for _ in range(4)]
    memory = np.zeros((7, 1, policy.actor.body.memory_size), np.float32)
    whole = RecurrentState(np.zeros((28, memory.shape[2]), np.float32), np.ones(28, bool))
    expected = jax.jit(Policy.__call__)(
        policy, list(map(np.concatenate, zip(*seen, strict=True))), np.ones((28, 5), bool), whole
    )
    for time, observations in enumerate(seen):
        feed = {f"obs_{i}": each for i, each in enumerate(observations)} | {"action_masks": legal}
        feed |= {"recurrent_in": memory} if memory.size else {}
        outputs = dict(
            zip((each.name for each in session.get_outputs()), session.run(None, feed), strict=True)
        )
        memory, rows = outputs.get("recurrent_out", memory), slice(7 * time, 7 * time + 7)
        explored = explorer.decide(Steps(range(7), observations))
        choices = np.stack([each[rows].argmax(axis=1) for each in expected.branch_logits], 1)
        assert (
            outputs["deterministic_discrete_actions"].tolist()
            == explored.discrete.tolist()
            == choices.tolist()
        )
        if form != "greedy":
            means = np.clip(policy.actor.unit_actions(expected.mean[rows]), -1, 1)
            assert means.std(axis=0).min() > 1e-4
            for found in (outputs["deterministic_continuous_actions"], explored.continuous):
                np.testing.assert_allclose(found, means, atol=2e-5)


@pytest.mark.parametrize(("side", "stride", "padding"), [(8, 4, 0), (4, 2, 0), (3, 1, 1)])
def test_a_convolution_is_xlas(side, stride, padding):
    rng = np.random.default_rng(0)
    layer, x = Convolution.create(3, 5, side, stride, rng, padding), rng.random((2, 21, 18, 3), np.float32)
    expected = jax.lax.conv(
        x.transpose(0, 3, 1, 2), layer.weight, (stride, stride), "SAME" if padding else "VALID"
    )
    np.testing.assert_allclose(
        jax.jit(Convolution.__call__)(layer, x).transpose(0, 3, 1, 2), expected, atol=1e-5
    )


def test_attention_ignores_order_and_padding():
    spec = BehaviorSpec((CROWD,), ActionSpec(2))
    entities = np.random.default_rng(0).normal(size=(1, 5, 3)) * np.array([1, 1, 1, 0, 0])[:, None]
    steps = Steps(
        range(3), [np.concatenate([entities, entities[:, [3, 2, 0, 4, 1]], entities[:, [0, 1, 3, 3, 3]]])]
    )
    same, shuffled, fewer = PolicyBrain(random_policy(spec, {}), spec).decide(steps).continuous
    np.testing.assert_allclose(shuffled, same, atol=1e-6)
    assert np.abs(fewer - same).max() > 1e-3


@needs_unity_data
@pytest.mark.parametrize("name", ["Visual3DBall", "Sorter", "Hallway", "hybrid0vis8vec_2c_2_3d_v2_0"])
def test_the_interface_is_that_of_ml_agents_own_export(name):
    theirs = brainyard.load(path := UNITY_DATA / f"models/{name}.onnx")
    observations = [replace(each, is_entity_list=len(each.shape) == 2) for each in theirs.spec.observations]
    spec, size = replace(theirs.spec, observations=observations), theirs.model.memory_size
    ours = export_policy(random_policy(spec, {"memory": {"memory_size": size} if size else None}), spec)
    (inputs, outputs, *rest), (their_inputs, their_outputs, *their_rest) = map(
        interface, (ours, onnx.load(path))
    )
    names = [each[0] for each in their_outputs]  # the older files have no deterministic outputs
    assert (inputs, [each for each in outputs if each[0] in names], rest) == (
        their_inputs,
        their_outputs,
        their_rest,
    )


def score(target, env_args=None, **settings):
    result = brainyard.train(target, env_args=env_args or {}, progress=False, eval_interval=0, **settings)
    return brainyard.evaluate(
        result.run_dir / result.best_model.name.replace("-best", ""), target, episodes=256, env_args=env_args
    ).mean


@pytest.mark.parametrize(("algo", "steps"), [("ppo", 20_000), ("dqn", 10_000), ("sac", 6000)])
@pytest.mark.long
def test_memory_is_what_solves_a_hallway(algo, steps):
    own = {"dqn": {"exploration_steps": 2000}, "sac": {"init_entcoef": 0.02}}.get(algo)
    own = own or {"learning_rate": 3e-3, "num_epoch": 10}
    settings = {
        "algo": algo,
        "max_steps": steps,
        "num_envs": 32,
        "env_args": {"length": 2},
        "hyperparameters": own,
    }
    small = {"hidden_units": 32, "num_layers": 1}
    assert (
        score(
            "hallway",
            network_settings={**small, "memory": {"memory_size": 32, "sequence_length": 4}},
            **settings,
        )
        > 0.9
    )
    assert score("hallway", network_settings={**small, "memory": False}, **settings) < 0.6


@pytest.mark.long
def test_attention_is_what_finds_the_highest_bid():
    settings = {"max_steps": 25_000, "env_args": {"most": 8}}
    assert score(Auction, network_settings={"hidden_units": 32}, **settings) > 0.85
    assert (
        score(Auction, network_settings={"hidden_units": 32, "entity_encode_type": "flatten"}, **settings)
        < 0.75
    )


@pytest.mark.long
def test_a_small_gridworld_is_solved_from_pixels():
    settings = {"max_steps": 70_000, "env_args": {"observation": "image", "size": 5, "pits": 0}}
    assert score("gridworld", **settings) > 0.8
    assert score("gridworld", hyperparameters={"learning_rate": 0}, **{**settings, "max_steps": 1}) < 0.4


ENCODER = """
import equinox as eqx

class Projection(eqx.Module):
    weight: object
    size: int = eqx.field(static=True, default=8)

    def __init__(self, spec, rng):
        self.weight = rng.normal(0, 0.01, (8, spec.size)).astype("float32")

    def __call__(self, x):
        return x @ self.weight.T

    def to_onnx(self, graph, x):
        return graph.node("MatMul", x, graph.constant(self.weight.T))
"""


def test_a_users_encoder_learns_and_a_model_cannot_name_code_to_run():
    Path("own.py").write_text(ENCODER)
    network = {"encoders": {"0": "own.py:Projection"}}
    own = {"exploration_steps": 500, "buffer_init_steps": 100}
    assert (
        score(
            "worlds:Match",
            algo="dqn",
            max_steps=2000,
            network_settings=network,
            hyperparameters=own,
            run_id="own",
        )
        == 4
    )
    with pytest.raises(InputError, match=r"Set network_settings\.encoders to"):
        brainyard.train("worlds:Match", initialize_from="own", max_steps=1)
    for network, complaint in (
        ({"encoders": {"Eyes": "own.py:Projection"}}, "no observation 'Eyes'"),
        ({"vis_encode_type": "nature_cnn"}, "needs 36 pixels a side"),
    ):
        with pytest.raises(InputError, match=complaint):
            brainyard.train("gridworld", network_settings=network, max_steps=1)


@pytest.mark.parametrize("outputs", [1, 2, 4, 5, 64])
def test_a_small_product_has_the_plain_ones_first_and_second_gradients(outputs):
    rng = np.random.default_rng(outputs)
    x, weight = rng.standard_normal((32, 6), np.float32), rng.standard_normal((6, outputs), np.float32)

    @partial(jax.jit, static_argnums=0)
    def gradients(multiply):
        first = jax.grad(lambda x, w: jax.numpy.tanh(multiply(x, w)).sum(), (0, 1))
        return *first(x, weight), jax.grad(lambda w: (first(x, w)[0] ** 2).sum())(weight)

    for ours, plain in zip(gradients(product), gradients(jax.numpy.matmul), strict=True):
        np.testing.assert_allclose(ours, plain, rtol=1e-3, atol=1e-3)
