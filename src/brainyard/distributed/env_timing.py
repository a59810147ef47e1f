"""Timing an environment before a run, to see whether workers would pay."""

import statistics
import time
from contextlib import ExitStack, closing

import psutil

from brainyard.config.defaults import first_algorithm
from brainyard.config.resolve import ResolvedConfig
from brainyard.config.schema import RunConfig
from brainyard.core.errors import BrainyardError
from brainyard.core.system.machine import usable_cores
from brainyard.envs.vec_env import VecEnv
from brainyard.rollout.collector import LocalCollector

_FIRST_STEPS, _TIMED_STEPS, _TIMED_SECONDS = 3, 100, 0.5
# Workers pay only if a step of all copies is slow, and the run is long.
_SLOW_STEP_SECONDS = 2e-3
_LONG_RUN = 10_000, 20, 10.0  # steps, optimisation steps, seconds
# A search in plain Python is always slow, but its workers take longer to start, and each needs a batch.
_LONG_SEARCH, _BOARDS_PER_WORKER = (100_000, 200, 60.0), 32
# A decision must also take the environment longer than the learner: PPO on vectors, or any other.
_LIGHT_LEARNER_SECONDS, _HEAVY_LEARNER_SECONDS = 1.5e-4, 1.5e-3
_BUSY_MACHINE_PERCENT = 85


def workers_worth_having(config: ResolvedConfig, env: VecEnv, stack: ExitStack) -> int:
    """How many workers would pay, or 0. It times a spare copy, since a game may count its steps.

    `stack` closes that at the end, as one copy's `close` may shut a library down for all.
    """
    capabilities, run = env.capabilities, config.run
    if capabilities.is_jax or (copies := env.num_envs) < 2 or not _is_as_long(run, _LONG_RUN):
        return 0
    algo = first_algorithm(run, config.layer, env)
    if rules := capabilities.rules:  # any other search shares its trees among threads
        is_slow = algo == "alphazero" and not rules.is_compiled and _is_as_long(run, _LONG_SEARCH)
        return min(copies // _BOARDS_PER_WORKER, usable_cores()) if is_slow else 0
    try:
        size = 1 if capabilities.has_copies and capabilities.is_resizable else copies  # those step in turn
        spare = stack.enter_context(closing(config.target.open(size, run.env_args)))
        spare.set_parameters(run.parameters(final=False))
        _timed(collector := LocalCollector(spare, {}, run.seed, phase="random"))  # the reset
        if min(_timed(collector)[0] for _ in range(_FIRST_STEPS)) * copies / size < _SLOW_STEP_SECONDS:
            return 0
        wall, cpu, _ = time.perf_counter(), time.process_time(), psutil.cpu_percent()
        timed = [_timed(collector)]
        while len(timed) < _TIMED_STEPS and time.perf_counter() - wall < _TIMED_SECONDS:
            timed.append(_timed(collector))
    except BrainyardError:  # it allows no more copies, or has a fault that training will meet too
        return 0
    mostly_waits = time.process_time() - cpu < (time.perf_counter() - wall) / 2
    seconds, decisions = zip(*timed, strict=True)
    if not any(decisions) or psutil.cpu_percent() > _BUSY_MACHINE_PERCENT:
        return 0
    has_images = any(each.is_image for spec in env.specs.values() for each in spec.observations)
    is_light = algo in ("ppo", "poca") and not has_images
    per_decision = statistics.median(seconds) / statistics.fmean(decisions)
    if per_decision < (_LIGHT_LEARNER_SECONDS if is_light else _HEAVY_LEARNER_SECONDS):
        return 0
    return copies if mostly_waits else min(copies, usable_cores())


def _is_as_long(run: RunConfig, least: tuple[int, int, float]) -> bool:
    limits = zip((run.max_steps, run.max_opts, run.max_time), least, strict=True)
    return not any(limit and limit < long for limit, long in limits)


def _timed(collector: LocalCollector) -> tuple[float, int]:
    """The seconds that the environment takes for one step, and the decisions that it asks for."""
    started = time.perf_counter()
    batches = collector.advance()
    seconds = time.perf_counter() - started
    collector.decide(batches)
    return seconds, sum(steps.n_decisions for steps in batches.values())
