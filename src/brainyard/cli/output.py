"""Results go to stdout, and everything else to stderr."""

import inspect
import io
import logging
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from functools import wraps
from json import dumps
from typing import NamedTuple

from brainyard.cli.flags import Json
from brainyard.core.system.interrupts import leave_terminal
from brainyard.core.system.log import log

EXIT_FAILED = 1
EXIT_BAD_INPUT = 2
EXIT_INTERRUPTED = 130


class Output(NamedTuple):
    """A command's result, as `data` for --json and as `lines` for a person."""

    data: object
    lines: Iterable[str]
    status: int = 0
    error: Exception | None = None  # a failure that must not cost the result, so it is raised afterwards


def allow_any_text() -> None:
    """On Windows a pipe or a file gets the system's code page, which lacks most characters. We use UTF-8."""
    is_ours_to_choose = sys.platform == "win32" and not os.environ.get("PYTHONIOENCODING")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8" if is_ours_to_choose else None, errors="backslashreplace")


def printing_output(command: Callable[..., Output]) -> Callable[..., int]:
    """The command with a --json flag. Its `Output` is printed, and nothing else reaches stdout."""

    @wraps(command)
    def run(*arguments: object, json: bool = False, **flags: object) -> int:
        with _quiet_stdout():
            output = command(*arguments, **flags)
            text = dumps(output.data, default=str, allow_nan=False) if json else "\n".join(output.lines)
        print(text)
        if output.error:
            raise output.error
        return output.status

    flag = inspect.Parameter("json", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=Json)
    vars(run)["__signature__"] = inspect.Signature([*inspect.signature(command).parameters.values(), flag])
    return run


@contextmanager
def _quiet_stdout() -> Iterator[None]:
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
    """Shows warnings and the notices that a user must not miss, or after `show_progress` everything."""

    def __init__(self, reworded: Callable[[str], str]) -> None:
        super().__init__()
        self._reworded = reworded

    def emit(self, record: logging.LogRecord) -> None:
        message = self._reworded(record.getMessage())
        # sys.stderr is looked up each time, since the live view swaps it to print above itself.
        if record.levelno >= logging.WARNING and not getattr(record, "is_notice", False):
            print(f"Warning: {message}", file=sys.stderr)
        elif log.level in (logging.INFO, logging.DEBUG):
            print(f"[{'DEBUG' if record.levelno < logging.INFO else 'INFO'}] {message}", file=sys.stderr)
        elif record.levelno >= logging.WARNING:
            print(message, file=sys.stderr)


@contextmanager
def showing_warnings(reworded: Callable[[str], str]) -> Iterator[None]:
    level, handler = log.level, _StderrHandler(reworded)
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


def show_progress() -> None:
    """For the rest of this command, show what is logged below a warning too."""
    log.setLevel(logging.INFO)
