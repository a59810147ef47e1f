"""A crew of processes on this machine."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from time import monotonic
from types import ModuleType
from typing import Any

import psutil

from brainyard.distributed.pool import SECONDS_TO_CLOSE, Host, Loss, WorkerPool
from brainyard.distributed.shm_pipe import AnsweringEnd, AskingEnd

# Otherwise each worker would start a thread for every core.
_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_starting = threading.Lock()


class ProcessPool(WorkerPool):
    def __init__(self, hire: Callable[[int, int], Any], timeout: float) -> None:
        super().__init__(hire, timeout)
        self._processes: dict[int, BaseProcess] = {}
        self._lines: dict[int, AskingEnd] = {}

    def _start(self, post: int) -> None:
        context = multiprocessing.get_context("spawn")  # the only way on Windows, and safe beside threads
        ours, theirs = context.Pipe()
        process = context.Process(target=_work, args=(theirs,), name=f"brainyard-worker-{post}")
        with _starting, _plain_start():
            process.start()
        theirs.close()
        self._processes[post], self._lines[post] = process, AskingEnd(ours)

    def _replace(self, post: int) -> None:
        self._lines[post].close()
        _end(self._processes[post], 0)
        self._start(post)

    def _send(self, post: int, method: str, arguments: tuple[Any, ...]) -> None:
        with suppress(OSError):  # its death shows when the answer is read
            self._lines[post].send((method, *arguments))

    def _receive(self, posts: list[int], seconds: float) -> Iterable[tuple[int, Any]]:
        pipes: dict[Any, int] = {self._lines[post].pipe: post for post in posts}
        for post in map(pipes.__getitem__, wait(pipes, seconds)):
            try:
                yield post, self._lines[post].receive()
            except (EOFError, OSError):
                self._processes[post].join(0.5)
                yield post, Loss(f"died (exit code {self._processes[post].exitcode})")

    def close(self) -> None:
        while self._lines:
            self._lines.popitem()[1].close()
        deadline = monotonic() + SECONDS_TO_CLOSE
        while self._processes:
            _end(self._processes.popitem()[1], deadline - monotonic())


@contextmanager
def _plain_start() -> Iterator[None]:
    """Without this a new process would run the user's script again, and start workers of its own."""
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
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the trainer answers Ctrl-C, and then closes the line
    if sys.platform != "win32":
        os.setsid()
    with suppress(OSError):
        os.dup2(2, 1)  # stdout is for the command's result
    threading.Thread(target=_end_with_the_parent, daemon=True).start()
    line, host = AnsweringEnd(pipe), Host()
    try:
        with suppress(EOFError, OSError):
            while True:
                line.send(host.answer(*line.receive()))
    finally:
        host.close()
        _kill_children(None)


def _end_with_the_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    _kill_children(None)
    os._exit(1)
