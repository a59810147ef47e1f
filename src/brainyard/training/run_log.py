"""Building a run's records, and handing them to its recorders."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from brainyard.brains.model_info import ModelInfo
from brainyard.core.statistics import owner_of
from brainyard.core.system.log import log
from brainyard.envs.vec_env import Statistics, VecEnv
from brainyard.runs.folder import RunFolder
from brainyard.runs.recorders.basic import JsonLinesRecorder, Recorder
from brainyard.runs.recorders.tensorboard import TensorBoardRecorder
from brainyard.runs.records import LESSON_TAG, STATISTIC
from brainyard.training.behavior import BehaviorState


class RunLog:
    def __init__(self, folder: RunFolder, env: VecEnv, recorders: Sequence[Recorder]) -> None:
        self._files: list[Recorder] = [JsonLinesRecorder(folder.metrics), TensorBoardRecorder(folder.path)]
        self._env, self._recorders = env, list(recorders)
        self._announced: dict[str, ModelInfo | None] = {}
        self._speed_marks: dict[str, tuple[int, float]] = {}
        self._held: dict[str, dict[str, float]] = {}
        self._ratings: dict[str, float] = {}
        self._has_warned = False

    def add(self, behavior: BehaviorState, training_seconds: float) -> None:
        self._announced[behavior.name] = behavior.best_file.saved
        self._speed_marks[behavior.name] = behavior.steps, training_seconds

    def speed(self, behavior: BehaviorState, training_seconds: float) -> float:
        """Steps per second of training alone, since the behaviour's previous record."""
        steps, seconds = self._speed_marks[behavior.name]
        self._speed_marks[behavior.name] = behavior.steps, training_seconds
        return (behavior.steps - steps) / max(training_seconds - seconds, 1e-9)

    def statistics(self, names: Collection[str], lessons: Mapping[str, int]) -> dict[str, Statistics]:
        """For each of these behaviours, what the environment has recorded since its last record."""
        self._hold(names)
        numbers = {LESSON_TAG + key: number for key, number in lessons.items()}
        own = {name: {**self._held.pop(name, {}), **numbers} for name in names}
        return {name: {STATISTIC + key: float(x) for key, x in each.items()} for name, each in own.items()}

    @contextmanager
    def without_statistics(self, names: Collection[str]) -> Iterator[None]:
        """Drops what the environment records meanwhile, which is not from training."""
        self._hold(names)
        try:
            yield
        finally:
            self._env.statistics_for(names)

    def _hold(self, names: Collection[str]) -> None:
        """Takes the environment's statistics. A part of a reward waits for its own behaviour's record."""
        for name, own in self._env.statistics_for(names).items():
            for key, value in own.items():
                owner, plain = owner_of(key, self._announced)
                self._held.setdefault(owner or name, {})[plain] = value

    def has_news(self, behavior: BehaviorState) -> bool:
        return behavior.scored_best not in (None, self._announced[behavior.name])

    def write(self, behavior: BehaviorState, figures: Mapping[str, Any]) -> None:
        name = behavior.name
        record = {
            "behavior": name,
            "n_steps": behavior.steps,
            "n_opts": behavior.opts,
            "datetime": datetime.now().astimezone().isoformat(timespec="milliseconds"),
            **figures,
        }
        if "training_elo" in figures or "elo" in figures:  # an untrained model plays at random, which is 0
            standing = behavior.best_file.saved.standing if behavior.best_file.saved else {}
            earlier = self._ratings.get(name, standing.get("elo", 0.0) if "results" in standing else 0.0)
            record["elo"] = self._ratings[name] = figures.get("elo", earlier)
        best, announced = behavior.scored_best, self._announced[name]
        if best and best.score:
            is_new = not (announced and announced.score and announced.step == best.step)
            record.update(best_step=best.step, best_reward=best.score.mean, new_best=is_new)
            record |= {
                f"best_{key}": best.standing[key] for key in ("elo", "exploitability") if key in best.standing
            }
            if best.score.opponent:
                record["best_opponent"] = best.score.opponent
            self._announced[name] = best
        for recorder in self._files:
            try:
                recorder.write(record)
            except OSError as error:  # a lost record is no reason to lose the training
                if not self._has_warned:
                    log.warning("Could not write the run's metrics: %s.", error)
                self._has_warned = True
        for recorder in self._recorders:
            recorder.write(record)
