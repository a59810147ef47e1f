"""A run folder as a reader sees it: ours or ML-Agents', finished or still being written."""

import json
import math
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from brainyard.core.errors import WRONG_SHAPE, InputError, JsonObject
from brainyard.core.system.files import read_bytes
from brainyard.engines import engine_of
from brainyard.runs import yaml_text
from brainyard.runs.discovery import event_files
from brainyard.runs.endings import LIVE_SECONDS, RUNNING, Ending
from brainyard.runs.evaluations import evaluation_view, evaluations_in
from brainyard.runs.findings import Finding
from brainyard.runs.folder import RunFolder, oldest_first, start_time
from brainyard.runs.history.lineage import Lineage
from brainyard.runs.history.series import BEST, History, Series
from brainyard.runs.origin import origin_in_words
from brainyard.runs.records import STATISTIC, TAGS, key_of

MODELS = ("first", "best", "latest")
_MAX_JSON_BYTES = 2**24
_MUST_BE_FINITE = ("policy_loss", "value_loss", "entropy", "mean_reward")
_KEEP_BEST_TAGS = ("elo", "mean_group_reward")  # what its automatic rule looks for, in this order
# Timers by their names here and in ML-Agents.
_PARTS = {
    "environment": ("environment", "env_step", "waiting for workers"),
    "deciding": ("deciding", "compiled rollout", "TorchPolicy.evaluate"),
    "learning": ("learning", "trainer_advance"),
    "evaluating": ("evaluating",),
}


class StoredRun:
    """Reads one run's curves, config, ending and models. Call `refresh` first, and again for what is new.

    It reads nothing outside its folder, wherever a link points. A damaged file counts as missing.
    `written` is when it last showed a sign of life. `birth` changes when the run is replaced by another.
    """

    def __init__(self, path: Path, name: str | None = None, *, only_ends: bool = False) -> None:
        self.path = path.resolve()
        self.name, self.folder = name or self.path.name, RunFolder(self.path)
        self.written, self.birth = 0.0, ""
        self._only_ends, self._history = only_ends, History()
        self._sizes: dict[Path, int] = {}
        self._unread: list[Path] = []
        self._lineage: Lineage | None = None  # of a run that is not ours
        self._config: tuple[float, JsonObject] = (0.0, {})
        self._parsed: dict[Path, tuple[object, JsonObject]] = {}

    def refresh(self, deadline: float = math.inf) -> "StoredRun":
        """Reads what is new. What is left at the `deadline`, a `time.monotonic()`, is for the next call."""
        folder = self.folder
        events = oldest_first(filter(self.owns, event_files(self.path)))
        has_records = self.owns(folder.metrics)
        sources = [folder.metrics] if has_records else events
        stats = {path: stat for path in sources if (stat := _stat(path))}
        sizes, birth = {path: stat.st_size for path, stat in stats.items()}, events[0].name if events else ""
        # --force begins a run with new event files.
        if birth != self.birth or any(sizes.get(path, 0) < size for path, size in self._sizes.items()):
            self._sizes = {}
        if not self._sizes:
            self._history = History(only_ends=self._only_ends)
        self._unread = [
            path for path in sizes if sizes[path] != self._sizes.get(path) or path in self._unread
        ]
        self._sizes, self.birth = sizes, birth
        read = self._history.read_records if has_records else self._history.read_events
        while self._unread and read(self._unread[0], deadline):
            del self._unread[0]
        self.written = max([self._written(folder.ending), *(stat.st_mtime for stat in stats.values())])
        if not self.written and (stat := _stat(folder.logs)):  # both trainers make it as they start
            self.written = stat.st_mtime
        is_ours = has_records or not events
        self._lineage = None if is_ours else Lineage(folder, self._history.event_files, self._json)
        if not is_ours:
            self._take_kept()
        return self

    @property
    def share_read(self) -> float | None:
        """How far `refresh` has got, or None if to the end."""
        return self._history.bytes_read / max(1, sum(self._sizes.values())) if self._unread else None

    @property
    def trainer(self) -> str:
        if not self._lineage:
            return "Brainyard"
        keys = (key for series in self._history.behaviors.values() for key in series.curves)
        is_known = self.folder.logs.is_dir() or not all(key.startswith(STATISTIC) for key in keys)
        return "ML-Agents" if is_known else "TensorBoard"

    @property
    def behaviors(self) -> Mapping[str, Series]:
        """Each behaviour's curves. Before the first record, those with a checkpoint have empty ones."""
        found = self._history.behaviors or {name: Series() for name in self.folder.stored_behaviors()}
        if self._lineage and self.trainer == "ML-Agents":  # not those of a run that this one replaced
            return {name: each for name, each in found.items() if name in self._lineage.behaviors} or found
        return found

    @property
    def started(self) -> float:
        """When it last started or resumed."""
        if self._lineage:
            return max(map(start_time, self._sizes))
        return self._written(self.folder.configuration)

    @property
    def is_live(self) -> bool:
        return time.time() - self.written < LIVE_SECONDS and not self._has_exited()

    @property
    def has_ended(self) -> bool:
        """Whether it is over. ML-Agents' summaries can be minutes apart, so there silence says nothing."""
        return self._lineage.has_ended if self._lineage else not self.is_live

    def failure(self) -> Ending | None:
        """The ending, if it was a bad one. This is far quicker than `ending`."""
        if ending := self._stated_ending():
            return ending if ending.is_failure else None
        for name, series in self.behaviors.items():
            for key in filter(series.ends_not_finite, _MUST_BE_FINITE):
                return Ending("error", f"{name}'s last '{TAGS[key]}' is NaN or infinite.")
        return None

    def ending(self) -> Ending | None:
        """How it ended. None while it goes on, and where its trainer is not known."""
        if ending := self._stated_ending() or self.failure():
            return ending
        if self.is_live or self.trainer == "TensorBoard":
            return None
        if self._is_at_limit():
            return Ending("limit")
        return Ending("early" if self._has_exited() else "unknown")

    def stamp(self) -> str:
        """A text that changes whenever anything that is shown of the run does."""
        folder = self.folder
        files = (
            folder.timers,
            folder.status,
            folder.diagnosis,
            folder.configuration,
            folder.kept,
            *(x.summary for x in evaluations_in(folder.evaluations)),
        )
        return f"{self.written}/{sum(self._sizes.values())}/{self.is_live}/{max(map(self._written, files))}"

    def owns(self, path: Path) -> bool:
        """Whether this is a file that really lies in the folder."""
        return os.path.isfile(path) and Path(os.path.realpath(path)).is_relative_to(self.path)  # noqa: PTH113

    def model(self, behavior: str, which: str) -> Path | None:
        """The file of a behaviour's first, best or latest model, if it has one."""
        if behavior not in self.behaviors or which not in MODELS:
            return None
        folder = RunFolder(self.path, verbatim=bool(self._lineage))
        try:
            if which == "best":
                return self._best_model(folder, behavior)
            return self._model_at_end(folder, behavior, is_first=which == "first")
        except FileNotFoundError:  # it was pruned just now
            return self.model(behavior, which)

    def config(self) -> JsonObject:
        if self._lineage and self._lineage.has_old_files:
            return {}
        if (written := self._written(self.folder.configuration)) != self._config[0]:
            self._config = written, {}
            with suppress(InputError):
                self._config = written, yaml_text.read_stored(self.folder.configuration) if written else {}
        return self._config[1]

    def settings(self) -> dict[str, str]:
        """The config, as `--set` would name and spell it."""
        return _flat(self.config())

    def origin(self) -> dict[str, str]:
        """What it was made with, as far as it says."""
        return origin_in_words({} if self._lineage else self._json(self.folder.origin))

    def evaluations(self, *, with_details: bool = False) -> list[dict[str, object]]:
        """What `eval` has kept, newest first. `with_details` gives only each behaviour's newest."""
        views = [
            evaluation_view(x, self._json, with_details=with_details)
            for x in evaluations_in(self.folder.evaluations)
        ]
        whole = [each for each in views if each]
        return (
            list({str(each.get("behavior")): each for each in reversed(whole)}.values())
            if with_details
            else whole
        )

    def seconds(self) -> dict[str, float]:
        """Where the time went, since the run last started or resumed."""
        totals: dict[str, float] = {}
        with suppress(*WRONG_SHAPE):
            if not (self._lineage and self._lineage.has_old_files):
                _add_timers(self._json(self.folder.timers), totals)
        seconds = {part: sum(totals.get(name, 0.0) for name in names) for part, names in _PARTS.items()}
        if "env_step" in totals:  # which holds ML-Agents' deciding
            seconds["environment"] -= seconds["deciding"]
        return {part: value for part, value in seconds.items() if 0 < value < float("inf")}

    def stored_findings(self) -> tuple[list[Finding], float | None]:
        """What the trainer found in the run's steps, and the reward at which the task is solved."""
        findings, stored = [], self._json(self.folder.diagnosis)
        with suppress(TypeError):
            findings = [Finding(**each) for each in stored.get("findings", ())]
        return findings, stored["goal"] if isinstance(stored.get("goal"), int | float) else None

    @property
    def is_in_engine(self) -> bool:
        """Whether it trains a game in an engine, as every run of `mlagents-learn` or `learn` does."""
        return bool(
            engine_of(str(self.config().get("target"))) or "env_settings" in self.config() or self._lineage
        )

    def _best_model(self, folder: RunFolder, behavior: str) -> Path | None:
        if not self.owns(path := folder.best_model(behavior)):
            return None
        # ML-Agents' --force leaves the models of the run that it replaces.
        if self._lineage and self.owns(folder.kept):
            return path if self.behaviors[behavior].best else None
        return path if not self._lineage or self._lineage.is_since_start(behavior, path) else None

    def _model_at_end(self, folder: RunFolder, behavior: str, *, is_first: bool) -> Path | None:
        """The first or the latest model, or else that of the checkpoint nearest to it."""
        lineage, path = self._lineage, (folder.first_model if is_first else folder.latest_model)(behavior)
        by_step = {step: folder.checkpoint(behavior, step, ".onnx") for step in folder.model_steps(behavior)}
        numbered = [
            model
            for step, model in by_step.items()
            if self.owns(model) and (not lineage or lineage.owns(behavior, step, model))
        ]
        is_usable = self.owns(path)
        if is_usable and lineage and not lineage.has_ended:  # ML-Agents writes its latest model only at exit
            is_usable = not numbered and lineage.is_since_start(behavior, path)
        return path if is_usable else numbered[0 if is_first else -1] if numbered else None

    def _stated_ending(self) -> Ending | None:
        stated = {} if self._lineage else self._json(self.folder.ending)
        if "reason" not in stated:
            return None
        if stated["reason"] == RUNNING:
            return None if self.is_live else Ending("killed")
        return Ending(str(stated["reason"]), str(stated.get("message", "")))

    def _has_exited(self) -> bool:
        if self._lineage:
            return self._lineage.has_ended
        if reason := self._json(self.folder.ending).get("reason"):
            return bool(reason != RUNNING)
        return self._written(self.folder.report) >= self.written  # the last file of a run of format version 1

    def _is_at_limit(self) -> bool:
        if not (lineage := self._lineage):
            return any(series.last("progress") == 1 for series in self.behaviors.values())
        with suppress(*WRONG_SHAPE):
            limits = {name: self.config()["behaviors"][name]["max_steps"] for name in self.behaviors}
            return lineage.has_ended and all(lineage.last_step(x) >= float(limits[x]) for x in limits)
        return False

    def _take_kept(self) -> None:
        """Takes the best model's score from what `keep-best` chose, if that was in this run."""
        state = self._json(self.folder.kept)
        for name, series in self._history.behaviors.items():
            series.curves.pop(BEST, None)
            with suppress(*WRONG_SHAPE):
                own, tag = state["behaviors"][name], state["rule"]["tag"]
                found = (key for key in _KEEP_BEST_TAGS if own["curves"]["points"].get(TAGS[key]))
                key = key_of(tag) if tag != "auto" else next(found, "mean_reward")
                if own["curves"]["files"].keys() & self._history.event_files[name].files.keys():
                    is_sum = tag == "auto" and key == "mean_group_reward"
                    series.add_best("total_reward" if is_sum else key, int(own["best"]), float(own["score"]))

    def _written(self, path: Path) -> float:
        return stat.st_mtime if self.owns(path) and (stat := _stat(path)) else 0.0

    def _json(self, path: Path) -> JsonObject:
        if not (self.owns(path) and (stat := _stat(path))):
            return {}
        if (version := (stat.st_mtime_ns, stat.st_size, stat.st_ino)) != self._parsed.get(path, [None])[0]:
            try:
                self._parsed[path] = version, dict(json.loads(read_bytes(path, "file", _MAX_JSON_BYTES)))
            except (InputError, *WRONG_SHAPE):
                return {}
        return self._parsed[path][1]


def _stat(path: Path) -> os.stat_result | None:
    with suppress(OSError):
        return path.stat()
    return None


def _add_timers(timer: JsonObject, totals: dict[str, float]) -> None:
    for name, child in timer.get("children", {}).items():
        totals[name] = totals.get(name, 0.0) + float(child["total"])
        _add_timers(child, totals)


def _flat(values: Mapping[str, object], prefix: str = "") -> dict[str, str]:
    flat: dict[str, str] = {}
    for key, value in values.items():
        if isinstance(value, dict):
            flat |= _flat(value, f"{prefix}{key}.")
        elif value is not None:
            flat[f"{prefix}{key}"] = value if isinstance(value, str) else json.dumps(value)
    return flat
