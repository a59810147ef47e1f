"""Writes that wait for another program to close a file, while the work goes on."""

from contextlib import suppress
from pathlib import Path

from brainyard.core.system.files import FileInUseError, write_atomically
from brainyard.core.system.log import log


class WaitingWrites:
    """Writes files that a game or an editor may hold open. What is refused waits for `retry`."""

    def __init__(self) -> None:
        self._waiting: dict[Path, bytes] = {}
        self._announced: set[Path] = set()

    def write(self, path: Path, data: bytes) -> None:
        try:
            write_atomically(path, data, is_patient=path not in self._waiting)
        except FileInUseError:
            self._waiting[path] = data
            if path not in self._announced:
                self._announced.add(path)
                log.warning("%s is open in another program. It will be written once that closes it.", path)
        else:
            self._waiting.pop(path, None)

    def retry(self) -> None:
        for path, data in list(self._waiting.items()):
            with suppress(OSError):
                self.write(path, data)

    def finish(self) -> None:
        """Tries for the last time, and names the files that stay as they were."""
        self.retry()
        for path in self._waiting:
            log.warning("%s is out of date, since another program still has it open.", path)
