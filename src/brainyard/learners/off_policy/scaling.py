"""The unit in which SAC and DQN learn their values, so that the scale of a game's rewards does not matter."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

_MEMORY = 500  # in draws from the buffer
_MAX_HORIZON = 1000
# Values are to be a few units large: small enough to be learned soon, and large against a gradient step.
_TYPICAL_VALUE = 2.0


@dataclass(frozen=True)
class ReturnScale:
    """Moving averages over the replayed steps, from which the size of a typical return follows."""

    draws: float = 0.0
    mean: float = 0.0
    square: float = 0.0
    discount: float = 0.0
    largest: float = 0.0  # of the rewards and the typical returns so far, so that the unit never falls

    def updated(
        self, rewards: Float[np.ndarray, " rows"], discounts: Float[np.ndarray, " rows"]
    ) -> "ReturnScale":
        """With more steps, each of which earned its reward and then discounted the future."""
        rewards, share = rewards.astype(np.float64), 1 / min(self.draws + 1, _MEMORY)
        old = np.array([self.mean, self.square, self.discount])
        new = np.array([rewards.mean(), (rewards**2).mean(), discounts.mean()])
        mean, square, discount = (old + share * (new - old)).tolist()
        horizon = 1 / max(1 - discount, 1 / _MAX_HORIZON)
        typical = ((mean * horizon) ** 2 + square * horizon / 2) ** 0.5
        largest = max(self.largest, typical, float(np.abs(rewards).max()) / 2)
        return ReturnScale(self.draws + 1, mean, square, discount, largest)

    @property
    def unit(self) -> float:
        """What rewards are divided by. It is 1 until there has been one."""
        return self.largest / _TYPICAL_VALUE or 1.0
