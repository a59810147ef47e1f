"""What a finished run reports."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from brainyard.core.errors import InputError
from brainyard.core.scores import Score

StopReason = Literal["threshold", "max_steps", "max_opts", "max_time", "interrupt"]


@dataclass(frozen=True)
class BehaviorResult:
    """`best_reward` and `score` are None if the run ended before any model could be scored.

    In a board game they are the outcome against `opponent`, and `elo` is the rating.
    """

    best_model: Path
    best_step: int
    best_reward: float | None
    score: Score | None
    elo: float | None = None
    opponent: str | None = None


@dataclass(frozen=True)
class TrainResult:
    """The counts cover the whole run, with the parts before a resume.

    `env_closed` says that the interrupt came from the environment, as when Unity leaves Play mode.
    """

    run_dir: Path
    steps: int
    opts: int
    seconds: float
    stopped_by: StopReason
    behaviors: Mapping[str, BehaviorResult]
    env_closed: bool = False

    @property
    def best_model(self) -> Path:
        """The best model of a run with one behaviour."""
        if len(self.behaviors) != 1:
            raise InputError(
                f"This run has several behaviours. Pick one of {list(self.behaviors)} in .behaviors."
            )
        return next(iter(self.behaviors.values())).best_model
