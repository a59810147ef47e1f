from dataclasses import replace
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from hypothesis import given, strategies as st
from worlds import Aim, Clock, Crowd, Forbidden, Match, vector_spec

import brainyard
from brainyard import (
    Actions,
    ActionSpec,
    BehaviorSpec,
    InputError,
    MemoryRecorder,
    NetworkSettings,
    ObservationSpec,
    Steps,
    Trainer,
    TrainerConfig,
)
from brainyard.learners.buffers.sum_tree import SumTree
from brainyard.learners.buffers.transition_replay import TransitionReplay
from brainyard.learners.off_policy import sac
from brainyard.learners.off_policy.dqn import DQN
from brainyard.learners.off_policy.settings import DQNSettings, SACSettings
from brainyard.runs.checkpoints import Checkpoint

FAST = {"buffer_init_steps": 100, "batch_size": 32, "learning_rate": 5e-3, "tau": 0.1, "steps_per_update": 2}
OWN = {"sac": {"init_entcoef": 0.05}, "dqn": {"exploration_steps": 500}}


def train(target, algo, steps=3000, run=None, **hyperparameters):
    recorder = MemoryRecorder()
    result = brainyard.train(
        target,
        algo=algo,
        max_steps=steps,
        hyperparameters={**FAST, **OWN[algo], **hyperparameters},
        network_settings={"hidden_units": 32},
        recorders=[recorder],
        progress=False,
        **{"eval_interval": 0, **(run or {})},
    )
    return result, [record for record in recorder.records if "value_loss" in record]


def latest(result, behavior=None):
    return result.run_dir / f"{behavior or next(iter(result.behaviors))}.onnx"


@pytest.mark.parametrize(("kind", "settings"), [(sac.SAC, SACSettings), (DQN, DQNSettings)])
def test_a_learner_built_by_hand_learns_masked_choices_and_never_takes_them(kind, settings):
    def score(**own):
        env, own = brainyard.make_env(Forbidden), {**FAST, **OWN[kind.algo], **own}
        learner = kind(env.specs["Forbidden"], settings(**own), NetworkSettings(hidden_units=32))
        config = TrainerConfig(max_steps=3000, eval_interval=0)
        result = Trainer(env, None, learner, config=config, run_dir="run").train(force=True)
        return brainyard.evaluate(latest(result), Forbidden).mean

    assert score() == 4
    assert score(learning_rate=0) < 3.5


def test_a_learner_built_by_hand_gets_the_defaults_and_the_checks_of_a_run():
    assert DQN(vector_spec()).network.activation == "relu"
    assert sac.SAC(vector_spec(), None, NetworkSettings(memory=True)).settings.n_steps == 1
    with pytest.raises(InputError, match="Use sac or ppo"):
        DQN(vector_spec(continuous_size=1))
    with pytest.raises(InputError, match="takes SACSettings, not DQNSettings"):
        sac.SAC(vector_spec(), DQNSettings())


@pytest.mark.parametrize(("size", "saves"), [(1000, True), (64, False)])
def test_the_normaliser_counts_every_row_in_the_buffer(size, saves):
    """Also those from before a checkpoint, and those that filled over half of it before the first update."""
    settings = DQNSettings(
        buffer_size=size, buffer_init_steps=48, updates_per_call=2, save_replay_buffer=saves
    )
    learner = DQN(vector_spec(), settings, NetworkSettings(normalize=True))
    learner._update = lambda progress: {}
    seen = np.random.default_rng(0).normal(size=(7, 8, 3)).astype("f4")
    for observations in seen:
        steps = Steps(range(8), [observations])
        learner.observe(steps, learner.brain(training=True).decide(steps), 0.0)
        learner.replay_arrays()
    arrays = learner.state().arrays
    assert arrays["observed.0.count"] == 56
    np.testing.assert_allclose(arrays["observed.0.mean"], seen.mean(axis=(0, 1)), atol=1e-6)


@pytest.mark.parametrize("algo", OWN)
@pytest.mark.parametrize(("ending", "value"), [("truncated", 1 / (1 - 0.8)), ("terminated", 1.0)])
def test_only_truncation_bootstraps(algo, ending, value):
    own = {"init_entcoef": 1e-4} if algo == "sac" else {}
    _, records = train(partial(Clock, 1, ending, blind=True), algo, gamma=0.8, learning_rate=0.03, **own)
    assert records[-1]["value_estimate"] == pytest.approx(value, abs=0.1)


@pytest.mark.parametrize(("n_steps", "values"), [(1, [1, 1, 1]), (2, [1.5, 1.5, 1]), (3, [1.75, 1.5, 1])])
def test_n_step_returns_reach_that_far_without_a_target_network(n_steps, values):
    frozen = {"target_update_interval": 10**9, "priority_exponent": 0, "dueling": False, "double": False}
    frozen["normalize_returns"] = False  # which would magnify the first weights' values
    _, records = train(partial(Clock, blind=True), "dqn", gamma=0.5, n_steps=n_steps, **frozen)
    assert records[-1]["value_estimate"] == pytest.approx(np.mean(values), abs=0.03)


class Indifferent(gymnasium.Env):
    """Nothing pays, so the soft value is the entropy of the later decisions alone."""

    observation_space = gymnasium.spaces.Box(0, 1, (1,))

    def __init__(self, actions, ends):
        self.action_space, self.ends = actions, ends

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.zeros(1, "f4"), {}

    def step(self, action):
        self.time += 1
        is_over = self.time == 4
        return np.zeros(1, "f4"), 0.0, is_over and self.ends, is_over and not self.ends, {}


BOX = gymnasium.spaces.Box(-1, 1, (2,))


@pytest.mark.parametrize(
    ("actions", "ends", "n_steps", "value"),
    [
        (gymnasium.spaces.Discrete(3), False, 3, np.log(3) * 0.5 / (1 - 0.5)),
        # The mean over an episode's four decisions, which have 3, 2, 1 and 0 after them.
        (gymnasium.spaces.Tuple([BOX, gymnasium.spaces.Discrete(2)]), True, 4, np.log(8) * 2.125 / 4),
    ],
)
def test_sacs_n_step_return_has_the_entropy_of_every_step(actions, ends, n_steps, value, monkeypatch):
    loss = sac.sac_loss

    def with_fixed_temperatures(networks, *rest, **named):
        return loss(replace(networks, log_temperatures=0 * networks.log_temperatures), *rest, **named)

    monkeypatch.setattr(sac, "sac_loss", with_fixed_temperatures)
    _, records = train(
        partial(Indifferent, actions, ends),
        "sac",
        gamma=0.5,
        n_steps=n_steps,
        buffer_size=1000,
        explore_until_paid=False,
    )
    assert records[-1]["value_estimate"] == pytest.approx(value, abs=0.06)


@pytest.mark.long
def test_sac_learns_hybrid_actions_in_the_environments_units_and_finds_its_temperatures():
    result, records = train(Aim, "sac", 8000)
    assert brainyard.evaluate(latest(result), Aim).mean > 1.75
    # -0.5 for the continuous action, and a fifth of the most for the branches of 3 and 2.
    assert records[-1]["entropy"] == pytest.approx(-0.5 + 0.2 * np.log(6), abs=0.25)


@pytest.mark.long
def test_dqn_learns_from_agents_that_come_and_go_at_their_own_rates():
    result, _ = train(Crowd, "dqn", 9000, gamma=0.9)
    for name in result.behaviors:
        first_decisions = Steps([0, 1], [[[0, 0, 0.5], [1, 0, 0.5]]])
        assert brainyard.load(latest(result, name)).decide(first_decisions).discrete[:, 0].tolist() == [0, 1]


@pytest.mark.parametrize("algo", OWN)
def test_a_resume_restores_everything_and_the_replay_buffer_if_asked(algo):
    first, _ = train(Match, algo, 1200, save_replay_buffer=True)
    stored = Checkpoint.read(first.run_dir / "Match/Match-1200.safetensors").learner.arrays
    again = brainyard.train(
        Match, resume=True, max_steps=1216, hyperparameters={"buffer_init_steps": 10**6}, progress=False
    )
    restored = Checkpoint.read(again.run_dir / "Match/Match-1216.safetensors").learner.arrays
    assert stored.keys() == restored.keys()
    assert all(np.array_equal(stored[name], restored[name]) for name in stored)
    rows = Checkpoint.read(again.run_dir / "Match/replay.safetensors").learner.arrays
    assert np.count_nonzero(~rows["done"]) == 1216
    Path("alone.onnx").write_bytes(latest(first).read_bytes())
    for source in ("alone.onnx", str(first.run_dir / "Match/Match-1200.safetensors")):
        warm = brainyard.train(Match, initialize_from=source, max_steps=1, progress=False)
        assert (warm.behaviors["Match"].best_reward, brainyard.load(warm.best_model).info.algo) == (4, algo)


def test_what_cannot_work_is_refused_before_training():
    for target, settings, complaint in (
        ("Pendulum-v1", {"algo": "dqn"}, "Use sac or ppo"),
        (
            "gridworld",
            {"algo": "dqn", "env_args": {"observation": "image"}, "hyperparameters": {"buffer_size": 2e9}},
            "GiB, but this machine",
        ),
        (
            Match,
            {"algo": "dqn", "hyperparameters": {"n_steps": 3}, "network_settings": {"memory": True}},
            "n_steps",
        ),
    ):
        with pytest.raises(InputError, match=complaint):
            brainyard.train(target, **settings)
    assert not Path("results").exists()


@given(st.lists(st.floats(0, 10), min_size=1, max_size=20).filter(lambda values: sum(values) > 0.01))
def test_the_sum_tree_draws_by_priority(priorities):
    tree = SumTree(len(priorities))
    tree[np.arange(len(priorities))] = priorities
    counts = np.bincount(tree.draw(20_000, np.random.default_rng(0)), minlength=len(priorities))
    np.testing.assert_allclose(counts / 20_000, np.divide(priorities, sum(priorities)), atol=0.015)


@pytest.mark.parametrize("exponent", [0.0, 1.0])
def test_the_ring_links_each_row_to_its_agents_next_through_overwrites_and_a_restore(exponent):
    rng = np.random.default_rng(0)
    replay, clocks = TransitionReplay(vector_spec(), 50, 0, exponent, rng), np.zeros(6)
    for time in range(200):
        ids = np.flatnonzero(rng.random(6) < 0.6)
        ends = rng.random(len(ids)) < 0.2
        replay.add(
            Steps(ids, [np.stack([ids, clocks[ids], ends], 1)], None, ends),
            Actions(None, np.zeros((len(ids), 1))),
        )
        clocks[ids] += 1
        if time == 120:
            arrays, replay = replay.arrays(), TransitionReplay(vector_spec(), 30, 0, exponent, rng)
            replay.restore(arrays)
        if time > 5 and time % 7 == 0:
            replay.link()
            rows, (seen,) = replay.draw(100), replay.observations
            np.testing.assert_array_equal(
                seen[replay.columns["following"][rows], :2], seen[rows, :2] + [0, 1]
            )
            assert not seen[rows, 2].any()


def test_large_errors_are_replayed_more_and_weigh_less():
    replay = TransitionReplay(vector_spec(), 16, 0, 1.0, np.random.default_rng(0))
    for _ in range(3):
        replay.add(Steps([0], [np.zeros((1, 3))]), Actions(None, [[0]]))
    replay.link()
    replay.set_errors(np.array([0, 1]), np.array([1.0, 3.0]))
    rows = replay.draw(10_000)
    assert rows.mean() == pytest.approx(0.75, abs=0.02)
    assert np.average(rows, weights=replay.weights(rows, 1.0)) == pytest.approx(0.5, abs=0.02)


def test_images_are_bytes_until_bytes_would_lose_something():
    replay = TransitionReplay(
        BehaviorSpec((ObservationSpec((1, 2, 2)),), ActionSpec(1)), 8, 0, 0.0, np.random.default_rng(0)
    )
    for value, kind in ((51 / 255, np.uint8), (-3.3, np.float32)):
        replay.add(Steps([0], [np.full((1, 1, 2, 2), value)]), Actions([[0]]))
        assert replay.observations[0].dtype == kind
    np.testing.assert_allclose(replay.observations[0][:2, 0, 0, 0], [0.2, -3.3])
