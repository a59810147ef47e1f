"""Which files in a folder of `mlagents-learn` belong to its present run.

Its `--force` deletes only event files, and only those of the behaviours that connect.
"""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from brainyard.core.errors import WRONG_SHAPE, JsonObject
from brainyard.runs.folder import RunFolder, start_time

# Some file systems round times down to this.
_CLOCK_SLACK_SECONDS = 2.0
ReadJson = Callable[[Path], JsonObject]


@dataclass
class EventFile:
    """How far an event file has been read, and the times of its first and last event."""

    started: float
    last_written: float
    offset: int = 0

    def move_past(self, event: Any, offset: int) -> None:
        if not self.offset:
            self.started = event.wall_time
        self.offset, self.last_written = offset, event.wall_time


@dataclass
class EventFiles:
    """One behaviour's event files, by name."""

    files: dict[str, EventFile] = field(default_factory=dict)

    def of(self, path: Path) -> EventFile:
        return self.files.setdefault(path.name, EventFile(start_time(path), start_time(path)))

    @property
    def started(self) -> float:
        return min((file.started for file in self.files.values()), default=math.inf)

    @property
    def last_written(self) -> float:
        return max((file.last_written for file in self.files.values()), default=-math.inf)

    @property
    def writers(self) -> set[str]:
        """The host and process of each file, from its name."""
        return {name.split(".", 4)[-1].rpartition(".")[0] for name in self.files}


def _read_json(path: Path) -> JsonObject:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, *WRONG_SHAPE):  # absent, or being written
        return {}


class Lineage:
    """Tells the behaviours and models of the present run from those that earlier runs left behind."""

    def __init__(
        self, folder: RunFolder, curves: Mapping[str, EventFiles], read: ReadJson = _read_json
    ) -> None:
        self._curves = curves
        self._listed, self._ended_at = _last_ending(folder, read)
        starts = (file.started for each in curves.values() for file in each.files.values())
        # The status file is written only at exit, so while a run goes on it is an earlier one's.
        self.has_ended = bool(self._listed) and max(starts, default=0.0) <= self._ended_at
        self.behaviors = set(self._listed) if self.has_ended else self._living_behaviors()

    @property
    def has_old_files(self) -> bool:
        """Whether the files that are written at exit, such as the config, are those of a replaced run."""
        starts = (each.started for name, each in self._curves.items() if name in self.behaviors)
        return bool(self._listed) and self._ended_at < min(starts, default=0.0)

    def last_step(self, behavior: str) -> int:
        """The step of its last checkpoint, when the trainer last exited."""
        return max(self._listed.get(behavior, ()), default=0)

    def is_since_start(self, behavior: str, model: Path) -> bool:
        written = model.stat().st_mtime
        return written + _CLOCK_SLACK_SECONDS * written.is_integer() >= self._curves[behavior].started

    def owns(self, behavior: str, step: int, model: Path) -> bool:
        curves, written = self._curves[behavior], model.stat().st_mtime
        is_since_start = self.is_since_start(behavior, model)
        if not self.has_ended:
            return is_since_start
        if (created := self._listed.get(behavior, {}).get(step)) is not None:
            # After --force, a kill and --resume, the status file lists the replaced run's too.
            return not 0 < created < curves.started < math.inf
        # A trainer that was killed before a resume has listed nothing.
        return is_since_start and written < max(file.started for file in curves.files.values())

    def _living_behaviors(self) -> set[str]:
        """Those that wrote since the most recently active one began, or in the same process as it."""
        curves = {name: each for name, each in self._curves.items() if each.files}
        if not curves:
            return set()
        lead = max(curves, key=lambda name: curves[name].last_written)
        started, writers = curves[lead].started, curves[lead].writers
        # A process number can come again, as in a container. A run that has ended since settles that.
        replaced_at = self._ended_at if lead in self._listed and self._ended_at < started else 0.0
        return {
            name
            for name, each in curves.items()
            if each.last_written >= started or (each.writers & writers and each.last_written > replaced_at)
        }


def _last_ending(folder: RunFolder, read: ReadJson) -> tuple[dict[str, dict[int, float]], float]:
    """Each behaviour's checkpoints, with their times, when the trainer last exited, and when that was."""
    try:
        entries = {
            name: [*own["checkpoints"], *filter(None, [own.get("final_checkpoint")])]
            for name, own in read(folder.status).items()
            if "checkpoints" in own
        }
        listed = {
            name: {int(entry["steps"]): float(entry.get("creation_time") or 0) for entry in own}
            for name, own in entries.items()
        }
        times = [time for own in listed.values() for time in own.values()]
        times.append(float(read(folder.timers).get("metadata", {}).get("end_time_seconds", -1)) + 1)
        return listed, max(times) or folder.status.stat().st_mtime
    except (OSError, *WRONG_SHAPE):
        return {}, 0.0
