"""A pipe to a worker process. An answer's large arrays, such as observations, cross in shared memory."""

import mmap
import pickle
import shutil
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.shared_memory import SharedMemory
from pathlib import Path
from typing import Any

_SMALLEST_SHARED = 1024
_SHARED_MEMORY_FOLDER = Path("/dev/shm")


class AskingEnd:
    """The trainer's end. It makes a block of shared memory once an answer shows how much is needed."""

    def __init__(self, pipe: Connection) -> None:
        self.pipe = pipe
        self._block: SharedMemory | None = None
        self._is_named = False

    def send(self, request: object) -> None:
        name = self._block.name if self._block and self._is_named else None
        self.pipe.send_bytes(pickle.dumps((name, request), 5))

    def receive(self) -> object:
        data, sizes, needed = pickle.loads(self.pipe.recv_bytes())
        self._unname()
        buffers, start = [], 0
        for size in sizes:
            assert self._block and self._block.buf
            buffers.append(bytearray(self._block.buf[start : start + size]))
            start += size
        if needed > (self._block.size if self._block else 0) and _has_room(2 * needed):
            with suppress(OSError):  # the pipe still works
                # In whole pages, or on Windows the two ends would see different sizes.
                block = SharedMemory(create=True, size=2 * needed + -2 * needed % mmap.ALLOCATIONGRANULARITY)
                self._release()
                self._block, self._is_named = block, True
        return pickle.loads(data, buffers=buffers)

    def close(self) -> None:
        self.pipe.close()
        self._release()

    def _unname(self) -> None:
        """Unlinks the block once both ends have it open, so that it cannot outlive them."""
        if self._block and self._is_named:
            self._is_named = False
            self._block.unlink()

    def _release(self) -> None:
        self._unname()
        if self._block:
            self._block.close()
            self._block = None


class AnsweringEnd:
    def __init__(self, pipe: Connection) -> None:
        self._pipe = pipe
        self._block: SharedMemory | None = None

    def receive(self) -> Any:
        name, request = pickle.loads(self._pipe.recv_bytes())
        if name:
            self._block = SharedMemory(name)
        return request

    def send(self, answer: object) -> None:
        sizes: list[int] = []
        needed = 0

        def stays_in_the_pipe(buffer: pickle.PickleBuffer) -> bool:
            nonlocal needed
            raw = buffer.raw()
            if raw.nbytes < _SMALLEST_SHARED or raw.readonly:
                return True
            start, needed = needed, needed + raw.nbytes
            if not (self._block and self._block.buf and needed <= self._block.size):
                return True
            self._block.buf[start:needed] = raw
            sizes.append(raw.nbytes)
            return False

        data = pickle.dumps(answer, 5, buffer_callback=stays_in_the_pipe)
        self._pipe.send_bytes(pickle.dumps((data, sizes, needed)))


def _has_room(size: int) -> bool:
    """Whether shared memory has room. Containers often have 64 MB, and writing past that is fatal."""
    return not _SHARED_MEMORY_FOLDER.is_dir() or shutil.disk_usage(_SHARED_MEMORY_FOLDER).free > 4 * size
