"""Stepping an environment so that its faults become errors that say when they happened."""

import math
from collections.abc import Callable, Mapping
from copy import copy
from typing import TypeVar

from brainyard.core.errors import BrainyardError, EnvError, describe
from brainyard.core.specs import BehaviorSpec
from brainyard.core.steps import ID_STRIDE, Actions, Steps
from brainyard.diagnostics.step_checks import find_fault
from brainyard.envs.vec_env import Batches, VecEnv
from brainyard.games.protocol import MAX_PLAYERS
from brainyard.rollout.stalls import StallWatch

# Any number of players divides it, since in a board game an id's remainder is its seat.
_IDS_PER_RESET = ID_STRIDE * math.lcm(*range(1, MAX_PLAYERS + 1))
_ID_LIMIT = 1024 * _IDS_PER_RESET

Result = TypeVar("Result")


class CheckedEnv:
    """An environment whose steps are checked. It gives no empty batch.

    Each reset brings new ids, so no episode runs across one.
    """

    def __init__(self, env: VecEnv, phase: str, first_step: int = 0, *, id_offset: int = 0) -> None:
        self._env, self._phase, self._step = env, phase, first_step
        self._id_offset = id_offset
        self._specs: dict[str, BehaviorSpec] = {}
        self._has_begun = False
        self._stalls = None if env.capabilities.may_wait else StallWatch(phase)

    def reset(self, seed: int) -> dict[str, Steps]:
        self._id_offset = (self._id_offset + _IDS_PER_RESET * self._has_begun) % _ID_LIMIT
        self._has_begun = True
        return self._answer(lambda: self._env.reset(seed))

    def step(self, actions: Mapping[str, Actions]) -> dict[str, Steps]:
        return self._answer(lambda: self._env.step(actions))

    def _answer(self, call: Callable[[], Batches]) -> dict[str, Steps]:
        if self._stalls is None:
            return self.checked(self.guarded(call))
        ready = self.checked(self.guarded(self._stalls.timed, call))
        self._stalls.note(ready, self._step)
        return ready

    def guarded(self, call: Callable[..., Result], *arguments: object) -> Result:
        """Makes a call into the environment, and says at which step anything that it raises came."""
        try:
            return call(*arguments)
        except BrainyardError:
            raise
        except Exception as error:
            raise EnvError(
                f"At {self._phase} step {self._step:,}, the environment raised {describe(error)}"
            ) from error

    def checked(self, batches: Batches) -> dict[str, Steps]:
        ready = self.guarded(_without_empty, batches)
        for behavior, steps in ready.items():
            if is_new := behavior not in self._specs:
                if behavior not in (specs := self._env.specs):
                    raise EnvError(f"The environment gave steps for '{behavior}', which is not in its specs.")
                self._specs[behavior] = specs[behavior]
            if fault := find_fault(steps, self._specs[behavior], thorough=is_new):
                raise EnvError(f"At {self._phase} step {self._step:,}, behaviour '{behavior}': {fault}")
        for behavior, steps in ready.items():
            self._step += steps.n_decisions
            if self._id_offset:
                ready[behavior] = steps = copy(steps)
                steps.agent_ids = steps.agent_ids + self._id_offset
                if (groups := steps.group_ids) is not None:
                    steps.group_ids = groups + self._id_offset * (groups != 0)
        return ready


def _without_empty(batches: Batches) -> dict[str, Steps]:
    return {behavior: steps for behavior, steps in batches.items() if len(steps)}
