"""Looking for the first rewards: until a game has paid, PPO heads for observations that it has seldom seen.

It counts visits to the cells of random grids (arXiv:1611.04717). Unlike RND this has no network and no
value of its own, so it costs nothing in a game that pays at once.
"""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from brainyard.learners.buffers.on_policy import Rollout
from brainyard.learners.common.payments import count_payments
from brainyard.learners.ppo.advantages import generalized_advantages, standardized

PerTransition = Float[np.ndarray, " transitions"]
_GRIDS, _AXES, _BUCKETS = 8, 4, 2**16
_CELL = 0.7  # in standard deviations of the first observations
_MAX_INPUTS = 4096
_GAMMA, _LAMBDA = 0.98, 0.97
# The search fades out over this many payments, or steps.
_PAYMENTS, _STEPS = 50, 1_000_000
# Costs alone teach standing still, so the game's own advantages have only this weight until it pays.
_UNPAID_WEIGHT = 0.2


class NoveltySearch:
    """Mixes novelty into the advantages. `spent` runs from 0 to 1, where the search is over for good."""

    def __init__(self, rng: np.random.Generator, *, is_wanted: bool) -> None:
        self.spent, self._rng, self._is_paid = float(not is_wanted), rng, False
        self._counts: VisitCounts | None = None

    def mixed(
        self, advantages: PerTransition, rollout: Rollout, actions: Float[np.ndarray, "transitions actions"]
    ) -> PerTransition:
        rows, following = rollout.transitions, rollout.following
        rewards, terminates = (rollout.columns[key][following[rows]] for key in ("reward", "terminated"))
        payments = count_payments(rewards, terminates, actions)
        self._is_paid |= payments > 0
        self.spent = min(1.0, self.spent + payments / _PAYMENTS + len(rows) / _STEPS)
        if self.spent == 1:
            self._counts = None
            return advantages
        self._counts = self._counts or VisitCounts(rollout.observations, self._rng)
        novelty = self._counts.visit(rollout.observations)
        novelty -= novelty.mean()
        # A new observation tends to be followed by more, so its novelty also stands in for its value.
        gains = generalized_advantages(
            novelty[following],
            5 * novelty,
            np.zeros(len(novelty), bool),
            following,
            gamma=_GAMMA,
            lambd=_LAMBDA,
        )
        own = 1.0 if self._is_paid else _UNPAID_WEIGHT
        return standardized(own * advantages + (1 - self.spent) * standardized(gains[rows]))


class VisitCounts:
    """How often each cell of several grids was visited. A grid's axes are random directions of the inputs."""

    def __init__(self, observations: Sequence[np.ndarray], rng: np.random.Generator) -> None:
        size = sum(each[0].size for each in observations)
        self._stride = -(-size // _MAX_INPUTS)  # of a large image, some pixels are enough
        inputs = self._inputs(observations)
        self._mean, spread = inputs.mean(axis=0), inputs.std(axis=0)
        # An input that has not changed yet, such as "holds the key", is news when it does.
        spread = np.where(spread > 0, spread, spread.max() or 1.0)
        axes = rng.standard_normal((len(spread), _GRIDS * _AXES)) / spread[:, None]
        widths = _CELL * ((inputs - self._mean) @ axes).std(axis=0)
        self._axes, self._offsets = axes / np.where(widths > 0, widths, 1.0), rng.random(_GRIDS * _AXES)
        self._multipliers = 1 + 2 * rng.integers(2**30, size=_AXES)
        self._counts = np.zeros(_GRIDS * _BUCKETS, np.int64)

    def visit(self, observations: Sequence[np.ndarray]) -> Float[np.ndarray, " rows"]:
        """Counts these rows, and gives each one's novelty: minus the logarithm of its count."""
        places = np.floor((self._inputs(observations) - self._mean) @ self._axes + self._offsets)
        cells = places.clip(-(2**20), 2**20).astype(np.int64).reshape(-1, _GRIDS, _AXES)
        buckets = cells @ self._multipliers % _BUCKETS + _BUCKETS * np.arange(_GRIDS)
        np.add.at(self._counts, buckets, 1)
        return np.asarray(-np.log(self._counts[buckets]).mean(axis=1))

    def _inputs(self, observations: Sequence[np.ndarray]) -> Float[np.ndarray, "rows inputs"]:
        parts = [each.reshape(len(each), -1)[:, :: self._stride] for each in observations]
        return np.hstack(parts, dtype=np.float64)
