"""The probabilities and values that the inspector shows are the learner's own."""

import json
from base64 import b64decode
from contextlib import ExitStack

import jax
import numpy as np
import pytest
from flawed import FLAWED_FILE

import brainyard
from brainyard.config.launch import Launch
from brainyard.config.resolve import resolve_config
from brainyard.core.table import NO_ROW
from brainyard.envs.user_env import as_vec_env
from brainyard.inspection.traces import Tracer
from brainyard.inspection.values import largest_falls
from brainyard.learners.buffers.on_policy import RolloutBuffer
from brainyard.learners.protocol import EpisodeRows
from brainyard.rollout.collector import LocalCollector
from brainyard.runs.evaluations import evaluations_in
from brainyard.training.build import build_trainer

WALK = f"{FLAWED_FILE}:Walk"


def trained(target, **settings):
    with ExitStack() as stack:
        trainer = build_trainer(
            resolve_config(target, Launch("run"), settings={"eval_interval": 0, **settings}), stack
        )
        return trainer.train(), trainer.learner


def numbers(table):
    return np.frombuffer(b64decode(table["data"]), "<f4").reshape(-1, table["width"])


def shown(result, command):
    """The worst episode of the run's last weights, as its report has it."""
    (name,) = result.behaviors
    assert command("eval", result.run_dir / f"{name}.onnx", "--episodes=2").status == 0
    folder = evaluations_in(result.run_dir / "run_logs/evaluations")[0]
    return json.loads(folder.details(folder.read_summary()["worst"][0]["episode"]).read_bytes())


def test_ppos_probabilities_and_values(command):
    result, learner = trained(WALK, max_steps=3000, frame_stack=2, hyperparameters={"buffer_size": 512})
    details = shown(result, command)
    seen = [numbers(details["observations"][0]["table"])]
    logits = learner._policy()(seen, np.ones((20, 3), bool)).branch_logits[0]
    np.testing.assert_allclose(numbers(details["probabilities"]), jax.nn.softmax(logits), atol=1e-5)
    np.testing.assert_allclose(numbers(details["values"])[:, 0], learner.values(seen), atol=1e-4)
    assert np.ptp(learner.values(seen)) > 0.1
    np.testing.assert_array_equal(numbers(details["actions"]["discrete"])[:, 0], logits.argmax(axis=1))


@pytest.mark.long
@pytest.mark.parametrize("algo", ["ppo", "sac"])
def test_the_spread_of_a_continuous_action(algo, command):
    result, learner = trained("balance", max_steps=3000, algo=algo)
    details = shown(result, command)
    seen, policy = [numbers(details["observations"][0]["table"])], learner._policy()
    gaussian = policy(seen, np.ones((details["length"], 0), bool))
    samples = [gaussian.sample_continuous(np.full(gaussian.mean.shape, x, np.float32)) for x in (0, -1, 1)]
    expected = np.stack([policy.actor.unit_actions(each).clip(-1, 1) for each in samples], axis=2)
    np.testing.assert_allclose(numbers(details["spreads"]), expected.reshape(len(expected), -1), atol=1e-4)


@pytest.mark.long
@pytest.mark.parametrize("target", ["hallway", "push"])
def test_values_with_memory_and_in_a_group_are_those_that_it_learns_from(target):
    _, learner = trained(target, max_opts=2)
    env = as_vec_env(brainyard.make_env(target, 2))
    (name,), tracer = env.specs, Tracer(2**30)
    collector = LocalCollector(env, {name: learner.brain(training=True)}, 0)
    buffer = RolloutBuffer(learner.spec, 600, with_groups=target == "push")
    while (rollout := buffer.full_rollout()) is None:
        steps, actions = collector.exchange()[name]
        buffer.add(steps, actions)
        tracer.add(steps, actions, {1: None})
    trace = tracer.trace_of(1)
    rows = np.flatnonzero((rollout.columns["id"] == 1) & (rollout.following != NO_ROW))[
        : len(trace.decisions)
    ]
    ours = learner.episode_values(EpisodeRows(trace.steps, trace.moments, trace.decisions))
    assert len(ours) > 2 and np.ptp(ours) > 0
    np.testing.assert_allclose(ours, learner._estimate_values(rollout).values[rows, 0], atol=1e-4)


@pytest.mark.long
@pytest.mark.parametrize("algo", ["dqn", "sac", "muzero"])
def test_other_learners_values_are_in_the_games_units(algo, command):
    """Every episode of this game is one step, and pays 50."""
    result, _ = trained(f"{FLAWED_FILE}:Gift", max_steps=6000, algo=algo)
    assert numbers(shown(result, command)["values"]).item() == pytest.approx(50, rel=0.15)


def test_a_fall_is_what_the_reward_does_not_explain():
    values, rewards = np.array([5.0, 5, 1, 1, 1, 1, 0.5, 0.5]), np.array([0, 4.0, 0, 0, 0, 0, 0, -2])
    assert largest_falls(values, rewards, is_terminated=True) == [7, 5]
    assert largest_falls(values, rewards, is_terminated=False) == [5]
    assert largest_falls(values, rewards + 1, is_terminated=False) == [5]  # nor does a steady one hide it
