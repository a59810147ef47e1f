"""The random play of `brainyard check TARGET`. Its checks are in `diagnostics.env_checks`."""

import math
import random
import time
from collections.abc import Iterator
from itertools import islice

import numpy as np

from brainyard.core.errors import EnvError
from brainyard.core.system.timers import Timer
from brainyard.diagnostics.env_checks import Batches, EnvCheck
from brainyard.envs.vec_env import VecEnv
from brainyard.rollout import stalls
from brainyard.rollout.collector import LocalCollector

_EXCHANGES, _MIN_STEPS, _SECONDS = 4000, 20_000, 20.0
_QUICK_EXCHANGES, _QUICK_EPISODES = 1000, 300  # enough, if they leave no doubt
_SEEDED_EXCHANGES, _SEEDED_SECONDS = 300, 2.0


def check_env(env: VecEnv) -> EnvCheck:
    """Plays at random, and then twice from one seed."""
    check = EnvCheck()
    try:
        _play_until_enough(env, check)
        if env.capabilities.can_reseed and not check.has_fault:
            check.check_seeding(_short_play(env), _random_play(env))
            if not check.has_fault and (other := env.alone(1)) and (first := env.alone(0)):
                check.check_sharing(_short_play(first), _play_beside(first, other))
    except EnvError as error:
        check.add_error(error)
    return check


def _play_until_enough(env: VecEnv, check: EnvCheck) -> None:
    timer, last_asking, asked_at = Timer(), 0, time.monotonic()
    for number, batches in enumerate(_random_play(env, _SECONDS, timer), 1):
        check.add(batches, env.specs)
        if any(batch.n_decisions for batch in batches.values()):
            check.seconds, last_asking, asked_at = timer["environment"].total, number, time.monotonic()
        elif number - last_asking > 2 and time.monotonic() - asked_at >= stalls.WARN_SECONDS:
            check.add_stall(stalls.ADVICE)
            return
        may_stop_early = number % _QUICK_EXCHANGES == 0 and check.episodes >= _QUICK_EPISODES
        if check.steps >= _MIN_STEPS and (number >= _EXCHANGES or (may_stop_early and not check.has_doubts)):
            return


def _random_play(
    env: VecEnv, seconds: float = math.inf, timer: Timer | None = None, seed: int = 0
) -> Iterator[Batches]:
    collector = LocalCollector(env, {}, seed, timer=timer, phase="check")
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        yield {name: steps for name, (steps, _) in collector.exchange().items()}


def _short_play(env: VecEnv) -> Iterator[Batches]:
    return islice(_random_play(env, _SEEDED_SECONDS), _SEEDED_EXCHANGES)


def _play_beside(env: VecEnv, other: VecEnv) -> Iterator[Batches]:
    """Random play of `env`, with a step of `other` after each of its own."""
    others = _random_play(other, seed=1)
    for batches in _random_play(env):
        yield batches
        # Copies that only draw from one global generator do each other no harm.
        states = random.getstate(), np.random.get_state()  # noqa: NPY002
        next(others)
        random.setstate(states[0])
        np.random.set_state(states[1])  # noqa: NPY002
