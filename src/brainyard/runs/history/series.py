"""A run's curves, from its records or from ML-Agents' events."""

import json
import math
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from brainyard.core.errors import WRONG_SHAPE
from brainyard.runs.history.curves import Curve
from brainyard.runs.history.events import events_in, last_scalars_offset
from brainyard.runs.history.lineage import EventFiles
from brainyard.runs.records import LESSON_TAG, STATISTIC, Record, key_of

BEST = "best"  # each best model's score, at its own step
EVALUATION = "mean_cum_eval_reward"
LESSON = STATISTIC + LESSON_TAG
_LAST_RECORDS_BYTES = 2**14
_MAX_LINE_BYTES = 2**20
_LISTED = ("behavior", "n_steps", "best_step", "best_reward", "best_elo")
_NOT_CURVES = {*_LISTED, "format_version", "n_opts", "n_episodes", "eval_step"}


class Series:
    """One behaviour's curves, by the keys of records."""

    def __init__(self) -> None:
        self.curves: dict[str, Curve] = defaultdict(Curve)
        self.steps = 0
        self.changed_at = 0  # the step from which the game is today's
        self.best_key = "mean_reward"  # of the curve in whose units the best model's score is
        self.against: tuple[str, float] | None = None  # the best model's opponent, and its reward there
        self._not_finite_at: dict[str, int] = {}

    def add(self, key: str, step: int, value: float) -> None:
        if math.isfinite(value):
            self.curves[key].add(step, value)
        else:
            self._not_finite_at[key] = step

    def add_best(self, key: str, step: int, score: float) -> None:
        if key != self.best_key:
            self.curves.pop(BEST, None)
        self.best_key = key
        self.add(BEST, step, score)

    def add_record(self, record: Record) -> None:
        self.steps = step = int(record["n_steps"])
        evaluated_at = int(record.get("eval_step", step))
        if record.get("game_changed"):
            self.changed_at = step
        # Between evaluations, self-play's records repeat the last rating, or have 0 before the first.
        has_rating = "eval_step" in record or "training_elo" not in record
        for key, value in record.items():
            if type(value) in (int, float) and key not in _NOT_CURVES and (has_rating or key != "elo"):
                self.add(key, evaluated_at if "eval_" in key or key == "elo" else step, value)
        if "best_step" in record:
            key, score = ("elo", "best_elo") if "best_elo" in record else ("mean_reward", "best_reward")
            self.add_best(key, int(record["best_step"]), record[score])
            if "best_opponent" in record:
                self.against = str(record["best_opponent"]), float(record["best_reward"])

    @property
    def best(self) -> tuple[int, float] | None:
        """The step and score of the best model."""
        return curve[-1] if (curve := self.curves.get(BEST)) else None

    @property
    def has_rivals(self) -> bool:
        return "elo" in self.curves or "training_elo" in self.curves

    def values(self, key: str, since: int = 0) -> NDArray[np.float64]:
        """A curve's values from a step on; of a long one, an even sample."""
        return self.curves.get(key, Curve()).sample(since)

    def last(self, key: str) -> float | None:
        return curve.values[-1] if (curve := self.curves.get(key)) else None

    def ends_not_finite(self, key: str) -> bool:
        step, curve = self._not_finite_at.get(key), self.curves.get(key)
        return step is not None and (not curve or curve.steps[-1] < step)

    def lesson_changes(self) -> list[int]:
        lessons = (curve for key, curve in self.curves.items() if key.startswith(LESSON))
        return sorted({step for curve in lessons for step in curve.changes()})


class History:
    """The curves of all of a run's behaviours, read from its files as they grow.

    A read says whether it got to the end before its `deadline`, a `time.monotonic()`. With `only_ends` it
    reads just enough of a file's end to list a run.
    """

    def __init__(self, *, only_ends: bool = False) -> None:
        self.behaviors: dict[str, Series] = defaultdict(Series)
        self.event_files: dict[str, EventFiles] = defaultdict(EventFiles)
        self._only_ends = only_ends
        self._records_offset = 0

    @property
    def bytes_read(self) -> int:
        files = (file for each in self.event_files.values() for file in each.files.values())
        return self._records_offset + sum(file.offset for file in files)

    def read_records(self, path: Path, deadline: float = math.inf) -> bool:
        with suppress(OSError), path.open("rb") as file:
            if self._only_ends:  # a line that this cuts is not JSON, and is skipped
                self._records_offset = max(self._records_offset, file.seek(0, 2) - _LAST_RECORDS_BYTES)
            file.seek(self._records_offset)
            while line := file.readline(_MAX_LINE_BYTES):
                if not line.endswith(b"\n") and len(line) < _MAX_LINE_BYTES:
                    break  # it is being written
                self._records_offset += len(line)
                with suppress(*WRONG_SHAPE):
                    record = json.loads(line)
                    if self._only_ends:
                        record = {key: record[key] for key in _LISTED if key in record}
                    self.behaviors[str(record["behavior"])].add_record(record)
                if time.monotonic() > deadline:
                    return False
        return True

    def read_events(self, path: Path, deadline: float = math.inf) -> bool:
        series, place = self.behaviors[path.parent.name], self.event_files[path.parent.name].of(path)
        with suppress(OSError), path.open("rb") as file:
            start = last_scalars_offset(file, place.offset) if self._only_ends else place.offset
            for event, offset in events_in(file, start):
                place.offset = place.offset or start
                place.move_past(event, offset)
                for value in event.summary.values:
                    if value.HasField("scalar"):
                        series.steps = event.step
                        series.add(key_of(value.tag), event.step, value.scalar)
                if time.monotonic() > deadline:
                    return False
        return True
