"""Advantages over a flat log of linked rows."""

import numpy as np
from numpy.typing import NDArray

from brainyard.core.table import NO_ROW, positions


def generalized_advantages(
    rewards: NDArray[np.float64],
    values: NDArray[np.float64],
    terminates: NDArray[np.bool_],
    following: NDArray[np.intp],
    *,
    gamma: float,
    lambd: float,
    horizon: int | None = None,
    trust: NDArray[np.float64] | float = 1.0,
) -> NDArray[np.float64]:
    """GAE (arXiv:1506.02438, eq. 16) for each row that has a following row, and 0 for the others.

    `rewards` and `terminates` are what each row's decision led to. Only termination zeroes the following
    row's value, so a truncated or unfinished episode bootstraps from its last observation. So does
    each stretch of `horizon` rows. For decisions of an older policy, `trust` is V-trace's truncated
    ratio (arXiv:1802.01561, eq. 1).
    """
    has_next = following != NO_ROW
    future = np.where(terminates, 0.0, values[following])
    advantages = np.where(has_next, trust * (rewards + gamma * future - values), 0.0)
    # Each pass doubles the number of errors that a row has summed, so a chain of n rows takes log n.
    weights = np.where(has_next, trust * gamma * lambd, 0.0)
    if horizon:
        weights[positions(following) % horizon == horizon - 1] = 0.0
    while weights.any():
        advantages += weights * advantages[following]
        weights *= weights[following]
        following = following[following]
    return advantages
