"""Answering many callers' requests in batches."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from queue import Full
from typing import Any, NamedTuple, TypeVar

from brainyard.core.errors import BrainyardError, InputError

Request = TypeVar("Request")
Answer = TypeVar("Answer")
# Gives one answer per request. Only requests for equal work share a batch.
Work = Callable[[Sequence[Request]], Sequence[Answer]]


class _Entry(NamedTuple):
    work: Callable[..., Sequence[object]]
    request: object
    future: Future[Any]  # one queue holds every kind of work


class Batcher:
    """A bounded queue and one thread, which starts with the first request.

    A batch leaves when it is full, when as many callers have asked as were about last time, or when
    none has come for `flush_seconds`. So a lone caller is answered at once.
    """

    def __init__(self, name: str, *, batch_size: int, flush_seconds: float, max_queued: int) -> None:
        for key, size in (("batch_size", batch_size), ("max_queued", max_queued)):
            if not isinstance(size, int) or size < 1:
                raise InputError(f"{key} must be a whole number of at least 1, not {size!r}.")
        if not 0 <= flush_seconds <= 60:
            raise InputError(f"flush_seconds must be from 0 to 60, not {flush_seconds!r}.")
        self.name, self.batch_size = name, batch_size
        self.flush_seconds, self.max_queued = flush_seconds, max_queued
        self.requests = self.batches = 0  # answered so far
        self._queue: deque[_Entry] = deque()
        lock = threading.Lock()
        self._has_work, self._has_room = threading.Condition(lock), threading.Condition(lock)
        self._thread: threading.Thread | None = None
        self._expected = 1
        self._is_closed = False

    def submit(self, work: Work[Request, Answer], request: Request, *, wait: bool = True) -> Future[Answer]:
        """Queues a request. While the queue is full it waits, or else raises `Full`."""
        with self._has_room:
            while len(self._queue) >= self.max_queued and not self._is_closed:
                if not wait:
                    raise Full
                self._has_room.wait()
            if self._is_closed:
                raise self._closed_error()
            if self._thread is None:
                self._thread = threading.Thread(
                    target=self._serve, name=f"brainyard {self.name}", daemon=True
                )
                self._thread.start()
            self._queue.append(entry := _Entry(work, request, Future()))
            if len(self._queue) in (1, self._expected):
                self._has_work.notify()
        return entry.future

    async def ask(self, work: Work[Request, Answer], request: Request) -> Answer:
        """Like `submit(...).result()`, without ever blocking the event loop."""
        try:
            future = self.submit(work, request, wait=False)
        except Full:
            future = await asyncio.to_thread(lambda: self.submit(work, request))
        return await asyncio.wrap_future(future)

    def close(self) -> None:
        """Stops the thread after the batch under way. Every other caller gets an error."""
        with self._has_work:
            self._is_closed, dropped = True, list(self._queue)
            self._queue.clear()
            self._has_work.notify()
            self._has_room.notify_all()
        for entry in dropped:
            if entry.future.set_running_or_notify_cancel():
                entry.future.set_exception(self._closed_error())
        if self._thread and self._thread is not threading.current_thread():
            self._thread.join()

    def _closed_error(self) -> BrainyardError:
        return BrainyardError(f"The {self.name} evaluator is closed.")

    def _serve(self) -> None:
        while taken := self._take():
            if batch := [entry for entry in taken if entry.future.set_running_or_notify_cancel()]:
                self._answer(batch)

    def _take(self) -> list[_Entry]:
        with self._has_work:
            self._has_work.wait_for(lambda: self._queue or self._is_closed)
            seen = 0
            while seen < len(self._queue) < self._expected:
                seen = len(self._queue)
                self._has_work.wait(self.flush_seconds)
            batch: list[_Entry] = []
            others: list[_Entry] = []
            while self._queue and len(batch) < self.batch_size:
                entry = self._queue.popleft()
                (others if batch and entry.work != batch[0].work else batch).append(entry)
            self._queue.extendleft(reversed(others))
            self._has_room.notify(len(batch))
            return batch

    def _answer(self, batch: list[_Entry]) -> None:
        try:
            answers = list(zip(batch, batch[0].work([entry.request for entry in batch]), strict=True))
        except BaseException as error:  # whatever it is, no caller may be left waiting
            for entry in batch:
                entry.future.set_exception(error)
            return
        with self._has_work:
            self._expected = min(len(batch) + len(self._queue), self.batch_size, self.max_queued)
            self.requests, self.batches = self.requests + len(batch), self.batches + 1
        for entry, answer in answers:
            entry.future.set_result(answer)
