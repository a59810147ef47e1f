"""Building a run's records, and handing them to its recorders."""

import logging
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from brainyard.brains.model_info import ModelInfo
from brainyard.runs.folder import RunFolder
from brainyard.runs.recorders import JsonLinesRecorder, Recorder
from brainyard.runs.tensorboard import TensorBoardRecorder
from brainyard.training.trainee import Trainee

log = logging.getLogger("brainyard")


class RunLog:
    def __init__(self, folder: RunFolder, recorders: Sequence[Recorder]) -> None:
        self._files: list[Recorder] = [JsonLinesRecorder(folder.metrics), TensorBoardRecorder(folder.path)]
        self._recorders = recorders
        self._announced: dict[str, ModelInfo | None] = {}
        self._speed_marks: dict[str, tuple[int, float]] = {}
        self._has_warned = False

    def enrol(self, trainee: Trainee, training_seconds: float) -> None:
        self._announced[trainee.name] = trainee.keeper.saved
        self._speed_marks[trainee.name] = trainee.steps, training_seconds

    def speed(self, trainee: Trainee, training_seconds: float) -> float:
        """Steps per second of training alone, since the behaviour's previous record."""
        steps, seconds = self._speed_marks[trainee.name]
        self._speed_marks[trainee.name] = trainee.steps, training_seconds
        return (trainee.steps - steps) / max(training_seconds - seconds, 1e-9)

    def write(self, trainee: Trainee, figures: Mapping[str, Any]) -> None:
        record = {
            "behavior": trainee.name,
            "n_steps": trainee.steps,
            "n_opts": trainee.opts,
            "datetime": datetime.now().astimezone().isoformat(timespec="milliseconds"),
            **figures,
        }
        best, announced = trainee.keeper.saved, self._announced[trainee.name]
        if best and best.score:
            is_new = not (announced and announced.score and announced.step == best.step)
            record.update(best_step=best.step, best_reward=best.score.mean, new_best=is_new)
            if "elo" in best.standing:
                record["best_elo"] = best.standing["elo"]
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
