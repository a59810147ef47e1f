"""How a run ended, and the file in which the trainer says so."""

import json
import os
import threading
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from brainyard.core.system.files import write_atomically

ENDING_FORMAT_VERSION = 1
RUNNING = "running"
LIVE_SECONDS = 20.0  # the longest silence of a run that counts as going on
_HEARTBEAT_SECONDS = 4.0
REASONS = {
    "threshold": "Reached the reward threshold",
    "plateau": "Stopped improving",
    "max_steps": "Reached the step limit",
    "max_opts": "Reached the limit on optimisation steps",
    "max_time": "Reached the time limit",
    "interrupt": "Interrupted",
    "env_closed": "Stopped when the player closed",
    "error": "Failed",
    "killed": "Killed, or its machine went down",
    # For runs that do not say.
    "limit": "Reached its limit",
    "early": "Stopped before its limit",
    "unknown": "No end is recorded: it was killed, or has written nothing lately",
}


@dataclass(frozen=True)
class Ending:
    """Why a run ended: a key of `REASONS`, and for an error its `message`."""

    reason: str
    message: str = ""

    @property
    def is_failure(self) -> bool:
        return self.reason in ("error", "killed")

    def __str__(self) -> str:
        words = REASONS.get(self.reason, "Stopped")
        return f"{words}: {self.message}" if self.message else f"{words}."


class EndingFile:
    """A run's ending.json, which says `RUNNING` until `write` gives the ending.

    In the `with` block a thread keeps touching it, so a reader can tell a slow run from one that was killed.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._is_over = path, threading.Event()
        self._heartbeat = threading.Thread(target=self._beat, name="heartbeat", daemon=True)

    def __enter__(self) -> Self:
        self.write(Ending(RUNNING))
        self._heartbeat.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._is_over.set()
        self._heartbeat.join()

    def write(self, ending: Ending) -> None:
        content = {"format_version": ENDING_FORMAT_VERSION, **asdict(ending)}
        with suppress(OSError):  # the next checkpoint reports a disk that fails
            write_atomically(self._path, json.dumps(content, indent=2).encode())

    def _beat(self) -> None:
        while not self._is_over.wait(_HEARTBEAT_SECONDS):
            with suppress(OSError):
                os.utime(self._path)
