"""How often the situations of a game have been met, which says how far the noise in them has averaged out."""

import numpy as np
from jaxtyping import Float

_SLOT_BITS = 16
_USUAL_VISITS = 5000


class Visits:
    """Counts decisions, and roughly how many different ones there are, by their hashes."""

    def __init__(self, n_features: int) -> None:
        self.total, self.is_met = 0, np.zeros(2**_SLOT_BITS, np.bool_)
        self._factors = np.random.default_rng(0).integers(2**64, size=n_features, dtype=np.uint64)

    def add(self, features: Float[np.ndarray, "rows ..."]) -> None:
        words = features.reshape(len(features), -1).view(np.uint32)
        # Round floats end in zeros, so each is folded first.
        self.is_met[((words ^ (words >> 23)) @ self._factors) >> np.uint64(64 - _SLOT_BITS)] = True
        self.total += len(features)

    @property
    def noise(self) -> float:
        """1 at first, and falling as one over the root of the visits to each situation."""
        return float((1 + self.total / max(1, int(self.is_met.sum())) / _USUAL_VISITS) ** -0.5)
