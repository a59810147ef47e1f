"""The runs of a results folder, by name. A request can name only what was found here."""

import threading
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from starlette.exceptions import HTTPException

from brainyard.core.errors import InputError
from brainyard.runs.comparison import compared
from brainyard.runs.stored import StoredRun, find_runs

MAX_COMPARED = 20


class Shelf:
    def __init__(self, results: Path) -> None:
        self.results = results.resolve()
        self._lock = threading.RLock()
        self._listed: dict[str, StoredRun] = {}
        self._opened = lru_cache(2 * MAX_COMPARED)(StoredRun)

    def summaries(self) -> list[dict[str, Any]]:
        with self._lock:
            self._scan()
            return sorted(
                (run.refresh().summary() for run in self._listed.values()), key=lambda run: -run["written"]
            )

    def run(self, name: str) -> StoredRun:
        with self._lock:
            if name not in self._listed or self._listed[name].path.resolve() != self._listed[name].path:
                self._scan()
            if name not in self._listed:
                raise HTTPException(404, f"There is no run {name!r}.")
            return self._opened(self._listed[name].path, name).refresh()

    def model(self, name: str, behavior: str, which: str) -> Path:
        with self._lock:
            if (path := self.run(name).model(behavior, which)) is None:
                raise HTTPException(404, f"{name} has no {which} model of {behavior!r}.")
            return path

    def view(self, names: Sequence[str], known: str | None) -> dict[str, Any]:
        """With the `known` stamp still current, only that stamp."""
        if not 1 <= len(names) <= MAX_COMPARED:
            raise InputError(f"Choose from 1 to {MAX_COMPARED} runs.")
        with self._lock:
            runs = [self.run(name) for name in dict.fromkeys(names)]
            stamp = f"{hash(tuple((run.name, run.stamp()) for run in runs)):x}"
            return {"stamp": stamp, **({} if stamp == known else compared(runs))}

    def _scan(self) -> None:
        paths = {
            path.relative_to(self.results.parent if path == self.results else self.results).as_posix(): path
            for path in find_runs(self.results)
        }
        self._listed = {
            name: self._listed.get(name) or StoredRun(path, name, only_ends=True)
            for name, path in paths.items()
        }
