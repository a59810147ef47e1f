"""Which of a run's models is best, when every score is noisy.

The largest of many noisy scores is mostly luck. So episodes that help to choose a model are kept
apart from those that give its reported score.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from brainyard.core.scores import Score

Model = TypeVar("Model")
Returns = NDArray[np.float64]
# Plays one evaluation's worth of episodes. The same label gives the same episodes; a new one, fresh ones.
Play = Callable[[Model, str], Returns]

CONFIRMATION_EPISODES = 100


@dataclass(frozen=True)
class Evidence:
    """All the episodes that a model has played in the contest."""

    total: float = 0.0
    episodes: int = 0

    @property
    def mean(self) -> float:
        return self.total / self.episodes if self.episodes else -np.inf

    def plus(self, returns: Returns) -> "Evidence":
        return Evidence(self.total + float(returns.sum()), self.episodes + len(returns))

    @classmethod
    def from_standing(cls, standing: Mapping[str, Any]) -> "Evidence":
        return cls(float(standing.get("total", 0.0)), int(standing.get("episodes", 0)))


@dataclass
class Contest(Generic[Model]):
    holder: Model | None = None
    evidence: Evidence = Evidence()

    def duel(self, challenger: Model, returns: Returns, play: Play[Model]) -> Score | None:
        """If the challenger takes the title, its score on episodes that had no part in the choice.

        `returns` earn it a duel. It must then match the holder on the same fresh episodes, and be
        ahead over everything that the two have played.
        """
        evidence = Evidence().plus(returns)
        if self.holder is not None:
            if evidence.mean <= self.evidence.mean:
                return None
            ours, theirs = play(challenger, "duel"), play(self.holder, "duel")
            evidence, self.evidence = evidence.plus(ours), self.evidence.plus(theirs)
            if ours.mean() < theirs.mean() or evidence.mean <= self.evidence.mean:
                return None
        score = Score.of(play(challenger, "report"))
        self.holder, self.evidence = challenger, evidence
        return score

    def crown(self, challenger: Model, returns: Returns, play: Play[Model]) -> Score:
        """For a challenger that won by rating: its score on games that had no part in that."""
        score = Score.of(play(challenger, "report"))
        self.holder, self.evidence = challenger, Evidence().plus(returns)
        return score

    def highest_mean(self, challenger: Model, returns: Returns) -> Score | None:
        """The plain rule: the challenger wins if its mean is strictly above all earlier ones."""
        evidence = Evidence().plus(returns)
        if evidence.mean <= self.evidence.mean:
            return None
        self.holder, self.evidence = challenger, evidence
        return Score.of(returns)

    def confirm(self, threshold: float, play: Play[Model]) -> bool:
        """Whether fresh episodes put the holder's whole 95 % interval at or above the threshold.

        Only failure can end the test early, so looking as it goes cannot make it pass more often.
        """
        assert self.holder is not None
        returns = np.empty(0)
        while len(returns) < CONFIRMATION_EPISODES:
            returns = np.append(returns, play(self.holder, f"confirm {len(returns)}"))
            if returns.mean() < threshold:
                break
        self.evidence = self.evidence.plus(returns)
        return len(returns) >= CONFIRMATION_EPISODES and Score.of(returns).ci95[0] >= threshold

    def final_score(self, play: Play[Model]) -> Score:
        """A narrower score for a confirmed holder, again from episodes that chose nothing."""
        assert self.holder is not None
        returns = np.empty(0)
        while len(returns) < CONFIRMATION_EPISODES:
            returns = np.append(returns, play(self.holder, f"final {len(returns)}"))
        return Score.of(returns)
