"""When a run stops, and how far along it is."""

from brainyard.config.schema import TrainerConfig
from brainyard.core.system.log import log
from brainyard.core.system.timers import Timer
from brainyard.training.behavior import BehaviorState
from brainyard.training.results import StopReason

_IDLE_EXCHANGES = 10_000


class Limits:
    def __init__(self, config: TrainerConfig, timer: Timer) -> None:
        self._config, self._timer = config, timer
        self._behaviors: list[BehaviorState] = []
        self.steps = 0  # decisions so far, over all agents and behaviours
        self.opts = 0  # optimisation steps so far, over all behaviours
        self._idle = 0, 0  # a number of steps, and for how many exchanges it has stood

    def add(self, behavior: BehaviorState) -> None:
        """Counts a behaviour in, with what it had done before a resume."""
        self._behaviors.append(behavior)
        self.steps, self.opts = self.steps + behavior.steps, self.opts + behavior.opts

    @property
    def seconds(self) -> float:
        return max(behavior.earlier_seconds for behavior in self._behaviors) + self._timer.elapsed

    def reached(self) -> StopReason | None:
        config = self._config
        if config.max_steps and self.steps >= config.max_steps:
            return "max_steps"
        if config.max_opts and self.opts >= config.max_opts:
            return "max_opts"
        if config.max_time and self._timer.elapsed >= config.max_time:
            return "max_time"
        waited_for = [behavior.name for behavior in self._behaviors if not behavior.is_finished]
        if waited_for and config.until_plateau and min(map(_cooled, self._behaviors)) == 1:
            return "plateau"
        if 0 < len(waited_for) < len(self._behaviors):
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

    def progress(self, behavior: BehaviorState) -> float:
        """How far a behaviour's schedules have run, from 0 to 1."""
        # Behaviours cool down together, or one would stand still while its partners or rivals change.
        cooled = min(map(_cooled, self._behaviors)) if self._config.until_plateau else 0.0
        return max(cooled, self._towards_limit(behavior))

    def _towards_limit(self, behavior: BehaviorState) -> float:
        """Time is not repeatable, so it counts only if it is the one limit."""
        config = self._config
        counts = (
            (self.steps, config.max_steps),
            (self.opts, config.max_opts),
            (behavior.steps, behavior.max_steps),
        )
        if shares := [count / limit for count, limit in counts if limit]:
            return min(1.0, max(shares))
        if not config.max_time:
            return 0.0
        seconds = self.seconds
        return min(1.0, seconds / (seconds - self._timer.elapsed + config.max_time))

    def spent(self) -> float:
        """How near the nearest limit is, from 0 to 1."""
        by_time = self._timer.elapsed / self._config.max_time if self._config.max_time else 0.0
        by_plateau = min(each.plateau.spent(each.steps) if each.plateau else 0.0 for each in self._behaviors)
        return min(1.0, max(min(map(self.progress, self._behaviors)), by_time, by_plateau))


def _cooled(behavior: BehaviorState) -> float:
    if behavior.is_finished:
        return 1.0
    return behavior.plateau.cooled(behavior.steps) if behavior.plateau else 0.0
