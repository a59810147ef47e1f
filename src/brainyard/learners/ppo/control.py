"""Steering PPO's step size and entropy bonus by what its last update did."""

from collections.abc import Mapping

import numpy as np
from jaxtyping import Bool

from brainyard.core.specs import ActionSpec
from brainyard.learners.ppo.settings import PPOSettings

_RATE_RANGE, _RATE_STEP = (0.03, 3.0), 1.3
_BETA_STEP, _MAX_EXTRA_BETA = 0.02, 0.3


class UpdateControl:
    """`rate_factor` multiplies the actor's learning rate, and `extra_beta` adds to the entropy bonus."""

    def __init__(self, settings: PPOSettings) -> None:
        self._settings, self.rate_factor, self.extra_beta = settings, 1.0, 0.0

    def follow(self, metrics: Mapping[str, float], most_entropy: float, share: float) -> None:
        """Both aims fall with the `share` that the schedule has left of the learning rate."""
        settings = self._settings
        if settings.target_kl:
            wanted = (settings.target_kl * share**2 / max(metrics["approx_kl"], 1e-12)) ** 0.25
            step = np.clip(wanted, 1 / _RATE_STEP, _RATE_STEP)
            self.rate_factor = float(np.clip(self.rate_factor * step, *_RATE_RANGE))
        if settings.min_entropy and most_entropy:
            lack = settings.min_entropy * share - metrics["entropy"] / most_entropy
            self.extra_beta = float(np.clip(self.extra_beta + _BETA_STEP * lack, 0, _MAX_EXTRA_BETA))


def most_entropy(legal: Bool[np.ndarray, "rows mask"], actions: ActionSpec) -> float:
    """The mean entropy of choosing evenly among the legal actions."""
    return float(sum(np.log(legal[:, part].sum(axis=1)).mean() for part in actions.branch_slices))
