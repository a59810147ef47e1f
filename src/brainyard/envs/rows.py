"""What the adapters share whose environments report on one agent at a time, in a row each."""

import copy
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from brainyard.core import spaces
from brainyard.core.spaces import Nested
from brainyard.core.specs import BehaviorSpec
from brainyard.core.steps import Actions, Steps

# The name of sb3-contrib's method. What that gives travels in `info` under the same name.
MASKS_NAME = "action_masks"

Mask = NDArray[np.bool_] | None
# Agent id, observation, reward, terminated, truncated, mask. A named tuple would be slower to make.
Row = tuple[int, Nested, float, bool, bool, Mask]
# An agent's observation, reward, terminated, truncated and info, as a user's `step` gives them.
StepResult = tuple[Nested, Any, Any, Any, Mapping[str, Nested]]


def snapshot(value: Nested) -> Nested:
    """A copy, since the next call to any environment may overwrite what one has returned."""
    if isinstance(value, np.ndarray):
        return value.copy()
    if isinstance(value, dict):
        return {key: snapshot(each) for key, each in value.items()}
    return value if isinstance(value, (int, float, np.generic)) else copy.deepcopy(value)


def make_row(spec: BehaviorSpec, agent: int, result: StepResult, earlier: Mask = None) -> Row:
    """A row from a result whose observation is a `snapshot`. `earlier` is the agent's previous mask."""
    observation, reward, terminated, truncated, info = result
    legal = None
    if spec.actions.mask_size and not terminated:
        legal = mask_of(spec, (spaces.find_mask(observation, info), info.get(MASKS_NAME)), truncated, earlier)
    if isinstance(reward, np.ndarray):  # one that is computed from arrays often has a single element
        reward = reward.item()
    return agent, observation, reward, bool(terminated), bool(truncated), legal


def mask_of(spec: BehaviorSpec, masks: Sequence[Nested], is_last: bool, earlier: Mask) -> Mask:
    """What all the masks that were given allow. An episode's last row may have none that is of use."""
    assert spec.action_space
    if is_last:
        with suppress(ValueError):
            if (given := mask_of(spec, masks, False, None)) is not None:
                return spec.actions.with_a_choice(given, True if earlier is None else earlier)
        return earlier
    legal = None
    for mask in masks:
        if mask is not None:
            own = spaces.encode_mask(spec.action_space, mask)
            legal = own if legal is None else legal & own
    return legal


def joined_masks(spec: BehaviorSpec, masks: Sequence[Mask]) -> Mask:
    if all(mask is None for mask in masks):
        return None
    return np.array([np.ones(spec.actions.mask_size, bool) if mask is None else mask for mask in masks])


def to_steps(spec: BehaviorSpec, rows: Sequence[Row]) -> Steps:
    space = spec.observation_space
    assert space
    ids, observations, rewards, terminated, truncated, masks = zip(*rows, strict=True)
    encoded = spaces.encode_each(space, observations)
    return Steps(
        ids, encoded, rewards, terminated, truncated, action_masks=joined_masks(spec, masks), space=space
    )


def answers(spec: BehaviorSpec, rows: Sequence[Row], actions: Actions) -> list[tuple[Row, Nested]]:
    """Each row that asked for an action, with that action in the environment's own form."""
    assert spec.action_space
    decoded = spaces.decode_each(spec.action_space, actions.continuous, actions.discrete)
    return [(row, action) for row, action in zip(rows, decoded, strict=True) if not (row[3] or row[4])]
