"""Many copies of a `JaxEnv` as one `Env`, whose step is a pure function that can be compiled further."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree
from numpy.typing import NDArray

from brainyard.core.errors import InputError
from brainyard.core.steps import Actions, Steps
from brainyard.core.system.files import safe_name
from brainyard.envs.gym.spaces import behavior_spec
from brainyard.envs.jax_env import JaxEnv
from brainyard.envs.vec_env import Batches, EnvCapabilities, VecEnv, discount_within

DEFAULT_COPIES = 128


Flag = Bool[Array, ""]


class World(NamedTuple):
    """One copy. `seen` and `legal` are from each player's latest turn, and `unpaid` was earned since."""

    state: PyTree
    seen: Float[Array, "players features"]
    legal: Bool[Array, "players choices"] | None
    seat: Int[Array, ""]
    age: Int[Array, ""]
    unpaid: Float[Array, " players"]


class Outcome(NamedTuple):
    """For each copy: who decides now and on what, and how the episode before ended, if it just did."""

    observation: Float[Array, "*copies features"]
    legal: Bool[Array, "*copies choices"] | None
    seat: Int[Array, "*copies"]
    reward: Float[Array, "*copies"]
    terminated: Bool[Array, "*copies"]
    truncated: Bool[Array, "*copies"]
    last_seen: Float[Array, "*copies players features"]
    last_legal: Bool[Array, "*copies players choices"] | None
    last_rewards: Float[Array, "*copies players"]


Carry = tuple[PRNGKeyArray, World]  # the worlds of all copies, stacked


class JaxVecEnv(VecEnv):
    """Copies of a `JaxEnv`. A batch has a finished row per seat of each ended episode, then one per copy."""

    def __init__(self, env: JaxEnv, num_envs: int | None) -> None:
        self._env, self.name = env, safe_name(env.name)
        self.players = self._n_seats = self._n_teams = env.players
        shape = jax.eval_shape(env.reset, jax.random.key(0))[1].shape
        self.spec = behavior_spec(gymnasium.spaces.Box(-np.inf, np.inf, shape or (1,)), env.action_space)
        discount = 1.0 if env.players > 1 else discount_within(env.max_steps)
        count = num_envs or DEFAULT_COPIES
        capabilities = EnvCapabilities(
            count, env.reward_threshold, discount, time_limit=env.max_steps, has_copies=True, is_jax=True
        )
        super().__init__({self.name: self.spec}, capabilities)
        self._start, self._advance = jax.jit(self._started), jax.jit(self.advanced)
        self.carry: Carry

    def reset(self, seed: int) -> Batches:
        self.carry, outcome = self._start(jax.random.key(seed))
        return {self.name: self.steps(jax.device_get(outcome))[0]}

    def step(self, actions: Mapping[str, Actions]) -> Batches:
        own = actions[self.name].rows(slice(-self.num_envs, None))
        self.carry, outcome = self._advance(self.carry, own.continuous, own.discrete.astype(np.int32))
        return {self.name: self.steps(jax.device_get(outcome))[0]}

    def advanced(
        self, carry: Carry, continuous: Float[Array, "copies size"], discrete: Int[Array, "copies branches"]
    ) -> tuple[Carry, Outcome]:
        keys = jax.random.split(carry[0], 2 * self.num_envs + 1)
        actions = continuous if self.spec.actions.continuous_size else discrete
        actions = actions.reshape(self.num_envs, *(self._env.action_space.shape or ()))
        worlds, outcome = jax.vmap(self._stepped)(keys[1::2], keys[2::2], carry[1], actions)
        return (keys[0], worlds), outcome

    def steps(self, outcome: Outcome) -> tuple[Steps, NDArray[np.intp]]:
        """The batch, and each row's copy."""
        seats, everyone = self.players, np.arange(self.num_envs)
        ended = np.flatnonzero(outcome.terminated | outcome.truncated)
        lasts, going = np.repeat(ended, seats), np.zeros(self.num_envs, bool)
        copies = np.concatenate([lasts, everyone])
        players = np.concatenate([np.arange(len(lasts)) % seats, outcome.seat])
        finished, is_cut = (lasts, players[: len(lasts)]), outcome.truncated[lasts]
        legal = None
        if outcome.legal is not None and outcome.last_legal is not None:
            legal = np.concatenate([outcome.last_legal[finished], outcome.legal])
        steps = Steps(
            copies * seats + players,
            [np.concatenate([outcome.last_seen[finished], outcome.observation])],
            np.concatenate([outcome.last_rewards[ended].ravel(), outcome.reward]),
            np.concatenate([~is_cut, going]),
            np.concatenate([is_cut, going]),
            action_masks=legal,
            team_ids=players if seats > 1 else None,
        )
        return steps, copies

    def _started(self, key: PRNGKeyArray) -> tuple[Carry, Outcome]:
        def start(key: PRNGKeyArray) -> tuple[World, Outcome]:
            world, no = self._fresh(key), jnp.bool_(False)
            return self._asking(world, no, no, world)

        keys = jax.random.split(key, self.num_envs + 1)
        worlds, outcome = jax.vmap(start)(keys[1:])
        return (keys[0], worlds), outcome

    def _fresh(self, key: PRNGKeyArray) -> World:
        state, observation = self._env.reset(key)
        # As arrays with firm types, which a compiled loop needs.
        state = jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf)), state)
        seen, legal, seat = self._turn(state, observation)
        seen, legal = jax.tree.map(lambda x: jnp.broadcast_to(x, (self.players, *x.shape)), (seen, legal))
        return World(state, seen, legal, seat, jnp.int32(0), jnp.zeros(self.players, jnp.float32))

    def _stepped(
        self, key: PRNGKeyArray, next_key: PRNGKeyArray, world: World, action: Array
    ) -> tuple[World, Outcome]:
        state, observation, reward, terminated, *rest = self._env.step(key, world.state, action)
        # An observation is one player's. If the game is cut off, the others are valued by their own latest.
        *turn, seat = self._turn(state, observation)
        is_theirs = (jnp.arange(self.players) == seat)[:, None]
        seen, legal = jax.tree.map(partial(jnp.where, is_theirs), turn, [world.seen, world.legal])
        last = World(state, seen, legal, seat, world.age + 1, world.unpaid + jnp.ravel(reward))
        terminated, truncated = jnp.bool_(terminated), jnp.bool_(rest[0] if rest else False)
        if self._env.max_steps:
            truncated |= last.age >= self._env.max_steps
        truncated &= ~terminated
        world = jax.tree.map(partial(_either, terminated | truncated), self._fresh(next_key), last)
        return self._asking(world, terminated, truncated, last)

    def _asking(self, world: World, terminated: Flag, truncated: Flag, last: World) -> tuple[World, Outcome]:
        is_paid = jnp.arange(self.players) == world.seat
        reward = jnp.where(is_paid, world.unpaid, 0).sum()
        return world._replace(unpaid=jnp.where(is_paid, 0, world.unpaid)), Outcome(
            world.seen[world.seat],
            None if world.legal is None else world.legal[world.seat],
            world.seat,
            reward,
            terminated,
            truncated,
            last.seen,
            last.legal,
            last.unpaid,
        )

    def _turn(self, state: PyTree, observation: Array) -> tuple[Array, Array | None, Array]:
        """The observation as a vector, the legal actions, and whose turn it is."""
        env = self._env
        seen = jnp.asarray(observation, jnp.float32).reshape(self.spec.observations[0].shape)
        legal = jnp.ravel(env.legal(state)).astype(bool) if env.legal else None
        return seen, legal, jnp.int32(env.to_play(state) if env.to_play and env.players > 1 else 0)


def _either(has_ended: Flag, fresh: Array, stepped: Array) -> Array:
    stepped = jnp.asarray(stepped)
    is_rounded = jnp.issubdtype(stepped.dtype, jnp.floating) and not jnp.issubdtype(fresh.dtype, jnp.floating)
    if is_rounded or stepped.size != fresh.size:
        raise InputError(
            f"A part of the state is {fresh.dtype}{list(fresh.shape)} after reset, but "
            f"{stepped.dtype}{list(stepped.shape)} after step. Keep them alike, as by writing 0.0 for 0."
        )
    return jnp.where(has_ended, fresh, stepped.reshape(fresh.shape)).astype(fresh.dtype)
