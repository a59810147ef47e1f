"""The one training loop."""

from collections.abc import Generator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace

from brainyard.core.errors import BrainyardError, EnvClosedError, EnvError, InputError, describe
from brainyard.core.seeds import derive_seed
from brainyard.core.system.files import safe_name
from brainyard.core.system.log import log
from brainyard.core.system.timers import Timer
from brainyard.diagnostics.run_monitor import RunMonitor
from brainyard.distributed.collectors import choose_collector
from brainyard.envs.vec_env import VecEnv
from brainyard.evaluation.requests import to_the_end
from brainyard.evaluation.scheduler import EvalScheduler, Evaluating
from brainyard.evaluation.selector import Figures
from brainyard.learners.protocol import Learner
from brainyard.rollout.collector import Collector, Exchange
from brainyard.runs.claim import claimed
from brainyard.runs.endings import Ending, EndingFile
from brainyard.runs.origin import add_start
from brainyard.runs.recorders.basic import Recorder
from brainyard.training.behavior import BehaviorState, RunContext
from brainyard.training.checkpointing import Checkpointer
from brainyard.training.learner_factory import Learners
from brainyard.training.limits import Limits
from brainyard.training.results import BehaviorResult, StopReason, TrainResult
from brainyard.training.run_log import RunLog

# It pauses after each exchange of the training environment.
Pausing = Generator[Exchange, object, None]


class TrainingLoop:
    """Collects, lets the learners learn, evaluates, and saves. `_run` is the loop itself."""

    def __init__(
        self,
        context: RunContext,
        env: VecEnv,
        learners: Learners,
        scheduler: EvalScheduler,
        recorders: Sequence[Recorder],
    ) -> None:
        self._context, self._env, self._learners, self._scheduler = context, env, learners, scheduler
        self.config, self._folder, self._timer = context.config, context.folder, context.timer
        self._curriculum = context.curriculum
        self._limits, self._checkpointer = Limits(self.config, self._timer), Checkpointer(context)
        self._log = RunLog(self._folder, env, recorders)
        self._monitor = RunMonitor(self._folder, env.capabilities.reward_threshold)
        self._folder.check_names(list(env.specs))
        self._behaviors = {name: BehaviorState(name, env, learners.plan(name), context) for name in env.specs}
        self._collector: Collector | None = None  # until the first exchange
        self._is_resuming = False

    @property
    def steps(self) -> int:
        return self._limits.steps

    @property
    def opts(self) -> int:
        return self._limits.opts

    @property
    def spent(self) -> float:
        """How near the nearest limit is, from 0 to 1."""
        return self._limits.spent()

    @property
    def learners(self) -> dict[str, Learner]:
        return {name: behavior.learner for name, behavior in self._behaviors.items()}

    @property
    def learner(self) -> Learner:
        if len(self.learners) != 1:
            raise InputError(f"There are several learners. Pick one of {list(self.learners)} in .learners.")
        return next(iter(self.learners.values()))

    def results(self) -> dict[str, BehaviorResult]:
        return {name: behavior.result() for name, behavior in self._behaviors.items()}

    def train(self, *, resume: bool = False, force: bool = False) -> TrainResult:
        """Run until a limit, the threshold or Ctrl-C."""
        run = self.exchanges(resume=resume, force=force)
        try:
            while True:
                try:
                    while True:
                        next(run)
                except KeyboardInterrupt as interrupt:  # it may land here, between two steps of the run
                    run.throw(interrupt)
        except StopIteration as finished:
            result: TrainResult = finished.value
            return result

    def exchanges(self, *, resume: bool, force: bool) -> Generator[Exchange, float | None, TrainResult]:
        """`train`, pausing at the start and after each exchange, for a game that keeps its own loop.

        Send it the seconds that the game took during the pause.
        """
        if self._timer.count:
            raise InputError("A Trainer runs once. To go on, build another and call train(resume=True).")
        stopped_by: StopReason = "interrupt"
        ending: BaseException | None = None
        folder, self._is_resuming = self._folder, resume
        claim = claimed(
            folder, resume=resume, force=force, is_own_source=self._learners.starts_from(folder.path)
        )
        with self._context.interrupts, claim, self._timer, ExitStack() as stack:
            self._start()
            ending_file = stack.enter_context(EndingFile(folder.ending))
            try:
                stopped_by = yield from self._run()
            except BaseException as error:
                ending = error
                if not isinstance(error, KeyboardInterrupt | EnvError):
                    raise
                self._report(self._last_summaries())
            finally:
                try:
                    self._report(self._scheduler.stop())
                finally:
                    failures = self._checkpointer.finish()
                    ending_file.write(_ending_of(stopped_by, ending, failures))
                findings = self._monitor.finish()
        if failures:
            raise BrainyardError(f"{' '.join(failures)} The files saved earlier in {folder.path} are intact.")
        env_closed = isinstance(ending, EnvClosedError)
        if isinstance(ending, EnvError) and not env_closed:
            raise EnvError(f"{ending}\nThe run is saved in {folder.path}.") from ending
        if absent := self._learners.absent():
            log.warning("No agent of the behaviour %s appeared.", " or ".join(map(repr, sorted(absent))))
        counts = (self.steps, self.opts, self._limits.seconds)
        return TrainResult(folder.path, *counts, stopped_by, self.results(), env_closed, findings)

    def evaluate_now(self) -> None:
        """Evaluates between two exchanges, whatever `eval_interval` says."""
        self._report(self._scheduler.wait())
        if self._scheduler.has_new_models(self.opts):
            to_the_end(self._report_with({}, self._scheduler.evaluating(self.steps, self.opts)))

    # The loop.

    def _run(self) -> Generator[Exchange, float | None, StopReason]:
        timer, scheduler = self._timer["training"], self._scheduler
        yield {}
        if scheduler.has_incumbent_to_score:
            self._report((yield from self._evaluated(scheduler.evaluating(self.steps, self.opts))))
        if reason := self._limits.reached():
            log.warning("The run has already reached its %s. Give a higher limit to train on.", reason)
            return reason
        self._collector = choose_collector(
            self._env,
            self._behaviors,
            self._add_late,
            self._reset_seed(),
            timer,
            self.steps,
            lambda: self.opts,
        )
        while True:
            self._context.interrupts.check()
            opts = self.opts
            with timer:
                exchange = self._collector.exchange()
                self._monitor.watch(exchange)
                scheduler.watch(exchange)
                self._learn(exchange, timer["learning"])
                if self.opts > opts:
                    scheduler.note_update()
            if waited := (yield exchange):
                timer.total += waited
                timer["environment"].total += waited
            figures = {
                name: self._summarise(name) for name in exchange if self._behaviors[name].summary_is_due
            }
            if reason := self._limits.reached():
                break  # these figures go into one record with the last evaluation's
            yield from self._do_what_is_due(figures, has_learned=self.opts > opts)
            if self._is_solved():
                figures = {}
                break
        self._report(scheduler.wait())
        figures |= self._last_summaries()
        is_evaluated = bool(figures) and scheduler.is_due(self.opts)  # not only because the run is over
        concluding = scheduler.concluding(self.steps, self.opts, is_solved=self._is_solved())
        yield from self._report_with(figures, concluding)
        return "threshold" if reason is None or (self._is_solved() and is_evaluated) else reason

    def _learn(self, exchange: Exchange, timer: Timer) -> None:
        limits = self._limits
        for name, answered in exchange.items():
            behavior = self._behaviors[name]
            own = behavior.self_play.own if behavior.self_play else answered
            if behavior.is_finished or own is None:
                continue
            steps, actions = own
            behavior.note_steps(steps)
            limits.steps += steps.n_decisions
            progress = limits.progress(behavior)
            if not self._curriculum.is_complete:
                self._curriculum.watch(
                    name, steps, progress, behavior.self_play.elo if behavior.self_play else 0.0
                )
            with timer:
                metrics = behavior.learner.observe(steps, actions, progress)
            if metrics is not None:
                behavior.note_update(metrics)
                limits.opts += 1
                if limits.opts == self.config.max_opts:
                    break

    def _do_what_is_due(self, figures: Figures, *, has_learned: bool) -> Pausing:
        """Writes records, evaluates, begins lessons, saves and diagnoses, as each falls due."""
        scheduler = self._scheduler
        if figures and scheduler.is_due(self.opts):
            yield from self._report_with(
                figures, scheduler.evaluating(self.steps, self.opts, may_overlap=True)
            )
        elif figures:
            self._report(figures)
        if self._curriculum.passed:
            self._next_lessons()
        self._checkpointer.save_if_due(self.steps, has_learned=has_learned)
        if self._monitor.is_due:
            self._checkpointer.save_progress()
            self._monitor.examine()
        if scheduler.has_finished:
            self._report(scheduler.wait())

    def _is_solved(self) -> bool:
        return self._scheduler.is_solved and self._curriculum.is_complete

    # Starting, and behaviours that come later.

    def _start(self) -> None:
        must_match = self._is_resuming and not self._env.capabilities.may_add_behaviors
        stored = self._folder.stored_behaviors() if must_match else []
        if stored and not set(stored) & set(map(safe_name, self._behaviors)):
            raise InputError(
                f"{self._folder.path} trains {', '.join(stored)}, not {', '.join(self._behaviors)}. "
                "Name the same target, or start a new run."
            )
        self._start_behaviors(self._behaviors)
        add_start(self._folder.origin, self._context.origin, is_resumed=self._is_resuming)
        self._curriculum.announce()
        self._checkpointer.begin(self.steps)
        self._scheduler.begin(self.opts)

    def _add_late(self, name: str) -> BehaviorState:
        self._folder.check_names([*self._behaviors, name])
        behavior = BehaviorState(name, self._env, self._learners.plan(name), self._context)
        self._start_behaviors({name: behavior})
        self._behaviors[name] = behavior
        return behavior

    def _start_behaviors(self, behaviors: Mapping[str, BehaviorState]) -> None:
        self._scheduler.add_behaviors(behaviors, self._env.teams())
        if self._is_resuming:
            for name, behavior in behaviors.items():
                if best := behavior.resume():
                    self._scheduler.defend(name, best)
            self._set_parameters()
        self._context.writes.write(self._folder.configuration, self._learners.configuration())
        for name, behavior in behaviors.items():
            if behavior.best_file.saved is None:
                behavior.keep_latest_as_best()
            if behavior.warm_start and not behavior.steps:  # so that training cannot lose a good start
                snapshot = behavior.snapshot()
                info = replace(snapshot.info, score=behavior.warm_start.score)
                self._scheduler.defend(name, replace(snapshot, info=info))
            # Only now, or a failed resume would have fresh weights saved over the stored ones.
            self._checkpointer.add(behavior)
            self._limits.add(behavior)
            self._log.add(behavior, self._timer["training"].elapsed)
            if not (self._env.capabilities.rules or self._env.capabilities.is_recording):
                learner = behavior.capabilities
                self._monitor.add_behavior(
                    name, behavior.spec, is_normalised=learner.normalizes, needs_reward=not learner.imitates,
                    is_self_play=behavior.self_play is not None,
                )  # fmt: skip

    # Resets and lessons.

    def _evaluated(self, evaluating: Evaluating) -> Evaluating:
        """If the evaluation plays in the training environment, training then begins new episodes."""
        if not self._scheduler.evaluation.is_in_place:
            return (yield from evaluating)
        arena = self._scheduler.selector.arena
        spent = arena.decisions
        with self._log.without_statistics(self._behaviors):
            figures = yield from evaluating
        if arena.decisions > spent:
            self._restart_episodes()
        return figures

    def _reset_seed(self) -> int:
        return derive_seed(self.config.seed, "training", self.steps)

    def _restart_episodes(self) -> None:
        if self._collector:
            self._collector.restart(self._reset_seed())
            for behavior in self._behaviors.values():
                behavior.abandon_episodes()
            self._curriculum.abandon_episodes()
            self._scheduler.abandon_episodes()

    def _next_lessons(self) -> None:
        self._report(self._scheduler.wait())
        must_reset = self._curriculum.advance()
        for behavior in self._behaviors.values():
            behavior.begin_lesson()
        if must_reset:
            self._restart_episodes()
        self._set_parameters()
        self._scheduler.begin_lesson()

    def _set_parameters(self) -> None:
        self._env.set_parameters(values := self._curriculum.parameters())
        if not self._scheduler.evaluation.is_in_place:
            self._scheduler.evaluation.set_parameters(values)

    # Records.

    def _summarise(self, name: str) -> dict[str, object]:
        behavior = self._behaviors[name]
        figures = behavior.summarise()
        if self._env.capabilities.is_contest:  # every win is another seat's loss, so the mean says nothing
            figures.pop("mean_reward", None)
        return {**figures, "steps_per_second": self._log.speed(behavior, self._timer["training"].total)}

    def _last_summaries(self) -> Figures:
        """Summaries of the episodes since each behaviour's last record, if records are rare."""
        pending = [each for each in self._behaviors.values() if each.steps > each.summarised_at]
        names = [each.name for each in pending if each.summary_freq or not each.opts]
        figures = {name: self._summarise(name) for name in names if not self.config.eval_interval}
        return {name: each for name, each in figures.items() if "n_episodes" in each}

    def _report_with(self, figures: Figures, evaluating: Evaluating) -> Pausing:
        """Writes one record for a summary and the evaluation that follows it, even if that is cut short."""
        try:
            for name, own in (yield from self._evaluated(evaluating)).items():
                figures[name] = {**figures.get(name, {}), **own}
        finally:
            self._report(figures)

    def _report(self, figures: Figures) -> None:
        """Writes a record for each behaviour that has figures, or whose best model has changed."""
        with self._timer["recording"]:
            for behavior in self._behaviors.values() if figures else ():
                behavior.best_file.flush()
            names = [
                name
                for name, each in self._behaviors.items()
                if figures.get(name) or self._log.has_news(each)
            ]
            statistics = self._log.statistics(names, self._curriculum.lessons)
            for name in names:
                clock = {"seconds": self._limits.seconds, "progress": self.spent}
                record = {**figures.get(name, {}), **statistics[name], **clock}
                if self.config.until_plateau:
                    record["until_plateau"] = True
                if "elo" in record:
                    self._behaviors[name].note_rating(record["elo"])
                if (change := self._scheduler.selector.changes.pop(name, None)) is not None:
                    record["game_changed"] = True
                    if change < 0:
                        self._behaviors[name].capabilities.explore_again()
                self._log.write(self._behaviors[name], record)
            self._checkpointer.save_status_if_stale()


def _ending_of(stopped_by: StopReason, error: BaseException | None, failures: Sequence[str]) -> Ending:
    if failures:
        return Ending("error", " ".join(failures))
    if error is None or isinstance(error, KeyboardInterrupt | GeneratorExit):
        return Ending(stopped_by)
    if isinstance(error, EnvClosedError):
        return Ending("env_closed")
    return Ending("error", str(error) if isinstance(error, BrainyardError) else describe(error))
