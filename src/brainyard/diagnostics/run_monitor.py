"""Diagnosis during a run, and its report at the end."""

import time
from collections.abc import Mapping
from contextlib import suppress

from brainyard.core.specs import BehaviorSpec
from brainyard.core.steps import Actions, Steps
from brainyard.core.system.log import log
from brainyard.diagnostics.diagnosis import diagnose
from brainyard.diagnostics.step_monitor import StepMonitor, ZeroSumCheck
from brainyard.runs.findings import Finding, write_findings
from brainyard.runs.folder import RunFolder
from brainyard.runs.report.comparison import compared
from brainyard.runs.report.html import write_report
from brainyard.runs.stored import StoredRun

SECONDS_BETWEEN_CHECKS = 5.0


class RunMonitor:
    """Looks for faults in a run's steps and curves while it trains, and warns once of each.

        monitor.add_behavior(name, spec, ...)  # those whose steps are to be checked
        while training:
            monitor.watch(exchange)
            if monitor.is_due:
                monitor.examine()
        findings = monitor.finish()

    `goal` is the reward at which the task is solved, if that is known.
    """

    def __init__(self, folder: RunFolder, goal: float | None) -> None:
        self._folder, self._goal = folder, goal
        self._stored = StoredRun(folder.path)
        self._monitors: dict[str, StepMonitor] = {}
        self._in_self_play: set[str] = set()
        self._zero_sum = ZeroSumCheck()
        self._warned: set[tuple[str | None, str]] = set()
        self._written: list[Finding] | None = None
        self._checked_at = time.monotonic()

    def add_behavior(
        self, name: str, spec: BehaviorSpec, *, is_normalised: bool, needs_reward: bool, is_self_play: bool
    ) -> None:
        self._monitors[name] = StepMonitor(
            name, spec, is_normalised=is_normalised, needs_reward=needs_reward, is_learning=True
        )
        if is_self_play:
            self._in_self_play.add(name)

    def watch(self, exchange: Mapping[str, tuple[Steps, Actions]]) -> None:
        for name, (steps, actions) in exchange.items():
            if monitor := self._monitors.get(name):
                monitor.add(steps, actions)
            if name in self._in_self_play:
                self._zero_sum.add(steps)

    @property
    def is_due(self) -> bool:
        return time.monotonic() - self._checked_at >= SECONDS_BETWEEN_CHECKS

    def examine(self) -> list[Finding]:
        """Stores what the steps show, adds what the run's files show, and warns of what is new."""
        in_steps = [each for monitor in self._monitors.values() for each in monitor.findings()]
        in_steps += self._zero_sum.findings()
        # A resume that takes no step leaves the earlier findings as they are.
        if in_steps != self._written and any(monitor.batches for monitor in self._monitors.values()):
            with suppress(OSError):  # the next checkpoint reports a disk that fails
                write_findings(self._folder.diagnosis, in_steps, self._goal)
                self._written = in_steps
        findings = list(dict.fromkeys([*in_steps, *diagnose(self._stored.refresh())]))
        for finding in findings:
            if (finding.behavior, finding.title) not in self._warned:
                self._warned.add((finding.behavior, finding.title))
                log.warning("%s", finding)
        self._checked_at = time.monotonic()
        return findings

    def finish(self) -> list[Finding]:
        """Examines the run once more, and writes its report.html."""
        findings = self.examine()
        try:
            write_report(self._folder.report, compared({self._stored: diagnose(self._stored)}))
        except OSError as error:
            log.warning("Could not write the report: %s.", error)
        return findings
