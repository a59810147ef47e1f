"""When a run is evaluated, on what, and whether training waits for it."""

import threading
from collections.abc import Callable, Mapping
from typing import Any

from brainyard.core.episodes import DEFAULT_EVAL_MAX_STEPS
from brainyard.core.errors import InputError
from brainyard.core.protocols import Env
from brainyard.core.samplers import Parameter
from brainyard.core.timers import Timer
from brainyard.envs.targets import is_contest, rules_in
from brainyard.training.config import TrainerConfig
from brainyard.training.evaluation import Evaluator
from brainyard.training.exam import Exam
from brainyard.training.judge import Judge
from brainyard.training.league import League
from brainyard.training.remote.evaluator import RemoteEvaluator
from brainyard.training.trainee import Trainee

Figures = dict[str, dict[str, Any]]  # by behaviour
_SECONDS_TO_STOP = 2.0


class Examiner:
    """Without an `evaluator` the run is not evaluated.

    With `overlaps` an exam runs on a thread, and the next waits for its end. That pays only beside
    workers, since two threads that both run Python take turns.
    """

    def __init__(
        self,
        env: Env,
        eval_env: Env | None,
        trainees: Mapping[str, Trainee],
        config: TrainerConfig,
        judge: Judge,
        timer: Timer,
        check_interrupts: Callable[[], None],
    ) -> None:
        self._trainees, self._config, self._judge, self._timer = trainees, config, judge, timer
        self._check_interrupts = check_interrupts
        self.evaluator: Evaluator | RemoteEvaluator | League | None
        self.evaluator = _choose_evaluator(env, eval_env, config, self._check)
        self.overlaps = self._is_stopping = False
        self.begun_at = 0  # in optimisation steps
        self._running: tuple[threading.Thread, Exam] | None = None
        self._error: BaseException | None = None

    def hand_over(self, evaluator: RemoteEvaluator) -> None:
        self.evaluator, evaluator.on_step = evaluator, self._check

    def confirm_on(self, env: Env, episodes: int) -> None:
        assert isinstance(self.evaluator, Evaluator)
        self.evaluator.wide = Evaluator(env, episodes, self._config.eval_max_steps, self._check)

    def set_parameters(self, values: Mapping[str, Parameter]) -> None:
        if isinstance(self.evaluator, Evaluator | RemoteEvaluator):
            self.evaluator.set_parameters(values)

    def is_due(self, opts: int) -> bool:
        interval = self._config.eval_interval
        return bool(self.evaluator and not self._running and opts // interval > self.begun_at // interval)

    @property
    def has_finished(self) -> bool:
        return self._running is not None and not self._running[0].is_alive()

    def begin(self, steps: int, opts: int, *, may_overlap: bool = False) -> Figures:
        """Gives nothing if it overlaps. `finish` then does."""
        assert self.evaluator and not self._running
        self.begun_at, overlaps = opts, may_overlap and self.overlaps
        with self._timer["evaluating"]:
            exam = Exam(self._trainees, self._config, self.evaluator, steps, is_overlapped=overlaps)
            if not overlaps:
                exam.take()
                return self._judge.accept(exam)
            thread = threading.Thread(target=self._take, args=(exam,), name="evaluation", daemon=True)
            self._running = thread, exam
            thread.start()
            return {}

    def finish(self) -> Figures:
        """Waits for the exam that is running, if any."""
        if not self._running:
            return {}
        with self._timer["evaluating"]:
            while self._running[0].is_alive():
                self._running[0].join(0.25)  # on Windows, Ctrl-C cannot break one long wait
            exam, self._running = self._running[1], None
            if self._error:
                raise self._error
            return self._judge.accept(exam)

    def stop(self) -> Figures:
        """At an early end. An exam that is already complete still counts."""
        self._is_stopping = True
        if self._running:
            self._running[0].join(_SECONDS_TO_STOP)
        return self.finish() if self.has_finished and not self._error else {}

    def _take(self, exam: Exam) -> None:
        try:
            exam.take()
        except BaseException as error:  # raised in the trainer's thread
            self._error = error

    def _check(self) -> None:
        if self._is_stopping:
            raise KeyboardInterrupt
        self._check_interrupts()


def _choose_evaluator(
    env: Env, eval_env: Env | None, config: TrainerConfig, on_step: Callable[[], None]
) -> Evaluator | League | None:
    if config.baselines and not is_contest(env):
        raise InputError("Only a game of several players has baselines. Leave them out.")
    if eval_env is None or not config.eval_interval:
        if is_contest(env) and config.eval_threshold is not None:
            raise InputError("In self-play only evaluation can meet eval_threshold. Turn it on.")
        return None
    if (rules := rules_in(env)) and is_contest(env):
        if config.eval_max_steps != DEFAULT_EVAL_MAX_STEPS:
            raise InputError("Rated games are played to their end. Leave eval_max_steps out.")
        return League(rules, config.baselines, config.n_episodes_per_eval, on_step)
    return Evaluator(eval_env, config.n_episodes_per_eval, config.eval_max_steps, on_step)
