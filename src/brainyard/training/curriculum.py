"""Where a run stands in each parameter's curriculum."""

from collections import defaultdict, deque
from collections.abc import Mapping
from statistics import fmean

from brainyard.config.parameters import CompletionCriteria, curricula, parameters_at
from brainyard.core.episodes import EpisodeTracker
from brainyard.core.samplers import Parameter
from brainyard.core.steps import Steps
from brainyard.core.system.log import log, notify

# With signal_smoothing, the share of the measure before, as in ML-Agents.
_SMOOTHING = 0.25


class Curriculum:
    """`lessons` has each parameter's present lesson, and `watch` notices when one is passed."""

    def __init__(self, written: Mapping[str, object], seed: int) -> None:
        self._settings = curricula(written)
        self._curricula = {name: each.curriculum for name, each in self._settings.items()}
        self._seed = seed
        self.lessons = dict.fromkeys(self._curricula, 0)
        self._episodes: dict[str, EpisodeTracker] = defaultdict(EpisodeTracker)
        self._begin()

    def _begin(self) -> None:
        self.passed: list[str] = []  # parameters whose lesson is over, until `advance`
        self._criteria: dict[str, CompletionCriteria] = {
            name: criteria
            for name, lessons in self._curricula.items()
            if self.lessons[name] < len(lessons) - 1
            and (criteria := lessons[self.lessons[name]].completion_criteria)
        }
        self._returns = {
            name: deque[float](maxlen=max(1, each.min_lesson_length)) for name, each in self._criteria.items()
        }
        self._smoothed: dict[str, float] = {}
        for tracker in self._episodes.values():
            tracker.disregard_all()

    @property
    def is_complete(self) -> bool:
        return not self._criteria

    @property
    def rank(self) -> int:
        """The number of lessons passed. A model from a higher rank beats any from a lower one."""
        return sum(self.lessons.values())

    def parameters(self) -> dict[str, Parameter]:
        return parameters_at(self._settings, self.lessons, self._seed)

    def watch(self, behavior: str, steps: Steps, progress: float, elo: float) -> None:
        tracker = self._episodes[behavior]
        tracker.add(steps)
        ended = tracker.take_finished().played().returns.tolist() if steps.n_decisions < len(steps) else []
        for name, criteria in self._criteria.items():
            if criteria.behavior != behavior or name in self.passed:
                continue
            (returns := self._returns[name]).extend(ended)
            if len(returns) < criteria.min_lesson_length or not (ended or criteria.measure == "progress"):
                continue
            measure = (
                fmean(returns)
                if criteria.measure == "reward"
                else {"progress": progress, "elo": elo}[criteria.measure]
            )
            if criteria.signal_smoothing and criteria.measure == "reward":
                measure = self._smoothed[name] = (
                    _SMOOTHING * self._smoothed.get(name, measure) + (1 - _SMOOTHING) * measure
                )
            if measure > criteria.threshold:
                self.passed.append(name)

    def abandon_episodes(self) -> None:
        for tracker in self._episodes.values():
            tracker.abandon()

    def announce(self) -> None:
        for name, lessons in self._curricula.items():
            if len(lessons) > 1:
                log.info("Parameter '%s' is in lesson '%s'.", name, lessons[self.lessons[name]].name)

    def advance(self) -> bool:
        """Begins the next lessons. Says whether the environment must be reset for them."""
        must_reset = any(self._criteria[name].require_reset for name in self.passed)
        for name in self.passed:
            self.lessons[name] += 1
            lesson = self._curricula[name][self.lessons[name]]
            notify("Parameter '%s' is now in lesson '%s'.", name, lesson.name)
        self._begin()
        return must_reset

    def restore(self, lessons: Mapping[str, int]) -> None:
        """Goes on to stored lessons. The config may have changed, and behaviours' checkpoints may differ."""
        for name in self.lessons.keys() & lessons.keys():
            self.lessons[name] = min(
                max(self.lessons[name], int(lessons[name])), len(self._curricula[name]) - 1
            )
        self._begin()
