"""Whether a run's environments stay in the training process, and moving them to workers if not."""

import logging
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import psutil

from brainyard.config.schema import RunConfig
from brainyard.core.errors import BrainyardError, InputError
from brainyard.core.protocols import Env
from brainyard.core.system.machine import usable_cores
from brainyard.core.system.timers import Timer
from brainyard.distributed import ray_pool as ray_crew
from brainyard.distributed.env_factory import EnvFactory, shares
from brainyard.distributed.evaluator import EvalWorker, RemoteEvaluator
from brainyard.distributed.pool import WorkerPool
from brainyard.distributed.process_pool import ProcessPool
from brainyard.distributed.rollout_worker import RolloutWorker
from brainyard.distributed.user_code import UserCode
from brainyard.distributed.worker_env import WorkerEnv
from brainyard.envs.targets import Target, can_split, is_demo, is_instance, is_unity, rules_in
from brainyard.envs.wrappers import teams_in
from brainyard.play.seating import Seating

log = logging.getLogger("brainyard")

MAX_PROCESSES = 60 if sys.platform == "win32" else 256  # Windows waits on at most 63 handles
MAX_ACTORS = 10_000
_MAX_CHOSEN = 32
# An environment is worth moving when it is this slow for each exchange, and takes this share of the time.
_SLOW_SECONDS, _LARGE_SHARE = 2e-3, 0.6
_BUSY_MACHINE_PERCENT = 85


@dataclass(frozen=True)
class Scale:
    """Without a number of `workers`, the environment's speed or the cluster's size decides."""

    workers: int | None = None
    ray: str | None = None

    def __post_init__(self) -> None:
        limit = MAX_ACTORS if self.ray else MAX_PROCESSES
        if self.workers is not None and not (type(self.workers) is int and 0 <= self.workers <= limit):
            raise InputError(f"workers must be a whole number from 0 to {limit:,}, not {self.workers!r}.")
        if self.ray and self.workers == 0:
            raise InputError("--ray needs at least one worker. Leave --workers out.")

    @property
    def is_given(self) -> bool:
        return bool(self.workers or self.ray)

    def may_use_workers(self, source: Target, run: RunConfig) -> bool:
        return self.is_given or (self.workers is None and not (run.repeatable or _why_it_stays(source)))

    def check(self, source: Target, run: RunConfig) -> None:
        if self.is_given and (reason := _why_it_stays(source)):
            raise InputError(f"{reason} Leave --workers and --ray out.")
        if self.ray and run.repeatable:
            raise InputError("Ray's actors come and go, so such a run is not repeatable. Use --workers.")


def _why_it_stays(source: Target) -> str | None:
    if is_unity(source):
        return "Each Unity player is a process already, and --num-envs sets their number."
    if is_demo(source) or is_instance(source):
        return "Workers make their own environments, so they need a class, a function or a name."
    return None


class Spreader:
    """`env` is the one to train on. At first it is the local one, which shows what the workers' are like.

    `local` owns the environments that workers replace, and `stack` gets the workers. Without `code`
    there will be none.
    """

    def __init__(
        self,
        stack: ExitStack,
        local: ExitStack,
        source: Target,
        run: RunConfig,
        env: Env,
        scale: Scale,
        seating: Seating,
        code: UserCode | None,
        has_eval_env: bool,
    ) -> None:
        self._local, self._source, self._run, self._scale = local, source, run, scale
        self.env = env
        self.evaluator: RemoteEvaluator | None = None
        is_jax = getattr(env, "is_jax", False)
        self._is_watching = code is not None and not (scale.is_given or rules_in(env) or is_jax)
        self._is_one_size = seating.fixes_size_of(env)
        self._evaluates = has_eval_env and not (rules_in(env) or is_unity(run.eval_target))
        self._starting: tuple[WorkerEnv, RemoteEvaluator | None] | None = None
        self._mark: tuple[float, ...] = time.monotonic(), time.process_time(), 0.0, 0
        if is_jax and scale.is_given:
            raise InputError("A JAX environment is compiled with its policy. Leave --workers and --ray out.")
        if code and (self._is_watching or scale.is_given):  # now, since a user may edit files during the run
            self._recipe = self._eval_recipe = EnvFactory.of(source, run.env_args, code, seating)
            if run.eval_target and self._evaluates:
                self._eval_recipe = EnvFactory.of(run.eval_target, run.env_args, code, seating)
        if scale.ray:
            stack.enter_context(ray_crew.cluster(scale.ray))
        self._crews = stack.enter_context(ExitStack())
        if scale.is_given:  # the workers start while the learner is built
            self.env, self.evaluator = self._started(scale.workers or ray_crew.room_for_actors())
            local.close()

    def has_moved(self, stepping: Timer) -> bool:
        """Called now and then. A slow environment gets workers, which take over once they are all ready."""
        try:
            if self._starting:
                return self._has_taken_over(*self._starting)
            if self._is_watching and (count := self._workers_worth_having(stepping)) > 1:
                self._is_watching = False
                self._starting = self._started(count)
        except BrainyardError as error:
            self._starting = None
            self._crews.close()
            log.warning("The environment is slow, but does not run in workers, so it stays here: %s", error)
        return False

    def _has_taken_over(self, env: WorkerEnv, evaluator: RemoteEvaluator | None) -> bool:
        list(env.answers(0))
        if len(env.free) < len(env.crew):
            return False
        self.env, self.evaluator, self._starting = env, evaluator, None
        self._local.close()
        notice = "The environment is slow, so it now runs in %d worker processes (--workers)."
        log.warning(notice, len(env.crew), extra={"is_notice": True})
        return True

    def _workers_worth_having(self, stepping: Timer) -> int:
        now = time.monotonic(), time.process_time(), stepping.total, stepping.count
        wall, cpu, seconds, exchanges = (new - old for new, old in zip(now, self._mark, strict=True))
        self._mark, load = now, psutil.cpu_percent()
        if seconds < max(_SLOW_SECONDS * exchanges, _LARGE_SHARE * wall) or load > _BUSY_MACHINE_PERCENT:
            return 0
        copies = getattr(self.env, "num_envs", 1) if self._can_split else 1
        return min(copies, _MAX_CHOSEN, usable_cores() if cpu > wall / 2 else _MAX_CHOSEN)

    @property
    def _can_split(self) -> bool:
        return can_split(self._source, self.env) and not self._is_one_size

    def _started(self, count: int) -> tuple[WorkerEnv, RemoteEvaluator | None]:
        run, like = self._run, self.env
        own = total = getattr(like, "num_envs", run.num_envs)
        copies: tuple[int | None, ...] = (run.num_envs,)
        factor: float = count
        if self._can_split:
            if run.num_envs and run.num_envs < (self._scale.workers or 0):
                raise InputError(f"{count} workers cannot share {run.num_envs} copies. Raise --num-envs.")
            total = max(own or 1, count)
            copies, factor = shares(total, count), total / (own or 1)
        recipe = replace(self._recipe, copies=copies, opening_moves=run.opening_moves or 0)
        crew = self._crew(partial(RolloutWorker, recipe), count, is_training=True)
        env = WorkerEnv(crew, like, factor, total, in_step=run.repeatable)
        env.set_parameters(run.parameters(final=False))
        if not self._evaluates:
            return env, None
        episodes = -(-run.n_episodes_per_eval // len(teams_in(like)))
        count = min(count, episodes, _MAX_CHOSEN)
        copies = copies if self._is_one_size else shares(episodes, count)
        recipe = replace(self._eval_recipe, copies=copies, is_training=self._is_one_size)
        evaluator = RemoteEvaluator(self._crew(partial(EvalWorker, recipe, run.eval_max_steps), count))
        evaluator.set_parameters(run.parameters(final=False))
        return env, evaluator

    def _crew(self, hire: Callable[[int, int], Any], count: int, *, is_training: bool = False) -> WorkerPool:
        timeout, may_grow = self._run.worker_timeout, is_training and not self._scale.workers
        crew: WorkerPool = (
            ray_crew.RayPool(hire, timeout, cores=int(is_training), may_grow=may_grow)
            if self._scale.ray
            else ProcessPool(hire, timeout)
        )
        self._crews.enter_context(closing(crew)).grow(count)
        return crew
