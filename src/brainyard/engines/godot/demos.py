"""Recorded play as JSON: Godot RL Agents' expert demos, and our addon's recordings.

The file is a list of episodes, each a pair of T + 1 flat observations and T flat actions. Ours has that list
under `episodes`, beside its `format_version`. Neither says what the numbers mean, so the agent's spec does.
"""

import json
from itertools import accumulate
from pathlib import Path

import numpy as np

from brainyard.core.errors import WRONG_SHAPE, InputError, too_new
from brainyard.core.specs import BehaviorSpec
from brainyard.core.steps import Actions, Steps
from brainyard.core.system.files import read_bytes
from brainyard.engines.unity.demos import MAX_DEMO_BYTES, Demo

RECORDING_VERSION = 1


def read_json_demo(path: Path, spec: BehaviorSpec) -> Demo:
    data = read_bytes(path, "demonstration", MAX_DEMO_BYTES)
    try:
        episodes = json.loads(data)
        version = episodes["format_version"] if isinstance(episodes, dict) else 0
        if version <= RECORDING_VERSION:
            seen, taken, ends = _rows(episodes["episodes"] if version else episodes)
    except WRONG_SHAPE as error:
        raise InputError(f"{path} is not a whole recording of episodes ({error}). Record it again.") from None
    if version > RECORDING_VERSION:
        raise too_new(path, version)
    actions, edges = spec.actions, [0, *accumulate(each.size for each in spec.observations)]
    sizes = spec.actuator_sizes or ((actions.continuous_size, len(actions.starts)),)
    is_discrete = np.concatenate([[False] * reals + [True] * choices for reals, choices in sizes]).astype(
        bool
    )
    if (seen.shape[1], taken.shape[1]) != (edges[-1], len(is_discrete)):
        raise InputError(
            f"{path} has observations of {seen.shape[1]} numbers and actions of {taken.shape[1]}, but the "
            f"agent has {edges[-1]} and {len(is_discrete)}. Record this agent again."
        )
    parts = zip(np.split(seen, edges[1:-1], axis=1), spec.observations, strict=True)
    observations = [x.reshape(-1, *each.shape) for x, each in parts]
    masks = np.ones((len(seen), actions.mask_size), bool)
    steps = Steps(np.zeros(len(seen)), observations, terminated=ends, action_masks=masks)
    answers = Actions(taken[:, ~is_discrete], np.nan_to_num(taken[:, is_discrete], nan=-1).round())
    return Demo(path.stem, path.stem, spec, steps, answers, look_ahead=True)


def _rows(episodes: list[list[list[list[float]]]]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each observation, the action that followed it, and whether it is an episode's last."""
    played = [(np.array(seen, np.float32), np.array(taken, np.float32)) for seen, taken in episodes if taken]
    if not played or any(
        len(seen) != len(taken) + 1 or (seen.ndim, taken.ndim) != (2, 2) for seen, taken in played
    ):
        raise ValueError("each needs lists of numbers, with one more observation than it has actions")
    return (
        np.concatenate([seen for seen, _ in played]),
        np.concatenate([np.pad(taken, ((0, 1), (0, 0))) for _, taken in played]),
        np.concatenate([np.arange(len(seen)) == len(taken) for seen, taken in played]),
    )
