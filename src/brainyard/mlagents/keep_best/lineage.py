"""Which files in a folder of `mlagents-learn` belong to its present run.

Its `--force` deletes only event files, and only those of the behaviours that connect.
"""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from brainyard.mlagents.keep_best.curves import Curves
from brainyard.runs.folder import RunFolder

# Some file systems round times down to this.
_CLOCK_SLACK_SECONDS = 2.0


class Lineage:
    def __init__(self, folder: RunFolder, curves: Mapping[str, Curves]) -> None:
        self._curves = curves
        self._listed, self._ended_at = _last_ending(folder)
        newest_file = max(
            (file.started for each in curves.values() for file in each.files.values()), default=0.0
        )
        # The status file is written only at exit, so while a run goes on it is an earlier one's.
        self.has_ended = bool(self._listed) and newest_file <= self._ended_at
        self.behaviors = set(self._listed) if self.has_ended else self._living_behaviors()

    def owns(self, behavior: str, step: int, model: Path) -> bool:
        curves, written = self._curves[behavior], model.stat().st_mtime
        is_since_start = written + _CLOCK_SLACK_SECONDS * written.is_integer() >= curves.started
        if not self.has_ended:
            return is_since_start
        if (created := self._listed[behavior].get(step)) is not None:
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


def _last_ending(folder: RunFolder) -> tuple[dict[str, dict[int, float]], float]:
    """Each behaviour's checkpoints, with their times, when the trainer last exited, and when that was."""
    try:
        entries = {
            name: [*own["checkpoints"], *filter(None, [own.get("final_checkpoint")])]
            for name, own in _read_json(folder.status).items()
            if "checkpoints" in own
        }
        listed = {
            name: {int(entry["steps"]): float(entry.get("creation_time") or 0) for entry in own}
            for name, own in entries.items()
        }
        times = [time for own in listed.values() for time in own.values()]
        times.append(float(_read_json(folder.timers).get("metadata", {}).get("end_time_seconds", -1)) + 1)
        return listed, max(times) or folder.status.stat().st_mtime
    except (AttributeError, KeyError, OSError, TypeError, ValueError):
        return {}, 0.0


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, RecursionError, ValueError):  # absent, or being written
        return {}
