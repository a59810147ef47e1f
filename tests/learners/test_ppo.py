from functools import partial

import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from worlds import QUICK, SMALL, Aim, Clock, Crowd, Match, vector_spec

import brainyard
from brainyard import (
    PPO,
    BrainyardError,
    MemoryRecorder,
    NetworkSettings,
    PPOSettings,
    Steps,
    Trainer,
    TrainerConfig,
)
from brainyard.learners.buffers.on_policy import RolloutBuffer
from brainyard.learners.settings import Situation


def trained(target, opts=60, **hyperparameters):
    env = brainyard.make_env(target)
    settings = PPOSettings(**{**SMALL, **hyperparameters})
    learners = {name: PPO(spec, settings) for name, spec in env.specs.items()}
    trainer = Trainer(env, None, learners, config=TrainerConfig(max_opts=opts), run_dir="run")
    trainer.train(force=True)
    return trainer


@pytest.mark.parametrize("normalize_returns", [True, False])
def test_values_are_discounted_sums(normalize_returns):
    learner = trained(Clock, gamma=0.5, normalize_returns=normalize_returns).learner
    np.testing.assert_allclose(learner.values([[[0, 0, 0], [1, 0, 0], [2, 0, 0]]]), [1.75, 1.5, 1], atol=0.03)


@pytest.mark.parametrize("mode", [None, *AutoresetMode])
@pytest.mark.parametrize(("ending", "value"), [("truncated", 1 / (1 - 0.8)), ("terminated", 1.0)])
def test_only_truncation_bootstraps(ending, value, mode):
    make = partial(Clock, 1, ending, blind=True)
    target = make if mode is None else SyncVectorEnv([make] * 8, autoreset_mode=mode)
    # With no input and a blank head, only one bias could learn, which takes long.
    assert trained(target, gamma=0.8, blank_critic=False).learner.values([[[0, 0, 0]]])[0] == pytest.approx(
        value, abs=0.1
    )


@pytest.mark.long
def test_delayed_reward_reaches_the_right_decision_at_any_rate():
    trainer = trained(Crowd, opts=120, gamma=0.5)
    for learner in trainer.learners.values():
        first_decisions = Steps([0, 1], [[[0, 0, 0.5], [1, 0, 0.5]]])
        assert learner.brain(training=False).decide(first_decisions).discrete[:, 0].tolist() == [0, 1]
        # One discount per decision, whatever the number of environment steps between them.
        np.testing.assert_allclose(
            learner.values([[[0, 0, 0.5], [0, 1, 1], [0, 2, 1]]]), [0.25, 0.5, 1], atol=0.06
        )


def test_nested_hybrid_actions_are_learned_in_the_environments_units():
    result = brainyard.train(Aim, max_opts=80, eval_interval=40, **QUICK)
    assert brainyard.evaluate(result.best_model, Aim).mean > 1.8
    action = brainyard.load(result.best_model).act({"goal": [17.0], "sign": -1})
    assert action["point"][0] == pytest.approx(17, abs=0.7)
    assert (action["words"][0], action["words"][1].tolist()) == (-1, [0])


class FarOff(Match):
    """The signal is a thousandth, on an offset of a hundred, and the reward is in millions."""

    def look(self):
        return 100 + super().look() / 1000

    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward * 1e6, *rest


@pytest.mark.parametrize("normalize", [True, False])
def test_normalisation_is_what_learns_a_badly_scaled_task(normalize):
    result = brainyard.train(FarOff, max_opts=10, network_settings={"normalize": normalize}, **QUICK)
    assert (brainyard.evaluate(result.best_model, FarOff).mean == 4e6) == normalize


def test_the_ml_agents_style_learns():
    result = brainyard.train(Match, max_opts=10, network_settings={"style": "ML-Agents"}, **QUICK)
    assert result.behaviors["Match"].best_reward == 4
    assert brainyard.load(result.best_model).info.network["activation"] == "swish"


def feed(learner, n_batches, make_steps):
    """Plays `make_steps(t)` to the learner, and gives the metrics of its updates."""
    brain, updates = learner.brain(training=True), []
    for time in range(n_batches):
        steps = make_steps(time)
        if metrics := learner.observe(steps, brain.decide(steps), 0.0):
            updates.append(metrics)
    return updates


def test_the_ml_agents_normaliser_starts_from_one_imagined_sample():
    learner = PPO(vector_spec(), PPOSettings(**SMALL), NetworkSettings(style="ml-agents"))
    data = np.random.default_rng(0).normal(3, 2, (2, 128, 3)).astype(np.float32)
    feed(learner, 2, lambda time: Steps(range(128), [data[time]]))
    with_sample = np.vstack([np.zeros(3), data[0]])
    arrays = learner.state().arrays
    np.testing.assert_allclose(arrays["observed.0.mean"], with_sample.mean(axis=0))
    np.testing.assert_allclose(arrays["observed.0.variance"], with_sample.var(axis=0) + 1 / 129)


ONE_LEGAL = np.arange(1400) == 977
EDGE_CASES = {
    "a minibatch of one": (
        vector_spec(),
        {"buffer_size": 4, "batch_size": 1},
        lambda t: Steps([0], [[[t, 0, 1]]], [t]),
    ),
    "a rollout of one": (vector_spec(), {"buffer_size": 1}, lambda t: Steps([0], [[[t, 0, 1]]], [t])),
    "equal advantages": (vector_spec(), SMALL, lambda t: Steps(range(64), [np.zeros((64, 3))])),
    "huge values": (
        vector_spec(),
        SMALL,
        lambda t: Steps(range(64), [np.full((64, 3), t * 1e30)], [t * 1e35] * 64),
    ),
    "one legal action of 1,400": (
        vector_spec(discrete_branches=(1400,)),
        SMALL,
        lambda t: Steps(range(64), [np.ones((64, 3))], np.arange(64), action_masks=[ONE_LEGAL] * 64),
    ),
    "nothing legal at the end": (
        vector_spec(),
        SMALL,
        lambda t: Steps(
            range(64), [np.ones((64, 3))], None, [t % 2] * 64, action_masks=[[1 - t % 2] * 2] * 64
        ),
    ),
}


@pytest.mark.parametrize("case", EDGE_CASES)
def test_the_learner_makes_no_nan(case):
    spec, settings, make_steps = EDGE_CASES[case]
    learner = PPO(spec, PPOSettings(**settings))
    updates = feed(learner, 16, make_steps)
    assert len(updates) >= 3
    assert np.isfinite([list(metrics.values()) for metrics in updates]).all()
    assert all(np.isfinite(array).all() for array in learner.state().arrays.values())
    if spec.actions.mask_size == 1400:
        assert (learner.brain(training=True).decide(make_steps(0)).discrete == 977).all()
        assert updates[-1]["entropy"] == 0


def test_a_diverging_update_is_dropped():
    learner = PPO(vector_spec(), PPOSettings(**SMALL, normalize_returns=False))
    before = learner.export()
    with pytest.raises(BrainyardError, match="diverged"):
        feed(learner, 4, lambda t: Steps(range(64), [np.ones((64, 3))], [1e30] * 64))
    assert learner.export() == before


def records_of(**hyperparameters):
    recorder = MemoryRecorder()
    settings = {**QUICK, "hyperparameters": {**SMALL, **hyperparameters}}
    brainyard.train(Match, max_opts=8, eval_interval=0, recorders=[recorder], **settings)
    return recorder.records


def test_schedules_follow_the_budget():
    records = records_of(learning_rate_schedule="linear", beta=0.08, beta_schedule="linear", epsilon=0.3)
    left = 1 - np.arange(8) / 8
    np.testing.assert_allclose([record["learning_rate"] for record in records], SMALL["learning_rate"] * left)
    np.testing.assert_allclose([record["beta"] for record in records], 0.08 * left)
    assert {record["epsilon"] for record in records} == {0.3}


def test_the_ratio_compares_the_policy_that_will_play_with_the_one_that_did():
    """Nothing is learned here, so they differ by their normalisers alone."""
    settings = PPOSettings(buffer_size=64, batch_size=64, num_epoch=1, learning_rate=0)
    learner = PPO(brainyard.make_env(Match).specs["Match"], settings)
    learner._actor.head.weight[...] *= 100
    brain, ids = learner.brain(True), np.arange(64)
    brain.follow(learner._policy())
    steps = Steps(ids, [np.random.default_rng(0).normal(1, 0.5, (64, 3))])

    def chances_of_choice_1(actions):
        chance = np.exp(actions.extras["log_probs"][:, 0])
        return np.where(actions.discrete[:, 0] == 1, chance, 1 - chance)

    taken = brain.decide(steps)
    before = chances_of_choice_1(taken)
    learner.observe(steps, taken, 0.0)
    last = Steps(ids, steps.observations, terminated=np.ones(64, bool))
    metrics = learner.observe(last, brain.decide(last), 0.0)
    after = chances_of_choice_1(brain.decide(steps))
    ratio = np.where(taken.discrete[:, 0] == 1, after / before, (1 - after) / (1 - before))
    assert metrics["approx_kl"] == pytest.approx(np.mean(ratio - 1 - np.log(ratio)), rel=1e-3)
    assert metrics["clip_fraction"] == pytest.approx(np.mean(abs(ratio - 1) > 0.2)) != 0


def test_each_restraint_holds_the_policy_back():
    free = records_of(beta=0, epsilon=10)
    assert free[0]["clip_fraction"] == 0
    assert records_of(beta=0, epsilon=0.01)[0]["approx_kl"] < free[0]["approx_kl"] / 2
    assert records_of(beta=0, epsilon=10, max_grad_norm=1e-7)[0]["approx_kl"] < free[0]["approx_kl"] / 100
    assert records_of(beta=5, epsilon=10)[-1]["entropy"] > 0.6 > 0.2 > free[-1]["entropy"]


def test_defaults_come_from_the_spec():
    def fitted(spec, **given):
        return PPOSettings(**given).fitted(Situation(spec))

    assert fitted(vector_spec()).beta > fitted(vector_spec(continuous_size=1)).beta
    assert fitted(vector_spec(100_000)).buffer_size < fitted(vector_spec()).buffer_size
    assert fitted(vector_spec(continuous_size=1), beta=0.5).beta == 0.5


def test_a_camera_is_kept_as_bytes_until_a_frame_comes_that_bytes_cannot_hold():
    spec = brainyard.BehaviorSpec((brainyard.ObservationSpec((1, 20, 20)),), brainyard.ActionSpec(1))
    buffer, exact = RolloutBuffer(spec, 1), np.arange(400).reshape(1, 1, 20, 20) % 256 / 255

    def kept(*frames):
        for frame in frames:
            buffer.add(brainyard.Steps([0], [frame]), brainyard.Actions([[0.0]]))
        return buffer.full_rollout().observations[0]

    assert (kept(exact, exact) == np.arange(400).reshape(20, 20) % 256).all()
    np.testing.assert_allclose(kept(exact + 1 / 255), np.vstack([exact, exact, exact + 1 / 255]), atol=1e-6)
