"""The reload policy of everything that follows a model file."""

import threading
import time
from collections.abc import Callable
from os import PathLike
from pathlib import Path

from brainyard.core.errors import InputError
from brainyard.core.system.log import log

SECONDS_BETWEEN_LOOKS = 0.25


class ModelWatcher:
    """Reloads a model when its file changes. It polls, so it needs no thread, and any thread may call it.

    A file that cannot be used is reported once, and the model before it stays in use.
    """

    def __init__(self, known: Path | None = None) -> None:
        """`known` is a file that the caller is about to load itself."""
        self.is_stale = False  # whether the file holds something that could not be used
        self._stamp = _stamp_of(known) if known else None
        self._next_look = 0.0
        self._lock = threading.Lock()

    def poll(self, path: str | PathLike[str], reload: Callable[[], None]) -> None:
        """Calls `reload` if the file has changed. That swaps the model whole, or raises `InputError`."""
        with self._lock:
            if time.monotonic() < self._next_look:
                return
            self._next_look = time.monotonic() + SECONDS_BETWEEN_LOOKS
            previous, self._stamp = self._stamp, _stamp_of(path)
            if self._stamp in (None, previous):
                return
            try:
                reload()
                self.is_stale = False
            except InputError as error:
                self.is_stale = True
                log.warning("%s\nThe model before it, if there was one, stays in use.", error)


def _stamp_of(path: str | PathLike[str]) -> tuple[int, int, int] | None:
    try:
        status = Path(path).stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino
