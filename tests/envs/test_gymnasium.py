from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from hypothesis import given, strategies as st
from worlds import FILE, QUICK, Clock, Forbidden, Match

import brainyard
from brainyard import Actions, InputError, make_env
from brainyard.core.spaces import decode_batch, decode_each, encode_each, encode_mask
from brainyard.envs.gym.spaces import behavior_spec


def vector(make, mode, kind=SyncVectorEnv, **options):
    return lambda num_envs=2: kind([make] * num_envs, autoreset_mode=mode, **options)


FORMS = {
    "copies": lambda make: make,
    **{mode.name: partial(vector, mode=mode) for mode in AutoresetMode},
    "uncopied": partial(vector, mode=AutoresetMode.DISABLED, copy=False),
    "async": partial(vector, mode=AutoresetMode.NEXT_STEP, kind=AsyncVectorEnv, context="spawn"),
}


def rows_of_agent_zero(env, n_steps):
    ((name, steps),) = env.reset(0).items()
    rows = []
    for _ in range(n_steps):
        for row in np.flatnonzero(steps.agent_ids == 0):
            flags = (steps.terminated[row], steps.truncated[row])
            rows.append((steps.observations[0][row, 0], steps.rewards[row], *flags))
        steps = env.step({name: Actions(discrete=np.zeros((len(steps), 1)))})[name]
    env.close()
    return rows


@pytest.mark.parametrize("ending", ["terminated", "truncated"])
@pytest.mark.parametrize("form", FORMS)
def test_every_autoreset_mode_gives_the_same_stream(form, ending):
    env = make_env(FORMS[form](partial(Clock, 2, ending, reuse=True)), 2)
    episode = [
        (0, 0, False, False),
        (1, 1, False, False),
        (2, 1, ending == "terminated", ending == "truncated"),
    ]
    assert rows_of_agent_zero(env, 9)[:9] == 3 * episode


@pytest.mark.parametrize("mode", AutoresetMode)
def test_one_sub_environment_ending_does_not_disturb_another(mode):
    env = make_env(SyncVectorEnv([partial(Clock, 9), partial(Clock, 2)], autoreset_mode=mode))
    assert rows_of_agent_zero(env, 6) == [(time, min(time, 1), False, False) for time in range(6)]


def test_the_mode_is_the_instances_own():
    first = SyncVectorEnv([partial(Clock, 1)], autoreset_mode=AutoresetMode.SAME_STEP)
    SyncVectorEnv([Clock], autoreset_mode=AutoresetMode.NEXT_STEP)
    assert rows_of_agent_zero(make_env(first), 2) == [(0, 0, 0, 0), (1, 1, 1, 0), (0, 0, 0, 0)]


def test_a_wrappers_reward_for_the_reset_step_is_dropped():
    plain = SyncVectorEnv([partial(Clock, 1)], autoreset_mode=AutoresetMode.NEXT_STEP)
    env = make_env(gymnasium.wrappers.vector.TransformReward(plain, lambda reward: reward + 10))
    assert [row[1] for row in rows_of_agent_zero(env, 4)] == [0, 11, 0, 11]


class MaskInObservation(gymnasium.Wrapper):
    def __init__(self):
        super().__init__(Forbidden())
        self.observation_space = spaces.Dict(
            action_mask=spaces.MultiBinary(3), seen=self.env.observation_space
        )

    def reset(self, **arguments):
        seen, info = self.env.reset(**arguments)
        return {"seen": seen, **info}, {}

    def step(self, action):
        seen, *outcome, info = self.env.step(action)
        return {"seen": seen, **info}, *outcome, {}


@pytest.mark.parametrize("make", [Forbidden, MaskInObservation])
@pytest.mark.parametrize("form", ["copies", *(mode.name for mode in AutoresetMode)])
def test_a_masked_action_is_never_taken(form, make):
    result = brainyard.train(FORMS[form](make), max_opts=10, **QUICK)  # the environment asserts it
    assert result.behaviors["Forbidden"].best_reward == 4


def test_the_native_vector_form_is_used_and_takes_arguments():
    env = make_env("CartPole-v1", 3, {"sutton_barto_reward": True})
    assert isinstance(env._env, CartPoleVectorEnv)
    assert rows_of_agent_zero(env, 2)[1][1] == 0
    assert env.reward_threshold == 475


LEAVES = st.sampled_from(
    [
        spaces.Box(-3, 7, (2,)),
        spaces.Box(0, 5, (2, 3), np.float64),
        spaces.Box(-1, 1, ()),
        spaces.Discrete(4, start=-2),
        spaces.MultiDiscrete([2, 3], start=[1, -1]),
        spaces.MultiDiscrete([[2, 3], [4, 2]]),
        spaces.MultiBinary(3),
        spaces.MultiBinary([2, 2]),
        spaces.Box(-2, 2, (2,), np.int32),
    ]
)
SPACES = st.recursive(
    LEAVES,
    lambda inner: (
        st.lists(inner, min_size=1, max_size=3).map(spaces.Tuple)
        | st.dictionaries(st.sampled_from("zab"), inner, min_size=1).map(
            lambda d: spaces.Dict(list(d.items()))
        )
    ),
    max_leaves=5,
)


@given(SPACES)
def test_observations_encode_as_gymnasium_flattens_them(space):
    space.seed(0)
    samples = [space.sample() for _ in range(3)]
    encoded = encode_each(behavior_spec(space, spaces.Discrete(2)).observation_space, samples)
    np.testing.assert_allclose(
        np.hstack(encoded), [spaces.flatten(space, each) for each in samples], rtol=1e-6
    )


@given(SPACES)
def test_the_extreme_actions_decode_into_the_space(space):
    spec = behavior_spec(spaces.Discrete(2), space)
    actions = spec.actions
    continuous = np.array([actions.low, actions.high], np.float32)
    discrete = np.array([actions.starts, np.add(actions.starts, actions.discrete_branches) - 1], np.int64)
    assert all(space.contains(action) for action in decode_each(spec.action_space, continuous, discrete))
    assert gymnasium.vector.utils.batch_space(space, 2).contains(
        decode_batch(spec.action_space, continuous, discrete)
    )


@pytest.mark.parametrize(
    ("box", "to_channels_first"),
    [
        (spaces.Box(0, 255, (5, 6, 3), np.uint8), lambda image: image.transpose(2, 0, 1) / 255),
        (spaces.Box(0, 255, (3, 5, 6), np.uint8), lambda image: image / 255),
        (spaces.Box(0, 255, (5, 6), np.uint8), lambda image: image[None] / 255),
        (spaces.Box(0, 1, (5, 6, 2)), lambda image: image.transpose(2, 0, 1)),
    ],
)
def test_images_become_channels_first_floats(box, to_channels_first):
    image = box.sample()
    (encoded,) = encode_each(behavior_spec(box, spaces.Discrete(2)).observation_space, [image])
    np.testing.assert_allclose(encoded[0], to_channels_first(image), rtol=1e-6)


@pytest.mark.parametrize(
    ("space", "mask", "legal"),
    [
        (spaces.Discrete(3), [True, False, True], [1, 0, 1]),
        (spaces.MultiDiscrete([2, 3]), np.array([1, 0, 0, 1, 1]), [1, 0, 0, 1, 1]),
        (spaces.MultiDiscrete([2, 3]), (np.array([1, 0]), np.array([0, 1, 1])), [1, 0, 0, 1, 1]),
        (spaces.MultiBinary(3), np.array([0, 1, 2]), [1, 0, 0, 1, 1, 1]),
        (spaces.Dict(a=spaces.Box(0, 1), b=spaces.Discrete(2)), {"a": None, "b": [0, 1]}, [0, 1]),
        (spaces.Tuple([spaces.Discrete(2), spaces.Discrete(2)]), (None, [0, 1]), [1, 1, 0, 1]),
    ],
)
def test_masks_in_every_usual_form(space, mask, legal):
    assert encode_mask(behavior_spec(spaces.Discrete(2), space).action_space, mask).tolist() == legal


def test_seeds_of_neighbouring_runs_do_not_overlap():
    env = make_env(Match, 4)
    seen = [env.reset(seed)["Match"].observations[0][:, 1] for seed in (0, 1, 0)]
    assert len(set(seen[0]) | set(seen[1])) == 8
    assert (seen[0] == seen[2]).all()


@pytest.mark.parametrize(
    ("target", "name"),
    [("cartpole-V1", "CartPole-v1"), ("CartPole", "CartPole-v1"), (f"{FILE}:Match", "Match"),
     ("worlds:Match", "Match"), ("gymnasium.envs:Acrobot-v1", "Acrobot-v1")],
)  # fmt: skip
def test_targets(target, name):
    assert list(make_env(target, 1).specs) == [name]


SHARED = Match()


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("CartPol-v1", "Did you mean 'CartPole-v1'"),
        (f"{FILE}:Mach", "Did you mean 'Match'"),
        (FILE, "which class or function"),
        ("missing.py:Env", "no file missing.py"),
        ("missing:Env", "no module 'missing'"),
        ("worlds:FILE", "must be a class or a function"),
        (lambda: 3, "gave int"),
        (lambda: 1 / 0, r"ZeroDivisionError.*test_gymnasium.py, line"),
        (lambda: SHARED, "same environment each time"),
        (lambda: SyncVectorEnv([Match] * 3), "fixes its own number at 3"),
        (type("Words", (Match,), {"observation_space": spaces.Text(5)}), "Text.*not supported"),
    ],
)
def test_bad_targets_are_explained(target, message):
    with pytest.raises(InputError, match=message):
        make_env(target, 2)


@pytest.mark.parametrize(("limit", "gamma"), [(25, 0.92), (200, 0.99)])
def test_a_short_time_limit_shortens_the_default_horizon(limit, gamma):
    env_args = {"max_episode_steps": limit}
    result = brainyard.train("Pendulum-v1", max_steps=1, eval_interval=0, env_args=env_args, progress=False)
    assert f"gamma: {gamma}\n" in (result.run_dir / "configuration.yaml").read_text()


def test_spaces_and_limits_mean_what_they_do_in_gymnasium():
    box = spaces.Box(0.1, 0.3, (1,), np.float64)
    spec = behavior_spec(spaces.Box(0, 1, (8, 8, 111)), box)  # PettingZoo's chess
    assert spec.observations[0].shape == (111, 8, 8)
    assert box.contains(np.array(spec.actions.low)) and box.contains(np.array(spec.actions.high))
    (env := brainyard.make_env("CartPole-v1", 1, {"max_episode_steps": -1})).reset(0)
    assert not env.step({"CartPole-v1": brainyard.Actions(None, [[0]])})["CartPole-v1"].done.any()
