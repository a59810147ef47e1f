"""Turning Ctrl-C into a request that the trainer answers at a safe point."""

import signal
import threading
from types import FrameType
from typing import Any, Self


class Interrupts:
    """Inside the `with` block the first Ctrl-C sets `requested`, and a second one raises."""

    def __init__(self) -> None:
        self.requested = False
        self._previous: Any = None

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            self._previous = signal.signal(signal.SIGINT, self._handle)
        return self

    def __exit__(self, *_: object) -> None:
        if self._previous is not None:
            signal.signal(signal.SIGINT, self._previous)

    def check(self) -> None:
        if self.requested:
            raise KeyboardInterrupt

    def _handle(self, _number: int, _frame: FrameType | None) -> None:
        self.check()  # the way out of an environment that hangs
        self.requested = True
