"""Whether a run's environments run in workers, and starting them there. It is decided before training."""

from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from brainyard.config.resolve import ResolvedConfig
from brainyard.core.errors import BrainyardError, InputError
from brainyard.core.system.log import log, notify
from brainyard.distributed import ray_pool
from brainyard.distributed.env_factory import EnvFactory, shares
from brainyard.distributed.env_timing import workers_worth_having
from brainyard.distributed.pool import MakeWorker, WorkerPool
from brainyard.distributed.process_pool import ProcessPool
from brainyard.distributed.remote_evaluation import EvalWorker, RemoteEvaluation
from brainyard.distributed.rollout_worker import RolloutWorker
from brainyard.distributed.user_code import UserCode
from brainyard.distributed.worker_env import WorkerEnv
from brainyard.envs.vec_env import VecEnv
from brainyard.play.seating import Seating

_MAX_CHOSEN = 32


class Workers(NamedTuple):
    env: WorkerEnv
    evaluation: RemoteEvaluation | None


def may_use_workers(config: ResolvedConfig) -> bool:
    may_choose = not (config.run.repeatable or config.target.no_workers_reason)
    return config.launch.asks_for_workers or (config.launch.workers is None and may_choose)


def start_workers(
    config: ResolvedConfig,
    local: VecEnv,
    seating: Seating,
    code: UserCode,
    stack: ExitStack,
    *,
    evaluates: bool,
) -> Workers | None:
    """The workers that were asked for, or that a slow environment is worth. They replace `local`."""
    launch, start = config.launch, partial(_start, config, local, seating, code, evaluates)
    if launch.asks_for_workers:
        if local.capabilities.is_jax:
            raise InputError("A JAX environment is compiled with its policy. Leave --workers and --ray out.")
        if launch.ray:
            stack.enter_context(ray_pool.cluster(ray_pool.LOCAL if launch.ray is True else launch.ray))
        return start(stack, launch.workers or ray_pool.room_for_actors())
    if not can_split(config, local, seating):
        return None
    if (count := min(workers_worth_having(config, local, stack), _MAX_CHOSEN)) < 2:
        return None
    with ExitStack() as attempt:
        try:
            (workers := start(attempt, count)).env.wait_until_ready()
        except BrainyardError as error:
            log.warning("The environment is slow, but does not run in workers, so it stays here: %s", error)
            return None
        stack.enter_context(attempt.pop_all())
    notify("The environment is slow, so it now runs in %d worker processes (--workers).", count)
    return workers


def can_split(config: ResolvedConfig, env: VecEnv, seating: Seating) -> bool:
    return config.target.can_resize(env) and not seating.fixes_size_of(env)


def _start(
    config: ResolvedConfig,
    local: VecEnv,
    seating: Seating,
    code: UserCode,
    evaluates: bool,
    stack: ExitStack,
    count: int,
) -> Workers:
    run, parameters = config.run, config.run.parameters(final=False)
    own = total = local.capabilities.num_envs or run.num_envs
    copies: tuple[int | None, ...] = (run.num_envs,)
    scale: float = count
    if can_split(config, local, seating):
        if run.num_envs and run.num_envs < (config.launch.workers or 0):
            raise InputError(f"{count} workers cannot share {run.num_envs} copies. Raise --num-envs.")
        total = max(own or 1, count)
        copies, scale = shares(total, count), total / (own or 1)
    factory = replace(EnvFactory.of(config.target, run.env_args, code, seating), copies=copies)
    training = replace(factory, opening_moves=run.opening_moves, frames=run.frame_stack)
    make_worker: MakeWorker = partial(RolloutWorker, training)
    stack.enter_context(closing(pool := _pool(config, make_worker, is_training=True))).grow(count)
    env = WorkerEnv(pool, local, scale, total, in_step=run.repeatable)
    env.set_parameters(parameters)
    if not evaluates:
        return Workers(env, None)

    episodes = -(-run.n_episodes_per_eval // len(local.teams()))
    count = min(count, episodes, _MAX_CHOSEN)
    if config.eval_target:
        factory = replace(EnvFactory.of(config.eval_target, run.env_args, code, seating), copies=copies)
    if not seating.fixes_size_of(local):
        factory = replace(factory, copies=shares(episodes, count), is_training=False)
    make_worker = partial(EvalWorker, factory, run.eval_max_steps)
    stack.enter_context(closing(pool := _pool(config, make_worker, is_training=False))).grow(count)
    evaluation = RemoteEvaluation(pool)
    evaluation.set_parameters(parameters)
    return Workers(env, evaluation)


def _pool(config: ResolvedConfig, make_worker: MakeWorker, *, is_training: bool) -> WorkerPool:
    launch, timeout = config.launch, config.run.worker_timeout
    if not launch.ray:
        return ProcessPool(make_worker, timeout)
    may_grow = is_training and not launch.workers
    return ray_pool.RayPool(make_worker, timeout, cores=int(is_training), may_grow=may_grow)
