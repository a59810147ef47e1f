"""Building a run's records, and handing them to its recorders."""

import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from brainyard.brains.model_info import ModelInfo
from brainyard.runs.folder import RunFolder
from brainyard.runs.recorders.basic import STATISTIC, JsonLinesRecorder, Recorder
from brainyard.runs.recorders.tensorboard import LESSON_TAG, TensorBoardRecorder
from brainyard.training.behavior import BehaviorState

log = logging.getLogger("brainyard")


Figures = dict[str, float]


def _taken(env: Any, names: Collection[str]) -> dict[str, Figures]:
    if hasattr(env, "statistics_for"):
        return {name: env.statistics_for(name) for name in names}
    return dict.fromkeys(names, env.statistics() if names and hasattr(env, "statistics") else {})


class RunLog:
    def __init__(self, folder: RunFolder, recorders: Sequence[Recorder]) -> None:
        self._files: list[Recorder] = [JsonLinesRecorder(folder.metrics), TensorBoardRecorder(folder.path)]
        self._recorders = recorders
        self._announced: dict[str, ModelInfo | None] = {}
        self._speed_marks: dict[str, tuple[int, float]] = {}
        self._held: dict[str, Figures] = {}
        self._ratings: dict[str, float] = {}
        self._has_warned = False

    def enrol(self, trainee: BehaviorState, training_seconds: float) -> None:
        self._announced[trainee.name] = trainee.keeper.saved
        self._speed_marks[trainee.name] = trainee.steps, training_seconds

    def speed(self, trainee: BehaviorState, training_seconds: float) -> float:
        """Steps per second of training alone, since the behaviour's previous record."""
        steps, seconds = self._speed_marks[trainee.name]
        self._speed_marks[trainee.name] = trainee.steps, training_seconds
        return (trainee.steps - steps) / max(training_seconds - seconds, 1e-9)

    def statistics(self, env: Any, names: Collection[str], lessons: Mapping[str, int]) -> dict[str, Figures]:
        """For each of these behaviours, what the environment has recorded since its last record."""
        fresh = _taken(env, names)
        numbers = {LESSON_TAG + key: number for key, number in lessons.items()}
        own = {name: {**self._held.pop(name, {}), **fresh[name], **numbers} for name in names}
        return {name: {STATISTIC + key: float(x) for key, x in each.items()} for name, each in own.items()}

    @contextmanager
    def without_statistics(self, env: Any, names: Collection[str]) -> Iterator[None]:
        """What the environment records meanwhile is not from training."""
        self._held = {name: {**self._held.get(name, {}), **own} for name, own in _taken(env, names).items()}
        try:
            yield
        finally:
            _taken(env, names)

    def has_news(self, trainee: BehaviorState) -> bool:
        best = trainee.keeper.saved
        return bool(
            best and best.score and not trainee.is_score_stale and best != self._announced[trainee.name]
        )

    def write(self, trainee: BehaviorState, figures: Mapping[str, Any]) -> None:
        record = {
            "behavior": trainee.name,
            "n_steps": trainee.steps,
            "n_opts": trainee.opts,
            "datetime": datetime.now().astimezone().isoformat(timespec="milliseconds"),
            **figures,
        }
        if "training_elo" in figures or "elo" in figures:  # an untrained model plays at random, which is 0
            standing = trainee.keeper.saved.standing if trainee.keeper.saved else {}
            earlier = self._ratings.get(
                trainee.name, standing.get("elo", 0.0) if "results" in standing else 0.0
            )
            record["elo"] = self._ratings[trainee.name] = figures.get("elo", earlier)
        best, announced = trainee.keeper.saved, self._announced[trainee.name]
        if best and best.score and not trainee.is_score_stale:
            is_new = not (announced and announced.score and announced.step == best.step)
            record.update(best_step=best.step, best_reward=best.score.mean, new_best=is_new)
            if "elo" in best.standing:
                record["best_elo"] = best.standing["elo"]
            if best.score.opponent:
                record["best_opponent"] = best.score.opponent
            self._announced[trainee.name] = best
        for recorder in self._files:
            try:
                recorder.write(record)
            except OSError as error:  # a lost record is no reason to lose the training
                if not self._has_warned:
                    log.warning("Could not write the run's metrics: %s.", error)
                self._has_warned = True
        for recorder in self._recorders:
            recorder.write(record)
