"""The runs of a results folder, by name. A request can name only what was found here."""

import threading
import time
from collections.abc import Sequence
from pathlib import Path

from starlette.exceptions import HTTPException

from brainyard.core.errors import InputError
from brainyard.diagnostics.diagnosis import diagnose
from brainyard.runs.discovery import find_runs
from brainyard.runs.report.comparison import compared
from brainyard.runs.report.views import summary_of
from brainyard.runs.stored import StoredRun

MAX_COMPARED = 20
_MAX_OPENED = 2 * MAX_COMPARED
_READING_SECONDS = 0.4  # for one request, so that a huge file holds up no other


class RunIndex:
    """Finds and reads the runs in a results folder.

    A run is listed from the ends of its files. Once viewed it is read whole, and then only as it grows.
    """

    def __init__(self, results: Path) -> None:
        self.results = results.resolve()
        self._lock = threading.RLock()
        self._listed: dict[str, StoredRun] = {}
        self._opened: dict[str, StoredRun] = {}  # the last viewed is last

    def summaries(self) -> list[dict[str, object]]:
        """All runs: live ones by their start, so that they keep their places, then the rest by their end."""
        with self._lock:
            self._scan()
            deadline = time.monotonic() + _READING_SECONDS
            runs = [self._fresh(name, deadline) for name in self._listed]
            runs.sort(
                key=lambda x: (1, x.started or x.written) if x.is_live else (0, x.written), reverse=True
            )
            return [*map(summary_of, runs)]

    def run(self, name: str) -> StoredRun:
        """A run, for its behaviours, config and models. Its curves may be only their ends."""
        with self._lock:
            self._require(name)
            return self._fresh(name, time.monotonic() + _READING_SECONDS)

    def model(self, name: str, behavior: str, which: str) -> Path:
        with self._lock:
            if (path := self.run(name).model(behavior, which)) is None:
                raise HTTPException(404, f"{name} has no {which} model of {behavior!r}.")
            return path

    def view(self, names: Sequence[str], known: str | None) -> dict[str, object]:
        """The comparison of some runs, with a stamp that changes when it does.

        If the `known` stamp is still current it gives only that, and with more to read only how far it is.
        """
        if not 1 <= len(names) <= MAX_COMPARED:
            raise InputError(f"Choose from 1 to {MAX_COMPARED} runs.")
        with self._lock:
            deadline = time.monotonic() + _READING_SECONDS
            runs = [self._open(name).refresh(deadline) for name in dict.fromkeys(names)]
            for run in runs:
                if run.share_read is not None:
                    return {"reading": run.name, "share": run.share_read}
            stamp = f"{hash(tuple((run.name, run.stamp()) for run in runs)):x}"
            if stamp == known:
                return {"stamp": stamp}
            return {"stamp": stamp, **compared({run: diagnose(run) for run in runs}, is_served=True)}

    def _require(self, name: str) -> None:
        if name not in self._listed or self._listed[name].path.resolve() != self._listed[name].path:
            self._scan()
        if name not in self._listed:
            raise HTTPException(404, f"There is no run {name!r}.")

    def _open(self, name: str) -> StoredRun:
        self._require(name)
        self._opened[name] = self._opened.pop(name, StoredRun(self._listed[name].path, name))
        if len(self._opened) > _MAX_OPENED:
            del self._opened[next(iter(self._opened))]
        return self._opened[name]

    def _fresh(self, name: str, deadline: float) -> StoredRun:
        opened = self._opened.get(name)
        if opened and opened.share_read is None and opened.refresh(deadline).share_read is None:
            return opened
        return self._listed[name].refresh()

    def _scan(self) -> None:
        found = find_runs(self.results)
        root = self.results.parent if found == [self.results] else self.results
        paths = {path.relative_to(root).as_posix(): path for path in found}
        self._listed = {
            name: self._listed.get(name) or StoredRun(path, name, only_ends=True)
            for name, path in paths.items()
        }
        self._opened = {name: run for name, run in self._opened.items() if name in paths}
