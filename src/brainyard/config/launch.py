"""Where and on what a run is made. None of it changes what is learned, so it is in no config file."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

from brainyard.core.errors import InputError
from brainyard.core.system.machine import parse_device

MAX_PROCESSES = 60 if sys.platform == "win32" else 256  # Windows waits on at most 63 handles
MAX_ACTORS = 10_000


@dataclass(frozen=True)
class Launch:
    """Without a number of `workers`, the environment's speed or the cluster's size decides."""

    run_id: str | None = None
    results_dir: str | os.PathLike[str] = "results"
    resume: bool = False
    force: bool = False
    workers: int | None = None
    ray: bool | str = False  # a cluster's address, or true for one on this machine
    device: str = "auto"

    def __post_init__(self) -> None:
        limit = MAX_ACTORS if self.ray else MAX_PROCESSES
        if self.workers is not None and not (type(self.workers) is int and 0 <= self.workers <= limit):
            raise InputError(f"workers must be a whole number from 0 to {limit:,}, not {self.workers!r}.")
        if self.ray and self.workers == 0:
            raise InputError("--ray needs at least one worker. Leave --workers out.")
        parse_device(self.device)

    @property
    def results(self) -> Path:
        return Path(self.results_dir).expanduser()

    @property
    def asks_for_workers(self) -> bool:
        return bool(self.workers or self.ray)
