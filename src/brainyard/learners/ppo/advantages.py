"""Advantages over a flat log of linked rows."""

import numpy as np
from jaxtyping import Bool, Float, Int

from brainyard.core.table import NO_ROW, positions


def generalized_advantages(
    rewards: Float[np.ndarray, " rows"],
    values: Float[np.ndarray, " rows"],
    terminates: Bool[np.ndarray, " rows"],
    following: Int[np.ndarray, " rows"],
    *,
    gamma: float,
    lambd: float,
    horizon: int | None = None,
    rho: Float[np.ndarray, " rows"] | float = 1.0,
) -> Float[np.ndarray, " rows"]:
    """GAE (arXiv:1506.02438, eq. 16) for each row that has a following row, and 0 for the others.

    `rewards` and `terminates` are what each row's decision led to. Only termination zeroes the following
    row's value, so a truncated or unfinished episode bootstraps from its last observation. So does
    each stretch of `horizon` rows. For decisions of an older policy, `rho` is V-trace's truncated
    ratio (arXiv:1802.01561, eq. 1).
    """
    has_next = following != NO_ROW
    future = np.where(terminates, 0.0, values[following])
    advantages = np.where(has_next, rho * (rewards + gamma * future - values), 0.0)
    # Each pass doubles the number of errors that a row has summed, so a chain of n rows takes log n.
    weights = np.where(has_next, rho * gamma * lambd, 0.0)
    if horizon:
        weights[positions(following) % horizon == horizon - 1] = 0.0
    while weights.any():
        advantages += weights * advantages[following]
        weights *= weights[following]
        following = following[following]
    return advantages


def standardized(advantages: Float[np.ndarray, " rows"]) -> Float[np.ndarray, " rows"]:
    """To a mean of 0 and a deviation of 1 over a whole rollout, so a minibatch of one keeps its signal."""
    return np.asarray((advantages - advantages.mean()) / (advantages.std() + 1e-12))
