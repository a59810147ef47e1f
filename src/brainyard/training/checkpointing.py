"""When checkpoints are written, and the run's status files."""

import json
from collections.abc import Collection, Mapping
from contextlib import suppress

from brainyard import __version__
from brainyard.core.system.log import log
from brainyard.training.behavior import BehaviorState, RunContext

STATUS_FORMAT_VERSION = 1
# However slow the environment, a crash costs little more than this.
_MAX_SECONDS_BETWEEN_SAVES = 120.0


def _as_json(content: Mapping[str, object]) -> bytes:
    metadata = {"format_version": STATUS_FORMAT_VERSION, "brainyard_version": __version__}
    return json.dumps({**content, "metadata": metadata}, indent=2).encode()


class Checkpointer:
    """Saves the behaviours that were added. The run's interval holds for those with none of their own."""

    def __init__(self, context: RunContext) -> None:
        self._folder, self._timer, self._curriculum = context.folder, context.timer, context.curriculum
        self._interval, self._writes = context.config.checkpoint_interval, context.writes
        self._behaviors: list[BehaviorState] = []
        self._steps, self._seconds = 0, 0.0  # at the last save
        # Of a resumed run, whose behaviours may not all be back.
        self._earlier_status: dict[str, Mapping[str, object]] = {}

    def add(self, behavior: BehaviorState) -> None:
        self._behaviors.append(behavior)

    def begin(self, steps: int) -> None:
        self._steps = steps
        with suppress(OSError, TypeError, ValueError):
            self._earlier_status = dict(json.loads(self._folder.status.read_bytes()))

    def save_if_due(self, steps: int, *, has_learned: bool) -> None:
        is_time = has_learned and steps // self._interval > self._steps // self._interval
        due = [each for each in self._behaviors if each.checkpoint_is_due(is_time)]
        if due or (has_learned and self._timer.elapsed - self._seconds > _MAX_SECONDS_BETWEEN_SAVES):
            if failure := self._save(due):
                log.warning("%s Trying again at the next checkpoint.", failure)
            self._steps, self._seconds = steps if is_time else self._steps, self._timer.elapsed

    def finish(self) -> list[str]:
        """Save everything, however the run ended. Gives what could not be saved."""
        for behavior in self._behaviors:
            behavior.best_file.flush()
        failures = [self._save(self._behaviors)]
        for behavior in self._behaviors:
            behavior.best_file.finish()
        self._writes.finish()
        failures += [behavior.best_file.failure for behavior in self._behaviors]
        return [failure for failure in failures if failure]

    def save_progress(self) -> None:
        """Saves what a page shows between checkpoints, and what had to wait for another program."""
        with suppress(OSError), self._timer["saving"]:  # the next checkpoint reports a disk that fails
            self._save_timers()
            for behavior in self._behaviors:
                behavior.save_latest_model()
            self._writes.retry()

    def save_status_if_stale(self) -> None:
        """Saves which checkpoint each best model has, in case the model's own file is lost."""
        if any(each.is_status_stale for each in self._behaviors):
            with suppress(OSError):  # the next checkpoint reports a disk that fails
                self._save_status()

    def _save_status(self) -> None:
        status = self._earlier_status | {each.name: each.status() for each in self._behaviors}
        status |= {
            name: {**status.get(name, {}), "lesson_num": n} for name, n in self._curriculum.lessons.items()
        }
        self._writes.write(self._folder.status, _as_json(status))
        for behavior in self._behaviors:
            behavior.is_status_stale = False

    def _save_timers(self) -> None:
        self._writes.write(self._folder.timers, _as_json({"name": "root", **self._timer.to_dict()}))

    def _save(self, lasting: Collection[BehaviorState]) -> str | None:
        for behavior in self._behaviors:
            if not behavior.has_scored_best and behavior.opts:
                behavior.keep_latest_as_best()
        try:
            with self._timer["saving"]:
                for behavior in self._behaviors:
                    behavior.save(is_lasting=behavior in lasting)
            self._save_status()
            self._save_timers()
        except OSError as error:
            return f"Could not save a checkpoint: {str(error).rstrip('.')}."
        return None
