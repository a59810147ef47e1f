"""What training episodes say of the weights that played them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from brainyard.core.episodes import EpisodeTracker
from brainyard.core.scores import Returns
from brainyard.core.steps import Steps
from brainyard.evaluation.candidates import LIKELY, Estimate, Snapshot

Snapshots = Mapping[str, Snapshot]
_LEAST_EPISODES = 5


@dataclass
class Nominee:
    """Weights, with the training episodes that began in the updates from `first` to `last`."""

    snapshots: Snapshots
    first: int
    last: int | None = None
    returns: list[float] = field(default_factory=list)

    @property
    def estimate(self) -> Estimate:
        return Estimate.of(Returns.of(self.returns))


class Nominator:
    """Follows one set of one behaviour's weights at a time, and credits it with the episodes that it begins.

    All of them must end first, or short ones would be favoured. A policy explores in training, so this names
    the weights that are worth evaluating, and scores none.
    """

    def __init__(self, most_episodes: int) -> None:
        self.best: Nominee | None = None  # since the last evaluation
        self.newest: Nominee | None = None
        self.episode_length: float | None = None  # a recent mean, once one has ended
        self.agents = 1
        self._most_episodes = most_episodes
        self._tracker = EpisodeTracker()
        self._followed: Nominee | None = None

    @property
    def has_declined(self) -> bool:
        return bool(self.best and self.newest and self.best.estimate.beats(self.newest.estimate, LIKELY))

    def add(self, steps: Steps) -> None:
        self._tracker.add(steps)

    def count_episodes(self, snapshot: Callable[[], Snapshots] | None) -> None:
        """Call it between exchanges. With `snapshot`, which gives the present weights, it may follow them."""
        tracker, followed = self._tracker, self._followed
        ended, going = tracker.take_finished().played(), tracker.unfinished()
        self.agents = max(self.agents, len(going.marks))
        if len(ended.lengths):
            self.episode_length = float(ended.lengths.mean())
        if followed:
            last = followed.last if followed.last is not None else np.inf
            done, waiting = ((each.marks >= followed.first) & (each.marks <= last) for each in (ended, going))
            followed.returns += ended.returns[done].tolist()
            begun = len(followed.returns) + int(waiting.sum())
            if followed.last is None and begun >= min(self._most_episodes, max(self.agents, _LEAST_EPISODES)):
                followed.last = int(tracker.mark[0])
            if followed.last is not None and not waiting.any() and followed.returns:
                self.newest = followed
                self.best = max(followed, self.best or followed, key=lambda each: each.estimate.mean)
            if not begun or followed is self.newest:
                self._followed = None
        tracker.mark += 1
        if snapshot and self._followed is None:
            self._followed = Nominee(snapshot(), int(tracker.mark[0]))

    def start_again(self) -> None:
        """Forgets its nominees, after an evaluation or in a new lesson."""
        self.best = self.newest = self._followed = None

    def abandon_episodes(self) -> None:
        self._tracker.abandon()
        self._followed = None
