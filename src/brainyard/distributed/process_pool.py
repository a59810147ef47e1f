"""A pool of worker processes on this machine."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from time import monotonic
from types import ModuleType

import psutil

from brainyard.core.system.jobs import end_descendants_at_exit
from brainyard.distributed.pool import SECONDS_TO_CLOSE, Lost, MakeWorker, WorkerHost, WorkerPool
from brainyard.distributed.shm_pipe import AnsweringEnd, AskingEnd

# Otherwise each worker would start a thread for every core.
_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_starting = threading.Lock()


class ProcessPool(WorkerPool):
    def __init__(self, make_worker: MakeWorker, timeout: float) -> None:
        super().__init__(make_worker, timeout)
        self._processes: dict[int, BaseProcess] = {}
        self._pipes: dict[int, AskingEnd] = {}

    def _start(self, slot: int) -> None:
        context = multiprocessing.get_context("spawn")  # the only way on Windows, and safe beside threads
        ours, theirs = context.Pipe()
        process = context.Process(target=_work, args=(theirs,), name=f"brainyard-worker-{slot}")
        with _starting, _plain_start():
            process.start()
        theirs.close()
        self._processes[slot], self._pipes[slot] = process, AskingEnd(ours)

    def _replace(self, slot: int) -> None:
        self._pipes[slot].close()
        _end(self._processes[slot], 0)
        self._start(slot)

    def _send(self, slot: int, method: str, arguments: tuple[object, ...]) -> None:
        with suppress(OSError):  # its death shows when the answer is read
            self._pipes[slot].send((method, *arguments))

    def _receive(self, slots: list[int], seconds: float) -> Iterable[tuple[int, object]]:
        ready = set(wait([self._pipes[slot].pipe for slot in slots], seconds))
        for slot in [slot for slot in slots if self._pipes[slot].pipe in ready]:
            try:
                yield slot, self._pipes[slot].receive()
            except (EOFError, OSError):
                self._processes[slot].join(0.5)
                yield slot, Lost(f"died (exit code {self._processes[slot].exitcode})")

    def close(self) -> None:
        while self._pipes:
            self._pipes.popitem()[1].close()
        deadline = monotonic() + SECONDS_TO_CLOSE
        while self._processes:
            _end(self._processes.popitem()[1], deadline - monotonic())


@contextmanager
def _plain_start() -> Iterator[None]:
    """Hides the user's script, which a new process would run again, and limits that process's threads."""
    main, limits = sys.modules["__main__"], [name for name in _THREAD_LIMITS if name not in os.environ]
    sys.modules["__main__"] = ModuleType("__main__")
    os.environ.update(dict.fromkeys(limits, "1"))
    try:
        yield
    finally:
        sys.modules["__main__"] = main
        for name in limits:
            del os.environ[name]


def _end(process: BaseProcess, patience: float) -> None:
    process.join(max(0.0, patience))
    if process.is_alive():
        _kill_children(process.pid)
        process.kill()
        process.join()
    if sys.platform != "win32" and process.pid:  # what a worker that crashed had started
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
    process.close()


def _kill_children(pid: int | None) -> None:
    with suppress(psutil.Error):
        for child in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.Error):
                child.kill()


def _work(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the trainer answers Ctrl-C, and then closes the pipe
    if sys.platform != "win32":
        os.setsid()
    end_descendants_at_exit()
    with suppress(OSError):
        os.dup2(2, 1)  # stdout is for the command's result
    threading.Thread(target=_end_with_the_parent, daemon=True).start()
    end, host = AnsweringEnd(pipe), WorkerHost()
    try:
        with suppress(EOFError, OSError):
            while True:
                end.send(host.answer(*end.receive()))
    finally:
        host.close()
        _kill_children(None)


def _end_with_the_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    _kill_children(None)
    os._exit(1)
