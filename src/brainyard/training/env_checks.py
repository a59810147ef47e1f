"""`brainyard check TARGET`: what random play shows of an environment, before any training."""

import math
import time
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from brainyard.core.errors import EnvError
from brainyard.core.protocols import Env
from brainyard.core.timers import Timer
from brainyard.play.players import random_brain
from brainyard.rollout.collector import Exchange, LocalCollector
from brainyard.rollout.step_checks import find_fault
from brainyard.runs.diagnosis import SLOW_ENVIRONMENT_ADVICE
from brainyard.runs.findings import Finding
from brainyard.runs.vitals import Endings, Vitals

_EXCHANGES, _MIN_STEPS, _SECONDS = 4000, 20_000, 20.0
_QUICK_EXCHANGES, _QUICK_EPISODES = 1000, 300
_SEEDED_EXCHANGES = 300
# Deciding and learning cost up to about 0.1 ms a step, so beyond this the environment has nine tenths.
_SLOW_STEP_SECONDS = 1e-3


@dataclass(frozen=True)
class Checkup:
    findings: list[Finding]
    steps: int
    episodes: int
    seconds: float  # in the environment


def _is_plainly_sound(exchanges: int, episodes: int, vitals: Mapping[str, Vitals]) -> bool:
    """More play is for what has not been seen yet: an ending, a reward, or a change."""
    is_time = exchanges % _QUICK_EXCHANGES == 0 and episodes >= _QUICK_EPISODES
    return is_time and not any(finding for own in vitals.values() for finding in own.findings())


def check_env(env: Env, *, can_reseed: bool) -> Checkup:
    vitals: dict[str, Vitals] = {}
    endings, timer, findings = Endings(), Timer(), list[Finding]()
    steps = episodes = 0
    try:
        for number, exchange in enumerate(_random_play(env, _SECONDS, timer), 1):
            for name, (batch, _) in exchange.items():
                if name not in vitals:
                    vitals[name] = Vitals(name, env.specs[name])
                if fault := find_fault(batch, env.specs[name], thorough=True):
                    raise EnvError(f"At step {steps:,}, behaviour '{name}': {fault}")
                vitals[name].add(batch, None)
                endings.add(batch)
                steps, episodes = steps + batch.n_decisions, episodes + len(batch) - batch.n_decisions
            if steps >= _MIN_STEPS and (number >= _EXCHANGES or _is_plainly_sound(number, episodes, vitals)):
                break
        findings += _seeding(env) if can_reseed else ()
    except EnvError as error:
        findings.append(
            Finding("spec", None, "The environment broke its spec", str(error), "fix that first.")
        )
    findings += [each for own in vitals.values() for each in own.findings()] + [*endings.findings()]
    seconds = timer["environment"].total
    if not steps and not findings:
        evidence = "No agent asked for a decision."
        findings.append(
            Finding("spec", None, "Nothing can be learned", evidence, "add an agent that decides.")
        )
    if steps and seconds > max(1.0, _SLOW_STEP_SECONDS * steps):
        title, evidence = (
            "The environment would take nearly all the time",
            f"A step took {1000 * seconds / steps:.3g} ms.",
        )
        findings.append(Finding("slow_environment", None, title, evidence, SLOW_ENVIRONMENT_ADVICE))
    return Checkup(findings, steps, episodes, seconds)


def _random_play(env: Env, seconds: float, timer: Timer | None = None) -> Iterator[Exchange]:
    collector = LocalCollector(
        env, {}, 0, newcomer=partial(random_brain, env, seed=0), timer=timer, phase="check"
    )
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        yield collector.exchange()


def _seeding(env: Env) -> Iterator[Finding]:
    first = [
        _fingerprint(each) for _, each in zip(range(_SEEDED_EXCHANGES), _random_play(env, 2.0), strict=False)
    ]
    for step, (expected, exchange) in enumerate(zip(first, _random_play(env, math.inf), strict=False)):
        if _fingerprint(exchange) != expected:
            yield Finding(
                "seeding",
                None,
                "The same seed gives different episodes",
                f"With the same actions, two plays parted {f'at step {step}' if step else 'at the reset'}.",
                "draw all chance from the generator that reset seeds (self.rng, "
                "or self.np_random in Gymnasium), "
                "and reset all state (in a scene, seed your game from self.rng in begin). "
                "Until then runs cannot be repeated, "
                "and models are compared on unlike episodes.",
            )
            return


def _fingerprint(exchange: Exchange) -> dict[str, list[int]]:
    return {
        name: [
            zlib.crc32(np.asarray(each).tobytes())
            for each in (*steps.observations, steps.total_rewards, steps.done)
        ]
        for name, (steps, _) in exchange.items()
    }
