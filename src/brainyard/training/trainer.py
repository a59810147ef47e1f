"""The one training loop."""

import logging
import os
from collections.abc import Generator, Mapping, Sequence
from pathlib import Path
from typing import Any

from brainyard.core.errors import BrainyardError, EnvClosedError, EnvError, InputError
from brainyard.core.files import safe_name, write_atomically
from brainyard.core.protocols import Brain, Env
from brainyard.core.seeds import derive_seed
from brainyard.core.timers import Timer
from brainyard.envs.targets import is_contest, set_parameters
from brainyard.learners.protocol import Learner
from brainyard.runs.folder import RunFolder
from brainyard.runs.recorders import STATISTIC, Recorder
from brainyard.runs.tensorboard import LESSON_TAG
from brainyard.training.collecting import choose_collector
from brainyard.training.collector import Collector, Exchange
from brainyard.training.config import Pace, TrainerConfig
from brainyard.training.course import Course
from brainyard.training.doctor import Doctor
from brainyard.training.examiner import Examiner
from brainyard.training.interrupts import Interrupts
from brainyard.training.judge import Judge
from brainyard.training.limits import Limits
from brainyard.training.remote.worker_env import WorkerEnv
from brainyard.training.results import BehaviorResult, StopReason, TrainResult
from brainyard.training.roster import Recruit, Roster
from brainyard.training.run_log import RunLog
from brainyard.training.saving import Saver
from brainyard.training.self_play import Teams
from brainyard.training.spreading import Spreader
from brainyard.training.trainee import Trainee

log = logging.getLogger("brainyard")


class Trainer:
    """Collects, lets the learners learn, evaluates, and keeps each behaviour's best model.

    `learner` is one learner, or one per behaviour name. With `eval_env=None` the smoothed training
    reward takes the place of evaluation. The caller closes the environments.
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
        if self.config.confirm_threshold and self.config.eval_threshold is None:
            raise InputError(
                "confirm_threshold needs an eval_threshold. Give one, or set confirm_threshold to false."
            )
        self._folder = RunFolder(Path(run_dir))
        self._timer = Timer()
        self._interrupts = Interrupts()
        self._log = RunLog(self._folder, list(recorders))
        self._trainees: dict[str, Trainee] = {}
        self._course, self._teams = self._roster.course if self._roster else Course({}, 0), Teams()
        self._limits = Limits(self.config, self._trainees, self._timer)
        recruits = (
            {name: learner.recruit(name) for name in env.specs}
            if isinstance(learner, Roster)
            else _by_behavior(learner, env)
        )
        for name, recruit in recruits.items():
            self._add_trainee(name, recruit)
        self._is_warm = any(recruit.is_warm for recruit in recruits.values())
        self._judge = Judge(self._trainees, self.config)
        self._examiner = Examiner(
            env, eval_env, self._trainees, self.config, self._judge, self._timer, self._interrupts.check
        )
        self._is_evaluated, self._is_self_play = self._examiner.evaluator is not None, is_contest(env)
        self._spreader: Spreader | None = None

    def spread_with(self, spreader: Spreader) -> None:
        """It may have workers that evaluate, or find that the environment needs workers."""
        self._spreader = spreader
        if spreader.evaluator:
            self._examiner.hand_over(spreader.evaluator)
            self.eval_env = None  # the spreader has closed it

    def confirm_on(self, env: Env, episodes: int) -> None:
        """A second evaluation environment, which plays this many episodes at once to confirm a threshold."""
        self._examiner.confirm_on(env, episodes)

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
        with self._interrupts, claim, self._timer:
            self._start(resume)
            try:
                stopped_by = yield from self._run()
            except (KeyboardInterrupt, EnvError) as error:
                ending = error
                self._last_summaries()
            finally:
                self._report(self._examiner.stop())
                failures = self._saver.finish()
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

    def _add_trainee(self, name: str, recruit: Recruit) -> Trainee:
        self._folder.check_names([*self._trainees, name])
        trainee = Trainee(
            name,
            self.env.specs[name],
            recruit,
            self._folder,
            self.config,
            self._timer,
            self._course,
            self._teams,
        )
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
        self._doctor = Doctor(self._folder, self._trainees, self.env)

    def _enrol(self, trainees: Sequence[Trainee]) -> None:
        for trainee in trainees if self._is_resuming else ():
            trainee.resume()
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
                trainee.keep_first_model()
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
        timer, examiner = self._timer["training"], self._examiner
        if reason := self._limits.reached():
            log.warning("The run has already reached its %s. Give a higher limit to train on.", reason)
            return reason
        examiner.begun_at = self.opts
        if self._is_warm and self._is_evaluated:  # so that training cannot lose a good start
            self._report(examiner.begin(self.steps, self.opts))
        collector = self._collector()
        exchange: Exchange = {}
        while True:
            if waited := (yield exchange):
                timer.total += waited
                timer["environment"].total += waited
            self._interrupts.check()
            if examiner.has_finished:
                self._report(examiner.finish())
            if self._is_solved() or (reason := self._limits.reached()):
                break
            opts = self.opts
            with timer:
                exchange = collector.exchange()
                self._doctor.watch(exchange)
                self._learn(exchange, timer["learning"])
            if figures := {
                name: self._summarise(name) for name in exchange if self._trainees[name].summary_is_due
            }:
                if examiner.is_due(self.opts):
                    for name, scores in examiner.begin(self.steps, self.opts, may_overlap=True).items():
                        figures[name] = {**figures.get(name, {}), **scores}
                self._report(figures)
            if self._course.passed:
                self._next_lessons(collector)
            self._saver.save_if_due(self.steps, has_learned=self.opts > opts)
            if self._doctor.is_due:
                self._saver.save_progress()
                self._doctor.examine()
                if self._spreader and self._spreader.has_moved(timer["environment"]):
                    collector = self._follow(self._spreader)
        self._last_summaries()
        self._report(examiner.finish())
        is_outdated = self.opts > examiner.begun_at and not self._is_solved()
        if self._is_evaluated and (is_outdated or not self._has_scores()):
            self._report(examiner.begin(self.steps, self.opts))
        return reason or "threshold"

    def evaluate_now(self) -> None:
        """Between two exchanges, whatever `eval_interval` says."""
        self._report(self._examiner.finish())
        if self._is_evaluated and self.opts > self._examiner.begun_at:
            self._report(self._examiner.begin(self.steps, self.opts))

    @property
    def spent(self) -> float:
        return self._limits.spent()

    def results(self) -> dict[str, BehaviorResult]:
        return {name: _behavior_result(trainee) for name, trainee in self._trainees.items()}

    def _is_solved(self) -> bool:
        return self._judge.threshold_reached and self._course.is_complete

    def _collector(self) -> Collector:
        self._examiner.overlaps = isinstance(self.env, WorkerEnv) and not self.config.repeatable
        seed = derive_seed(self.config.seed, "training", self.steps)
        timer = self._timer["training"]
        return choose_collector(self.env, self._trainees, self._limits, seed, self._welcome, timer)

    def _follow(self, spreader: Spreader) -> Collector:
        assert self._roster
        self.env = self._roster.env = spreader.env
        self.spread_with(spreader)
        self._set_parameters()
        return self._collector()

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
                if limits.opts == self.config.max_opts:
                    break

    def _next_lessons(self, collector: Collector) -> None:
        self._report(self._examiner.finish())
        for trainee in self._trainees.values():  # these episodes must not count for the next lesson
            trainee.episodes.disregard_all()
        if self._course.advance():
            collector.restart(derive_seed(self.config.seed, "training", self.steps))
        self._set_parameters()
        self._judge.begin_lesson()

    def _set_parameters(self) -> None:
        set_parameters(self.env, self._course.parameters())
        self._examiner.set_parameters(self._course.parameters())

    def _last_summaries(self) -> None:
        """Where the training reward decides, the run's last stretch gets its chance too."""
        if not (self._is_evaluated or self._is_self_play):
            pending = [each for each in self._trainees.values() if each.steps > each.summarised_at]
            names = [each.name for each in pending if each.summary_freq or not each.contest.holder]
            figures = {name: self._summarise(name) for name in names}
            self._report({name: each for name, each in figures.items() if "n_episodes" in each})

    def _summarise(self, name: str) -> dict[str, Any]:
        trainee = self._trainees[name]
        figures, smoothed = trainee.summarise()
        if self._is_self_play:  # every win is another seat's loss, so the mean says nothing
            figures.pop("mean_reward", None)
        elif not self._is_evaluated:
            self._judge.weigh_training_reward(trainee, smoothed)
        return {**figures, "steps_per_second": self._log.speed(trainee, self._timer["training"].total)}

    def _report(self, figures: Mapping[str, Mapping[str, Any]]) -> None:
        with self._timer["recording"]:
            shared = self.env.statistics() if figures and hasattr(self.env, "statistics") else {}
            for name, own in figures.items():
                measured = self.env.statistics_for(name) if hasattr(self.env, "statistics_for") else shared
                measured = {**measured, **{LESSON_TAG + key: n for key, n in self._course.lessons.items()}}
                statistics = {STATISTIC + key: float(value) for key, value in measured.items()}
                clock = {"seconds": self._limits.seconds, "progress": self._limits.spent()}
                self._trainees[name].keeper.flush()
                self._log.write(self._trainees[name], {**own, **statistics, **clock})

    def _has_scores(self) -> bool:
        return all(trainee.contest.holder for trainee in self._trainees.values())


def _check_environments(env: Env, eval_env: Env | None) -> None:
    if not isinstance(env, Env) or not isinstance(eval_env, Env | None):
        raise InputError("The trainer needs brainyard.Env objects. Wrap others with brainyard.make_env.")
    if eval_env is env:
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


def _behavior_result(trainee: Trainee) -> BehaviorResult:
    best = trainee.keeper.saved
    assert best
    return BehaviorResult(
        trainee.keeper.path,
        best.step or 0,
        best.score.mean if best.score else None,
        best.score,
        best.standing.get("elo"),
        best.standing.get("opponent"),
        best.score_source,
    )
