"""Running the exchange between an environment and its brains."""

from collections.abc import Callable, Mapping
from typing import Protocol

from brainyard.brains.simple import RandomBrain
from brainyard.brains.teams import clear_memory
from brainyard.core.protocols import Brain
from brainyard.core.seeds import derive_seed
from brainyard.core.steps import Actions, Steps
from brainyard.core.system.timers import Timer
from brainyard.envs.vec_env import Batches, VecEnv
from brainyard.rollout.checked_env import CheckedEnv

Exchange = Mapping[str, tuple[Steps, Actions]]


class Collector(Protocol):
    def exchange(self) -> Exchange:
        """Advance the environment once, and give each ready behaviour's batch with its answer."""

    def restart(self, seed: int) -> None:
        """Reset the environment at the next exchange. Its agents then have new ids."""


class LocalCollector:
    """Collects in this process. The first exchange resets the environment with `seed`.

    `newcomer` gives the brain of a behaviour that has none yet. Without it, such a behaviour acts at random.
    """

    def __init__(
        self,
        env: VecEnv,
        brains: Mapping[str, Brain],
        seed: int,
        *,
        newcomer: Callable[[str], Brain] | None = None,
        timer: Timer | None = None,
        first_step: int = 0,
        phase: str = "training",
    ) -> None:
        self._env, self._brains, self._seed = CheckedEnv(env, phase, first_step), dict(brains), seed
        self._newcomer = newcomer or (
            lambda name: RandomBrain(env.specs[name].actions, derive_seed(seed, "random", name))
        )
        timer = timer or Timer()
        self._env_timer, self._brain_timer = timer["environment"], timer["deciding"]
        self._actions: dict[str, Actions] | None = None
        self.restart(seed)

    def exchange(self) -> Exchange:
        return self.decide(self.advance())

    def advance(self) -> Batches:
        """The first half of an exchange: the environment takes the last answers, and asks again."""
        with self._env_timer:
            return self._env.reset(self._seed) if self._actions is None else self._env.step(self._actions)

    def decide(self, batches: Batches) -> Exchange:
        for behavior in batches:
            if behavior not in self._brains:
                self._brains[behavior] = self._newcomer(behavior)
        with self._brain_timer:
            exchange = {name: (steps, self._brains[name].decide(steps)) for name, steps in batches.items()}
        self._actions = {behavior: actions for behavior, (_, actions) in exchange.items()}
        return exchange

    def restart(self, seed: int) -> None:
        self._seed, self._actions = seed, None
        for brain in self._brains.values():  # a reset ends episodes without saying so
            clear_memory(brain)
