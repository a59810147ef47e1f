"""The one training loop."""

import json
import logging
import os
from collections.abc import Generator, Mapping, Sequence
from pathlib import Path
from typing import Any

from brainyard import __version__
from brainyard.core.errors import BrainyardError, InputError
from brainyard.core.files import safe_name, write_atomically
from brainyard.core.protocols import Env
from brainyard.core.seeds import derive_seed
from brainyard.core.timers import Timer
from brainyard.envs.targets import rules_in
from brainyard.learners.protocol import Learner
from brainyard.runs.folder import RunFolder
from brainyard.runs.recorders import STATISTIC, Recorder
from brainyard.training.collector import Collector, Exchange, LocalCollector
from brainyard.training.config import TrainerConfig
from brainyard.training.evaluation import Evaluator
from brainyard.training.interrupts import Interrupts
from brainyard.training.judge import Judge
from brainyard.training.league import League
from brainyard.training.results import BehaviorResult, StopReason, TrainResult
from brainyard.training.run_log import RunLog
from brainyard.training.trainee import Trainee

log = logging.getLogger("brainyard")

STATUS_FORMAT_VERSION = 1
# However slow the environment, a crash costs little more than this.
_MAX_SECONDS_BETWEEN_SAVES = 120.0


class Trainer:
    """Collects, lets the learners learn, evaluates, and keeps each behaviour's best model.

    `learner` is one learner, or one per behaviour name. With `eval_env=None` the smoothed training
    reward takes the place of evaluation. The caller closes the environments.
    """

    def __init__(
        self,
        env: Env,
        eval_env: Env | None,
        learner: Learner | Mapping[str, Learner],
        recorders: Sequence[Recorder] = (),
        config: TrainerConfig | None = None,
        *,
        run_dir: str | os.PathLike[str],
    ) -> None:
        self.env, self.eval_env = env, eval_env
        self.learners = _by_behavior(learner, env, eval_env)
        self.config = (config or TrainerConfig()).with_default_limits(getattr(env, "reward_threshold", None))
        if self.config.confirm_threshold and self.config.eval_threshold is None:
            raise InputError(
                "confirm_threshold needs an eval_threshold. Give one, or set confirm_threshold to false."
            )
        self._recorders = list(recorders)
        self._folder = RunFolder(Path(run_dir))
        self._folder.check_names(list(env.specs))
        self.steps = 0  # decisions so far, over all agents and behaviours
        self.opts = 0  # optimisation steps so far, over all behaviours
        self._timer = Timer()
        self._interrupts = Interrupts()
        self._trainees = {
            name: Trainee(name, spec, self.learners[name], self._folder, self.config, self._timer)
            for name, spec in env.specs.items()
        }
        self._evaluator = self._choose_evaluator()
        self._judge = Judge(self._trainees, self.config, self._evaluator)

    def _choose_evaluator(self) -> Evaluator | League | None:
        config, rules = self.config, rules_in(self.env)
        self._is_self_play = rules is not None and rules.n_players > 1
        if config.baselines and not self._is_self_play:
            raise InputError("Only a game of several players has baselines. Leave them out.")
        if self.eval_env is None or not config.eval_interval:
            if self._is_self_play and config.eval_threshold is not None:
                raise InputError("In self-play only evaluation can meet eval_threshold. Turn it on.")
            return None
        if rules and self._is_self_play:
            if config.eval_max_steps != TrainerConfig().eval_max_steps:
                raise InputError("Rated games are played to their end. Leave eval_max_steps out.")
            return League(rules, config.baselines, config.n_episodes_per_eval, self._interrupts.check)
        return Evaluator(
            self.eval_env, config.n_episodes_per_eval, config.eval_max_steps, self._interrupts.check
        )

    @property
    def learner(self) -> Learner:
        if len(self.learners) != 1:
            raise InputError(f"There are several learners. Pick one of {list(self.learners)} in .learners.")
        return next(iter(self.learners.values()))

    def train(
        self, *, resume: bool = False, force: bool = False, evaluate_first: bool = False
    ) -> TrainResult:
        """Run until a limit, the threshold or Ctrl-C.

        `evaluate_first` scores the starting weights, so that training cannot lose a good start.
        """
        run = self.exchanges(resume=resume, force=force, evaluate_first=evaluate_first)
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

    def exchanges(
        self, *, resume: bool, force: bool, evaluate_first: bool
    ) -> Generator[Exchange, float | None, TrainResult]:
        """`train`, pausing at the start and after each exchange, for a game that keeps its own loop.

        Send it the seconds that the game took during the pause.
        """
        if self._timer.count:
            raise InputError("A Trainer runs once. To go on, build another and call train(resume=True).")
        with self._interrupts, self._folder.claimed(resume=resume, force=force), self._timer:
            self._start(resume)
            try:
                stopped_by = yield from self._run(evaluate_first)
            except KeyboardInterrupt:
                stopped_by = "interrupt"
            finally:
                failures = self._finish()
        if failures:
            raise BrainyardError(
                f"{' '.join(failures)} The files saved earlier in {self._folder.path} are intact."
            )
        behaviors = {name: _behavior_result(trainee) for name, trainee in self._trainees.items()}
        return TrainResult(self._folder.path, self.steps, self.opts, self._seconds(), stopped_by, behaviors)

    def _start(self, resume: bool) -> None:
        if resume:
            stored = self._folder.stored_behaviors()
            if stored and not set(stored) & {safe_name(name) for name in self._trainees}:
                raise InputError(
                    f"{self._folder.path} trains {', '.join(stored)}, not {', '.join(self._trainees)}. "
                    "Name the same target, or start a new run."
                )
            for trainee in self._trainees.values():
                trainee.resume()
                self.steps += trainee.steps
                self.opts += trainee.opts
        self.config.save(self._folder.configuration)
        for trainee in self._trainees.values():
            if trainee.keeper.saved is None:  # from here on there is a best model and a checkpoint
                trainee.keep_as_best(trainee.snapshot(), None, None)
        self._log = RunLog(self._folder, self._recorders, self._trainees)
        self._saved_at = (self.steps, 0.0)

    def _run(self, evaluate_first: bool) -> Generator[Exchange, float | None, StopReason]:
        config, timer = self.config, self._timer["training"]
        if reason := self._limit_reached():
            log.warning("The run has already reached its %s. Give a higher limit to train on.", reason)
            return reason
        if evaluate_first and self._evaluator:
            self._report(self._evaluate())
        brains = {name: learner.brain(training=True) for name, learner in self.learners.items()}
        seed = derive_seed(config.seed, "training", self.steps)
        collector: Collector = LocalCollector(self.env, brains, seed, timer=timer, first_step=self.steps)
        evaluated_at = self.opts
        exchange: Exchange = {}
        while True:
            if waited := (yield exchange):
                timer.total += waited
                timer["environment"].total += waited
            self._interrupts.check()
            if reason := "threshold" if self._judge.threshold_reached else self._limit_reached():
                break
            with timer:
                exchange = collector.exchange()
                updates = self._learn(exchange, timer["learning"])
            if updates:
                figures = {name: self._summarise(name, metrics) for name, metrics in updates.items()}
                if (
                    self._evaluator
                    and self.opts // config.eval_interval > evaluated_at // config.eval_interval
                ):
                    evaluated_at = self.opts
                    figures = self._evaluate(figures)
                self._report(figures)
                self._save_if_due()
        if self._evaluator and (self.opts > evaluated_at or not self._has_scores()):
            self._report(self._evaluate())
        elif not (self._evaluator or self._is_self_play or self._has_scores()):
            self._report({name: self._summarise(name, {}) for name in self._trainees})
        return reason

    def _learn(self, exchange: Exchange, timer: Timer) -> dict[str, Mapping[str, float]]:
        """Gives the metrics of each learner that made an optimisation step."""
        updates = {}
        for name, (steps, actions) in exchange.items():
            trainee = self._trainees[name]
            trainee.steps += steps.n_decisions
            self.steps += steps.n_decisions
            trainee.episodes.add(steps)
            with timer:
                metrics = trainee.learner.observe(steps, actions, self._progress())
            if metrics is not None:
                trainee.opts += 1
                self.opts += 1
                updates[name] = metrics
                if self.opts == self.config.max_opts:
                    break
        return updates

    def _summarise(self, name: str, metrics: Mapping[str, float]) -> dict[str, Any]:
        trainee = self._trainees[name]
        episodes, smoothed = trainee.summarise_episodes()
        if self._is_self_play:  # every win is another seat's loss, so the mean says nothing
            episodes.pop("mean_reward", None)
        elif not self._evaluator:
            self._judge.weigh_training_reward(trainee, smoothed)
        speed = self._log.speed(trainee, self._timer["training"].total)
        return {
            **{key: float(value) for key, value in metrics.items()},
            **episodes,
            "steps_per_second": speed,
        }

    def _evaluate(self, figures: Mapping[str, Mapping[str, Any]] | None = None) -> dict[str, dict[str, Any]]:
        merged = {name: dict(each) for name, each in (figures or {}).items()}
        with self._timer["evaluating"] as timer:
            before = timer.total
            for name, scores in self._judge.evaluate(self.steps).items():
                merged.setdefault(name, {}).update(scores, eval_seconds=timer.elapsed - before)
        return merged

    def _report(self, figures: Mapping[str, Mapping[str, Any]]) -> None:
        with self._timer["recording"]:
            measured = self.env.statistics() if hasattr(self.env, "statistics") else {}
            statistics = {STATISTIC + key: float(value) for key, value in measured.items()}
            for name, own in figures.items():
                each = {**own, **statistics}
                self._trainees[name].keeper.flush()
                self._log.write(
                    self._trainees[name], {**each, "seconds": self._seconds(), "progress": self._spent()}
                )

    def _has_scores(self) -> bool:
        return all(trainee.contest.holder for trainee in self._trainees.values())

    def _seconds(self) -> float:
        return max(trainee.earlier_seconds for trainee in self._trainees.values()) + self._timer.elapsed

    def _limit_reached(self) -> StopReason | None:
        config = self.config
        if config.max_steps and self.steps >= config.max_steps:
            return "max_steps"
        if config.max_opts and self.opts >= config.max_opts:
            return "max_opts"
        if config.max_time and self._timer.elapsed >= config.max_time:
            return "max_time"
        return None

    def _progress(self) -> float:
        """What schedules follow. Time counts only as the sole limit, since it is not repeatable."""
        config = self.config
        if config.max_steps or config.max_opts:
            by_steps = self.steps / config.max_steps if config.max_steps else 0.0
            return min(1.0, max(by_steps, self.opts / config.max_opts if config.max_opts else 0.0))
        assert config.max_time
        seconds = self._seconds()
        return min(1.0, seconds / (seconds - self._timer.elapsed + config.max_time))

    def _spent(self) -> float:
        """How near the nearest limit is, from 0 to 1."""
        by_time = self._timer.elapsed / self.config.max_time if self.config.max_time else 0.0
        return min(1.0, max(self._progress(), by_time))

    def _save_if_due(self) -> None:
        steps, seconds = self._saved_at
        interval = self.config.checkpoint_interval
        if (
            self.steps // interval > steps // interval
            or self._timer.elapsed - seconds > _MAX_SECONDS_BETWEEN_SAVES
        ):
            self._refresh_stand_ins()
            if failure := self._save():
                log.warning("%s Trying again at the next checkpoint.", failure)
            self._saved_at = (self.steps, self._timer.elapsed)

    def _refresh_stand_ins(self) -> None:
        """While nothing has been scored, the latest model stands in for the best."""
        for trainee in self._trainees.values():
            if trainee.contest.holder is None and trainee.opts:
                trainee.keep_as_best(trainee.snapshot(), None, None)

    def _save(self) -> str | None:
        try:
            with self._timer["saving"]:
                for trainee in self._trainees.values():
                    trainee.save()
            metadata = {"format_version": STATUS_FORMAT_VERSION, "brainyard_version": __version__}
            status = {name: trainee.status() for name, trainee in self._trainees.items()}
            timers = {"name": "root", **self._timer.to_dict()}
            for path, content in ((self._folder.status, status), (self._folder.timers, timers)):
                write_atomically(path, json.dumps({**content, "metadata": metadata}, indent=2).encode())
        except OSError as error:
            return f"Could not save a checkpoint: {error}."
        return None

    def _finish(self) -> list[str]:
        """Save everything, however the run ended. Gives what could not be saved."""
        self._refresh_stand_ins()
        for trainee in self._trainees.values():
            trainee.keeper.flush()
        failures = [self._save(), *(trainee.keeper.failure for trainee in self._trainees.values())]
        return [failure for failure in failures if failure]


def _by_behavior(
    learner: Learner | Mapping[str, Learner], env: Env, eval_env: Env | None
) -> dict[str, Learner]:
    if not isinstance(env, Env) or not isinstance(eval_env, Env | None):
        raise InputError("The trainer needs brainyard.Env objects. Wrap others with brainyard.make_env.")
    if eval_env is env:
        raise InputError("Evaluation would reset the training environment. Give it its own, or None.")
    if eval_env is not None and dict(eval_env.specs) != dict(env.specs):
        raise InputError(
            "The evaluation environment must have the same behaviours and specs as the training one."
        )
    learners = dict(learner) if isinstance(learner, Mapping) else dict.fromkeys(list(env.specs)[:1], learner)
    if not learners or learners.keys() != env.specs.keys():
        raise InputError(f"Give one learner for each behaviour, by name: {list(env.specs)}.")
    return learners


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
    )
