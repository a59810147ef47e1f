"""The per-agent form: one small object for each agent."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from brainyard.agents.actuator_manager import ActuatorManager
from brainyard.agents.actuators import ActionBuffers, ActionMask, Actuator
from brainyard.agents.batch import combined_spec
from brainyard.agents.parts import ALL, Parts, Rows
from brainyard.agents.population import Population
from brainyard.agents.scene import Scene, SingleAgent
from brainyard.agents.sensors import Sensor, VectorSensor
from brainyard.brains.keyboard import Keys
from brainyard.core.errors import InputError
from brainyard.core.specs import ActionSpec, BehaviorSpec, list_mismatches
from brainyard.core.steps import ID_STRIDE, Actions, Steps


class Agent(SingleAgent):
    """One agent. Subclass it: set `observation_size` and `actions`, and write `observe` and `act`.

    More sensors and actuators can be appended or assigned to `sensors` and `actuators` before the agent
    joins a scene. Agents of one behaviour, by default the class's name, share a brain.
    """

    observation_size: int = 0
    actions: ActionSpec | None = None
    keys: Keys | None = None
    max_steps: int | None = None
    decision_period: int | None = 1  # None: only on request
    repeat_actions: bool = True
    team: int = 0
    group: int = 0

    scene: Scene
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
        if not self.observation_size:
            return Parts(Sensor)
        return Parts(Sensor, [VectorSensor("observe", self.observation_size, self._checked_observation)])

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

    def add_reward(self, reward: float, *, name: str | None = None) -> None:
        """With a `name`, the board shows this part's share of the return."""
        agents, slot = self._seated()
        agents.add_reward(reward, slot, name=name)

    def set_reward(self, reward: float, *, name: str | None = None) -> None:
        """Replace what was earned since the last decision."""
        agents, slot = self._seated()
        agents.set_reward(reward, slot, name=name)

    def record_statistic(self, name: str, value: float) -> None:
        """As the scene's, but `eval` also lists this agent's mean with its episode."""
        agents, slot = self._seated()
        agents.record_statistic(name, value, slot)

    def end_episode(self, *, truncated: bool = False) -> None:
        """End the episode. The next scene step takes the last observation, then calls `begin_episode`."""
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

    def _join(self, scene: Scene, behavior: str, others: Population | None) -> Population:
        self._adopt_lists()
        agents = others if isinstance(others, AgentList) else AgentList(behavior, self)
        agents.add(self)
        self.scene = scene
        return agents

    def _leave(self) -> None:
        agents, slot = self._seated()
        agents.discard(slot)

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


class AgentList(Population):
    """A behaviour's `Agent` objects, behind the same interface as a batch."""

    def __init__(self, behavior: str, first: Agent) -> None:
        super().__init__(behavior, 1)
        self._spec = combined_spec(behavior, first.sensors, first.actuators, 1)
        self.actuators = first.actuators
        self._agents: dict[int, Agent] = {}

    @property
    def spec(self) -> BehaviorSpec:
        return self._spec

    @property
    def n_agents(self) -> int:
        return len(self._agents)

    @property
    def team_numbers(self) -> set[int]:
        return {int(self.teams[slot]) for slot in self._agents}

    def add(self, agent: Agent) -> None:
        if agent._seat is not None:
            if agent._seat[0] is not self or not self._leaving[agent._seat[1]]:
                raise InputError(f"This {type(agent).__name__} is already in a scene.")
            self.spawn(agent._seat[1])  # removed and added again within one step
            return
        spec = combined_spec(self.behavior, agent.sensors, agent.actuators, 1)
        if spec != self.spec:
            differences = "; ".join(list_mismatches(self.spec, spec, ("the first agent", "this one")))
            raise InputError(
                f"All agents of {self.behavior!r} need the same sensors and actuators: {differences}."
            )
        slot = next(slot for slot in range(len(self) + 1) if slot not in self._agents)
        if slot == len(self):
            self._resize(2 * len(self))
        self._set_timing(slot, agent.max_steps, agent.decision_period, agent.repeat_actions)
        self.teams[slot], self.groups[slot] = agent.team, agent.group
        self._agents[slot], agent._seat = agent, (self, slot)
        self._ending[slot] = 0
        self.spawn(slot)

    def discard(self, slot: int) -> None:
        self.remove(slot)
        if not self.alive[slot]:  # it never began
            self._vacate(np.array([slot]))

    def heuristic(self, steps: Steps) -> Actions:
        chosen = ActionBuffers.zeros(self.spec.actions, len(steps))
        for row in np.flatnonzero(~steps.done):
            own = ActionBuffers(chosen.continuous[row], chosen.discrete[row], np.array(True))
            self._agents[int(steps.agent_ids[row]) % ID_STRIDE].actuators.apply_heuristic(own)
        return Actions(chosen.continuous, chosen.discrete)

    def sensors_around(self, slot: int | None) -> list[tuple[Sequence[Sensor], Rows]]:
        slots = sorted(filter(self.alive.__getitem__, self._agents), key=lambda each: each != slot)
        return [(self._agents[each].sensors, ALL) for each in slots]

    def _vacate(self, rows: NDArray[np.intp]) -> None:
        super()._vacate(rows)
        for slot in rows.tolist():
            self._agents.pop(slot)._seat = None

    def _members(self, rows: Rows) -> list[Agent]:
        return [self._agents[slot] for slot in self._slots[rows].tolist()]

    def _begin(self, rows: NDArray[np.intp]) -> None:
        for agent in self._members(rows):
            agent.actuators.reset()
            for sensor in agent.sensors:
                sensor.reset(ALL)
            agent.begin_episode()

    def _observe(self, outs: Sequence[NDArray[np.float32]], rows: Rows) -> None:
        for row, agent in enumerate(self._members(rows)):
            for sensor, out in zip(agent.sensors, outs, strict=True):
                agent.scene.ray_batch.write(sensor, out[row : row + 1])

    def _write_masks(self, out: NDArray[np.bool_], rows: Rows, deciding: NDArray[np.bool_]) -> None:
        decides = deciding[rows].tolist()
        for row, agent in enumerate(self._members(rows)):
            out[row] = agent.actuators.collect_masks(decides[row])

    def _store(self, continuous: NDArray[np.float32], discrete: NDArray[np.int64], rows: Rows) -> None:
        for row, agent in enumerate(self._members(rows)):
            agent.actuators.store(continuous[row], discrete[row])

    def _execute(self, active: NDArray[np.bool_]) -> None:
        for agent in self._members(active.nonzero()[0]):
            agent.actuators.execute()
