"""Episode returns, and their mean with its interval."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

# Student's t at 97.5 %, for the few degrees of freedom where the series below is too coarse.
_T_QUANTILES = {1: 12.7062, 2: 4.3027, 3: 3.1824}
Z95 = 1.959964
_MOST = 0.75


@dataclass(frozen=True)
class Returns:
    """The returns of some episodes. Those with the same number in `games` may share their luck.

    Games count from 0, with no gaps. Against an opponent, `leads` has how much more each earned than it.
    """

    values: NDArray[np.float64]
    games: NDArray[np.int64]
    leads: NDArray[np.float64]

    @classmethod
    def of(cls, values: ArrayLike, games: ArrayLike | None = None, leads: ArrayLike = ()) -> "Returns":
        """Without `games`, each episode is a game of its own."""
        array = np.asarray(values, np.float64)
        numbers = np.arange(len(array)) if games is None else np.unique(games, return_inverse=True)[1]
        return cls(array, numbers, np.asarray(leads, np.float64))

    def __len__(self) -> int:
        return len(self.values)

    def __add__(self, other: "Returns") -> "Returns":
        return Returns(
            np.append(self.values, other.values),
            np.append(self.games, other.games + self.n_games),
            np.append(self.leads, other.leads),
        )

    @property
    def n_games(self) -> int:
        return int(self.games.max(initial=-1)) + 1

    @property
    def mean(self) -> float:
        return float(self.values.mean())

    @property
    def error(self) -> float:
        """The mean's standard error, from the spread between games. One game shows none."""
        if (count := self.n_games) < 2:
            return 0.0
        deviations = np.bincount(self.games, self.values - self.mean)
        return math.sqrt(float(deviations @ deviations) * count / (count - 1)) / len(self)

    @property
    def margin(self) -> float:
        """Half of Student's 95 % interval."""
        return t_quantile(self.n_games - 1) * self.error if self.n_games > 1 else 0.0

    def interval(self, worst: float = math.inf) -> tuple[float, float]:
        """The 95 % interval: Student's, unless most episodes have the top return, or the bottom one.

        The others are then too rare to show their own rate, and it reaches towards them as Wilson's does.
        `worst` is a return that is known to be possible.
        """
        mean, margin, low, high = self.mean, self.margin, float(self.values.min()), float(self.values.max())

        def extent(distance: float) -> float:
            shift = distance * Z95**2 / (2 * (self.n_games + Z95**2))
            return min(distance, shift + math.hypot(shift, margin))

        if np.mean(self.values == high) > _MOST and self.n_games > 1:
            return mean - extent(mean - min(low, worst)), min(high, mean + margin)
        if np.mean(self.values == low) > _MOST and self.n_games > 1:
            return max(low, mean - margin), mean + extent(high - mean)
        return mean - margin, mean + margin

    @property
    def points(self) -> NDArray[np.float64]:
        """1 for a win, a half for a draw, and 0 for a loss."""
        return np.asarray((np.sign(np.round(self.leads, 6)) + 1) / 2)

    @property
    def record(self) -> list[int]:
        """Wins, draws and losses."""
        return [int((self.points == points).sum()) for points in (1, 0.5, 0)]


NO_RETURNS = Returns.of(())


@dataclass(frozen=True)
class Score:
    """A mean return. `ci95` is its interval over the independent `games`; for one, it is a point."""

    episodes: int
    mean: float
    min: float
    max: float
    ci95: tuple[float, float]
    games: int
    opponent: str | None = None

    @classmethod
    def of(
        cls, returns: Returns | ArrayLike, opponent: str | None = None, worst: float = math.inf
    ) -> "Score":
        own = returns if isinstance(returns, Returns) else Returns.of(returns)
        ends = float(own.values.min()), float(own.values.max())
        return cls(len(own), own.mean, *ends, own.interval(worst), own.n_games, opponent)

    def __str__(self) -> str:
        if self.episodes == 1:
            return f"{self.mean:.5g} (one episode)"
        if self.min == self.max:
            return f"{self.mean:.5g} (in all {self.episodes} episodes)"
        if self.games == 1:
            return f"{self.mean:.5g} ({self.episodes} episodes of one game)"
        games = "" if self.games == self.episodes else f" in {self.games} games"
        (low, high), count = self.ci95, f"{self.episodes} episodes{games}"
        if math.isclose(high - self.mean, self.mean - low, rel_tol=1e-3):
            return f"{self.mean:.5g} ± {high - self.mean:.3g} (95 %, {count})"
        return f"{self.mean:.5g} (95 %: {low:.4g} to {high:.4g}, {count})"


def t_quantile(degrees: int) -> float:
    """Student's t at 97.5 %, by Cornish and Fisher's series (Abramowitz and Stegun, 26.7.5)."""
    terms = (
        Z95,
        (Z95**3 + Z95) / 4,
        (5 * Z95**5 + 16 * Z95**3 + 3 * Z95) / 96,
        (3 * Z95**7 + 19 * Z95**5 + 17 * Z95**3 - 15 * Z95) / 384,
        (79 * Z95**9 + 776 * Z95**7 + 1482 * Z95**5 - 1920 * Z95**3 - 945 * Z95) / 92160,
    )
    return _T_QUANTILES.get(degrees) or sum(term / degrees**power for power, term in enumerate(terms))
