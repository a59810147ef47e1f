"""A user's environment as pure JAX functions, and those of gymnax and pgx in the same form."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np

from brainyard.core.errors import InputError, did_you_mean
from brainyard.core.system.extras import import_extra


@dataclass(frozen=True)
class JaxEnv:
    """One copy of an environment. Brainyard batches it, restarts it, and compiles it with the policy.

    `reset(key)` gives `(state, observation)`. `step(key, state, action)` gives `(state, observation, reward,
    terminated)`, and may add `truncated`. `legal(state)` gives the action mask. With several `players`,
    `to_play(state)` says whose the observation is, and the reward has a value for each.
    """

    reset: Callable[[Any], tuple[Any, Any]]
    step: Callable[[Any, Any, Any], tuple[Any, ...]]
    action_space: gymnasium.Space[Any]
    _: KW_ONLY
    name: str = "JaxEnv"
    max_steps: int | None = None
    reward_threshold: float | None = None
    legal: Callable[[Any], Any] | None = None
    players: int = 1
    to_play: Callable[[Any], Any] | None = None

    def __post_init__(self) -> None:
        spaces = gymnasium.spaces
        is_real = isinstance(self.action_space, spaces.Box) and self.action_space.low.dtype.kind == "f"
        if not (is_real or isinstance(self.action_space, spaces.Discrete | spaces.MultiDiscrete)):
            raise InputError(
                "A JaxEnv's action_space is Gymnasium's Discrete, MultiDiscrete or Box of floats."
            )
        if self.players > 1 and not (self.to_play and isinstance(self.action_space, spaces.Discrete)):
            raise InputError("A JaxEnv of several players needs to_play, and a Discrete action_space.")


def from_gymnax(name: str, **arguments: Any) -> JaxEnv:
    """Arguments change the environment's parameters or, if they are none of those, go to its constructor."""
    gymnax = import_extra("gymnax", "gymnax")
    name = _known(name, gymnax.registered_envs, "gymnax")
    defaults = vars(gymnax.make(name)[1])
    env, params = gymnax.make(name, **{key: each for key, each in arguments.items() if key not in defaults})
    params = params.replace(**{key: each for key, each in arguments.items() if key in defaults})
    limit = params.max_steps_in_episode

    def step(key: Any, state: Any, action: Any) -> tuple[Any, ...]:
        observation, state, reward, done, _ = env.step_env(key, state, action, params)
        if hasattr(env, "is_truncated"):
            return state, observation, reward, done, env.is_truncated(state, params)
        is_late = state.time >= limit  # before 1.0, gymnax has one flag for both kinds of ending
        return state, observation, reward, done & ~is_late, done & is_late

    def reset(key: Any) -> tuple[Any, Any]:
        """Some of gymnax's states start as integers and go on as floats."""
        observation, state = env.reset_env(key, params)
        later = jax.eval_shape(step, key, state, theirs.sample(key))[0]
        return jax.tree.map(lambda x, like: jnp.asarray(x, like.dtype), state, later), observation

    theirs = env.action_space(params)
    ones = np.ones(theirs.shape, np.float32)
    space: gymnasium.Space[Any] = (
        gymnasium.spaces.Discrete(int(theirs.n))
        if hasattr(theirs, "n")
        else gymnasium.spaces.Box(ones * np.float32(theirs.low), ones * np.float32(theirs.high))
    )
    twin = None if arguments else gymnasium.registry.get(name)
    return JaxEnv(
        reset,
        step,
        space,
        name=name,
        max_steps=int(limit),
        reward_threshold=twin.reward_threshold if twin else None,
    )


def from_pgx(name: str) -> JaxEnv:
    pgx = import_extra("pgx", "pgx")
    env = pgx.make(name := _known(name, pgx.available_envs(), "pgx"))

    def reset(key: Any) -> tuple[Any, Any]:
        state = env.init(key)
        return state, state.observation

    def step(key: Any, state: Any, action: Any) -> tuple[Any, ...]:
        state = env.step(state, action, key)
        rewards = state.rewards if env.num_players > 1 else state.rewards[0]
        return state, state.observation, rewards, state.terminated, state.truncated

    return JaxEnv(
        reset,
        step,
        gymnasium.spaces.Discrete(env.num_actions),
        name=name,
        legal=lambda state: state.legal_action_mask,
        players=env.num_players,
        to_play=lambda state: state.current_player,
    )


def _known(name: str, names: Any, library: str) -> str:
    for known in names:
        if known.casefold() == name.strip().casefold():
            return str(known)
    hint = did_you_mean(name, names) or f" It has {', '.join(names)}."
    raise InputError(f"{library} has no environment '{name}'.{hint}")
