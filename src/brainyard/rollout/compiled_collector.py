"""Collecting from an environment written in JAX: a whole rollout is one compiled call."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from brainyard.brains.sampler import RANDOM_CHOICE_SCALE
from brainyard.core.protocols import Brain
from brainyard.core.seeds import derive_seed
from brainyard.core.steps import Actions
from brainyard.core.system.timers import Timer
from brainyard.envs.jax_vec_env import JaxVecEnv, Outcome
from brainyard.learners.common.policy_brain import PolicyBrain
from brainyard.nets.policy import Policy
from brainyard.rollout.checked_env import CheckedEnv
from brainyard.rollout.collector import Exchange


def can_compile(brain: Brain) -> bool:
    return isinstance(brain, PolicyBrain) and not brain.policy.actor.body.memory_size


class CompiledCollector:
    """Each call plays one optimisation step's decisions, which are then handed on an exchange at a time.

    Players who take turns complete their transitions unevenly, so an update may fall inside a call.
    """

    def __init__(
        self, env: JaxVecEnv, brain: PolicyBrain, seed: int, timer: Timer, steps_per_opt: int, first_step: int
    ) -> None:
        self._env, self._brain, self._timer = env, brain, timer["compiled rollout"]
        self._checked = CheckedEnv(env, "training", first_step)
        self._roll = jax.jit(partial(_rolled, env, -(-steps_per_opt // env.num_envs)))
        self.has_lag = env.players > 1
        self.restart(seed)

    def restart(self, seed: int) -> None:
        self._exchanges = self._play(seed)

    def exchange(self) -> Exchange:
        with self._timer:
            return next(self._exchanges)

    def _play(self, seed: int) -> Iterator[Exchange]:
        env, brain, name = self._env, self._brain, self._env.name
        steps = self._checked.reset(seed)[name]
        actions = brain.decide(steps)
        key = jax.random.key(derive_seed(seed, "policy"))
        carry = key, env.carry, actions.continuous, actions.discrete.astype(np.int32)
        yield {name: (steps, actions)}
        while True:
            carry, played = self._checked.guarded(self._roll, carry, brain.policy, brain.epsilon)
            outcomes, (continuous, discrete, extras) = jax.device_get(played)
            if "choices" in extras:
                extras["choices"] = extras["choices"].astype(np.int64)
            for time in range(len(continuous)):
                steps, copies = env.steps(Outcome(*(None if x is None else x[time] for x in outcomes)))
                own = {key: column[time][copies] for key, column in extras.items()}
                actions = Actions(continuous[time][copies], discrete[time][copies], own)
                yield {name: (self._checked.checked({name: steps})[name], actions)}


def _rolled(env: JaxVecEnv, length: int, carry: Any, policy: Policy, epsilon: Any) -> tuple[Any, Any]:
    spec, (key, *rest) = env.spec.actions, carry
    key, *keys = jax.random.split(key, 4)
    # All at once, since drawing inside the loop costs more than the policy does.
    normal = jax.random.normal(keys[0], (length, env.num_envs, spec.continuous_size))
    shape = (length, env.num_envs, spec.mask_size)
    if epsilon is None:
        noise = jax.random.gumbel(keys[1], shape)
    else:
        is_random = jax.random.uniform(keys[2], (*shape[:2], 1)) < epsilon
        noise = jax.random.uniform(keys[1], shape) * RANDOM_CHOICE_SCALE * is_random

    def step(carry: Any, noises: Any) -> tuple[Any, Any]:
        worlds, outcome = env.advanced(*carry)
        decided = _decided(policy, outcome, *noises)
        return (worlds, *decided[:2]), (outcome, decided)

    rest, played = jax.lax.scan(step, tuple(rest), (normal, noise))
    return (key, *rest), played


def _decided(policy: Policy, outcome: Outcome, normal: Any, noise: Any) -> tuple[Any, Any, dict[str, Any]]:
    """The actions and extras that `PolicyBrain` gives for the same noise."""
    actor, spec = policy.actor, policy.actor.actions
    legal = jnp.ones(noise.shape, bool) if outcome.legal is None else outcome.legal
    distribution = policy([outcome.observation], legal)
    continuous = distribution.mean + normal * jnp.exp(distribution.log_std)
    choices = jnp.zeros((len(noise), 0), jnp.int32)
    for logits, part in zip(distribution.branch_logits, spec.branch_slices, strict=True):
        choices = jnp.hstack([choices, jnp.argmax(logits + noise[:, part], axis=1, keepdims=True)])
    extras = {"continuous": continuous, "choices": choices}
    if actor.form == "clipped":
        extras["log_probs"] = distribution.log_probs(continuous, choices)
    centre, half = spec.unit_scale
    bounded = jnp.clip(actor.unit(continuous) * half + centre, np.array(spec.low), np.array(spec.high))
    chosen = choices + np.array(spec.starts, np.int32)
    return bounded, chosen, {name: column for name, column in extras.items() if column.size}
