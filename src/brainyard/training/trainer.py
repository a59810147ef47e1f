"""The one training loop."""

import logging
import os
from collections.abc import Generator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from brainyard.config.schema import Pace, TrainerConfig
from brainyard.core.errors import BrainyardError, EnvClosedError, EnvError, InputError, describe
from brainyard.core.protocols import Brain, Env
from brainyard.core.seeds import derive_seed
from brainyard.core.system.files import safe_name, write_atomically
from brainyard.core.system.interrupts import Interrupts
from brainyard.core.system.timers import Timer
from brainyard.distributed.placement import Spreader
from brainyard.distributed.worker_env import WorkerEnv
from brainyard.envs.targets import is_contest, set_parameters
from brainyard.envs.wrappers import teams_in, unwrapped
from brainyard.evaluation.episodes import EpisodeEvaluator
from brainyard.evaluation.requests import to_the_end
from brainyard.evaluation.scheduler import Evaluating
from brainyard.evaluation.selector import Figures
from brainyard.learners.protocol import Learner
from brainyard.play.players import heuristic_of
from brainyard.rollout.collector import Collector, Exchange
from brainyard.runs.endings import Ending, EndingFile
from brainyard.runs.folder import RunFolder
from brainyard.runs.previous import PreviousModels
from brainyard.runs.recorders.basic import Recorder
from brainyard.training.behavior import BehaviorState
from brainyard.training.checkpointing import Saver
from brainyard.training.collecting import choose_collector
from brainyard.training.curriculum import Curriculum
from brainyard.training.export_check import check_export
from brainyard.training.limits import Limits
from brainyard.training.monitor import RunMonitor
from brainyard.training.results import BehaviorResult, StopReason, TrainResult
from brainyard.training.roster import Recruit, Roster
from brainyard.training.run_log import RunLog
from brainyard.training.scheduling import scheduler_for
from brainyard.training.self_play import Turns

log = logging.getLogger("brainyard")


class Trainer:
    """Collects, lets the learners learn, evaluates, and keeps each behaviour's best model.

    `learner` is one learner, or one per behaviour name. With `eval_env=None`, models play their
    trials in `env`. The caller closes the environments.
    """

    def __init__(
        self,
        env: Env,
        eval_env: Env | None,
        learner: Learner | Mapping[str, Learner] | Roster,
        recorders: Sequence[Recorder] = (),
        config: TrainerConfig | None = None,
        *,
        run_dir: str | os.PathLike[str],
    ) -> None:
        self.env, self.eval_env = env, eval_env
        _check_environments(env, eval_env)
        self._roster = learner if isinstance(learner, Roster) else None
        self.config = (config or TrainerConfig()).with_default_limits(getattr(env, "reward_threshold", None))
        if eval_env is None and "eval_interval" not in self.config.model_fields_set and not self._roster:
            self.config = self.config.replace(eval_interval=0)
        if self.config.confirm_threshold and self.config.eval_threshold is None:
            raise InputError(
                "confirm_threshold needs an eval_threshold. Give one, or set confirm_threshold to false."
            )
        self._folder = RunFolder(Path(run_dir))
        self._timer = Timer()
        self._interrupts = Interrupts()
        self._log = RunLog(self._folder, list(recorders))
        self._trainees: dict[str, BehaviorState] = {}
        self._course, self._turns = self._roster.course if self._roster else Curriculum({}, 0), Turns()
        self._previous = PreviousModels(self._folder)
        self._limits = Limits(self.config, self._trainees, self._timer)
        recruits = (
            {name: learner.recruit(name) for name in env.specs}
            if isinstance(learner, Roster)
            else _by_behavior(learner, env)
        )
        for name, recruit in recruits.items():
            self._add_trainee(name, recruit)
        self._scheduler = scheduler_for(
            env, eval_env, self._trainees, self.config, self._timer, self._interrupts.check
        )
        self._evaluated_envs: list[Any] = [eval_env] if eval_env else []  # they follow the lessons
        self._collector: Collector | None = None
        self._spreader: Spreader | None = None

    def spread_with(self, spreader: Spreader) -> None:
        """It may have workers that evaluate, or find that the environment needs workers."""
        self._spreader, scheduler = spreader, self._scheduler
        if spreader.evaluator:
            scheduler.move_to(spreader.evaluator)
            self.eval_env, self._evaluated_envs = None, [spreader.evaluator]  # the spreader has closed it
        elif scheduler.schedule.is_in_place:
            scheduler.move_to(EpisodeEvaluator(self.env, self.config.eval_max_steps))

    def confirm_on(self, env: Env, episodes: int) -> None:
        """A second evaluation environment, which plays this many episodes at once."""
        self._scheduler.widen(EpisodeEvaluator(env, self.config.eval_max_steps), episodes)
        self._evaluated_envs.append(env)

    @property
    def steps(self) -> int:
        return self._limits.steps

    @property
    def opts(self) -> int:
        return self._limits.opts

    @property
    def learners(self) -> dict[str, Learner]:
        return {name: trainee.learner for name, trainee in self._trainees.items()}

    @property
    def learner(self) -> Learner:
        if len(self.learners) != 1:
            raise InputError(f"There are several learners. Pick one of {list(self.learners)} in .learners.")
        return next(iter(self.learners.values()))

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
        is_own_source = bool(self._roster and self._roster.starts_from(self._folder.path))
        claim = self._folder.claimed(resume=resume, force=force, is_own_source=is_own_source)
        with self._interrupts, claim, self._timer, ExitStack() as stack:
            self._start(resume)
            ending_file = stack.enter_context(EndingFile(self._folder.ending))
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
                    failures = self._saver.finish()
                    ending_file.write(_ending_of(stopped_by, ending, failures))
                findings = self._doctor.finish()
        if failures:
            raise BrainyardError(
                f"{' '.join(failures)} The files saved earlier in {self._folder.path} are intact."
            )
        env_closed = isinstance(ending, EnvClosedError)
        if isinstance(ending, EnvError) and not env_closed:
            raise EnvError(f"{ending}\nThe run is saved in {self._folder.path}.") from ending
        if self._roster:
            self._roster.warn_of_absent()
        counts = (self.steps, self.opts, self._limits.seconds)
        return TrainResult(self._folder.path, *counts, stopped_by, self.results(), env_closed, findings)

    def _add_trainee(self, name: str, recruit: Recruit) -> BehaviorState:
        self._folder.check_names([*self._trainees, name])
        trainee = BehaviorState(
            name,
            self.env.specs[name],
            recruit,
            self._folder,
            self.config,
            self._timer,
            self._course,
            self._turns,
            self._previous,
            lambda: heuristic_of(self.env, name),
        )
        check_export(trainee.learner, trainee.spec)
        self._trainees[name] = trainee
        return trainee

    def _start(self, resume: bool) -> None:
        self._is_resuming = resume
        stored = (
            self._folder.stored_behaviors()
            if resume and not getattr(self.env, "may_add_behaviors", False)
            else []
        )
        if stored and not set(stored) & {safe_name(name) for name in self._trainees}:
            raise InputError(
                f"{self._folder.path} trains {', '.join(stored)}, not {', '.join(self._trainees)}. "
                "Name the same target, or start a new run."
            )
        self._enrol(list(self._trainees.values()))
        self._course.announce()
        interval = self.config.checkpoint_interval
        self._saver = Saver(self._folder, self._trainees, interval, self.steps, self._timer, self._course)
        self._doctor = RunMonitor(self._folder, self._trainees, self.env)

    def _enrol(self, trainees: Sequence[BehaviorState]) -> None:
        self._scheduler.add_teams(teams_in(self.env))
        for trainee in trainees if self._is_resuming else ():
            if best := trainee.resume():
                self._scheduler.defend(trainee.name, best)
            self._limits.steps += trainee.steps
            self._limits.opts += trainee.opts
        if self._is_resuming:
            self._set_parameters()
        if self._roster:
            limits = self.config.model_dump(include={"max_steps", "eval_threshold", "confirm_threshold"})
            write_atomically(self._folder.configuration, self._roster.configuration(limits))
        else:
            self.config.save(self._folder.configuration)
        for trainee in trainees:
            if trainee.keeper.saved is None:
                trainee.keep_stand_in()
            if trainee.warm_start and not trainee.steps:  # so that training cannot lose a good start
                snapshot = trainee.snapshot()
                info = replace(snapshot.info, score=trainee.warm_start.score)
                self._scheduler.defend(trainee.name, replace(snapshot, info=info))
            self._log.enrol(trainee, self._timer["training"].elapsed)

    def _welcome(self, name: str) -> Brain:
        """For a behaviour that first appears during the run."""
        if self._roster is None:
            raise EnvError(f"Behaviour '{name}' appeared, and has no learner. brainyard.train would add one.")
        trainee = self._add_trainee(name, self._roster.recruit(name))
        try:
            self._enrol([trainee])
        except BaseException:
            del self._trainees[name]  # or its fresh weights would be saved over the stored ones
            raise
        return trainee.brain()

    def _run(self) -> Generator[Exchange, float | None, StopReason]:
        timer, scheduler = self._timer["training"], self._scheduler
        scheduler.begun_at = self.opts
        yield {}
        if scheduler.can_open:
            self._report((yield from self._evaluated(scheduler.evaluating(self.steps, self.opts))))
        if reason := self._limits.reached():
            log.warning("The run has already reached its %s. Give a higher limit to train on.", reason)
            return reason
        self._collector = self._new_collector()
        while True:
            self._interrupts.check()
            opts = self.opts
            with timer:
                exchange = self._collector.exchange()
                self._doctor.watch(exchange)
                scheduler.watch(exchange)
                self._learn(exchange, timer["learning"])
                if self.opts > opts:
                    scheduler.note_update()
            if waited := (yield exchange):
                timer.total += waited
                timer["environment"].total += waited
            figures = {
                name: self._summarise(name) for name in exchange if self._trainees[name].summary_is_due
            }
            if reason := self._limits.reached():
                break  # these figures go into one record with the last evaluation's
            yield from self._attend(figures, has_learned=self.opts > opts)
            if self._is_solved():
                figures = {}
                break
        self._report(scheduler.wait())
        figures |= self._last_summaries()
        is_evaluated = bool(figures) and scheduler.is_due(self.opts)  # not only because the run is over
        concluding = scheduler.concluding(self.steps, self.opts, is_solved=self._is_solved())
        yield from self._report_with(figures, concluding)
        return "threshold" if reason is None or (self._is_solved() and is_evaluated) else reason

    def _attend(self, figures: Figures, *, has_learned: bool) -> Generator[Exchange, Any, None]:
        """Whatever has fallen due with an exchange: records, evaluation, lessons, saving and diagnosis."""
        scheduler = self._scheduler
        if figures and scheduler.is_due(self.opts):
            yield from self._report_with(
                figures, scheduler.evaluating(self.steps, self.opts, may_overlap=True)
            )
        elif figures:
            self._report(figures)
        if self._course.passed:
            self._next_lessons()
        self._saver.save_if_due(self.steps, has_learned=has_learned)
        if self._doctor.is_due:
            self._saver.save_progress()
            self._doctor.examine()
            if self._spreader and self._spreader.has_moved(self._timer["training"]["environment"]):
                self._follow(self._spreader)
        if scheduler.has_finished:
            self._report(scheduler.wait())

    def _report_with(self, figures: Figures, evaluating: Evaluating) -> Generator[Exchange, Any, None]:
        """One record for a summary and the evaluation that follows it, even if that is cut short."""
        try:
            for name, own in (yield from self._evaluated(evaluating)).items():
                figures[name] = {**figures.get(name, {}), **own}
        finally:
            self._report(figures)

    def _evaluated(self, evaluating: Evaluating) -> Evaluating:
        scheduler, spent = self._scheduler, self._scheduler.selector.arena.decisions
        if not scheduler.schedule.is_in_place:
            return (yield from evaluating)
        with self._log.without_statistics(self.env, self._trainees):
            figures = yield from evaluating
        if scheduler.selector.arena.decisions > spent:
            self._restart_episodes()
        return figures

    def _restart_episodes(self) -> None:
        if self._collector:
            self._collector.restart(derive_seed(self.config.seed, "training", self.steps))
            self._abandon_episodes()

    def _abandon_episodes(self) -> None:
        for trainee in self._trainees.values():
            trainee.abandon_episodes()
        self._course.abandon_episodes()
        self._scheduler.abandon_episodes()

    def evaluate_now(self) -> None:
        """Between two exchanges, whatever `eval_interval` says."""
        self._report(self._scheduler.wait())
        if self.opts > self._scheduler.begun_at:
            to_the_end(self._report_with({}, self._scheduler.evaluating(self.steps, self.opts)))

    @property
    def spent(self) -> float:
        return self._limits.spent()

    def results(self) -> dict[str, BehaviorResult]:
        return {name: _behavior_result(trainee) for name, trainee in self._trainees.items()}

    def _is_solved(self) -> bool:
        return self._scheduler.is_solved and self._course.is_complete

    def _new_collector(self) -> Collector:
        self._scheduler.overlaps = isinstance(self.env, WorkerEnv) and not self.config.repeatable
        seed = derive_seed(self.config.seed, "training", self.steps)
        timer = self._timer["training"]
        return choose_collector(self.env, self._trainees, self._limits, seed, self._welcome, timer)

    def _follow(self, spreader: Spreader) -> None:
        assert self._roster
        self.env = self._roster.env = spreader.env
        self.spread_with(spreader)
        self._set_parameters()
        self._abandon_episodes()
        self._collector = self._new_collector()

    def _learn(self, exchange: Exchange, timer: Timer) -> None:
        limits = self._limits
        for name, answered in exchange.items():
            trainee = self._trainees[name]
            own = trainee.sparring.own if trainee.sparring else answered
            if trainee.is_finished or own is None:
                continue
            steps, actions = own
            trainee.steps += steps.n_decisions
            limits.steps += steps.n_decisions
            trainee.episodes.add(steps)
            progress = limits.progress(trainee)
            if not self._course.is_complete:
                self._course.watch(name, steps, progress, trainee.sparring.elo if trainee.sparring else 0.0)
            with timer:
                metrics = trainee.learner.observe(steps, actions, progress)
            if metrics is not None:
                trainee.opts += 1
                limits.opts += 1
                trainee.unreported.append(metrics)
                if trainee.opts == 1:  # weights that start at zero can hide a fault
                    check_export(trainee.learner, trainee.spec)
                if limits.opts == self.config.max_opts:
                    break

    def _next_lessons(self) -> None:
        self._report(self._scheduler.wait())
        for trainee in self._trainees.values():
            trainee.begin_lesson()
        if self._course.advance():
            self._restart_episodes()
        self._set_parameters()
        self._scheduler.begin_lesson()

    def _set_parameters(self) -> None:
        for each in (self.env, *self._evaluated_envs):
            set_parameters(each, self._course.parameters())

    def _last_summaries(self) -> Figures:
        """Of the episodes since each behaviour's last record, if records are far apart or there is none."""
        pending = [each for each in self._trainees.values() if each.steps > each.summarised_at]
        names = [each.name for each in pending if each.summary_freq or not each.opts]
        figures = {name: self._summarise(name) for name in names if not self.config.eval_interval}
        return {name: each for name, each in figures.items() if "n_episodes" in each}

    def _summarise(self, name: str) -> dict[str, Any]:
        figures = self._trainees[name].summarise()
        if is_contest(self.env):  # every win is another seat's loss, so the mean says nothing
            figures.pop("mean_reward", None)
        speed = self._log.speed(self._trainees[name], self._timer["training"].total)
        return {**figures, "steps_per_second": speed}

    def _report(self, figures: Mapping[str, Mapping[str, Any]]) -> None:
        """A behaviour whose best model has changed gets a record in any case."""
        with self._timer["recording"]:
            for trainee in self._trainees.values() if figures else ():
                trainee.keeper.flush()
            names = [
                name for name, each in self._trainees.items() if figures.get(name) or self._log.has_news(each)
            ]
            statistics = self._log.statistics(self.env, names, self._course.lessons)
            for name in names:
                clock = {"seconds": self._limits.seconds, "progress": self._limits.spent()}
                record = {**figures.get(name, {}), **statistics[name], **clock}
                if (change := self._scheduler.selector.changes.pop(name, None)) is not None:
                    record["game_changed"] = True
                    self._trainees[name].note_change(change)
                self._log.write(self._trainees[name], record)
            self._saver.note_titles()


def _check_environments(env: Env, eval_env: Env | None) -> None:
    if not isinstance(env, Env) or not isinstance(eval_env, Env | None):
        raise InputError("The trainer needs brainyard.Env objects. Wrap others with brainyard.make_env.")
    if eval_env is not None and unwrapped(eval_env) is unwrapped(env):
        raise InputError("Evaluation would reset the training environment. Give it its own, or None.")
    if eval_env is not None:
        ours, theirs = env.specs, eval_env.specs
        may_differ = getattr(env, "may_add_behaviors", False)
        names = ours.keys() & theirs.keys() if may_differ else ours.keys() | theirs.keys()
        if any(ours.get(name) != theirs.get(name) for name in names):
            raise InputError(
                "The evaluation environment must have the same behaviours and specs as the training one."
            )


def _by_behavior(learner: Learner | Mapping[str, Learner], env: Env) -> dict[str, Recruit]:
    learners = dict(learner) if isinstance(learner, Mapping) else dict.fromkeys(list(env.specs)[:1], learner)
    if not learners or learners.keys() != env.specs.keys():
        raise InputError(f"Give one learner for each behaviour, by name: {list(env.specs)}.")
    return {name: Recruit(learners[name], Pace()) for name in env.specs}


def _ending_of(stopped_by: StopReason, error: BaseException | None, failures: Sequence[str]) -> Ending:
    if failures:
        return Ending("error", " ".join(failures))
    if error is None or isinstance(error, KeyboardInterrupt | GeneratorExit):
        return Ending(stopped_by)
    if isinstance(error, EnvClosedError):
        return Ending("env_closed")
    return Ending("error", str(error) if isinstance(error, BrainyardError) else describe(error))


def _behavior_result(trainee: BehaviorState) -> BehaviorResult:
    best = trainee.keeper.saved
    assert best
    best = replace(best, score=None, score_source=None, standing={}) if trainee.is_score_stale else best
    score, standing = best.score, best.standing
    return BehaviorResult(
        trainee.keeper.path,
        best.step or 0,
        score.mean if score else None,
        score,
        standing.get("elo"),
        score.opponent if score else None,
        best.score_source,
        standing.get("record"),
    )
