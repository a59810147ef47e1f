"""Running a search's trials on a pool, and then its winner on fresh seeds."""

from collections.abc import Callable, Iterator
from pathlib import Path

from brainyard.config.layers import layer_of
from brainyard.core.errors import InputError
from brainyard.core.seeds import derive_seed
from brainyard.distributed.pool import WorkerPool
from brainyard.tuning.ledger import Ledger, Trial
from brainyard.tuning.space import with_values
from brainyard.tuning.study import Study
from brainyard.tuning.trial_worker import Report

CONFIRMATION_SEEDS = 3


class Tuner:
    """A trial that a kill cut off starts again, with the same values and seed."""

    def __init__(self, ledger: Ledger, path: Path, pool: WorkerPool, on_end: Callable[[Trial], None]) -> None:
        self._ledger, self._path, self._pool, self._on_end = ledger, path, pool, on_end
        self._seed: int = ledger.settings.get("seed", 0)
        self._study = Study(ledger, self._seed)
        self._free: set[int] = set()

    def search(self) -> None:
        self._run(self._trials(), may_prune=True)

    def confirm(self, winner: Trial) -> None:
        ledger = self._ledger
        names = [f"{winner.name}-seed-{number + 1}" for number in range(CONFIRMATION_SEEDS)]
        if [each.name for each in ledger.confirmations] != names:
            ledger.confirmations = [
                Trial(name=name, seed=derive_seed(self._seed, name), values=winner.values) for name in names
            ]
        self._run((each for each in ledger.confirmations if each.state == "unfinished"), may_prune=False)

    def _trials(self) -> Iterator[Trial]:
        trials = self._ledger.trials
        yield from [each for each in trials if each.state == "unfinished"]
        while (number := len(trials)) < self._ledger.n_trials:
            values = self._study.propose() if number else {}
            trials.append(Trial(name=f"trial-{number}", seed=derive_seed(self._seed, number), values=values))
            yield trials[-1]

    def _run(self, waiting: Iterator[Trial], *, may_prune: bool) -> None:
        running: dict[int, Trial] = {}
        has_more = True
        while has_more or running:
            while has_more and self._free:
                if has_more := (trial := next(waiting, None)) is not None:
                    assert trial
                    running[slot := self._free.pop()] = trial
                    self._begin(slot, trial)
            for slot, kind, report in self._pool.replies(0.25):
                if (trial := running.get(slot)) is None:  # it has joined, or put a pruned trial away
                    self._free |= set() if kind == "lost" else {slot}
                    continue
                self._note(
                    trial, report if kind == "answered" else Report(error="Its process died."), may_prune
                )
                if trial.state == "unfinished":
                    self._pool.ask(slot, "go_on")
                    continue
                self._on_end(running.pop(slot))
                if kind == "lost":
                    self._pool.forgive(slot)
                else:
                    self._pool.ask(slot, "stop")

    def _begin(self, slot: int, trial: Trial) -> None:
        trial.scores = []
        self._ledger.save(self._path)
        settings = with_values(layer_of(self._ledger.settings), {**trial.values, "seed": trial.seed}).values
        self._pool.ask(slot, "begin", settings, trial.name)

    def _note(self, trial: Trial, report: Report, may_prune: bool) -> None:
        if report.is_bad_input and not trial.values:  # the user's own config
            raise InputError(str(report.error))
        trial.scores += [] if report.score is None else [report.score]
        if report.error:
            trial.state, trial.error = "failed", report.error
        elif report.is_last:
            trial.state = "complete"
        elif may_prune and trial.scores and self._study.should_prune(trial):
            trial.state = "pruned"
        self._ledger.save(self._path)
