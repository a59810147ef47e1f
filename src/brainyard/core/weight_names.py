"""The names that stored weights had in earlier versions of checkpoints and models."""

import re
from collections.abc import Mapping

import numpy as np

# A network's field names are its weights' names, also behind the prefix of an optimiser or a target network.
_RENAMED_SINCE_VERSION_1 = {"actor.neck": "actor.actor_head"}


def with_current_names(stored: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Arrays that were read from a checkpoint or a model, under today's names."""
    arrays = dict(stored)
    for old, new in _RENAMED_SINCE_VERSION_1.items():
        arrays = {re.sub(rf"\b{re.escape(old)}\b", new, name): array for name, array in arrays.items()}
    return arrays
