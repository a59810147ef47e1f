"""The per-agent form: one small object for each agent."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from brainyard.agents.actuator_manager import ActuatorManager
from brainyard.agents.actuators import ActionBuffers, ActionMask, Actuator
from brainyard.agents.parts import Parts
from brainyard.agents.sensors import Sensor, VectorSensor
from brainyard.brains.keyboard import Keys
from brainyard.core.errors import InputError
from brainyard.core.specs import ActionSpec

if TYPE_CHECKING:
    from brainyard.agents.agent_list import AgentList
    from brainyard.agents.scene import Scene


class Agent:
    """Subclass it: set `observation_size` and `actions`, and write `observe` and `act`.

    More sensors and actuators can be appended or assigned to `sensors` and `actuators` before the agent
    joins a scene. Agents of one behaviour, by default the class's name, share a brain.
    """

    behavior: str | None = None
    observation_size: int = 0
    actions: ActionSpec | None = None
    keys: Keys | None = None
    max_steps: int | None = None
    decision_period: int | None = 1  # None: only on request
    repeat_actions: bool = True
    team: int = 0
    group: int = 0

    scene: "Scene"
    _seat: "tuple[AgentList, int] | None" = None

    def begin_episode(self) -> None:
        """Put the agent, and its part of the world, in a starting state."""

    def observe(self) -> ArrayLike:
        """`observation_size` numbers."""
        raise InputError(f"{type(self).__name__} has an observation_size, so it needs an observe() method.")

    def act(self, actions: ActionBuffers) -> None:
        raise InputError(f"{type(self).__name__} has actions, so it needs an act() method.")

    def write_mask(self, mask: ActionMask) -> None:
        """Forbid the discrete actions that make no sense now."""

    def heuristic(self, actions: ActionBuffers) -> None:
        """Write a scripted choice into `actions`. It is used when there is no trainer and no model."""

    @cached_property
    def sensors(self) -> Parts[Sensor]:
        if type(self).observe is not Agent.observe and not self.observation_size:
            raise InputError(
                f"{type(self).__name__} has an observe() method. Set observation_size to its length."
            )
        return Parts(
            Sensor,
            [VectorSensor("observe", self.observation_size, self._checked_observation)]
            if self.observation_size
            else [],
        )

    @cached_property
    def actuators(self) -> ActuatorManager:
        if self.actions is None:
            if type(self).act is not Agent.act:
                raise InputError(f"{type(self).__name__} has an act() method. Set actions to its ActionSpec.")
            return ActuatorManager()
        heuristic = None if type(self).heuristic is Agent.heuristic else self.heuristic
        own = Actuator(
            "act", self.actions, self.act, mask=self.write_mask, heuristic=heuristic, keys=self.keys
        )
        return ActuatorManager([own])

    @property
    def rng(self) -> np.random.Generator:
        """The scene's generator. Draw from it, and a seed repeats the run."""
        self._seated()
        return self.scene.rng

    @property
    def episode_steps(self) -> int:
        agents, slot = self._seated()
        return int(agents.episode_steps[slot])

    def add_reward(self, reward: float) -> None:
        agents, slot = self._seated()
        agents.add_reward(reward, slot)

    def set_reward(self, reward: float) -> None:
        """Replace what was earned since the last decision."""
        agents, slot = self._seated()
        agents.set_reward(reward, slot)

    def end_episode(self, *, truncated: bool = False) -> None:
        """The next scene step takes the last observation, and then calls `begin_episode`."""
        agents, slot = self._seated()
        agents.end_episode(slot, truncated=truncated)

    def request_decision(self) -> None:
        agents, slot = self._seated()
        agents.request_decision(slot)

    def _checked_observation(self) -> ArrayLike:
        values = np.asarray(given := self.observe())
        if given is None or values.size != self.observation_size:
            got = "nothing" if given is None else f"a list of {values.size}"
            raise InputError(
                f"{type(self).__name__}.observe() returned {got}, but observation_size is "
                f"{self.observation_size}."
            )
        return values

    def _adopt_lists(self) -> None:
        """Parts that were assigned as plain lists join the agent's own."""
        for name in ("sensors", "actuators"):
            if not isinstance(given := getattr(self, name), Parts):
                setattr(self, name, own := getattr(Agent, name).func(self))
                own.extend(given)

    def _seated(self) -> "tuple[AgentList, int]":
        if self._seat is None:
            raise InputError(f"This {type(self).__name__} is not in a scene. Call scene.add(agent) first.")
        return self._seat
