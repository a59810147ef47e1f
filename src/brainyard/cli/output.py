"""Results go to stdout, and everything else to stderr."""

import json
import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout

from brainyard.core.system.interrupts import leave_terminal

EXIT_FAILED = 1
EXIT_BAD_INPUT = 2
EXIT_INTERRUPTED = 130


def show(data: object, lines: list[str], *, as_json: bool) -> None:
    print(json.dumps(data, default=str, allow_nan=False) if as_json else "\n".join(lines))


@contextmanager
def quiet_stdout() -> Iterator[None]:
    """Send what an environment prints, from Python or from C, to stderr."""
    sys.stdout.flush()
    original, was_a_terminal = os.dup(1), os.isatty(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(original, 1)
        os.close(original)
        if was_a_terminal and not os.isatty(1):
            leave_terminal()


class _StderrHandler(logging.Handler):
    """Shows warnings, and the notices that a user must not miss. `verbose` adds all that is logged."""

    verbose = False
    reworded: Callable[[str], str] = str

    def emit(self, record: logging.LogRecord) -> None:
        message = self.reworded(record.getMessage())
        # sys.stderr is looked up each time, since the live view swaps it to print above itself.
        if record.levelno >= logging.WARNING and not getattr(record, "is_notice", False):
            print(f"Warning: {message}", file=sys.stderr)
        elif self.verbose:
            print(f"[{'DEBUG' if record.levelno < logging.INFO else 'INFO'}] {message}", file=sys.stderr)
        elif record.levelno >= logging.WARNING:
            print(message, file=sys.stderr)


_handler = _StderrHandler()


@contextmanager
def showing_warnings(reworded: Callable[[str], str] = str) -> Iterator[None]:
    _handler.reworded = reworded
    log = logging.getLogger("brainyard")
    level = log.level
    log.addHandler(_handler)
    try:
        yield
    finally:
        log.removeHandler(_handler)
        log.setLevel(level)
        _handler.verbose = False


def show_progress() -> None:
    """For the rest of this command, show what is logged below a warning too."""
    logging.getLogger("brainyard").setLevel(logging.INFO)
    _handler.verbose = True
