"""Turning Ctrl-C, and a request to end, into one that the trainer answers at a safe point."""

import os
import signal
import threading
from collections.abc import Callable
from types import FrameType
from typing import Self

# A closed terminal, `kill`, and Windows' Ctrl-Break.
ENDING_SIGNALS = [
    getattr(signal, name) for name in ("SIGHUP", "SIGTERM", "SIGBREAK") if hasattr(signal, name)
]


def leave_terminal() -> None:
    """Sends all output nowhere. Writing to a closed terminal fails, and would get in the way of saving."""
    with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
        for descriptor in (1, 2):
            os.dup2(nowhere.fileno(), descriptor)


class Interrupts:
    """Defers Ctrl-C: inside the `with` block the first one sets `requested`, and a second one raises.

    A signal that would have ended the program does so after the block.
    """

    def __init__(self) -> None:
        self.requested = False
        self._previous: dict[int, Callable[[int, FrameType | None], object] | int | None] = {}
        self._ending: int | None = None

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            fatal = [each for each in ENDING_SIGNALS if signal.getsignal(each) == signal.SIG_DFL]
            self._previous = {each: signal.signal(each, self._handle) for each in (signal.SIGINT, *fatal)}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            if handler is not None:
                signal.signal(number, handler)
        if self._ending:
            signal.raise_signal(self._ending)

    def check(self) -> None:
        if self.requested:
            raise KeyboardInterrupt

    def _handle(self, number: int, _frame: FrameType | None) -> None:
        if number != signal.SIGINT:
            self._ending = number
        if number == getattr(signal, "SIGHUP", None):  # it often comes twice
            leave_terminal()
        else:
            self.check()  # the way out of an environment that hangs
        self.requested = True
