"""Demonstrations as decisions to learn from."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from brainyard.core.errors import InputError, refusal_listing
from brainyard.core.specs import ActionSpec, BehaviorSpec, list_mismatches
from brainyard.core.steps import join_steps
from brainyard.unity.demos import demo_files, read_demo


@dataclass(frozen=True)
class Demonstrations:
    """One row per decision, episode by episode. Continuous actions reach their bounds at -1 and 1."""

    observations: list[NDArray[np.float32]]
    legal: NDArray[np.bool_]
    continuous: NDArray[np.float32]
    choices: NDArray[np.int64]
    continues: NDArray[np.bool_]  # the episode of the row before
    ends: NDArray[np.bool_]

    def __len__(self) -> int:
        return len(self.ends)

    @classmethod
    def load(cls, path: str, spec: BehaviorSpec) -> "Demonstrations":
        actions = ActionSpec(spec.actions.continuous_size, spec.actions.discrete_branches)
        agent, parts, columns = replace(spec, actions=actions), [], []
        for file in demo_files(Path(path).expanduser()):
            demo = read_demo(file)
            if problems := list_mismatches(demo.spec, agent, ("the demonstration", "the agent")):
                raise refusal_listing(f"{file} does not fit this agent", problems)
            rows, taken = demo.decisions()
            parts.append(demo.steps.rows(rows))
            continues = np.concatenate([[False], np.diff(rows) == 1])[: len(rows)]
            columns.append(
                (taken.continuous.clip(-1, 1), taken.discrete, continues, demo.steps.done[rows + 1])
            )
            if not all(np.isfinite(each).all() for each in (taken.continuous, *parts[-1].observations)):
                raise InputError(f"{file} has a NaN or an infinity. Record it again.")
            if ((taken.discrete < 0) | (taken.discrete >= actions.discrete_branches)).any():
                raise InputError(
                    f"{file} has a choice outside the branches {list(actions.discrete_branches)}."
                )
        steps = join_steps(parts)
        if len(steps) < 2:
            raise InputError(f"{path} has fewer than two decisions. Record more.")
        continuous, choices, continues, ends = map(np.concatenate, zip(*columns, strict=True))
        legal = np.ones((len(steps), 0), bool) if steps.action_masks is None else steps.action_masks
        # A person at the keys may have ignored the mask.
        return cls(
            steps.observations, legal | one_hot(choices, actions), continuous, choices, continues, ends
        )


def one_hot(choices: NDArray[np.integer], actions: ActionSpec) -> NDArray[np.bool_]:
    encoded = np.zeros((len(choices), actions.mask_size), bool)
    for branch, part in enumerate(actions.branch_slices):
        encoded[np.arange(len(choices)), part.start + choices[:, branch]] = True
    return encoded
