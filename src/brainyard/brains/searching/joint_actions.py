"""Several discrete branches as one list of actions, which is what a search chooses from."""

import math
from itertools import product

import numpy as np
from numpy.typing import NDArray

from brainyard.core.errors import InputError
from brainyard.core.specs import ActionSpec

MAX_COMBINATIONS = 4096


def count_joint_actions(spec: ActionSpec) -> int:
    count = math.prod(spec.discrete_branches)
    if spec.continuous_size:
        raise InputError("A search needs discrete actions, but this agent has continuous ones. Use ppo.")
    if len(spec.discrete_branches) > 1 and count > MAX_COMBINATIONS:
        raise InputError(
            f"The actions have {count:,} combinations, and a search takes {MAX_COMBINATIONS:,}. Use ppo."
        )
    return count


class JointActions:
    """Every combination of the branches' choices, numbered."""

    def __init__(self, spec: ActionSpec) -> None:
        self.count = count_joint_actions(spec)
        # For each joint action: every branch's choice, and where that lies in a row of masks.
        self.choices = np.array([*product(*map(range, spec.discrete_branches))], np.int64)
        self.mask_columns = self.choices + [part.start for part in spec.branch_slices]
        self.values = self.choices + spec.starts

    def legal(self, masks: NDArray[np.bool_] | None, rows: int) -> NDArray[np.bool_]:
        if masks is None:
            return np.ones((rows, self.count), np.bool_)
        if masks.shape != (wanted := (rows, int(self.mask_columns.max()) + 1)):
            raise InputError(f"The action masks have the shape {masks.shape}, not {wanted}.")
        if self.choices.shape[1] == 1:
            return masks.copy()
        return np.ascontiguousarray(masks[:, self.mask_columns].all(axis=2))
