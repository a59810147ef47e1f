"""A summary of episode returns."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

# Student's t at 97.5 %, for the few degrees of freedom where the series below is too coarse.
_T_QUANTILES = {1: 12.7062, 2: 4.3027, 3: 3.1824}
Z95 = 1.959964


@dataclass(frozen=True)
class Score:
    """`ci95` is Student's interval for the mean. One episode shows no spread, so its interval is a point."""

    episodes: int
    mean: float
    min: float
    max: float
    ci95: tuple[float, float]

    @classmethod
    def of(cls, returns: ArrayLike) -> "Score":
        values = np.asarray(returns, np.float64)
        count, mean = len(values), float(values.mean())
        margin = _t_quantile(count - 1) * float(values.std(ddof=1)) / math.sqrt(count) if count > 1 else 0.0
        return cls(count, mean, float(values.min()), float(values.max()), (mean - margin, mean + margin))

    def __str__(self) -> str:
        if self.episodes == 1:
            return f"{self.mean:.5g} (one episode)"
        if self.min == self.max:
            return f"{self.mean:.5g} (in all {self.episodes} episodes)"
        return f"{self.mean:.5g} ± {self.ci95[1] - self.mean:.3g} (95 %, {self.episodes} episodes)"


def _t_quantile(degrees: int) -> float:
    """Cornish-Fisher series (Abramowitz and Stegun, 26.7.5), which spares a shipped game SciPy."""
    terms = (
        Z95,
        (Z95**3 + Z95) / 4,
        (5 * Z95**5 + 16 * Z95**3 + 3 * Z95) / 96,
        (3 * Z95**7 + 19 * Z95**5 + 17 * Z95**3 - 15 * Z95) / 384,
        (79 * Z95**9 + 776 * Z95**7 + 1482 * Z95**5 - 1920 * Z95**3 - 945 * Z95) / 92160,
    )
    return _T_QUANTILES.get(degrees) or sum(term / degrees**power for power, term in enumerate(terms))
