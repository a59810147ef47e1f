"""Noticing an environment that runs, but gives nothing to decide."""

import sys
import threading
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

from brainyard.core.errors import EnvError
from brainyard.core.system.log import log
from brainyard.envs.vec_env import Batches

WARN_SECONDS, STOP_SECONDS, BLOCKED_SECONDS = 5.0, 60.0, 30.0
ADVICE = (
    "restart agents whose episode has ended, and keep at least one that asks for decisions. "
    "To wait for a game, wait inside step()."
)
_MAX_IDLE_ENDINGS = 1000
# More time than this between two steps is the caller's own, as when play is paced or paused.
_LOOP_SECONDS = 1e-3
# One long call is no stall: the game may be loading, or the machine asleep.
_CALL_SECONDS = 2.0

_calls: dict[int, float] = {}  # by thread: when the call to an environment that is under way began


class StallWatch:
    """Warns when no agent has asked for a while, and then stops the run."""

    def __init__(self, phase: str) -> None:
        self._phase = phase
        self._seconds, self._endings, self._ended_at = 0.0, 0, 0.0
        self._has_warned = False
        _start_watching_calls()

    def timed(self, call: Callable[[], Batches]) -> Batches:
        began = _calls[thread := threading.get_ident()] = time.monotonic()
        try:
            return call()
        finally:
            _calls.pop(thread, None)
            waited, self._ended_at = min(began - self._ended_at, _LOOP_SECONDS), time.monotonic()
            self._seconds += waited + min(self._ended_at - began, _CALL_SECONDS)

    def note(self, batches: Batches, step: int) -> None:
        for steps in batches.values():
            if steps.n_decisions:
                self._seconds, self._endings = 0.0, 0
                return
        self._endings += bool(batches)
        since = f"Since {self._phase} step {step:,}"
        if self._endings >= _MAX_IDLE_ENDINGS:
            raise EnvError(f"{since}, the environment has only reported finished agents. Try: {ADVICE}")
        if self._seconds >= STOP_SECONDS:
            raise EnvError(f"{since}, no agent has asked for a decision in {STOP_SECONDS:g} s. Try: {ADVICE}")
        if self._seconds >= WARN_SECONDS and not self._has_warned:
            self._has_warned = True
            log.warning(
                "%s, no agent has asked for a decision. After %g s of that it stops.", since, STOP_SECONDS
            )


@cache
def _start_watching_calls() -> None:
    threading.Thread(target=_watch_calls, name="brainyard-stalls", daemon=True).start()


def _watch_calls() -> None:
    while True:
        time.sleep(BLOCKED_SECONDS / 4)
        report_blocked_calls()


def report_blocked_calls() -> None:
    """Says, once for each, where a call that does not return has got to."""
    for thread, began in _calls.copy().items():
        is_overdue = time.monotonic() - began >= BLOCKED_SECONDS
        if is_overdue and (frame := sys._current_frames().get(thread)):
            _calls.pop(thread, None)
            log.warning(
                "The environment has not returned for %g s. It is in %s() (%s, line %d). To stop the run, "
                "press Ctrl-C twice.",
                BLOCKED_SECONDS, frame.f_code.co_name, Path(frame.f_code.co_filename).name, frame.f_lineno,
            )  # fmt: skip
