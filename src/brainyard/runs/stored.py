"""A run folder as a reader sees it: ours or ML-Agents', finished or still being written."""

import json
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from brainyard.core.errors import WRONG_SHAPE, InputError
from brainyard.core.files import read_bytes
from brainyard.runs.config_files import read_layer
from brainyard.runs.diagnosis import findings_in_curves, findings_in_time
from brainyard.runs.findings import Finding
from brainyard.runs.folder import EVENT_FILES, RunFolder, start_time
from brainyard.runs.history import BEST, History, Series

MODELS = ("first", "best", "latest")
_LIVE_SECONDS = 20.0
_MAX_JSON_BYTES = 2**24
_MAX_DEPTH = 3
# Timers by their names here and in ML-Agents.
_PARTS = {
    "environment": ("environment", "env_step", "waiting for workers"),
    "deciding": ("deciding", "compiled rollout", "TorchPolicy.evaluate"),
    "learning": ("learning", "trainer_advance"),
    "evaluating": ("evaluating",),
}


def find_runs(results: Path, depth: int = _MAX_DEPTH) -> Iterator[Path]:
    """The run folders at or below `results`. Links are not followed."""
    folder = RunFolder(results)
    if folder.logs.is_dir() or folder.configuration.is_file() or any(results.glob(f"*/{EVENT_FILES}")):
        yield results
    elif depth:
        with suppress(OSError):
            for path in sorted(results.iterdir()):
                if path.is_dir() and not path.is_symlink():
                    yield from find_runs(path, depth - 1)


class StoredRun:
    """It reads nothing outside its folder, wherever a link points. A damaged file counts as missing."""

    def __init__(self, path: Path, name: str | None = None, *, only_ends: bool = False) -> None:
        self.path = path.resolve()
        self.name, self.folder = name or self.path.name, RunFolder(self.path)
        self.is_ours, self.written = False, 0.0
        self._only_ends, self._history = only_ends, History()
        self._sizes: dict[Path, int] = {}
        self._identity: object = None
        self._config: tuple[float, dict[str, Any]] = (0.0, {})

    @property
    def behaviors(self) -> Mapping[str, Series]:
        """Before the first record, those that have a checkpoint."""
        return self._history.behaviors or {name: Series() for name in self.folder.stored_behaviors()}

    @property
    def is_live(self) -> bool:
        # Both trainers write this file last, when they exit.
        ended = self._written(self.folder.report if self.is_ours else self.folder.timers)
        return time.time() - self.written < _LIVE_SECONDS and ended < self.written

    def stamp(self) -> str:
        """It changes whenever anything that is shown does. Call `refresh` first."""
        files = (self.folder.timers, self.folder.diagnosis, self.folder.configuration, self.folder.kept)
        return f"{self.written}/{sum(self._sizes.values())}/{self.is_live}/{max(map(self._written, files))}"

    def owns(self, path: Path) -> bool:
        return os.path.isfile(path) and Path(os.path.realpath(path)).is_relative_to(self.path)  # noqa: PTH113

    def refresh(self) -> "StoredRun":
        events = sorted(filter(self.owns, self.path.glob(f"*/{EVENT_FILES}")), key=start_time)
        self.is_ours = self.owns(self.folder.metrics)
        sizes = {}
        for path in [self.folder.metrics] if self.is_ours else events:
            with suppress(OSError):
                stat = path.stat()
                sizes[path], self.written = stat.st_size, max(self.written, stat.st_mtime)
        identity = events[:1], self.is_ours  # --force begins a run with new event files
        if identity != self._identity or any(sizes.get(path, 0) < size for path, size in self._sizes.items()):
            self._history, self._sizes, self._identity = History(only_ends=self._only_ends), {}, identity
        for path, size in sizes.items():
            if size != self._sizes.get(path):
                (self._history.read_records if self.is_ours else self._history.read_events)(path)
        self._sizes = sizes
        for name, kept in () if self.is_ours else self._json(self.folder.kept, "behaviors").items():
            with suppress(*WRONG_SHAPE):
                self._history.behaviors[name].curves[BEST] = [(int(kept["best"]), float(kept["score"]))]
        return self

    def model(self, behavior: str, which: str) -> Path | None:
        if behavior not in self.behaviors or which not in MODELS:
            return None
        folder = self.folder if self.is_ours or not self._sizes else RunFolder(self.path, verbatim=True)
        path = {"first": folder.first_model, "best": folder.best_model, "latest": folder.latest_model}[which](
            behavior
        )
        if which != "best" and not path.exists() and (steps := folder.model_steps(behavior)):
            path = folder.checkpoint(behavior, steps[0 if which == "first" else -1], ".onnx")
        return path if self.owns(path) else None

    def config(self) -> dict[str, Any]:
        if (written := self._written(self.folder.configuration)) != self._config[0]:
            self._config = written, {}
            with suppress(InputError):
                self._config = written, read_layer(self.folder.configuration).values if written else {}
        return self._config[1]

    def seconds(self) -> dict[str, float]:
        """Where the time went, since the run last started or resumed."""
        totals: dict[str, float] = {}
        with suppress(*WRONG_SHAPE):
            _add_timers(self._json(self.folder.timers), totals)
        seconds = {part: sum(totals.get(name, 0.0) for name in names) for part, names in _PARTS.items()}
        if "env_step" in totals:  # which holds ML-Agents' deciding
            seconds["environment"] -= seconds["deciding"]
        return {part: value for part, value in seconds.items() if 0 < value < float("inf")}

    def findings(self) -> list[Finding]:
        findings, stored = [], self._json(self.folder.diagnosis)
        with suppress(TypeError):
            findings = [Finding(**each) for each in stored.get("findings", ())]
        goal = stored["goal"] if isinstance(stored.get("goal"), int | float) else None
        for name, series in self.behaviors.items():
            findings += findings_in_curves(name, series, goal)
        return [*findings, *findings_in_time(self.seconds())]

    def summary(self) -> dict[str, Any]:
        behaviors = {
            name: {
                "steps": series.steps,
                "best": best[-1] if (best := series.curves.get(BEST)) else None,
                "reward": series.last("mean_reward"),
                "is_rated": "elo" in series.curves or "mean_reward" not in series.curves,
            }
            for name, series in self.behaviors.items()
        }
        trainer = "Brainyard" if self.is_ours or not self._sizes else "ML-Agents"
        return {
            "name": self.name,
            "trainer": trainer,
            "is_live": self.is_live,
            "written": self.written,
            "behaviors": behaviors,
        }

    def details(self) -> dict[str, Any]:
        details = self.summary()
        for name, series in self.behaviors.items():
            details["behaviors"][name] |= {
                "curves": {key: _columns(curve) for key, curve in series.curves.items() if curve},
                "lessons": series.lesson_changes(),
                "models": [which for which in MODELS if self.model(name, which)],
            }
        findings = [*map(asdict, self.findings())]
        return details | {"config": _flat(self.config()), "seconds": self.seconds(), "findings": findings}

    def _written(self, path: Path) -> float:
        with suppress(OSError):
            return path.stat().st_mtime if self.owns(path) else 0.0
        return 0.0

    def _json(self, path: Path, key: str | None = None) -> dict[str, Any]:
        with suppress(InputError, *WRONG_SHAPE):
            data = json.loads(read_bytes(path, "file", _MAX_JSON_BYTES)) if self.owns(path) else {}
            return dict(data[key] if key else data)
        return {}


def _add_timers(timer: Mapping[str, Any], totals: dict[str, float]) -> None:
    for name, child in timer.get("children", {}).items():
        totals[name] = totals.get(name, 0.0) + float(child["total"])
        _add_timers(child, totals)


def _columns(curve: list[tuple[int, float]]) -> tuple[list[int], list[float]]:
    return [step for step, _ in curve], [float(f"{value:.6g}") for _, value in curve]


def _flat(values: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    """As `--set` would name and spell them."""
    flat: dict[str, str] = {}
    for key, value in values.items():
        if isinstance(value, dict):
            flat |= _flat(value, f"{prefix}{key}.")
        elif value is not None:
            flat[f"{prefix}{key}"] = value if isinstance(value, str) else json.dumps(value)
    return flat
