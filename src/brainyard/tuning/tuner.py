"""Running a search's trials on a pool, and then its winner on fresh seeds."""

from collections.abc import Iterator
from pathlib import Path

from brainyard.config.layers import layer_of
from brainyard.core.errors import InputError
from brainyard.core.seeds import derive_seed
from brainyard.core.system.log import notify
from brainyard.core.system.waiting import WaitingWrites
from brainyard.distributed.pool import WorkerPool
from brainyard.tuning.space import with_values
from brainyard.tuning.state import Trial, TuningState
from brainyard.tuning.study import propose, should_prune
from brainyard.tuning.trial_worker import Report

CONFIRMATION_SEEDS = 3
_DIED = Report(error="Its process died.")


class Tuner:
    """Runs a search's trials. One that a kill cut off starts again, with the same values and seed."""

    def __init__(self, state: TuningState, path: Path, pool: WorkerPool, writes: WaitingWrites) -> None:
        self._state, self._path, self._pool, self._writes = state, path, pool, writes
        self._free: set[int] = set()

    def search(self) -> None:
        self._run(self._trials(), may_prune=True)

    def confirm(self, winner: Trial) -> None:
        state = self._state
        names = [f"{winner.name}-seed-{number + 1}" for number in range(CONFIRMATION_SEEDS)]
        if [each.name for each in state.confirmations] != names:
            state.confirmations = [
                Trial(name=name, seed=derive_seed(state.seed, name), values=winner.values) for name in names
            ]
        self._run((each for each in state.confirmations if each.state == "unfinished"), may_prune=False)

    def _trials(self) -> Iterator[Trial]:
        state, trials = self._state, self._state.trials
        yield from [each for each in trials if each.state == "unfinished"]
        while (number := len(trials)) < state.n_trials:
            values = propose(state) if number else {}
            trials.append(Trial(name=f"trial-{number}", seed=derive_seed(state.seed, number), values=values))
            yield trials[-1]

    def _run(self, waiting: Iterator[Trial], *, may_prune: bool) -> None:
        running: dict[int, Trial] = {}
        has_more = True
        while has_more or running:
            while self._free and (trial := next(waiting, None)):
                running[slot := self._free.pop()] = trial
                self._begin(slot, trial)
            has_more = has_more and not self._free  # a worker is left idle only when no trial waits
            for slot, kind, report in self._pool.replies(0.25):
                if (trial := running.get(slot)) is None:  # it has joined, or put a pruned trial away
                    self._free |= set() if kind == "lost" else {slot}
                    continue
                self._note(trial, report if kind == "answered" else _DIED, may_prune)
                if trial.state == "unfinished":
                    self._pool.ask(slot, "go_on")
                    continue
                _announce(self._state, running.pop(slot))
                if kind == "lost":
                    self._pool.forgive(slot)
                else:
                    self._pool.ask(slot, "stop")

    def _begin(self, slot: int, trial: Trial) -> None:
        trial.scores = []
        self._writes.write(self._path, self._state.to_bytes())
        settings = with_values(layer_of(self._state.settings), {**trial.values, "seed": trial.seed}).values
        self._pool.ask(slot, "begin", settings, trial.name)

    def _note(self, trial: Trial, report: Report, may_prune: bool) -> None:
        if report.is_bad_input and not trial.values:  # the user's own config
            raise InputError(str(report.error))
        trial.scores += [] if report.score is None else [report.score]
        if report.error:
            trial.state, trial.error = "failed", report.error
        elif report.is_last:
            trial.state = "complete"
        elif may_prune and trial.scores and should_prune(self._state, trial):
            trial.state = "pruned"
        self._writes.write(self._path, self._state.to_bytes())


def _announce(state: TuningState, trial: Trial) -> None:
    outcome = trial.error or f"{trial.scores[-1]:.5g}"
    if trial in state.trials:
        values = ", ".join(f"{key.rpartition('.')[2]} {_short(each)}" for key, each in trial.values.items())
        outcome += f"{' (best so far)' * (trial is state.winner)}\n  {values or 'the config as given'}"
    notify("%s, %s: %s", trial.name, trial.state, outcome)


def _short(value: object) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)
