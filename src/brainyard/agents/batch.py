"""The batch form: each sensor and actuator handles all agents of a behaviour as arrays."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from brainyard.agents.actuator_manager import ActuatorManager
from brainyard.agents.actuators import ActionBuffers, Actuator
from brainyard.agents.parts import ALL, Parts, Rows
from brainyard.agents.population import Population
from brainyard.agents.sensors import Sensor
from brainyard.core.errors import InputError
from brainyard.core.specs import BehaviorSpec
from brainyard.core.steps import ID_STRIDE, Actions, Steps


def combined_spec(
    behavior: str, sensors: Parts[Sensor], actuators: ActuatorManager, agents: int
) -> BehaviorSpec:
    """The spec of these sensors and actuators. It counts as their first use."""
    if not sensors or not actuators.n_actions:
        raise InputError(f"{behavior!r} needs at least one sensor, and one actuator that has actions.")
    if not sensors.is_frozen:
        sensors.freeze()
        for sensor in sensors:
            sensor.prepare(agents)
    actions = actuators.spec
    sizes = {each.name: (each.spec.continuous_size, len(each.spec.discrete_branches)) for each in actuators}
    sizes = {name: own for name, own in sizes.items() if any(own)}
    observations = tuple(sensor.spec for sensor in sensors)
    return BehaviorSpec(observations, actions, actuators=tuple(sizes), actuator_sizes=tuple(sizes.values()))


class AgentBatch(Population):
    """`slots` agents of one behaviour. The game keeps its state in arrays with a row per slot.

    `begin_episode(rows)` sets up the slots whose episode starts. With `decision_period=None` agents
    decide only on request. `alive` marks the slots that are filled at the start.
    """

    def __init__(
        self,
        behavior: str,
        slots: int,
        *,
        sensors: Iterable[Sensor] = (),
        actuators: Iterable[Actuator] = (),
        begin_episode: Callable[[NDArray[np.intp]], object] | None = None,
        max_steps: int | None = None,
        decision_period: int | None = 1,
        repeat_actions: bool = True,
        teams: ArrayLike = 0,
        groups: ArrayLike = 0,
        alive: ArrayLike = True,
    ) -> None:
        if slots < 1:
            raise InputError(f"{behavior!r} needs at least one slot, not {slots}.")
        super().__init__(behavior, slots)
        self.sensors = Parts(Sensor, sensors)
        self.actuators = ActuatorManager(actuators, agents=slots)
        self.teams[:], self.groups[:] = teams, groups
        self._begin_episode = begin_episode
        self._alive_at_start = np.broadcast_to(np.asarray(alive, bool), slots)
        self._set_timing(ALL, max_steps, decision_period, repeat_actions)

    @cached_property
    def spec(self) -> BehaviorSpec:
        return combined_spec(self.behavior, self.sensors, self.actuators, len(self))

    def heuristic(self, steps: Steps) -> Actions:
        chosen = ActionBuffers.zeros(self.spec.actions, len(self))
        chosen.active[:] = self._deciding
        self.actuators.apply_heuristic(chosen)
        slots = steps.agent_ids % ID_STRIDE
        return Actions(chosen.continuous[slots], chosen.discrete[slots])

    def sensors_around(self, slot: int | None) -> list[tuple[Sequence[Sensor], Rows]]:
        """Only that slot's, since each may have a world of its own."""
        return [] if slot is None else [(self.sensors, np.array([slot]))]

    def restart(self) -> None:
        super().restart()
        self._starting[:] = self._alive_at_start

    def _begin(self, rows: NDArray[np.intp]) -> None:
        self.actuators.reset(rows)
        for sensor in self.sensors:
            sensor.reset(rows)
        if self._begin_episode:
            self._begin_episode(rows)

    def _observe(self, outs: Sequence[NDArray[np.float32]], rows: Rows) -> None:
        for sensor, out in zip(self.sensors, outs, strict=True):
            sensor.write(out, rows)

    def _write_masks(self, out: NDArray[np.bool_], rows: Rows, deciding: NDArray[np.bool_]) -> None:
        out[...] = self.actuators.collect_masks(deciding)[rows]

    def _store(self, continuous: NDArray[np.float32], discrete: NDArray[np.int64], rows: Rows) -> None:
        self.actuators.store(continuous, discrete, rows)

    def _execute(self, active: NDArray[np.bool_]) -> None:
        self.actuators.execute(active)
