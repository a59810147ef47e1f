"""Where everything lies in a run folder."""

import json
import os
import re
from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from brainyard.core.errors import WRONG_SHAPE, InputError, did_you_mean
from brainyard.core.system.files import plain_name, safe_name

CHECKPOINT_SUFFIX = ".safetensors"
EVENT_FILES = "events.out.tfevents.*"
_LOCK_NAME = ".lock"


class RunFolder:
    """The paths in one run's folder. `verbatim` is for behaviours' names that were read from the folder."""

    def __init__(self, path: Path, *, verbatim: bool = False) -> None:
        self.path = path
        self._spell = str if verbatim else safe_name
        self.configuration = path / "configuration.yaml"
        self.logs = path / "run_logs"
        self.metrics = self.logs / "metrics.jsonl"
        self.status = self.logs / "training_status.json"
        self.timers = self.logs / "timers.json"
        self.diagnosis = self.logs / "diagnosis.json"
        self.ending = self.logs / "ending.json"
        self.kept = self.logs / "keep_best.json"
        self.origin = self.logs / "origin.json"
        self.evaluations = self.logs / "evaluations"
        self.report = path / "report.html"

    def behavior_dir(self, behavior: str) -> Path:
        return self.path / self._spell(behavior)

    def first_model(self, behavior: str) -> Path:
        return self.logs / "first" / f"{self._spell(behavior)}.onnx"

    def latest_model(self, behavior: str) -> Path:
        return self.path / f"{self._spell(behavior)}.onnx"

    def best_model(self, behavior: str) -> Path:
        return self.path / f"{self._spell(behavior)}-best.onnx"

    def waiting_model(self, behavior: str) -> Path:
        """Where the best model is while another program holds the one before it open."""
        return self.behavior_dir(behavior) / self.best_model(behavior).name

    def newest_best_model(self, behavior: str) -> Path:
        return waiting if (waiting := self.waiting_model(behavior)).is_file() else self.best_model(behavior)

    def checkpoint(self, behavior: str, step: int, suffix: str = CHECKPOINT_SUFFIX) -> Path:
        return self.behavior_dir(behavior) / f"{self._spell(behavior)}-{step}{suffix}"

    def opponents(self, behavior: str) -> Path:
        return self.behavior_dir(behavior) / "opponents"

    def replay(self, behavior: str) -> Path:
        return self.behavior_dir(behavior) / f"replay{CHECKPOINT_SUFFIX}"

    def checkpoint_steps(self, behavior: str, suffix: str = CHECKPOINT_SUFFIX) -> list[int]:
        """The steps that have a checkpoint, oldest first."""
        folder = self.behavior_dir(behavior)
        pattern = re.compile(rf"{re.escape(folder.name)}-(\d+){re.escape(suffix)}")
        matches = (pattern.fullmatch(path.name) for path in folder.glob(f"*{suffix}"))
        return sorted(int(match[1]) for match in matches if match)

    def stored_behaviors(self) -> list[str]:
        return sorted(path.name for path in self.path.glob("*/") if self.checkpoint_steps(path.name))

    def model_steps(self, behavior: str) -> list[int]:
        """The steps that have a model beside their checkpoint, oldest first."""
        return self.checkpoint_steps(behavior, ".onnx")

    def best_step(self, behavior: str) -> int | None:
        """The best model's step, for when its own file cannot say."""
        steps = self.checkpoint_steps(behavior)
        with suppress(OSError, *WRONG_SHAPE):
            for name, own in json.loads(self.status.read_bytes()).items():
                if safe_name(name) == safe_name(behavior) and own["best_checkpoint"]["steps"] in steps:
                    return int(own["best_checkpoint"]["steps"])
        # Only the best model's checkpoint stays without a model beside it, or outlives its time.
        return min(set(steps[:-1]) - set(self.model_steps(behavior)) or steps, default=None)

    def trained_model(self, behavior: str, *, prefer_best: bool) -> Path | None:
        """The best or the latest model, or else that of the newest checkpoint.

        ML-Agents writes its latest model only at exit, and its --force leaves older files behind.
        """
        latest, best = self.latest_model(behavior), self.newest_best_model(behavior)
        numbered = [self.checkpoint(behavior, step, ".onnx") for step in self.model_steps(behavior)]
        numbered.sort(key=_written, reverse=True)
        paths = [*filter(Path.is_file, [best, latest] if prefer_best else [latest, best]), *numbered]
        starts = sorted(map(start_time, self.behavior_dir(behavior).glob(EVENT_FILES)))
        if starts and not self.checkpoint_steps(behavior):
            paths.sort(key=lambda path: _written(path) < starts[0 if path == best else -1])
        return paths[0] if paths else None

    def behaviors_with_models(self) -> list[str]:
        names = {path.stem.removesuffix("-best") for path in self.path.glob("*.onnx")}
        names |= {path.name for path in self.path.glob("*/")}
        return sorted(name for name in names if self.trained_model(name, prefer_best=True))

    def check_names(self, behaviors: list[str]) -> None:
        """Refuses behaviours that would share a file, even where the file system ignores case."""
        owners = dict.fromkeys((self.logs.name, self.configuration.name, self.report.name), "the run itself")
        for behavior in behaviors:
            for path in (self.behavior_dir(behavior), self.latest_model(behavior), self.best_model(behavior)):
                if owner := owners.get(path.name.casefold()):
                    raise InputError(
                        f"Behaviour '{behavior}' and {owner} would share {path.name}. Rename it."
                    )
                owners[path.name.casefold()] = f"behaviour '{behavior}'"

    def check(self, *, resume: bool, force: bool) -> None:
        """Refuses what would overwrite a run, or resume one that is not there."""
        if resume and force:
            raise InputError("--resume continues a run and --force replaces it. Give only one of them.")
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file, not a run folder. Choose another --run-id.")
        lacks_checkpoints = resume and not self.stored_behaviors()
        if lacks_checkpoints and any(map(self.model_steps, self.behaviors_with_models())):
            raise InputError(
                f"{self.path} has models but no Brainyard checkpoint, and ML-Agents' .pt files are not read. "
                f"To train on from its models, use --initialize-from={self.path.name} with a new --run-id."
            )
        if resume and not self.configuration.is_file():
            hint = similar_folder(self.path)
            raise InputError(f"There is no run to resume in {self.path}.{hint or ' Leave out --resume.'}")
        if not (resume or force) and self._holds_a_run():
            raise InputError(
                f"{self.path} already holds a run. Continue it with --resume, replace it with --force, "
                "or choose another --run-id."
            )

    def _holds_a_run(self) -> bool:
        paths = [*self.path.glob("[!.]*"), *self.logs.glob("[!.]*")]
        # A Unity build writes its log before the run begins.
        return any(path != self.logs and path.suffix != ".log" for path in paths)


def locked(folder: Path, activity: str) -> AbstractContextManager[object]:
    """Holds a folder against other processes. The system frees the lock if this one dies."""
    from filelock import FileLock, Timeout  # here, so that commands that only read start sooner

    try:
        folder.mkdir(parents=True, exist_ok=True)
        return FileLock(folder / _LOCK_NAME).acquire(timeout=0)
    except Timeout:
        raise InputError(
            f"Another process is {activity} in {folder}. Stop it, or choose another --run-id."
        ) from None
    except OSError as error:
        raise InputError(
            f"Cannot write in {folder}: {error.strerror}. Choose another --results-dir."
        ) from error


def is_a_runs_config(path: Path) -> bool:
    return path == RunFolder(path.parent).configuration


def similar_folder(path: Path) -> str:
    """A hint that names the folder beside `path` that may have been meant; empty if there is none."""
    return did_you_mean(path.name, (each.name for each in path.parent.glob("*/") if each != path))


def start_time(path: Path) -> float:
    """When an event file was begun, as its name says."""
    digits = path.name.removeprefix(EVENT_FILES[:-1]).partition(".")[0]
    return float(digits) if digits.isdecimal() else 0.0


def oldest_first(event_files: Iterable[Path]) -> list[Path]:
    return sorted(event_files, key=lambda path: (start_time(path), path.name))


def _written(path: Path) -> float:
    return path.stat().st_mtime


def choose_folder(results_dir: Path, run_id: str | None, name: str, *, reuse: bool) -> RunFolder:
    """The folder of `run_id`. Without one it is the next of `name`, `name-2`, ..., or to `reuse` the last."""
    if run_id is not None:
        # Users group runs as a/b. A run that exists may have more bytes in its name than a new one gets.
        spelled = plain_name if os.path.isdir(results_dir / run_id) else safe_name  # noqa: PTH112
        if any(part != spelled(part) for part in run_id.split("/")):
            raise InputError(f"The run id {run_id!r} is not a plain folder name. Try '{safe_name(run_id)}'.")
        return RunFolder(results_dir / run_id)
    name = safe_name(name)
    pattern = re.compile(rf"{re.escape(name)}(?:-([2-9]|[1-9]\d+))?")
    matches = (pattern.fullmatch(path.name) for path in results_dir.glob("*"))
    number = max((int(match[1] or 1) for match in matches if match), default=0) + (not reuse)
    return RunFolder(results_dir / (name if number <= 1 else f"{name}-{number}"))
