"""Collecting from an environment written in JAX: a whole rollout is one compiled call."""

from collections.abc import Iterator
from functools import partial

import jax
import numpy as np
from jaxtyping import PyTree

from brainyard.core.protocols import Brain
from brainyard.core.seeds import derive_seed
from brainyard.core.steps import Actions
from brainyard.core.system.timers import Timer
from brainyard.envs.jax_vec_env import JaxVecEnv, Outcome
from brainyard.envs.vec_env import VecEnv
from brainyard.learners.common.policy_brain import PolicyBrain
from brainyard.learners.protocol import LearnerCapabilities
from brainyard.nets.distributions import Noise
from brainyard.nets.policy import Policy
from brainyard.rollout.checked_env import CheckedEnv
from brainyard.rollout.collector import Exchange


def compiled_collector(
    env: VecEnv, brain: Brain, learner: LearnerCapabilities, seed: int, timer: Timer, first_step: int
) -> "CompiledCollector | None":
    """A collector that compiles the brain with the environment, or None if that cannot be done."""
    if not (isinstance(jax_env := env.unwrapped, JaxVecEnv) and isinstance(brain, PolicyBrain)):
        return None
    if brain.policy.actor.body.memory_size or brain.is_searching or env.specs != jax_env.specs:
        return None
    if jax_env.players > 1:
        learner.expect_lag()
    return CompiledCollector(jax_env, brain, seed, timer, learner.steps_per_opt, first_step)


class CompiledCollector:
    """Plays one optimisation step's decisions in each compiled call, and hands them on one by one.

    Players who take turns complete their transitions unevenly, so an update may fall inside a call.
    """

    def __init__(
        self, env: JaxVecEnv, brain: PolicyBrain, seed: int, timer: Timer, steps_per_opt: int, first_step: int
    ) -> None:
        self._env, self._brain, self._timer = env, brain, timer["compiled rollout"]
        self._checked = CheckedEnv(env, "training", first_step)
        self._roll = jax.jit(partial(_rolled, env, -(-steps_per_opt // env.num_envs)))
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
                steps, copies = env.steps(Outcome._make(None if x is None else x[time] for x in outcomes))
                own = {key: column[time][copies] for key, column in extras.items()}
                actions = Actions(continuous[time][copies], discrete[time][copies], own)
                yield {name: (self._checked.checked({name: steps})[name], actions)}


def _rolled(
    env: JaxVecEnv, length: int, carry: PyTree, policy: Policy, epsilon: float | None
) -> tuple[PyTree, PyTree]:
    key, *keys = jax.random.split(carry[0], 4)
    # All at once, since drawing inside the loop costs more than the policy does.
    noises = Noise.draw(keys, (length, env.num_envs), env.spec.actions, epsilon)

    def step(carry: PyTree, noise: Noise) -> tuple[PyTree, PyTree]:
        worlds, outcome = env.advanced(*carry)
        decided = policy.sample([outcome.observation], outcome.legal, noise)
        return (worlds, *decided[:2]), (outcome, decided)

    rest, played = jax.lax.scan(step, tuple(carry[1:]), noises)
    return (key, *rest), played
