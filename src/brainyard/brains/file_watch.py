"""Noticing that a model file was replaced, by polling, which needs no thread."""

import os
import time
from pathlib import Path

SECONDS_BETWEEN_LOOKS = 0.25


class FileWatch:
    def __init__(self) -> None:
        self._stamp: tuple[int, int, int] | None = None
        self._next_look = 0.0

    def has_changed(self, path: str | os.PathLike[str]) -> bool:
        """Whether the file exists and differs from the last look. Too soon after that, it does not look."""
        if time.monotonic() < self._next_look:
            return False
        self._next_look = time.monotonic() + SECONDS_BETWEEN_LOOKS
        try:
            status = Path(path).stat()
        except OSError:
            self._stamp = None
            return False
        previous, self._stamp = self._stamp, (status.st_mtime_ns, status.st_size, status.st_ino)
        return self._stamp != previous
