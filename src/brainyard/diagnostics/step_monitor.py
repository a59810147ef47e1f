"""Faults of an environment that show in its steps, watched for at next to no cost."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from brainyard.core.specs import BehaviorSpec, ObservationSpec
from brainyard.core.steps import Actions, Steps
from brainyard.diagnostics.step_checks import observation_label
from brainyard.runs.findings import Finding

CONSTANT_OBSERVATION_ADVICE = (
    "check that the sensor reads the live state. If it does, keep it: "
    "it may show something that no agent has reached yet."
)
_SAMPLE_EVERY = 37  # a prime, so that it does not keep in step with a time limit
_MIN_ROWS, _MIN_EPISODES, _MANY_ROWS = 5_000, 20, 200_000
_UNREWARDED_EPISODES = 200
_ENDLESS_DECISIONS = 3_000
_HUGE, _HUGE_UNSCALED, _TINY = 1e4, 100.0, 1e-4
_SATURATED, _ACTION_SAMPLES, _MIN_ACTIONS = 0.95, 10, 200
_MIN_ENDINGS = 100


class _Range:
    """The lowest and highest of each number in one observation."""

    def __init__(self, spec: ObservationSpec, name: str, *, is_grid: bool) -> None:
        self.spec, self.name, self._is_grid = spec, name, is_grid or len(spec.shape) > 1
        self.low, self.high = np.full(spec.shape, np.inf), np.full(spec.shape, -np.inf)
        self.has_varied = False

    def add(self, values: NDArray[np.float32]) -> None:
        np.minimum(self.low, values.min(axis=0), out=self.low)
        np.maximum(self.high, values.max(axis=0), out=self.high)
        self.has_varied = self.has_varied or not self.constant()

    def constant(self, *, but_flags: bool = False) -> str | None:
        """The evidence that some of its numbers never change, if there is any."""
        is_fixed = self.low == self.high
        if is_fixed.all():
            return f"{self.name} was the same"
        # Pictures, tables and flags have parts that rightly never change.
        if self._is_grid or not is_fixed.any() or np.isin([self.low, self.high], (0, 1)).all():
            return None
        if but_flags and np.isin(self.low[is_fixed], (0, 1)).all():
            return None
        first, *others = np.flatnonzero(is_fixed).tolist()
        also = f" (and {len(others)} more never changed)" if others else ""
        return f"Number {first} of {self.name}{also} was {self.low[first]:g}"

    def misscaled(self, is_normalised: bool) -> str | None:
        """The evidence that its numbers are too large or too small, if there is any."""
        sizes, spreads = np.maximum(-self.low, self.high).ravel(), (self.high - self.low).ravel()
        limit = 2.0 if self.spec.is_image else _HUGE if is_normalised else _HUGE_UNSCALED
        if sizes.max() > limit:
            index = int(sizes.argmax())
        elif 0 < spreads.max() < _TINY:
            index = int(spreads.argmax())
        else:
            return None
        low, high = self.low.flat[index], self.high.flat[index]
        return f"Number {index} of {self.name} ran from {low:.4g} to {high:.4g}."


class StepMonitor:
    """Watches one behaviour's steps for missing rewards and endings, and poor observations and actions.

    If it `is_learning`, a number that stays 0 or 1 gets more time: it may be a flag that takes skill to set.
    """

    def __init__(
        self,
        behavior: str,
        spec: BehaviorSpec,
        *,
        is_normalised: bool = True,
        needs_reward: bool = True,
        is_learning: bool = False,
    ) -> None:
        self._is_learning = is_learning
        self._behavior, self._is_normalised, self._awaits_reward = behavior, is_normalised, needs_reward
        leaves = spec.observation_space.leaves if spec.observation_space else ()
        grids = {index for index, (_, leaf) in enumerate(leaves) if len(leaf.shape) > 1}
        self._ranges = [
            _Range(each, observation_label(index, each), is_grid=index in grids)
            for index, each in enumerate(spec.observations)
        ]
        self._low, self._high = np.array(spec.actions.low), np.array(spec.actions.high)
        self._at_bounds: deque[tuple[NDArray[np.intp], int]] = deque()
        self._agents: set[int] = set()  # until an episode ends
        self.batches = self._rows = self._episodes = 0

    def add(self, steps: Steps, actions: Actions | None) -> None:
        is_sampled = self.batches % _SAMPLE_EVERY == 0
        self.batches += 1
        self._rows += steps.n_decisions
        self._episodes += len(steps) - steps.n_decisions
        if self._awaits_reward:
            self._awaits_reward = not np.count_nonzero(steps.total_rewards)
        for seen, values in zip(self._ranges, steps.observations, strict=True):
            if is_sampled or (not seen.has_varied and self._rows < _MANY_ROWS):
                seen.add(values)
        if is_sampled and not self._episodes:
            self._agents.update(steps.agent_ids.tolist())
        if is_sampled and actions and len(self._low):
            taken, margin = actions.continuous[~steps.done], np.minimum(0.005 * (self._high - self._low), 1)
            at_bound = (taken <= self._low + margin) | (taken >= self._high - margin)
            self._at_bounds.append(((at_bound & (margin > 0)).sum(axis=0), len(taken)))
            if len(self._at_bounds) > max(_ACTION_SAMPLES, 2 * _MIN_ACTIONS // max(1, len(taken))):
                self._at_bounds.popleft()

    def findings(self) -> Iterator[Finding]:
        rows, episodes = self._rows, self._episodes
        per_agent = rows // max(1, len(self._agents))
        is_endless = not episodes and per_agent >= _ENDLESS_DECISIONS
        if is_endless:
            yield Finding(
                "endless_episodes",
                self._behavior,
                "Episodes never end",
                f"None ended in {per_agent:,} decisions of each agent.",
                "end an episode on success or failure, and give it a time limit (max_steps, "
                "or Max Step in Unity).",
            )
        if is_endless or rows >= _MANY_ROWS or (rows >= _MIN_ROWS and episodes >= _MIN_EPISODES):
            if self._awaits_reward and (episodes >= _UNREWARDED_EPISODES or per_agent >= _ENDLESS_DECISIONS):
                yield Finding(
                    "no_reward",
                    self._behavior,
                    "No reward was ever seen",
                    f"All {rows:,} steps and {episodes:,} episodes paid exactly 0.",
                    "check that the reward is given. If it is only rare, add a curriculum, "
                    "curiosity or demonstrations.",
                )
            for seen in self._ranges:
                yield from self._poor_observation(seen)
        yield from self._saturated_actions()

    def _poor_observation(self, seen: _Range) -> Iterator[Finding]:
        if constant := seen.constant(but_flags=self._is_learning and self._rows < _MANY_ROWS):
            yield Finding(
                "constant_observation",
                self._behavior,
                f"Part of {seen.name} never changes",
                f"{constant} throughout {self._rows:,} steps.",
                CONSTANT_OBSERVATION_ADVICE,
            )
        if evidence := seen.misscaled(self._is_normalised):
            if seen.spec.is_image:
                advice = "give an image as floats from 0 to 1."
            elif self._is_normalised:
                advice = "scale it to about -1 to 1."
            else:
                advice = "scale it to about -1 to 1, or set network_settings.normalize to true."
            title = f"The scale of {seen.name} is poor"
            yield Finding("observation_scale", self._behavior, title, evidence, advice)

    def _saturated_actions(self) -> Iterator[Finding]:
        if (count := sum(count for _, count in self._at_bounds)) < _MIN_ACTIONS:
            return
        shares = np.sum([counts for counts, _ in self._at_bounds], axis=0) / count
        if (most := shares.max()) >= _SATURATED:
            yield Finding(
                "saturated_actions",
                self._behavior,
                "An action is stuck at its bounds",
                f"Continuous action {shares.argmax()} was at a bound in {most:.0%} of recent decisions.",
                "widen its range, charge for effort, or make it discrete. "
                "Nothing between the bounds is tried.",
            )


class ZeroSumCheck:
    """Checks that the teams' last rewards cancel, since self-play rates players by their sign."""

    def __init__(self) -> None:
        self._teams: dict[int, deque[float]] = defaultdict(lambda: deque(maxlen=20 * _MIN_ENDINGS))

    def add(self, steps: Steps) -> None:
        if steps.n_decisions < len(steps) and steps.team_ids is not None:
            teams, rewards = steps.team_ids[steps.terminated], steps.total_rewards[steps.terminated]
            for team, reward in zip(teams.tolist(), rewards.tolist(), strict=True):
                self._teams[team].append(reward)

    def findings(self) -> Iterator[Finding]:
        teams = [np.array(each) for each in self._teams.values()]
        if len(teams) < 2 or min(map(len, teams)) < _MIN_ENDINGS:
            return

        def imbalance(values: Sequence[NDArray[np.float64]]) -> float:
            total, size = sum(each.mean() for each in values), sum(abs(each).mean() for each in values)
            return float(abs(total) / (size + 1e-12))

        # A win that pays less the later it comes is usual, so sizes get more room than signs.
        if imbalance(teams) > 0.5 or (len(teams) == 2 and imbalance([*map(np.sign, teams)]) > 0.3):
            means = [f"team {team} {np.mean(each):+.3g}" for team, each in sorted(self._teams.items())]
            yield Finding(
                "not_zero_sum",
                None,
                "The teams' final rewards do not cancel",
                f"Their means are: {', '.join(means)}.",
                "end each game with +1 for the winner, -1 for the loser and 0 for a draw. "
                "Ratings rest on that.",
            )
