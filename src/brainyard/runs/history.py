"""A run's curves, from its records or from ML-Agents' events. Reading takes bounded time at any length."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from brainyard.core.errors import WRONG_SHAPE
from brainyard.runs.events import events_in, next_event_offset
from brainyard.runs.recorders import STATISTIC
from brainyard.runs.tensorboard import LESSON_TAG, TAGS

BEST = "best"  # each best model's score, at its own step
LESSON = STATISTIC + LESSON_TAG
MAX_POINTS = 1000
_WINDOWS = 1000
_RECORD_WINDOW_BYTES, _EVENT_WINDOW_BYTES = 8192, 3072
_MAX_LINE_BYTES = 2**20
_KEYS = {tag: key for key, tag in TAGS.items()}
_LISTED = ("behavior", "n_steps", "mean_reward", "elo", "best_step", "best_reward", "best_elo")
_NOT_CURVES = {
    "format_version",
    "n_steps",
    "n_opts",
    "n_episodes",
    "eval_step",
    "best_step",
    "best_reward",
    "best_elo",
}


class Series:
    """One behaviour's curves, by the keys of records. A long one is thinned evenly in steps."""

    def __init__(self) -> None:
        self.curves: dict[str, list[tuple[int, float]]] = defaultdict(list)
        self.steps = 0
        self.changed_at = 0  # the step from which the game is today's

    def add(self, key: str, step: int, value: float) -> None:
        if not math.isfinite(value):
            return
        curve = self.curves[key]
        while curve and curve[-1][0] >= step:  # a resume goes back to its checkpoint
            curve.pop()
        curve.append((step, value))
        if len(curve) > MAX_POINTS:
            first, width = curve[0][0], (step - curve[0][0]) / (MAX_POINTS // 2)
            curve[1:] = {(point[0] - first) // width: point for point in curve[1:]}.values()

    def add_record(self, record: Mapping[str, Any]) -> None:
        self.steps = step = int(record["n_steps"])
        if record.get("game_changed"):
            self.changed_at = step
        is_rating_old = "training_elo" in record and "eval_step" not in record and "elo" in self.curves
        for key, value in record.items():
            if (
                type(value) in (int, float)
                and key not in _NOT_CURVES
                and not (key == "elo" and is_rating_old)
            ):
                is_evaluated = "eval_" in key or key == "elo"
                self.add(key, int(record.get("eval_step", step)) if is_evaluated else step, value)
        if "best_step" in record:
            self.add(BEST, int(record["best_step"]), record.get("best_elo", record["best_reward"]))

    def values(self, key: str, since: int = 0) -> NDArray[np.float64]:
        return np.array([value for step, value in self.curves.get(key, ()) if step >= since], np.float64)

    def last(self, key: str) -> float | None:
        return curve[-1][1] if (curve := self.curves.get(key)) else None

    def lesson_changes(self) -> list[int]:
        lessons = (curve for key, curve in self.curves.items() if key.startswith(LESSON))
        return sorted({now[0] for each in lessons for then, now in pairwise(each) if now[1] != then[1]})


class History:
    """Each call reads what is new. Where that is a great deal, it reads evenly spaced windows of it.

    With `only_ends` it reads just the last window, and of that what is needed to list a run.
    """

    def __init__(self, *, only_ends: bool = False) -> None:
        self.behaviors: dict[str, Series] = defaultdict(Series)
        self._only_ends = only_ends
        self._offsets: dict[Path, int] = {}

    def read_records(self, path: Path) -> None:
        for file, start, end, is_jump in self._windows(path, _RECORD_WINDOW_BYTES):
            if is_jump:
                file.readline(_MAX_LINE_BYTES)
                start = file.tell()
            while start < end and (line := file.readline(_MAX_LINE_BYTES)):
                if not line.endswith(b"\n") and len(line) < _MAX_LINE_BYTES:
                    break  # it is being written
                start += len(line)
                with suppress(*WRONG_SHAPE):
                    record = json.loads(line)
                    if self._only_ends:
                        record = {key: record[key] for key in _LISTED if key in record}
                    self.behaviors[str(record["behavior"])].add_record(record)
            self._offsets[path] = start

    def read_events(self, path: Path) -> None:
        series = self.behaviors[path.parent.name]
        for file, start, end, is_jump in self._windows(path, _EVENT_WINDOW_BYTES):
            self._offsets[path] = start = next_event_offset(file, start) if is_jump else start
            for event, offset in events_in(file, start):
                self._offsets[path] = offset
                for value in event.summary.values:
                    if value.HasField("scalar"):
                        series.steps = event.step
                        series.add(_KEYS.get(value.tag) or STATISTIC + value.tag, event.step, value.scalar)
                if offset >= end:
                    break

    def _windows(self, path: Path, size: int) -> Iterator[tuple[BinaryIO, int, int, bool]]:
        """The file at each window's start, that start and its end, and whether anything was skipped."""
        with suppress(OSError), path.open("rb") as file:
            first, end = self._offsets.get(path, 0), file.seek(0, 2)
            windows = [(first, end)]
            if self._only_ends:
                windows = [(max(first, end - 2 * size), end)]
            elif end - first > _WINDOWS * size:
                starts = np.linspace(first, end - size, _WINDOWS).astype(int).tolist()
                windows = [(start, start + size // 4) for start in starts[:-1]] + [(starts[-1], end)]
            for start, stop in windows:
                start = max(start, done := self._offsets.get(path, 0))
                file.seek(start)
                yield file, start, stop, start > done
