"""Diagnosis during a run, and its report at the end."""

import logging
import time
from collections.abc import Mapping
from contextlib import suppress

from brainyard.core.protocols import Env
from brainyard.diagnostics.step_monitor import Endings, StepMonitor
from brainyard.envs.targets import rules_in
from brainyard.rollout.collector import Exchange
from brainyard.runs.findings import Finding, write_findings
from brainyard.runs.folder import RunFolder
from brainyard.runs.report.comparison import compared
from brainyard.runs.report.html import write_report
from brainyard.runs.stored import StoredRun
from brainyard.training.behavior import BehaviorState

log = logging.getLogger("brainyard")

_SECONDS_BETWEEN_VISITS = 5.0


class RunMonitor:
    """Warns once of each finding."""

    def __init__(self, folder: RunFolder, trainees: Mapping[str, BehaviorState], env: Env) -> None:
        self._folder, self._trainees = folder, trainees
        self._watches_steps = not (rules_in(env) or getattr(env, "is_recording", False))
        self._goal = None if (goal := getattr(env, "reward_threshold", None)) is None else float(goal)
        self._stored = StoredRun(folder.path)
        self._vitals: dict[str, StepMonitor] = {}
        self._endings = Endings()
        self._told: set[tuple[str | None, str]] = set()
        self._written: list[Finding] | None = None
        self._visited_at = time.monotonic()

    def watch(self, exchange: Exchange) -> None:
        for name, (steps, actions) in exchange.items() if self._watches_steps else ():
            trainee = self._trainees[name]
            if name not in self._vitals:
                self._vitals[name] = _vitals_of(trainee)
            self._vitals[name].add(steps, actions)
            if trainee.sparring:
                self._endings.add(steps)

    @property
    def is_due(self) -> bool:
        return time.monotonic() - self._visited_at >= _SECONDS_BETWEEN_VISITS

    def examine(self) -> list[Finding]:
        own = [each for vitals in self._vitals.values() for each in vitals.findings()]
        own += self._endings.findings()
        if own != self._written and self._vitals:
            with suppress(OSError):  # the saver reports a disk that fails
                write_findings(self._folder.diagnosis, own, self._goal)
                self._written = own
        findings = list(dict.fromkeys([*own, *self._stored.refresh().findings()]))
        for finding in findings:
            if (finding.behavior, finding.title) not in self._told:
                self._told.add((finding.behavior, finding.title))
                log.warning("%s", finding)
        self._visited_at = time.monotonic()
        return findings

    def finish(self) -> list[Finding]:
        findings = self.examine()
        try:
            write_report(self._folder.report, compared([self._stored]))
        except OSError as error:
            log.warning("Could not write the report: %s.", error)
        return findings


def _vitals_of(trainee: BehaviorState) -> StepMonitor:
    learner = trainee.learner
    settings, network = getattr(learner, "settings", None), getattr(learner, "network", None)
    imitates = getattr(settings, "gail", None) or getattr(settings, "demo_path", None)
    return StepMonitor(
        trainee.name,
        trainee.spec,
        is_normalised=getattr(network, "normalize", True),
        is_paid=not imitates,
        is_learning=True,
    )
