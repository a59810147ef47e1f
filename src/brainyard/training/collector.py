"""Running the exchange between an environment and its brains."""

from collections.abc import Callable, Mapping
from copy import copy
from typing import Protocol

from brainyard.core.errors import BrainyardError, EnvError, describe
from brainyard.core.protocols import Brain, Env
from brainyard.core.specs import BehaviorSpec
from brainyard.core.steps import Actions, Steps
from brainyard.core.timers import Timer
from brainyard.training.step_checks import find_fault

_IDS_PER_RESET = 2**48

Exchange = Mapping[str, tuple[Steps, Actions]]


class Collector(Protocol):
    def exchange(self) -> Exchange:
        """Advance the environment once, and give each ready behaviour's batch with its answer."""

    def restart(self, seed: int) -> None:
        """Reset the environment at the next exchange. Its agents then have new ids."""


class LocalCollector:
    """Collects in this process. The first exchange resets the environment with `seed`.

    `newcomer` gives the brain of a behaviour that has none yet.
    """

    def __init__(
        self,
        env: Env,
        brains: Mapping[str, Brain],
        seed: int,
        *,
        newcomer: Callable[[str], Brain],
        timer: Timer | None = None,
        first_step: int = 0,
        phase: str = "training",
    ) -> None:
        self._env, self._brains, self._seed, self._phase = env, dict(brains), seed, phase
        self._newcomer = newcomer
        self._specs: dict[str, BehaviorSpec] = {}
        timer = timer or Timer()
        self._env_timer, self._brain_timer = timer["environment"], timer["deciding"]
        self._step, self._id_offset = first_step, 0
        self._actions: dict[str, Actions] | None = None
        for brain in brains.values():  # a reset ends episodes without saying so
            if hasattr(brain, "clear_memory"):
                brain.clear_memory()

    def exchange(self) -> Exchange:
        with self._env_timer:
            batches = self._advance()
        exchange = {}
        with self._brain_timer:
            for behavior, steps in batches.items():
                exchange[behavior] = steps, self._brains[behavior].decide(steps)
                self._step += steps.n_decisions
        self._actions = {behavior: actions for behavior, (_, actions) in exchange.items()}
        return exchange

    def restart(self, seed: int) -> None:
        self._seed, self._actions, self._id_offset = seed, None, self._id_offset + _IDS_PER_RESET

    def _advance(self) -> dict[str, Steps]:
        try:
            batches = self._env.reset(self._seed) if self._actions is None else self._env.step(self._actions)
            ready = {behavior: steps for behavior, steps in batches.items() if len(steps)}
        except BrainyardError:
            raise
        except Exception as error:
            raise EnvError(
                f"At {self._phase} step {self._step:,}, the environment raised {describe(error)}"
            ) from error
        for behavior, steps in ready.items():
            if is_new := behavior not in self._specs:
                self._meet(behavior)
            if fault := find_fault(steps, self._specs[behavior], thorough=is_new):
                raise EnvError(f"At {self._phase} step {self._step:,}, behaviour '{behavior}': {fault}")
        for behavior, steps in ready.items() if self._id_offset else ():  # so no episode runs across a reset
            ready[behavior] = steps = copy(steps)
            steps.agent_ids = steps.agent_ids + self._id_offset
            if (groups := steps.group_ids) is not None:
                steps.group_ids = groups + self._id_offset * (groups != 0)
        return ready

    def _meet(self, behavior: str) -> None:
        if behavior not in (specs := self._env.specs):
            raise EnvError(f"The environment gave steps for '{behavior}', which is not in its specs.")
        self._specs[behavior] = specs[behavior]
        if behavior not in self._brains:
            self._brains[behavior] = self._newcomer(behavior)
