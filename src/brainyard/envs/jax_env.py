"""A user's environment as pure JAX functions, and those of gymnax and pgx in the same form."""

from collections.abc import Callable, Collection
from dataclasses import KW_ONLY, dataclass
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int, PRNGKeyArray, PyTree

from brainyard.core.errors import InputError, did_you_mean
from brainyard.core.system.extras import import_extra
from brainyard.envs.gym.spaces import GymSpace
from brainyard.envs.pgx_cards import CARD_GAMES, PgxCardGame


@dataclass(frozen=True)
class JaxEnv:
    """One copy of an environment. Brainyard batches it, restarts it, and compiles it with the policy.

    `reset(key)` gives `(state, observation)`. `step(key, state, action)` gives `(state, observation, reward,
    terminated)`, and may add `truncated`. `legal(state)` gives the action mask. With several `players`,
    `to_play(state)` says whose the observation is, and the reward has a value for each.
    """

    reset: Callable[[PRNGKeyArray], tuple[PyTree, Array]]
    step: Callable[[PRNGKeyArray, PyTree, Array], tuple[PyTree, ...]]
    action_space: GymSpace
    _: KW_ONLY
    name: str = "JaxEnv"
    max_steps: int | None = None
    reward_threshold: float | None = None
    legal: Callable[[PyTree], Bool[Array, " choices"]] | None = None
    players: int = 1
    to_play: Callable[[PyTree], Int[Array, ""]] | None = None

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
    """A gymnax environment. `arguments` change its parameters, and the others go to its constructor."""
    gymnax = import_extra("gymnax", "gymnax")
    name = _known(name, gymnax.registered_envs, "gymnax")
    defaults = vars(gymnax.make(name)[1])
    env, params = gymnax.make(name, **{key: each for key, each in arguments.items() if key not in defaults})
    params = params.replace(**{key: each for key, each in arguments.items() if key in defaults})
    limit = params.max_steps_in_episode

    def step(key: PRNGKeyArray, state: PyTree, action: Array) -> tuple[PyTree, ...]:
        observation, state, reward, done, _ = env.step_env(key, state, action, params)
        if hasattr(env, "is_truncated"):
            return state, observation, reward, done, env.is_truncated(state, params)
        is_late = state.time >= limit  # before 1.0, gymnax has one flag for both kinds of ending
        return state, observation, reward, done & ~is_late, done & is_late

    def reset(key: PRNGKeyArray) -> tuple[PyTree, Array]:
        observation, state = env.reset_env(key, params)
        # Some of gymnax's states start as integers and go on as floats.
        later = jax.eval_shape(step, key, state, theirs.sample(key))[0]
        return jax.tree.map(lambda x, like: jnp.asarray(x, like.dtype), state, later), observation

    theirs = env.action_space(params)
    ones = np.ones(theirs.shape, np.float32)
    space: GymSpace = (
        gymnasium.spaces.Discrete(int(theirs.n))
        if hasattr(theirs, "n")
        else gymnasium.spaces.Box(ones * np.float32(theirs.low), ones * np.float32(theirs.high))
    )
    twin = None if arguments else gymnasium.registry.get(name)
    threshold = twin.reward_threshold if twin else None
    return JaxEnv(reset, step, space, name=name, max_steps=int(limit), reward_threshold=threshold)


def from_pgx(name: str) -> JaxEnv | PgxCardGame:
    pgx = import_extra("pgx", "pgx")
    env = pgx.make(name := _known(name, pgx.available_envs(), "pgx"))
    if name in CARD_GAMES:
        return PgxCardGame(env)

    def reset(key: PRNGKeyArray) -> tuple[PyTree, Array]:
        state = env.init(key)
        return state, state.observation

    def step(key: PRNGKeyArray, state: PyTree, action: Array) -> tuple[PyTree, ...]:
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


def _known(name: str, names: Collection[str], library: str) -> str:
    for known in names:
        if known.casefold() == name.strip().casefold():
            return known
    hint = did_you_mean(name, names) or f" It has {', '.join(names)}."
    raise InputError(f"{library} has no environment '{name}'.{hint}")
