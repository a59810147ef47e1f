"""`brainyard check TARGET`: what random play shows of an environment, before any training."""

import math
import random
import time
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np

from brainyard.core.errors import EnvError
from brainyard.core.protocols import Env
from brainyard.core.steps import Steps
from brainyard.core.system.timers import Timer
from brainyard.diagnostics.curve_checks import SLOW_ENVIRONMENT_ADVICE
from brainyard.diagnostics.step_checks import find_fault
from brainyard.diagnostics.step_monitor import Endings, StepMonitor
from brainyard.envs.gym.vec_env import GymVecEnv
from brainyard.envs.pettingzoo_vec_env import PettingZooVecEnv
from brainyard.play.players import random_brain
from brainyard.rollout import stalls
from brainyard.rollout.collector import Exchange, LocalCollector
from brainyard.runs.findings import Finding

_EXCHANGES, _MIN_STEPS, _SECONDS = 4000, 20_000, 20.0
_QUICK_EXCHANGES, _QUICK_EPISODES = 1000, 300
_SEEDED_EXCHANGES = 300
_MIN_VANISHED, _MIN_ABSENCE = 10, 20
# Deciding and learning cost up to about 0.1 ms a step, so beyond this the environment has nine tenths.
_SLOW_STEP_SECONDS = 1e-3


@dataclass(frozen=True)
class Checkup:
    findings: list[Finding]
    steps: int
    episodes: int
    seconds: float  # in the environment


class _Attendance:
    """When each agent that is in mid-episode was last heard of."""

    def __init__(self) -> None:
        self._latest: dict[int, int] = {}
        self._longest_absence = 0

    def add(self, steps: Steps, exchange: int) -> None:
        for agent, is_done in zip(steps.agent_ids.tolist(), steps.done.tolist(), strict=True):
            self._longest_absence = max(self._longest_absence, exchange - self._latest.pop(agent, exchange))
            if not is_done:
                self._latest[agent] = exchange

    def findings(self, behavior: str) -> Iterator[Finding]:
        """A few agents may just be slow to decide. Those that vanish pile up."""
        since = max(self._latest.values(), default=0) - max(_MIN_ABSENCE, 2 * self._longest_absence)
        gone = [agent for agent, latest in self._latest.items() if latest < since]
        if len(gone) >= _MIN_VANISHED and len({self._latest[agent] for agent in gone}) > 2:
            yield Finding(
                "vanishing_agents",
                behavior,
                "Agents leave with no last row",
                f"{len(gone):,} were never heard of again after a decision, the first being agent {gone[0]}.",
                "give each a terminated or truncated row before it leaves. Until then its last reward is "
                "lost, and evaluations wait for it.",
            )


def _is_plainly_sound(exchanges: int, episodes: int, vitals: Mapping[str, StepMonitor]) -> bool:
    """More play is for what has not been seen yet: an ending, a reward, or a change."""
    is_time = exchanges % _QUICK_EXCHANGES == 0 and episodes >= _QUICK_EPISODES
    return is_time and not any(finding for own in vitals.values() for finding in own.findings())


def check_env(env: Env, *, can_reseed: bool) -> Checkup:
    vitals: dict[str, StepMonitor] = {}
    endings, timer, findings = Endings(), Timer(), list[Finding]()
    attendance: dict[str, _Attendance] = defaultdict(_Attendance)
    steps, episodes, seconds = 0, 0, 0.0
    last_asking, asked_at = 0, time.monotonic()
    try:
        for number, exchange in enumerate(_random_play(env, _SECONDS, timer), 1):
            for name, (batch, _) in exchange.items():
                if name not in vitals:
                    vitals[name] = StepMonitor(name, env.specs[name])
                if fault := find_fault(batch, env.specs[name], thorough=True):
                    raise EnvError(f"At step {steps:,}, behaviour '{name}': {fault}")
                vitals[name].add(batch, None)
                endings.add(batch)
                attendance[name].add(batch, number)
                steps, episodes = steps + batch.n_decisions, episodes + len(batch) - batch.n_decisions
            if any(batch.n_decisions for batch, _ in exchange.values()):
                seconds, last_asking, asked_at = timer["environment"].total, number, time.monotonic()
            elif number - last_asking > 2 and time.monotonic() - asked_at >= stalls.WARN_SECONDS:
                evidence = f"No agent asked for a decision{f' after step {steps:,}' if steps else ''}."
                findings.append(Finding("stalled", None, "Nothing can be learned", evidence, stalls.ADVICE))
                break
            if steps >= _MIN_STEPS and (number >= _EXCHANGES or _is_plainly_sound(number, episodes, vitals)):
                break
        if can_reseed and not findings:
            findings += [*_seeding(env)] or _sharing(env)
    except EnvError as error:
        findings.append(
            Finding("spec", None, "The environment broke its spec", str(error), "fix that first.")
        )
    findings += [each for own in vitals.values() for each in own.findings()] + [*endings.findings()]
    findings += [each for name, own in attendance.items() for each in own.findings(name)]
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


def _random_play(env: Env, seconds: float, timer: Timer | None = None, seed: int = 0) -> Iterator[Exchange]:
    collector = LocalCollector(
        env, {}, seed, newcomer=partial(random_brain, env, seed=seed), timer=timer, phase="check"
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


def _sharing(env: Env) -> Iterator[Finding]:
    """Plays one copy twice, the second time with another copy playing between its steps."""
    if not isinstance(env, GymVecEnv | PettingZooVecEnv) or env.num_envs < 2:
        return
    first = [
        _fingerprint(each)
        for _, each in zip(range(_SEEDED_EXCHANGES), _random_play(env.alone(0), 2.0), strict=False)
    ]
    other = _random_play(env.alone(1), math.inf, seed=1)
    for step, (expected, exchange) in enumerate(
        zip(first, _random_play(env.alone(0), math.inf), strict=False)
    ):
        if _fingerprint(exchange) != expected:
            yield Finding(
                "shared_state",
                None,
                "The copies of the environment share their state",
                f"One copy's step {step} changed when another copy played beside it.",
                "keep the game's state on self, not in the class or the module, and draw each frame whole. "
                "Or train one copy, with --num-envs 1.",
            )
            return
        with _keeping_global_chance():
            next(other)


@contextmanager
def _keeping_global_chance() -> Iterator[None]:
    """Copies that only draw from one generator do each other no harm."""
    states = random.getstate(), np.random.get_state()  # noqa: NPY002
    yield
    random.setstate(states[0])
    np.random.set_state(states[1])  # noqa: NPY002


def _fingerprint(exchange: Exchange) -> dict[str, list[int]]:
    return {
        name: [
            zlib.crc32(np.asarray(each).tobytes())
            for each in (*steps.observations, steps.total_rewards, steps.done)
        ]
        for name, (steps, _) in exchange.items()
    }
