"""When checkpoints are written, and the run's status files."""

import json
import logging
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from brainyard import __version__
from brainyard.core.system.files import write_atomically
from brainyard.core.system.timers import Timer
from brainyard.runs.folder import RunFolder
from brainyard.training.behavior import BehaviorState
from brainyard.training.curriculum import Curriculum

log = logging.getLogger("brainyard")

STATUS_FORMAT_VERSION = 1
# However slow the environment, a crash costs little more than this.
_MAX_SECONDS_BETWEEN_SAVES = 120.0


def _write_json(path: Path, content: Mapping[str, Any]) -> None:
    metadata = {"format_version": STATUS_FORMAT_VERSION, "brainyard_version": __version__}
    write_atomically(path, json.dumps({**content, "metadata": metadata}, indent=2).encode())


class Saver:
    """`interval` counts the run's steps, for the behaviours that have no interval of their own."""

    def __init__(
        self,
        folder: RunFolder,
        trainees: Mapping[str, BehaviorState],
        interval: int,
        steps: int,
        clock: Timer,
        course: Curriculum,
    ) -> None:
        self._folder, self._trainees, self._interval, self._clock = folder, trainees, interval, clock
        self._steps, self._seconds, self._course = steps, 0.0, course
        self._earlier_status: dict[str, Any] = {}  # of a resumed run, whose behaviours may not all be back
        with suppress(OSError, TypeError, ValueError):
            self._earlier_status = dict(json.loads(folder.status.read_bytes()))

    def save_if_due(self, steps: int, *, has_learned: bool) -> None:
        is_time = has_learned and steps // self._interval > self._steps // self._interval
        due = [each for each in self._trainees.values() if each.checkpoint_is_due(is_time)]
        if due or (has_learned and self._clock.elapsed - self._seconds > _MAX_SECONDS_BETWEEN_SAVES):
            if failure := self._save(due):
                log.warning("%s Trying again at the next checkpoint.", failure)
            self._steps, self._seconds = steps if is_time else self._steps, self._clock.elapsed

    def finish(self) -> list[str]:
        """Save everything, however the run ended. Gives what could not be saved."""
        for trainee in self._trainees.values():
            trainee.keeper.flush()
        failures = [self._save(self._trainees.values())]
        failures += [trainee.keeper.failure for trainee in self._trainees.values()]
        return [failure for failure in failures if failure]

    def save_progress(self) -> None:
        """What a page shows between checkpoints: the timers and the latest models."""
        with suppress(OSError), self._clock["saving"]:  # the next checkpoint reports a disk that fails
            self._save_timers()
            for trainee in self._trainees.values():
                trainee.save_latest_model()

    def note_titles(self) -> None:
        """The status names each best model's checkpoint, in case the model's own file is lost."""
        if any(each.is_status_stale for each in self._trainees.values()):
            with suppress(OSError):  # the next checkpoint reports a disk that fails
                self._save_status()

    def _save_status(self) -> None:
        status = self._earlier_status | {name: each.status() for name, each in self._trainees.items()}
        status |= {
            name: {**status.get(name, {}), "lesson_num": n} for name, n in self._course.lessons.items()
        }
        _write_json(self._folder.status, status)
        for trainee in self._trainees.values():
            trainee.is_status_stale = False

    def _save_timers(self) -> None:
        _write_json(self._folder.timers, {"name": "root", **self._clock.to_dict()})

    def _save(self, numbered: Collection[BehaviorState]) -> str | None:
        for trainee in self._trainees.values():
            if not trainee.has_title and trainee.opts:
                trainee.keep_stand_in()
        try:
            with self._clock["saving"]:
                for trainee in self._trainees.values():
                    trainee.save(is_lasting=trainee in numbered)
            self._save_status()
            self._save_timers()
        except OSError as error:
            return f"Could not save a checkpoint: {error}."
        return None
