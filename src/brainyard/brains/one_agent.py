"""One agent's observation and action, in the forms that `OnnxBrain.act` takes and gives."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from brainyard.core import spaces
from brainyard.core.errors import InputError
from brainyard.core.specs import BehaviorSpec
from brainyard.core.steps import Actions, Steps


class Action(NamedTuple):
    """What an agent's `act` gets, for a model that has no Gymnasium spaces."""

    continuous: NDArray[np.float32]
    discrete: NDArray[np.int64]


def steps_of(spec: BehaviorSpec, observation: spaces.Nested, mask: spaces.Nested) -> Steps:
    if not (spec.observation_space and spec.action_space):
        return Steps([0], _arrays(spec, observation), action_masks=_legal(spec, mask))
    if mask is None:
        mask = spaces.find_mask(observation, {})
    try:
        observations = spaces.encode_each(spec.observation_space, [observation])
        masks = None if mask is None else [spaces.encode_mask(spec.action_space, mask)]
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(f"This does not fit the model's spaces: {error}") from error
    return Steps([0], observations, action_masks=masks)


def action_of(spec: BehaviorSpec, actions: Actions) -> spaces.Nested:
    if spec.observation_space and spec.action_space:
        return spaces.decode_each(spec.action_space, actions.continuous, actions.discrete)[0]
    return Action(actions.continuous[0], actions.discrete[0])


def _arrays(spec: BehaviorSpec, given: spaces.Nested) -> list[NDArray[np.float32]]:
    """From a list or a dict of arrays, each flat or in its shape. A lone observation needs no list."""
    wanted = spec.with_frames(1).observations
    try:
        if isinstance(given, Mapping):
            given = [given[each.name] for each in wanted]
        arrays = [np.asarray(each, np.float32) for each in ([given] if len(wanted) == 1 else given)]
        for array, each in zip(arrays, wanted, strict=True):
            if array.squeeze().ndim > 1 and array.squeeze().shape != np.empty(each.shape).squeeze().shape:
                raise ValueError("its axes are in another order")
        return [array.reshape(1, *each.shape) for array, each in zip(arrays, wanted, strict=True)]
    except (LookupError, TypeError, ValueError) as error:
        listed = ", ".join(f"{each.name} {list(each.shape)}".strip() for each in wanted)
        raise InputError(f"Give the model a list with an array for each of: {listed}.") from error


def _legal(spec: BehaviorSpec, mask: spaces.Nested) -> NDArray[np.bool_] | None:
    if mask is None:
        return None
    legal, actions = np.asarray(mask, bool).reshape(1, -1), spec.actions
    if legal.size != actions.mask_size or not all(legal[:, part].any() for part in actions.branch_slices):
        raise InputError(
            f"The action mask needs {actions.mask_size} values, with a legal action in each of the "
            f"branches {list(actions.discrete_branches)}."
        )
    return legal
