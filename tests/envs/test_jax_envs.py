import json
import os
import subprocess
import sys
from contextlib import ExitStack
from itertools import pairwise

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from deadlines import DEADLINE
from gymnasium import spaces
from worlds import QUICK, SMALL

import brainyard
from brainyard import PPO, Actions, InputError, JaxEnv, PPOSettings, RandomBrain, Steps
from brainyard.config.launch import Launch
from brainyard.config.resolve import resolve_config
from brainyard.core.system.timers import Timer
from brainyard.envs.python_target import PythonTarget
from brainyard.rollout.collector import LocalCollector
from brainyard.rollout.compiled_collector import CompiledCollector
from brainyard.training.build import build_trainer


def look(key):
    side = jax.random.bernoulli(key)
    return side, jnp.array([2.0 * side - 1, 0, 0])


def match():
    """Pays 1 for naming the sign, until a time limit of four steps."""

    def step(key, side, action):
        return *look(key), action - 5 == side, False

    return JaxEnv(look, step, spaces.Discrete(2, start=5), name="Match", max_steps=4)


def test_a_compiled_rollout_learns():
    result = brainyard.train(match, max_opts=20, **QUICK)
    timers = json.loads((result.run_dir / "run_logs" / "timers.json").read_text())
    assert "compiled rollout" in timers["children"]["training"]["children"]
    assert result.steps == 20 * 128 + 8  # so every decision was made by the policy that learns from it
    assert brainyard.evaluate(result.best_model, match, episodes=10).min == 4


def test_compiled_decisions_are_the_policys_own():
    def step(key, state, action):
        return state, jnp.append(action, 0.0), 0.0, False

    box = spaces.Box(np.float32([10, -1]), np.float32([20, 1]))
    env = brainyard.make_env(JaxEnv(look, step, box), 8)
    brain = PPO(env.spec, PPOSettings(**SMALL)).brain(training=True)
    collector = CompiledCollector(env, brain, 0, Timer(), 128, 0)
    played = [collector.exchange()["JaxEnv"] for _ in range(40)]
    for (steps, actions), (after, _) in pairwise(played[1:]):
        raw = actions.extras["continuous"]
        expected = brain.policy(steps.observations, np.ones((8, 0), bool)).log_probs(raw, np.zeros((8, 0)))
        assert actions.extras["log_probs"] == pytest.approx(np.asarray(expected), abs=1e-5)
        assert actions.continuous == pytest.approx(np.clip(raw, -1, 1) * [5, 1] + [15, 0], abs=1e-5)
        assert after.observations[0][:, :2] == pytest.approx(actions.continuous)
    assert np.std([actions.extras["continuous"] for _, actions in played]) == pytest.approx(1, abs=0.1)


def test_gymnax_cartpole_steps_like_gymnasiums():
    env, peer = brainyard.make_env("gymnax:cartpole-v1", 1), gymnasium.make("CartPole-v1")
    steps = env.reset(0)["CartPole-v1"]
    peer.reset()
    peer.unwrapped.state, is_over = steps.observations[0][0].astype(float), False
    while not is_over:
        steps = env.step({"CartPole-v1": Actions(None, [[1]])})["CartPole-v1"]
        observation, reward, is_over, *_ = peer.step(1)
        assert steps.observations[0][0] == pytest.approx(observation, abs=1e-4)  # the last one too
        assert (steps.rewards[0], steps.terminated[0], steps.truncated[0]) == (reward, is_over, False)
    assert len(steps) == 2 and env.reward_threshold == 475


def random_outcomes(env, exchanges):
    """Random tic-tac-toe: each finished row's id and reward."""
    brains = {env.name: RandomBrain(env.spec.actions, 0)}
    collector = LocalCollector(env, brains, 0, newcomer=None)
    batches: list[Steps] = [collector.exchange()[env.name][0] for _ in range(exchanges)]
    assert not any(steps.rewards[~steps.done].any() for steps in batches)
    return np.concatenate([steps.rewards[steps.done] for steps in batches])


def test_a_pgx_game_trains_every_seat_and_is_evaluated_against_random_play():
    # Of random games, 12.7 % are drawn.
    both = random_outcomes(brainyard.make_env("pgx:tic_tac_toe", 64), 300).reshape(-1, 2)
    assert not both.sum(axis=1).any() and np.mean(both == 0) == pytest.approx(0.127, abs=0.03)
    one = random_outcomes(PythonTarget("pgx:tic_tac_toe").open_for_evaluation(32, {}), 300)
    assert one.mean() == pytest.approx(0, abs=0.07) and np.mean(one == 0) == pytest.approx(0.127, abs=0.03)


def test_a_pgx_card_game_is_a_game_with_secrets(command):
    import pgx

    board, env = brainyard.make_env("pgx:kuhn_poker", 1).rules, pgx.make("kuhn_poker")
    for seed in range(6):
        ours, theirs = board.game.play(None, seed), env.init(jax.random.key(seed))
        while not theirs.terminated:
            mover = int(theirs.current_player)
            assert board.game.to_play(ours) == mover
            np.testing.assert_array_equal(board.game.features(ours, mover), theirs.observation)
            move = int(np.flatnonzero(board.game.legal(ours))[seed % 2])
            ours, theirs = board.game.play(ours, move), env.step(theirs, move)
        np.testing.assert_array_equal(board.game.outcome(ours), theirs.rewards)
    assert "learns by mmd" in command("train", "pgx:kuhn_poker", "--max-steps=1", "--set=eval_interval=0").err


def test_mistakes_are_explained():
    with pytest.raises(InputError, match="Did you mean 'tic_tac_toe'"):
        brainyard.make_env("pgx:tictactoe")
    with pytest.raises(InputError, match="compiled with its policy"):
        brainyard.train(match, workers=2)
    with pytest.raises(InputError, match="Box of floats"):
        JaxEnv(look, look, spaces.Text(3))


SEVERAL_DEVICES = """
import json, jax, numpy as np
from brainyard import *
from brainyard.learners.common import optim as descent
from brainyard.learners.off_policy.dqn import DQN
from brainyard.learners.off_policy.settings import DQNSettings
from brainyard.nets.devices import use_device

spec, original = BehaviorSpec((ObservationSpec((3,)),), ActionSpec(0, (2,))), descent._compiled
def watched(function, *static):
    def call(*arguments):
        compiled = original(function, *static).lower(*arguments).compile()
        sums.append("all-reduce" in compiled.as_text())
        return compiled(*arguments[static[0]:])
    return call
descent._compiled, results = watched, []
for device in ("cpu:0", "cpu"):
    use_device(device)
    rng, network, sums, weights = np.random.default_rng(0), NetworkSettings(hidden_units=8), [], []
    replayed = DQNSettings(buffer_size=999, buffer_init_steps=128, batch_size=32, updates_per_call=16)
    fresh = PPOSettings(buffer_size=128, batch_size=64)
    for learner in (PPO(spec, fresh, network), DQN(spec, replayed, network)):
        for _ in range(3):
            steps = Steps(range(64), [rng.normal(size=(64, 3))], rng.normal(size=64))
            learner.observe(steps, learner.brain(True).decide(steps), 0.0)
        weights += learner.state().arrays["actor.head.weight"].ravel().tolist()
    results.append({"sums": sums, "weights": weights})
print(json.dumps(results))
"""


@pytest.mark.long
def test_two_devices_share_an_update_and_reach_the_same_weights():
    environment = {**os.environ, "JAX_NUM_CPU_DEVICES": "2"}
    done = subprocess.run(
        [sys.executable, "-c", SEVERAL_DEVICES],
        env=environment,
        capture_output=True,
        text=True,
        timeout=DEADLINE,
    )
    assert done.returncode == 0, done.stderr
    one, two = json.loads(done.stdout)
    assert (one["sums"], two["sums"]) == ([False] * 3, [True] * 3)
    assert two["weights"] == pytest.approx(one["weights"], abs=1e-4)


def test_a_cut_off_episode_keeps_its_own_mask_and_a_state_is_never_rounded():
    def counter(start):
        def step(key, count, action):
            return count + 0.5, count + 0.5, jnp.zeros(2), False

        options = {
            "legal": lambda count: jnp.array([count == 0, count > 0]),
            "to_play": lambda count: count > 0,
        }
        game = JaxEnv(lambda key: (start, start), step, spaces.Discrete(2), max_steps=1, players=2, **options)
        (env := brainyard.make_env(game, 1)).reset(0)
        return env.step({"JaxEnv": Actions(None, [[0]])})["JaxEnv"]

    steps = counter(0.0)
    assert (steps.terminated.tolist(), steps.truncated.tolist()) == ([0, 0, 0], [1, 1, 0])
    # Each player has the observation and the mask of its own latest turn.
    assert steps.observations[0].ravel().tolist() == [0, 0.5, 0]
    assert steps.action_masks.tolist() == [[1, 0], [0, 1], [1, 0]]
    with pytest.raises(InputError, match=r"0\.0 for 0"):
        counter(0)


@pytest.mark.long
def test_a_time_limit_costs_no_player_the_rest_of_its_value():
    def step(key, seat, action):
        return 1 - seat, 1 - seat, jnp.arange(2) == seat, False

    options = {"players": 2, "to_play": lambda seat: seat, "max_steps": 2}
    game = JaxEnv(lambda key: (0, 0), step, spaces.Discrete(2), **options)
    settings = {"gamma": 0.5, "buffer_size": 256, "batch_size": 64, "learning_rate": 0.01}
    with ExitStack() as stack:
        config = {"max_opts": 60, "eval_interval": 0, "hyperparameters": settings}
        (trainer := build_trainer(resolve_config(game, Launch(), config), stack)).train()
    assert trainer.learner.values([[[0], [1]]]) == pytest.approx([2, 2], abs=0.15)  # 1 a move, for ever
