"""A policy from a checkpoint, or from the weights in a model file."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from brainyard.core.protocols import LearnerState
from brainyard.nets.normalizer import Inputs, Moments
from brainyard.nets.policy import Actor
from brainyard.nets.weights import named_arrays, with_arrays

Observed = tuple[Moments | None, ...]


def restored_policy(actor: Actor, observed: Observed, state: LearnerState) -> tuple[Actor, Observed]:
    """Where the value head is missing, or is for other reward signals, it stays as it is."""
    own = (
        {}
        if has_all(state.arrays, actor={"value": actor.value})
        else named_arrays(actor.value, "actor.value.")
    )
    actor = with_arrays(actor, {**state.arrays, **own}, "actor.")
    if not any(name.startswith("inputs.") for name in state.arrays):
        return actor, with_arrays(observed, state.arrays, "observed.")
    count = np.array(state.values["step"], np.float64)
    return actor, tuple(
        Moments(count, each.mean.astype(np.float64), each.std.astype(np.float64) ** 2) if each else None
        for each in with_arrays(Inputs.of(observed), state.arrays, "inputs.").normalizers
    )


def has_all(arrays: Mapping[str, NDArray[Any]], **parts: Any) -> bool:
    """Whether every array of these networks is stored under their names, in the same shape."""
    return all(
        name in arrays and arrays[name].shape == array.shape for name, array in named_arrays(parts).items()
    )
