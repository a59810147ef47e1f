"""A worker's job in tuning: ordinary training runs, one at a time, a quarter at a time."""

import logging
import sys
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

from brainyard.config.launch import Launch
from brainyard.config.resolve import resolve_config
from brainyard.core.errors import BrainyardError, InputError, describe
from brainyard.core.system.log import log
from brainyard.training.build import build_trainer

QUARTERS = 4
_NEVER = 2**40


class Report(NamedTuple):
    """How a trial stands after a quarter."""

    score: float | None = None
    is_last: bool = True
    error: str | None = None
    is_bad_input: bool = False


def _failure(error: Exception) -> Report:
    return Report(error=str(error) if isinstance(error, BrainyardError) else describe(error))


class TrialWorker:
    """Runs trials inside the folder of `group`, and evaluates each at the same points of its budget."""

    def __init__(self, group: Launch, _slot: int, _serial: int) -> None:
        log.setLevel(logging.ERROR)  # each trial's report has its diagnosis
        self._group, self._stack = group, ExitStack()

    def begin(self, settings: Mapping[str, object], name: str) -> Report:
        self.stop()
        self._quarter = 0
        settings = {**settings, "eval_interval": _NEVER} if settings.get("eval_interval", 1) else settings
        launch = replace(self._group, run_id=f"{self._group.run_id}/{name}")
        try:
            resolved = resolve_config(str(settings["target"]), launch, settings)
            self._trainer = build_trainer(resolved, self._stack)
        except Exception as error:
            return _failure(error)._replace(is_bad_input=isinstance(error, InputError))
        self._run = self._trainer.exchanges(resume=False, force=True)
        self._stack.callback(self._interrupt)
        return self.go_on()

    def go_on(self) -> Report:
        self._quarter += 1
        is_last = False
        try:
            next(self._run)
            while self._quarter == QUARTERS or self._trainer.spent < self._quarter / QUARTERS:
                next(self._run)
            self._trainer.evaluate_now()
        except StopIteration:
            is_last = True
        except Exception as error:  # such as running out of memory, which other values may not
            return _failure(error)
        results = self._trainer.results().values()
        ratings = [each.best_reward if each.elo is None else each.elo for each in results]
        scores = [rating for rating in ratings if rating is not None]
        if is_last and not scores:
            return Report(error="No episode ended, so it has no score. Raise --max-steps.")
        return Report(fmean(scores) if scores else None, is_last)

    def stop(self) -> None:
        self._stack.close()
        if jax := sys.modules.get("jax"):  # each trial compiles its own shapes
            jax.clear_caches()

    close = stop

    def _interrupt(self) -> None:
        """Ends the run as Ctrl-C would, so that it saves and writes its report."""
        with suppress(StopIteration, KeyboardInterrupt, BrainyardError):
            self._run.throw(KeyboardInterrupt)
