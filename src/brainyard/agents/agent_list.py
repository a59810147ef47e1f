"""A behaviour's `Agent` objects, behind the same interface as a batch."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from brainyard.agents.actuators import ActionBuffers
from brainyard.agents.agent import Agent
from brainyard.agents.batch import combined_spec
from brainyard.agents.parts import ALL, Rows
from brainyard.agents.population import Population
from brainyard.agents.spatial_sensors import RayBatch
from brainyard.brains.keyboard import Keys
from brainyard.core.errors import InputError
from brainyard.core.specs import BehaviorSpec, list_mismatches
from brainyard.core.steps import ID_STRIDE, Actions, Steps


class AgentList(Population):
    def __init__(self, behavior: str, first: Agent) -> None:
        super().__init__(behavior, 1)
        self._spec = combined_spec(behavior, first.sensors, first.actuators, 1)
        self._has_heuristic, self._keys = first.actuators.has_heuristic, first.actuators.keys
        self._agents: dict[int, Agent] = {}

    @property
    def spec(self) -> BehaviorSpec:
        return self._spec

    @property
    def has_heuristic(self) -> bool:
        return self._has_heuristic

    @property
    def keys(self) -> Keys | None:
        return self._keys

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
        if spec != self._spec:
            differences = "; ".join(list_mismatches(self._spec, spec, ("the first agent", "this one")))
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
        chosen = ActionBuffers.zeros(self._spec.actions, len(steps))
        for row in np.flatnonzero(~steps.done):
            own = ActionBuffers(chosen.continuous[row], chosen.discrete[row], np.array(True))
            self._agents[int(steps.agent_ids[row]) % ID_STRIDE].actuators.apply_heuristic(own)
        return Actions(chosen.continuous, chosen.discrete)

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
                if RayBatch.takes(sensor):
                    agent.scene.ray_batch.add(sensor, out[row : row + 1])
                else:
                    sensor.write(out[row : row + 1], ALL)

    def _write_masks(self, out: NDArray[np.bool_], rows: Rows, deciding: NDArray[np.bool_]) -> None:
        for row, (agent, decides) in enumerate(
            zip(self._members(rows), deciding[rows].tolist(), strict=True)
        ):
            out[row] = agent.actuators.collect_masks(decides)

    def _store(self, continuous: NDArray[np.float32], discrete: NDArray[np.int64], rows: Rows) -> None:
        for row, agent in enumerate(self._members(rows)):
            agent.actuators.store(continuous[row], discrete[row])

    def _execute(self, active: NDArray[np.bool_]) -> None:
        for agent in self._members(active.nonzero()[0]):
            agent.actuators.execute()
