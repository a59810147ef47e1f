"""Turning Ctrl-C into a request that the trainer answers at a safe point."""

import signal
import threading
from types import FrameType
from typing import Any, Self


class Interrupts:
    """Inside the `with` block the first SIGINT or SIGTERM sets `requested`, and a second one raises."""

    def __init__(self) -> None:
        self.requested = False
        self._previous: dict[signal.Signals, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                self._previous[number] = signal.signal(number, self._handle)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def check(self) -> None:
        if self.requested:
            raise KeyboardInterrupt

    def _handle(self, _number: int, _frame: FrameType | None) -> None:
        self.check()  # the way out of an environment that hangs
        self.requested = True
