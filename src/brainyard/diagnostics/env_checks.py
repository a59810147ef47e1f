"""The checks of `brainyard check TARGET`: what random play shows of an environment, before any training."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from brainyard.core.errors import EnvError
from brainyard.core.specs import BehaviorSpec
from brainyard.core.steps import Steps
from brainyard.diagnostics.curve_checks import SLOW_ENVIRONMENT_ADVICE
from brainyard.diagnostics.step_checks import find_fault
from brainyard.diagnostics.step_monitor import StepMonitor, ZeroSumCheck
from brainyard.runs.findings import Finding

Batches = Mapping[str, Steps]  # what one step of an environment gives, by behaviour
_MIN_VANISHED, _MIN_ABSENCE = 10, 20
# Deciding and learning cost up to about 0.1 ms a step, so beyond this the environment has nine tenths.
_SLOW_STEP_SECONDS = 1e-3


class EnvCheck:
    """Takes in what random play gives, and says what is wrong with the environment."""

    def __init__(self) -> None:
        self.exchanges = self.steps = self.episodes = 0
        self.seconds = 0.0  # in the environment, up to the last decision
        self._faults: list[Finding] = []
        self._monitors: dict[str, StepMonitor] = {}
        self._absences: dict[str, _Absences] = defaultdict(_Absences)
        self._zero_sum = ZeroSumCheck()

    def add(self, batches: Batches, specs: Mapping[str, BehaviorSpec]) -> None:
        """Takes in one exchange. Data that breaks its spec raises an `EnvError`."""
        self.exchanges += 1
        for name, batch in batches.items():
            if fault := find_fault(batch, specs[name], thorough=True):
                raise EnvError(f"At step {self.steps:,}, behaviour '{name}': {fault}")
            if name not in self._monitors:
                self._monitors[name] = StepMonitor(name, specs[name])
            self._monitors[name].add(batch, None)
            self._zero_sum.add(batch)
            self._absences[name].add(batch, self.exchanges)
            self.steps += batch.n_decisions
            self.episodes += len(batch) - batch.n_decisions

    def add_error(self, error: EnvError) -> None:
        title = "The environment broke its spec"
        self._faults.append(Finding("spec", None, title, str(error), "fix that first."))

    def add_stall(self, advice: str) -> None:
        evidence = f"No agent asked for a decision{f' after step {self.steps:,}' if self.steps else ''}."
        self._faults.append(Finding("stalled", None, "Nothing can be learned", evidence, advice))

    def check_seeding(self, first: Iterable[Batches], again: Iterable[Batches]) -> None:
        """Compares two plays from one seed."""
        if (step := _first_difference(first, again)) is None:
            return
        title = "The same seed gives different episodes"
        evidence = f"With the same actions, two plays parted {f'at step {step}' if step else 'at the reset'}."
        advice = (
            "draw all chance from the generator that reset seeds (self.rng, or self.np_random in Gymnasium), "
            "and reset all state (in a scene, seed your game from self.rng in begin). "
            "Until then runs cannot be repeated, and models are compared on unlike episodes."
        )
        self._faults.append(Finding("seeding", None, title, evidence, advice))

    def check_sharing(self, alone: Iterable[Batches], beside_another: Iterable[Batches]) -> None:
        """Compares two plays of one copy. In the second, another copy plays between its steps."""
        if (step := _first_difference(alone, beside_another)) is None:
            return
        title = "The copies of the environment share their state"
        evidence = f"One copy's step {step} changed when another copy played beside it."
        advice = (
            "keep the game's state on self, not in the class or the module, and draw each frame whole. "
            "Or train one copy, with --num-envs 1."
        )
        self._faults.append(Finding("shared_state", None, title, evidence, advice))

    @property
    def has_fault(self) -> bool:
        """Whether it has found something that makes further play pointless."""
        return bool(self._faults)

    @property
    def has_doubts(self) -> bool:
        """Whether it misses something that more play may show: an ending, a reward, or a change."""
        return any(finding for monitor in self._monitors.values() for finding in monitor.findings())

    @property
    def findings(self) -> list[Finding]:
        findings = [*self._faults, *(each for own in self._monitors.values() for each in own.findings())]
        findings += self._zero_sum.findings()
        findings += [each for name, absences in self._absences.items() for each in absences.findings(name)]
        if not self.steps and not findings:
            evidence, advice = "No agent asked for a decision.", "add an agent that decides."
            findings.append(Finding("spec", None, "Nothing can be learned", evidence, advice))
        if self.steps and self.seconds > max(1.0, _SLOW_STEP_SECONDS * self.steps):
            title = "The environment would take nearly all the time"
            evidence = f"A step took {1000 * self.seconds / self.steps:.3g} ms."
            findings.append(Finding("slow_environment", None, title, evidence, SLOW_ENVIRONMENT_ADVICE))
        return findings


class _Absences:
    """Finds agents that leave in mid-episode, from when each was last heard of."""

    def __init__(self) -> None:
        self._latest: dict[int, int] = {}
        self._longest_absence = 0

    def add(self, steps: Steps, exchange: int) -> None:
        for agent, is_done in zip(steps.agent_ids.tolist(), steps.done.tolist(), strict=True):
            self._longest_absence = max(self._longest_absence, exchange - self._latest.pop(agent, exchange))
            if not is_done:
                self._latest[agent] = exchange

    def findings(self, behavior: str) -> Iterator[Finding]:
        # A few agents may just be slow to decide. Those that vanish pile up.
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


def _first_difference(first: Iterable[Batches], second: Iterable[Batches]) -> int | None:
    """The step at which two plays part. All of the first is played before the second begins."""
    pairs = zip([*map(_fingerprint, first)], map(_fingerprint, second), strict=False)
    return next((step for step, (expected, found) in enumerate(pairs) if found != expected), None)


def _fingerprint(batches: Batches) -> dict[str, list[int]]:
    return {
        name: [
            zlib.crc32(np.asarray(each).tobytes())
            for each in (*steps.observations, steps.total_rewards, steps.done)
        ]
        for name, steps in batches.items()
    }
