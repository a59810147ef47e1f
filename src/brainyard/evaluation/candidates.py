"""The models that compete to be a run's best, and what each has shown."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import onnx

from brainyard.brains.model_info import ModelInfo
from brainyard.core.scores import NO_RETURNS, Returns, Score
from brainyard.runs.best_file import stamped
from brainyard.runs.checkpoints import Checkpoint

# Leads in standard errors: one that is hardly luck, and one that needs no further test.
LIKELY, CLEAR = 2.0, 3.0
# With fewer, the spread between games says less than that between episodes.
_ENOUGH_GAMES = 5


@dataclass(frozen=True, eq=False)
class Snapshot:
    """One behaviour's model as it would ship. `checkpoint` is None if that is in the run folder already."""

    graph: onnx.ModelProto
    info: ModelInfo
    checkpoint: Checkpoint | None = None

    @cached_property
    def model(self) -> bytes:
        return stamped(self.graph, self.info)

    def playing(self, *, deterministic: bool) -> "Snapshot":
        if deterministic == self.info.deterministic:
            return self
        return replace(self, info=replace(self.info, deterministic=deterministic))


class BestModel(NamedTuple):
    """A model that is to be kept as the best. Its score is None if it has played only in training."""

    snapshot: Snapshot
    score: Score | None
    standing: Mapping[str, Any]


class Estimate(NamedTuple):
    """A mean return over some opponents, with the variance of one episode, and their effective number."""

    mean: float
    variance: float
    episodes: float

    @classmethod
    def of(cls, returns: Returns) -> "Estimate":
        sample = returns if returns.n_games >= _ENOUGH_GAMES else Returns.of(returns.values)
        return cls(returns.mean, len(returns) * sample.error**2, len(returns))

    def error_against(self, other: "Estimate", least_variance: float = 0.0) -> float:
        """Of the difference. A few episodes can show no spread by luck, so both get the larger one."""
        variance = max(self.variance, other.variance)
        return math.sqrt(sum((variance + least_variance / n) / n for n in (self.episodes, other.episodes)))

    def beats(self, other: "Estimate", errors: float) -> bool:
        """Whether it is ahead by more than this many standard errors."""
        return self.mean - other.mean > errors * self.error_against(other)


@dataclass(eq=False)
class Candidate:
    """A model for each behaviour, and the episodes that they have played together in the present game."""

    snapshots: dict[str, Snapshot]
    results: dict[str, dict[str, Returns]] = field(default_factory=dict)  # by opponent, then by behaviour

    @property
    def name(self) -> str:
        return "step " + " ".join(str(each.info.step) for each in self.snapshots.values())

    @property
    def modes(self) -> dict[str, bool]:
        """Whether each behaviour takes its likeliest actions."""
        return {name: each.info.deterministic for name, each in self.snapshots.items()}

    def add(self, opponent: str, returns: Mapping[str, Returns]) -> None:
        own = self.results.setdefault(opponent, {})
        own |= {name: own.get(name, NO_RETURNS) + each for name, each in returns.items()}

    def playing(self, deterministic: Mapping[str, bool]) -> "Candidate":
        """The same weights, each behaviour's in this way. If any differs, it starts with no results."""
        snapshots = {name: x.playing(deterministic=deterministic[name]) for name, x in self.snapshots.items()}
        return self if snapshots == self.snapshots else Candidate(snapshots)

    def results_of(self, behavior: str) -> dict[str, Returns]:
        return {opponent: own[behavior] for opponent, own in self.results.items() if behavior in own}
