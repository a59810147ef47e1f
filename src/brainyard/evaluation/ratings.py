"""Elo ratings from the results of games."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from brainyard.core.scores import Z95

ELO_PER_LOGIT = 400 / math.log(10)


class Pairing(NamedTuple):
    """`points` are the first player's: 1 for each win, and a half for each draw."""

    first: str
    second: str
    points: float
    games: int


def elo_of(share: float) -> float:
    return ELO_PER_LOGIT * math.log(share / (1 - share))


def elo_with_interval(
    points: NDArray[np.float64], groups: NDArray[np.int64]
) -> tuple[float, tuple[float, float]]:
    """The first player's lead, with Wilson's 95 % interval. Games of one group share an opening.

    Such games are not independent, so the spread is measured between groups. A clean sweep would be an
    infinite lead, so a quarter of a point is held back from each end.
    """
    games, share = len(points), float(points.mean())
    deviations = np.bincount(groups, points - share)
    n_groups = len(np.unique(groups))
    variance = float((deviations**2).sum()) / games**2 * n_groups / max(1, n_groups - 1)
    # The number of independent games that would be as precise; no more than two for each opening.
    size = min(games, 2 * n_groups, share * (1 - share) / variance if variance > 1e-12 else math.inf)
    centre = (share + Z95**2 / (2 * size)) / (1 + Z95**2 / size)
    margin = Z95 * math.sqrt(share * (1 - share) / size + (Z95 / (2 * size)) ** 2) / (1 + Z95**2 / size)
    least = 0.25 / games
    lead, low, high = (
        elo_of(min(max(x, least), 1 - least)) for x in (share, centre - margin, centre + margin)
    )
    return lead, (low, high)


def fit_ratings(pairings: Sequence[Pairing], anchor: str) -> dict[str, float]:
    """The likeliest ratings under Bradley and Terry's model, with `anchor` at 0.

    Each pairing gets one imagined draw, which keeps the ratings finite after a clean sweep.
    """
    names = list(dict.fromkeys([anchor, *(name for pairing in pairings for name in pairing[:2])]))
    sides = np.zeros((len(pairings), len(names)))
    for row, pairing in enumerate(pairings):
        sides[row, [names.index(pairing.first), names.index(pairing.second)]] = 1, -1
    sides = sides[:, 1:]
    points, games = (np.array([pairing[2:] for pairing in pairings]) + np.array([0.5, 1])).T
    strengths = np.zeros(len(names) - 1)
    for _ in range(100):  # Newton's method, with steps held short
        expected = 1 / (1 + np.exp(-sides @ strengths))
        curvature = sides.T * (games * expected * (1 - expected)) @ sides + 1e-9 * np.eye(len(strengths))
        step = np.linalg.solve(curvature, sides.T @ (points - games * expected))
        strengths += step / max(1.0, np.abs(step).max())
        if np.abs(step).max() < 1e-6:
            break
    return dict(zip(names, [0.0, *(ELO_PER_LOGIT * strengths).tolist()], strict=True))
