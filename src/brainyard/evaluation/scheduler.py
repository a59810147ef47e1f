"""When a run is evaluated, where, and whether training waits for it."""

import threading
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from time import perf_counter
from typing import Protocol

from brainyard.brains.teams import Teams, roles_in, teams_from, teams_of
from brainyard.core.system.timers import Timer
from brainyard.evaluation.arena import Asking
from brainyard.evaluation.candidates import BestModel, Snapshot
from brainyard.evaluation.nomination import Nominator, Snapshots
from brainyard.evaluation.requests import Evaluation, to_the_end
from brainyard.evaluation.selector import BestModelSelector, Figures
from brainyard.play.players import Lineup
from brainyard.play.rivals import RewardWatch
from brainyard.rollout.collector import Exchange

# It pauses only after an exchange of the training environment.
Evaluating = Generator[Exchange, object, Figures]

# Shares of a run's decisions: for evaluation that nobody asked for, and for one that interrupts training.
_DEFAULT_SHARE, _INTERRUPTING_SHARE = 0.1, 0.5
_MAX_SAVED_ENTRANTS, _MAX_BATCHES = 64, 8
_LEAST_RESET_COST = 500  # in decisions: what its resets are taken to cost
_SECONDS_TO_STOP = 2.0
_TEAMS_EVERY = 17  # exchanges; a prime, so that it does not keep in step with turns


class Behavior(Protocol):
    """What evaluation needs of a behaviour in training."""

    is_deterministic: bool

    def snapshot(self) -> Snapshot: ...

    def saved_snapshots(self, most: int) -> Sequence[Snapshot]:
        """Those of its lasting checkpoints in this lesson, newest first."""

    def keep_as_best(self, best: BestModel, source: str | None) -> None: ...


@dataclass(frozen=True)
class EvalSchedule:
    """When to evaluate: each `interval` optimisation steps, as long as that stays within its `share`.

    With an interval of 0 the share alone decides, and the training episodes nominate candidates.
    With `overlaps`, an evaluation runs on a thread, and the next waits for its end. That pays only beside
    workers, since two threads that both run Python take turns.
    """

    interval: int
    share: float | None
    nominating_episodes: int
    overlaps: bool


class EvalScheduler:
    """Decides when the selector may have episodes, has them played, and saves the models that it chooses."""

    def __init__(
        self,
        selector: BestModelSelector,
        evaluation: Evaluation,
        schedule: EvalSchedule,
        baselines_for: Callable[[Teams], Mapping[str, Lineup]],
        timer: Timer,
        check_interrupts: Callable[[], None],
    ) -> None:
        self.selector, self.evaluation, self._schedule = selector, evaluation, schedule
        self._is_in_place, self._baselines_for, self._timer = evaluation.is_in_place, baselines_for, timer
        self._behaviors: dict[str, Behavior] = {}
        self._evaluated_at = 0  # in optimisation steps
        self._check_interrupts, self._is_stopping = check_interrupts, False
        self._nominators: dict[str, Nominator] = defaultdict(partial(Nominator, schedule.nominating_episodes))
        self._roles: set[tuple[str, int]] = set()
        self._reward_watch, self._sides = RewardWatch() if self._is_in_place else None, dict[str, int]()
        self._known_to_end: set[str] = set()
        self._exchanges, self._has_met_threshold = 0, False
        # In decisions: of training, now and at the last evaluation; and of evaluation, in all and for one.
        self._trained = self._trained_then = self._spent = self._last_cost = 0
        self._running: threading.Thread | None = None
        self._outcome: Figures | BaseException = {}

    # What the trainer tells it.

    def begin(self, opts: int) -> None:
        self._evaluated_at = opts

    def add_behaviors(self, behaviors: Mapping[str, Behavior], teams: Teams) -> None:
        self._behaviors = {**self._behaviors, **behaviors}
        self._roles |= roles_in(teams)
        self._update_selector()

    def defend(self, behavior: str, snapshot: Snapshot) -> None:
        """Makes a model from before this start the best, until another beats it in the present game."""
        self.wait()
        self.selector.defend(behavior, snapshot)
        self._known_to_end |= {behavior} if snapshot.info.score else set()
        self._update_selector()

    def watch(self, exchange: Exchange) -> None:
        """Notes an exchange of training, before the learners see it."""
        for name, (steps, _) in exchange.items():
            self._trained += steps.n_decisions
            if self._is_in_place:
                self._nominators[name].add(steps)
            if not self._exchanges % _TEAMS_EVERY:
                self._roles.update((name, team) for team in set(teams_of(steps).tolist()))
        self._exchanges += 1
        if self._reward_watch and len(self._behaviors) > 1 and not self.selector.arena.has_rivals:
            self._sides = self._sides or self._reward_watch.sides_after(exchange) or {}

    def note_update(self) -> None:
        """Call it after any learner's optimisation step."""
        for nominator in self._nominators.values():
            nominator.count_episodes(self._snapshots if self._nominates else None)

    def abandon_episodes(self) -> None:
        for nominator in self._nominators.values():
            nominator.abandon_episodes()

    def begin_lesson(self) -> None:
        self.selector.begin_lesson()
        self._has_met_threshold = False
        for nominator in self._nominators.values():
            nominator.start_again()

    # What the trainer asks.

    @property
    def is_solved(self) -> bool:
        return not self._running and self.selector.passing >= self._behaviors.keys()

    @property
    def has_finished(self) -> bool:
        return self._running is not None and not self._running.is_alive()

    @property
    def has_incumbent_to_score(self) -> bool:
        """Whether an incumbent from before this start can play before any training."""
        return self.selector.incumbent is not None and bool(self._scored())

    def has_new_models(self, opts: int) -> bool:
        return opts > self._evaluated_at

    def is_due(self, opts: int) -> bool:
        interval, share = self._schedule.interval, self._share()
        if (
            self._running
            or opts // (interval or 1) <= self._evaluated_at // (interval or 1)
            or not self._scored()
        ):
            return False
        least = _LEAST_RESET_COST if self._is_in_place and not interval else 0
        cost = self._spent + (self._last_cost or self._first_cost())
        if share and self._trained - self._trained_then < least / share:
            return False
        return share is None or (share > 0 and cost <= share * (self._trained + cost))

    def evaluating(
        self, steps: int, opts: int, *, may_overlap: bool = False, is_last: bool = False
    ) -> Evaluating:
        """The present models challenge the best. If that overlaps, its figures come from `wait`."""
        assert not self._running
        self._evaluated_at, self._trained_then = opts, self._trained
        self._update_selector()
        if not self.selector.arena.behaviors:
            return {}
        work = self._challenges(self._snapshots(), steps, is_last=is_last)
        if not (may_overlap and self._schedule.overlaps and not self._is_in_place):
            return (yield from self._applied(work))
        self._running = threading.Thread(target=self._overlap, args=(work,), name="evaluation", daemon=True)
        self._running.start()
        return {}

    def concluding(self, steps: int, opts: int, *, is_solved: bool) -> Evaluating:
        """The last evaluation and the final, at a limit or at the threshold."""
        selector, figures = self.selector, {}
        if is_solved:
            return (yield from self._applied(selector.rescore()))
        self._count_episodes()
        if self.has_new_models(opts) or not all(map(selector.estimate_of_incumbent, self._scored())):
            figures = yield from self.evaluating(steps, opts, is_last=True)
        if selector.incumbent and selector.arena.behaviors:
            budget = _DEFAULT_SHARE * self._trained
            if self._is_in_place:
                budget /= 2
            elif self._share() is None:  # the user's interval says what evaluation may cost
                budget = max(budget, self._spent / 2)
            yield from self._applied(selector.conclude(self._saved(), budget))
        return figures

    def wait(self) -> Figures:
        """Waits for the evaluation that is running, if any."""
        if not self._running:
            return {}
        with self._timer["evaluating"]:
            while self._running.is_alive():
                self._running.join(0.25)  # on Windows, Ctrl-C cannot break one long wait
        self._running = None
        self._keep_new_best()
        if isinstance(self._outcome, BaseException):
            raise self._outcome
        return self._outcome

    def stop(self) -> Figures:
        """Ends early, when nothing can be played any more. What was complete still counts."""
        self._is_stopping = True
        if self._running:
            self._running.join(_SECONDS_TO_STOP)
        figures = self._outcome if self.has_finished and not isinstance(self._outcome, BaseException) else {}
        self._keep_new_best()
        self._count_episodes()
        for name, nominator in self._nominators.items() if self._nominates else ():
            if nominated := self.selector.best_at_interrupt(name, nominator, self._behaviors[name].snapshot):
                self._behaviors[name].keep_as_best(BestModel(nominated, None, {}), None)
        return figures

    def _check(self) -> None:
        if self._is_stopping:
            raise KeyboardInterrupt
        self._check_interrupts()

    # When.

    @property
    def _nominates(self) -> bool:
        return self._is_in_place and not self._schedule.interval and not self.selector.arena.has_rivals

    def _share(self) -> float | None:
        schedule, threshold = self._schedule, self.selector.rules.threshold
        if self._has_met_threshold and schedule.interval and not self._is_in_place:
            return None  # the run can end as soon as that is confirmed
        if schedule.share is not None:
            return schedule.share
        if not self._is_in_place:
            return None if schedule.interval else 0.0
        newest = [each.newest for each in self._nominators.values()]
        looks_solved = threshold is not None and all(x and x.estimate.mean >= threshold for x in newest)
        return _INTERRUPTING_SHARE if schedule.interval or looks_solved else _DEFAULT_SHARE

    def _batches(self) -> int:
        """How many batches to play. Short games leave most of a share unused, and say little one by one."""
        spare = (self._schedule.share or 0.0) * (self._trained + self._spent) - self._spent
        return max(1, min(_MAX_BATCHES, int(spare / self._last_cost))) if self._last_cost else 1

    def _first_cost(self) -> float:
        episodes = self.selector.rules.episodes
        return sum(max(episodes, x.agents) * (x.episode_length or 0) for x in self._nominators.values())

    def _scored(self) -> tuple[str, ...]:
        """The behaviours to score. In place, an episode that never ends would hold up the training."""
        ended = self._known_to_end | {name for name, each in self._nominators.items() if each.episode_length}
        return tuple(name for name in self._behaviors if name in ended or not self._is_in_place)

    def _count_episodes(self) -> None:
        for nominator in self._nominators.values():
            nominator.count_episodes(None)

    # What.

    def _update_selector(self) -> None:
        teams = teams_from(role for role in self._roles if role[0] in self._behaviors)
        if len(teams) < 2 and self._sides:
            teams = teams_from((name, self._sides.get(name, 0)) for name in self._behaviors)
        self.selector.set_game(self._scored(), teams, self._baselines_for(teams) if len(teams) > 1 else {})
        self._adopt_determinism()

    def _adopt_determinism(self) -> None:
        for name, behavior in self._behaviors.items():
            behavior.is_deterministic = self.selector.is_deterministic(name)

    def _snapshots(self) -> Snapshots:
        return {name: behavior.snapshot() for name, behavior in self._behaviors.items()}

    def _saved(self) -> Iterable[Snapshots]:
        own = (behavior.saved_snapshots(_MAX_SAVED_ENTRANTS) for behavior in self._behaviors.values())
        lineups = (zip(self._behaviors, each, strict=True) for each in zip_longest(*own))
        return [{name: snapshot for name, snapshot in each if snapshot} for each in lineups]

    def _challenges(self, snapshots: Snapshots, steps: int, *, is_last: bool) -> Asking[Figures]:
        selector, started, spent = self.selector, perf_counter(), self.selector.arena.decisions
        batches, spare = self._batches(), _DEFAULT_SHARE * self._trained
        figures = yield from selector.challenge(snapshots, steps, batches, spare, is_last=is_last)
        if selector.rules.confirms and figures and (threshold := selector.rules.threshold) is not None:
            self._has_met_threshold |= all(
                each["mean_cum_eval_reward"] >= threshold for each in figures.values()
            )
        for name, nominator in self._nominators.items():
            if self._nominates and (nominated := selector.worth_evaluating(name, nominator)):
                yield from selector.challenge(nominated, steps)
            nominator.start_again()
        if self._trained:  # one before any training does not put off the next
            self._spent += selector.arena.decisions - spent
            self._last_cost = (selector.arena.decisions - spent) // batches
        if not (self._schedule.interval or selector.arena.has_rivals):
            return {name: {} for name in figures}
        return {name: {**own, "eval_seconds": perf_counter() - started} for name, own in figures.items()}

    # Where.

    def _answered(self, work: Asking[Figures | None]) -> Evaluating:
        try:
            request = next(work)
            while True:
                request = work.send((yield from self.evaluation.playing(request)))
        except StopIteration as finished:
            return finished.value or {}

    def _applied(self, work: Asking[Figures | None]) -> Evaluating:
        with self._timer["evaluating"]:
            answering = self._answered(work)
            try:
                while True:
                    exchange = next(answering)
                    if self._is_in_place:
                        yield exchange
                    self._check()
            except StopIteration as finished:
                figures: Figures = finished.value
            self._keep_new_best()
        return figures

    def _overlap(self, work: Asking[Figures]) -> None:
        try:
            self._outcome = to_the_end(self._answered(work), self._check)
        except BaseException as error:  # raised in the trainer's thread
            self._outcome = error

    def _keep_new_best(self) -> None:
        while self.selector.new_best:
            name, best = self.selector.new_best.popitem()
            self._behaviors[name].keep_as_best(best, "evaluation" if self._schedule.interval else "training")
        self._adopt_determinism()
