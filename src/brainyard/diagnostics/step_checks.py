"""Faults in an environment's data that would otherwise spoil a model in silence."""

import numpy as np
from numpy.typing import NDArray

from brainyard.core.specs import BehaviorSpec, ObservationSpec
from brainyard.core.steps import Steps


def find_fault(steps: Steps, spec: BehaviorSpec, *, thorough: bool) -> str | None:
    """What is wrong with a batch, if anything. `thorough` adds a check too slow for every step."""
    if not isinstance(steps, Steps):
        return f"expected Steps, but got {type(steps).__name__}."
    if len(steps.observations) != len(spec.observations):
        return f"there are {len(steps.observations)} observations, but the spec has {len(spec.observations)}."
    for index, (values, expected) in enumerate(zip(steps.observations, spec.observations, strict=True)):
        if values.shape != (len(steps), *expected.shape):
            return f"observation {index} has shape {values.shape}, not {(len(steps), *expected.shape)}."
        if not _all_finite(values):
            return _describe_non_finite(steps, values, observation_label(index, expected))
    for name, rewards in (("reward", steps.rewards), ("group reward", steps.group_rewards)):
        if rewards is not None and not _all_finite(rewards):
            return _describe_non_finite(steps, rewards, name)
    if thorough and len(set(steps.agent_ids[~steps.done].tolist())) < steps.n_decisions:
        return "two deciding rows have the same agent id. Give each agent its own."
    return None if steps.action_masks is None else _find_mask_fault(steps, steps.action_masks, spec)


def observation_label(index: int, spec: ObservationSpec) -> str:
    """How messages name an observation."""
    return f"observation {index}" + (f" ('{spec.name}')" if spec.name else "")


def _all_finite(values: NDArray[np.floating]) -> bool:
    return bool(np.count_nonzero(np.isfinite(values)) == values.size)  # a third of the cost of .all()


def _describe_non_finite(steps: Steps, values: NDArray[np.floating], name: str) -> str:
    row, *position = np.argwhere(~np.isfinite(values))[0].tolist()
    value = values[row, *position]
    what = "NaN" if np.isnan(value) else "infinity"
    where = f" at index {', '.join(map(str, position))}" if position else ""
    agent = steps.agent_ids[row]
    return f"agent {agent} has {what} in its {name}{where}. Make the environment give finite values."


def _find_mask_fault(steps: Steps, masks: NDArray[np.bool_], spec: BehaviorSpec) -> str | None:
    if masks.shape != (len(steps), spec.actions.mask_size):
        return f"the action masks have shape {masks.shape}, not {(len(steps), spec.actions.mask_size)}."
    for branch, part in enumerate(spec.actions.branch_slices):
        can_go_on = masks[:, part].any(axis=1) | steps.done
        if not can_go_on.all():
            agent = steps.agent_ids[np.argmin(can_go_on)]
            return f"agent {agent} has no legal action in branch {branch}. Allow one, or end the episode."
    return None
