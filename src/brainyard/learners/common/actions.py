"""Actions as a network's input."""

import numpy as np
from jaxtyping import Bool, Float, Int

from brainyard.core.specs import ActionSpec


def one_hot(choices: Int[np.ndarray, "rows branches"], actions: ActionSpec) -> Bool[np.ndarray, "rows mask"]:
    encoded = np.zeros((len(choices), actions.mask_size), bool)
    for branch, part in enumerate(actions.branch_slices):
        encoded[np.arange(len(choices)), part.start + choices[:, branch]] = True
    return encoded


def action_features(
    continuous: Float[np.ndarray, "rows continuous"],
    choices: Int[np.ndarray, "rows branches"],
    actions: ActionSpec,
) -> Float[np.ndarray, "rows features"]:
    """The continuous actions, whose bounds are at -1 and 1, and then the choices, one-hot."""
    return np.hstack([np.clip(continuous, -1, 1), one_hot(choices, actions)], dtype=np.float32)
