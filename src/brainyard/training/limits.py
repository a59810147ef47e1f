"""When a run stops, and how far along it is."""

import logging
from collections.abc import Mapping

from brainyard.config.schema import TrainerConfig
from brainyard.core.system.timers import Timer
from brainyard.training.behavior import BehaviorState
from brainyard.training.results import StopReason

log = logging.getLogger("brainyard")

_IDLE_EXCHANGES = 10_000


class Limits:
    def __init__(self, config: TrainerConfig, trainees: Mapping[str, BehaviorState], clock: Timer) -> None:
        self._config, self._trainees, self._clock = config, trainees, clock
        self.steps = 0  # decisions so far, over all agents and behaviours
        self.opts = 0  # optimisation steps so far, over all behaviours
        self._idle = 0, 0  # a number of steps, and for how many exchanges it has stood

    @property
    def seconds(self) -> float:
        return max(trainee.earlier_seconds for trainee in self._trainees.values()) + self._clock.elapsed

    def reached(self) -> StopReason | None:
        config = self._config
        if config.max_steps and self.steps >= config.max_steps:
            return "max_steps"
        if config.max_opts and self.opts >= config.max_opts:
            return "max_opts"
        if config.max_time and self._clock.elapsed >= config.max_time:
            return "max_time"
        waited_for = [name for name, trainee in self._trainees.items() if not trainee.is_finished]
        if 0 < len(waited_for) < len(self._trainees):
            self._note_waiting(waited_for)
        return None if waited_for else "max_steps"

    def _note_waiting(self, names: list[str]) -> None:
        self._idle = self.steps, self._idle[1] + 1 if self._idle[0] == self.steps else 0
        if self._idle[1] == _IDLE_EXCHANGES:
            log.warning(
                "The run is waiting for %s, of which no agent has decided in %s steps of the environment. "
                "The other behaviours have had their max_steps. Ctrl-C saves and stops.",
                " and ".join(names), f"{_IDLE_EXCHANGES:,}",
            )  # fmt: skip

    def progress(self, trainee: BehaviorState) -> float:
        """What schedules follow. Time counts only as the sole limit, since it is not repeatable."""
        config = self._config
        if config.max_steps or config.max_opts or trainee.max_steps:
            return min(
                1.0,
                max(
                    self.steps / config.max_steps if config.max_steps else 0.0,
                    self.opts / config.max_opts if config.max_opts else 0.0,
                    trainee.steps / trainee.max_steps if trainee.max_steps else 0.0,
                ),
            )
        assert config.max_time
        seconds = self.seconds
        return min(1.0, seconds / (seconds - self._clock.elapsed + config.max_time))

    def spent(self) -> float:
        """How near the nearest limit is, from 0 to 1."""
        by_time = self._clock.elapsed / self._config.max_time if self._config.max_time else 0.0
        return min(1.0, max(min(map(self.progress, self._trainees.values())), by_time))
