"""Telling whether a game has paid anything yet. Until it has, a learner searches for its rewards."""

import numpy as np
from jaxtyping import Bool, Float


def count_payments(
    rewards: Float[np.ndarray, " steps"],
    terminates: Bool[np.ndarray, " steps"],
    actions: Float[np.ndarray, "steps actions"],
) -> int:
    """How many steps tell more of the game than that time passes, and that effort has a cost."""
    is_event = terminates | (rewards > 0)
    costs, taken = rewards[~is_event].astype(np.float64), actions[~is_event]
    if len(costs) and np.ptp(costs):
        efforts = np.column_stack([np.ones(len(costs)), np.abs(taken), taken**2])
        unexplained = costs - efforts @ np.linalg.lstsq(efforts, costs)[0]
        if unexplained.std() > 1e-3 * np.abs(costs).max():  # the costs themselves show the way
            return len(rewards)
    return int(is_event.sum())
