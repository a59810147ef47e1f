"""`Steps` from environments that report on one agent at a time."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from brainyard.core import spaces
from brainyard.core.specs import BehaviorSpec
from brainyard.core.steps import Actions, Steps

# Agent id, observation, reward, terminated, truncated, mask.
Row = tuple[int, Any, Any, Any, Any, Any]


def make_row(
    agent: int, observation: Any, reward: Any, terminated: Any, truncated: Any, info: Mapping[str, Any]
) -> Row:
    if terminated or truncated:
        # The copy matters: many environments overwrite this array when they reset.
        return agent, copy.deepcopy(observation), reward, terminated, truncated, None
    return agent, observation, reward, False, False, spaces.find_mask(observation, info)


def to_steps(spec: BehaviorSpec, rows: Sequence[Row]) -> Steps:
    assert spec.observation_space and spec.action_space
    ids, observations, rewards, terminated, truncated, masks = zip(*rows, strict=True)
    legal = None
    if spec.actions.mask_size and any(mask is not None for mask in masks):
        legal = [spaces.encode_mask(spec.action_space, mask) for mask in masks]
    encoded = spaces.encode_each(spec.observation_space, observations)
    return Steps(
        ids, encoded, _scalars(rewards), _scalars(terminated), _scalars(truncated), action_masks=legal
    )


def answers(spec: BehaviorSpec, rows: Sequence[Row], actions: Actions) -> list[tuple[int, Any]]:
    """The id and the action, in the environment's own form, of each row that asked for one."""
    assert spec.action_space
    decoded = spaces.decode_each(spec.action_space, actions.continuous, actions.discrete)
    return [(row[0], action) for row, action in zip(rows, decoded, strict=True) if not (row[3] or row[4])]


def _scalars(values: Sequence[Any]) -> Any:
    """Rewards and flags computed from arrays often come as arrays of one element."""
    if np.ndarray in map(type, values):
        return [np.asarray(value).item() for value in values]
    return values
