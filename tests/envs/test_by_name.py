"""MiniGrid and Atari by name, `wrappers` and `frame_stack`."""

from contextlib import closing
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from worlds import QUICK, Clock, Match

import brainyard
from brainyard import Actions, ActionSpec, BehaviorSpec, InputError, ObservationSpec, Steps
from brainyard.brains.frames import FrameStacker, stacked_episodes
from brainyard.play.setup import setup_of


def shapes(env):
    (spec,) = env.specs.values()
    return {each.name: each.shape for each in spec.observations}


def opened(target, **config):
    Path("env.yaml").write_text("\n".join(f"{k}: {v}" for k, v in {"target": target, **config}.items()))
    return closing(setup_of("env.yaml").open_for_training(2))


def test_minigrid_trains_by_name_and_its_model_takes_the_games_own_observation():
    result = brainyard.train("minigrid-empty-5x5", max_opts=1, n_episodes_per_eval=1, **QUICK)
    brain, env = brainyard.load(result.best_model), gymnasium.make("MiniGrid-Empty-5x5-v0")
    assert {each.name: each.shape for each in brain.spec.observations} == {"direction": (4,), "image": (147,)}
    assert brain.act(env.reset()[0]) in env.action_space


def test_a_mission_that_changes_is_not_dropped():
    with pytest.raises(InputError, match="'mission' is text that changes"):
        brainyard.make_env("MiniGrid-GoToDoor-5x5-v0")


def test_atari_is_preprocessed_alike_for_training_and_for_watching():
    def frames(env):
        (name,) = seen = env.reset(0)
        for _ in range(30):
            seen = env.step({name: Actions(discrete=np.zeros((len(seen[name]), 1)))})
        return seen[name].observations[0][0]

    with (
        opened("ALE/Pong-v5") as training,
        closing(setup_of("ale/pong").open_for_play(visible=True)) as shown,
    ):
        assert training.specs == shown.specs
        ours, gymnasiums = frames(training), frames(shown)
        assert shown.render().shape == (210, 160, 3)
    assert ours.shape == (4, 84, 84)
    assert (np.abs(ours - gymnasiums) < 0.01).mean() > 0.98  # all but the ball and the paddles
    with opened("ALE/Pong-v5", wrappers="[]") as raw:
        assert shapes(raw) == {"": (3, 210, 160)}
    with opened("ALE/Pong-v5", env_args="{obs_type: ram}") as memory:
        assert shapes(memory) == {"": (128,)}


def test_wrappers_are_named_in_any_form_and_applied_in_order():
    Path("own.py").write_text(
        "import gymnasium\ndef paid(env, Factor):\n"
        "    return gymnasium.wrappers.TransformReward(env, lambda reward: Factor * reward)\n"
    )
    listed = (
        "[{own.py:paid: {Factor: 8}}, {gymnasium.wrappers.ClipReward: {max_reward: 5}}, TimeAwareObservation]"
    )
    with opened("CartPole-v1", wrappers=listed.replace("own.py:paid", "'own.py:paid'")) as env:
        env.reset(0)
        assert shapes(env) == {"": (5,)}
        assert env.step({"CartPole-v1": Actions(discrete=[[0], [1]])})["CartPole-v1"].rewards.tolist() == [
            5,
            5,
        ]


def test_wrappers_hold_in_evaluation_and_on_a_resume():
    wrappers = [{"TimeLimit": {"max_episode_steps": 2}}]
    result = brainyard.train(Clock, wrappers=wrappers, max_opts=1, **QUICK)
    resumed = brainyard.train(Clock, resume=True, max_opts=2, progress=False)
    assert result.behaviors["Clock"].best_reward == resumed.behaviors["Clock"].best_reward == 2


@pytest.mark.parametrize(
    ("target", "config", "message"),
    [
        ("CartPole-v1", {"wrappers": ["TimeLimt"]}, "Did you mean 'TimeLimit'"),
        ("CartPole-v1", {"wrappers": ["TimeLimit"]}, "TimeLimit failed with .*max_episode_steps"),
        ("CartPole-v1", {"wrappers": [{"TimeLimit": 3}]}, "a name with its arguments"),
        ("balance", {"wrappers": ["TimeLimit"]}, "only a Gymnasium or PettingZoo environment"),
        ("unity", {"wrappers": ["TimeLimit"]}, "Only a Gymnasium or PettingZoo environment"),
        ("unity", {"frame_stack": 2}, "Unity could not run such a model"),
        ("tic-tac-toe", {"frame_stack": 2}, "a board game shows all"),
    ],
)
def test_what_cannot_be_wrapped_or_stacked_is_refused(target, config, message):
    with pytest.raises(InputError, match=message):
        brainyard.train(target, **config)


@pytest.mark.parametrize("shape", [(2,), (3, 2), (2, 3, 4)])
def test_frames_are_each_agents_own_oldest_first_and_begin_with_zeros(shape):
    rng = np.random.default_rng(0)
    spec = BehaviorSpec((ObservationSpec(shape),), ActionSpec(1)).with_frames(3)
    stacker, axis, blank = FrameStacker(spec), 0 if len(shape) == 3 else -1, np.zeros(shape, np.float32)
    history, first_agents = {agent: [blank, blank] for agent in range(4)}, []
    for _ in range(40):
        ids = rng.permutation(4)[: rng.integers(1, 5)]
        steps = Steps(ids, [rng.random((len(ids), *shape))], terminated=rng.random(len(ids)) < 0.2)
        rows = zip(
            ids, steps.observations[0], steps.done, stacker.stacked(steps).observations[0], strict=True
        )
        for agent, seen, done, stacked in rows:
            assert np.array_equal(stacked, np.concatenate([*history[agent][-2:], seen], axis))
            history[agent] += [blank, blank] if done else [seen]
            first_agents += [(seen, done, stacked)] * int(agent == 0)
    seen, done, stacked = map(np.array, zip(*first_agents, strict=True))
    assert np.array_equal(stacked_episodes([seen], done, spec)[0], stacked)


class Late(Match):
    """Pays for naming the sign that was shown one step earlier."""

    def reset(self, *, seed=None, options=None):
        self.earlier = 0
        return super().reset(seed=seed)

    def step(self, action):
        wanted, self.earlier = self.earlier, self.side
        seen, _, *rest = super().step(action)
        return seen, float(action == wanted), *rest


@pytest.mark.parametrize("workers", [0, pytest.param(2, marks=pytest.mark.long)])
def test_a_model_with_stacked_frames_learns_from_them_and_stacks_them_itself(workers):
    result = brainyard.train(Late, frame_stack=2, max_steps=8000, workers=workers, **QUICK)
    assert brainyard.evaluate(result.best_model, Late, episodes=30).mean == 4
    brain, env = brainyard.load(result.best_model), Late()
    for seed in range(5):
        brain.clear_memory()
        seen, _ = env.reset(seed=seed)
        for _ in range(4):
            seen, reward, *_ = env.step(brain.act(seen))
            assert reward == 1
    with pytest.raises(InputError, match="frame_stack is 2 in the model but 1"):
        brainyard.train(Late, initialize_from="Late", max_opts=1, **QUICK)


def test_a_scene_can_be_stacked_in_its_own_loop():
    scene = brainyard.make_env("balance", 4)
    settings = {key: QUICK[key] for key in ("hyperparameters", "progress")}
    attachment = brainyard.attach(scene, frame_stack=2, max_opts=1, eval_max_steps=5, **settings)
    while attachment.is_training:
        scene.step()
    scene.step()  # the best model has taken over
    assert brainyard.load(attachment.result.best_model).info.spec.observations[0].shape == (12,)
