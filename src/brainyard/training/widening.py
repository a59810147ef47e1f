"""Fitting trained weights to an agent that has gained observations. New inputs get zero weight."""

import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from brainyard.core.specs import BehaviorSpec, ObservationSpec, list_mismatches, require_fit
from brainyard.learners.protocol import LearnerState
from brainyard.learners.settings import SAME_POLICY

log = logging.getLogger("brainyard")

_STATISTIC = re.compile(r"(observed|inputs\.normalizers)\.(\d+)\.(\w+)")
_FIRST_LAYER = re.compile(r"(actor|critic)\.body\.layers\.0\.weight")
_ENCODED = re.compile(r"actor\.body\.(encoders|attention|hyper)")
_UNSEEN = {"mean": 0.0, "variance": 1.0, "std": 1.0}
# With a longer memory, a normaliser would take too long to learn the scale of its new inputs.
_MAX_COUNT = 10_000


def fitted_to(new: BehaviorSpec, old: BehaviorSpec, state: LearnerState, source: str) -> LearnerState:
    homes = _homes(old.observations, new.observations)
    gained = [each for index, each in enumerate(new.observations) if index not in (homes or ())]
    is_flat = all(len(each.shape) == 1 and not each.is_goal for each in gained) and not any(
        map(_ENCODED.search, state.arrays)
    )
    if (
        homes is None
        or state.values.get("algo") not in SAME_POLICY
        or not is_flat
        or not list_mismatches(old, new)
    ):
        require_fit(old, new, source)
        return state
    require_fit(replace(old, observations=new.observations), new, source)
    pairs = [(each, new.observations[home]) for each, home in zip(old.observations, homes, strict=True)]
    places = [_places(*pair) for pair in pairs]
    starts = [0, *accumulate(each.size for each in new.observations)]
    rows = np.concatenate([starts[home] + own for home, own in zip(homes, places, strict=True)])
    arrays = {name: array for name, array in state.arrays.items() if not _STATISTIC.fullmatch(name)}
    for name in filter(_FIRST_LAYER.fullmatch, state.arrays):
        arrays[name] = np.zeros((starts[-1], state.arrays[name].shape[1]), np.float32)
        arrays[name][rows] = state.arrays[name]
    statistics = [match for match in map(_STATISTIC.fullmatch, state.arrays) if match]
    for match in statistics:
        for index, each in enumerate(new.observations):
            unseen = np.array(1.0) if match[3] == "count" else np.full(each.size, _UNSEEN[match[3]])
            arrays.setdefault(f"{match[1]}.{index}.{match[3]}", unseen)
    for match in statistics:
        index, stored = int(match[2]), state.arrays[match[0]]
        name = f"{match[1]}.{homes[index]}.{match[3]}"
        if match[3] == "count":
            arrays[name] = np.asarray(np.minimum(stored, _MAX_COUNT))
        else:
            arrays[name][places[index]] = stored
    moves = ", ".join(f"{index} is now {home}" for index, home in enumerate(homes))
    added = starts[-1] - len(rows)
    log.warning(
        "%s had other observations: %s. The %d added inputs start with zero weight.", source, moves, added
    )
    return LearnerState(arrays, {**state.values, "step": min(state.values.get("step", 0), _MAX_COUNT)})


def _homes(old: Sequence[ObservationSpec], new: Sequence[ObservationSpec]) -> list[int] | None:
    """For each old observation, which new one it has become. None if some have not survived."""

    def fits(before: ObservationSpec, after: ObservationSpec) -> bool:
        if len(before.shape) == len(after.shape) == 1:
            # Without a name, whole frames may as well mean that the stack has grown deeper.
            is_unclear = (
                not before.name and _depth(after) > 1 and before.size * _depth(after) % after.size == 0
            )
            return after.size >= before.size and not is_unclear
        return before.shape == after.shape

    def may_be(before: ObservationSpec, after: ObservationSpec) -> bool:
        return not (before.name and after.name) or _stem(before) == _stem(after)

    rules: list[Callable[[ObservationSpec, ObservationSpec], bool]] = [
        lambda before, after: may_be(before, after) and before.shape == after.shape,
        lambda before, after: may_be(before, after) and fits(before, after),
    ]
    homes: dict[int, int] = {}
    for rule in rules:
        for index, before in enumerate(old):
            free = (
                home for home, after in enumerate(new) if home not in homes.values() and rule(before, after)
            )
            if index not in homes and (home := next(free, None)) is not None:
                homes[index] = home
    return [homes[index] for index in range(len(old))] if len(homes) == len(old) else None


def _stem(observation: ObservationSpec) -> str:
    """Unity writes a vector sensor's size into its name."""
    return re.sub(r"(?<=VectorSensor)_size\d+$", "", observation.name)


def _depth(observation: ObservationSpec) -> int:
    match = re.match(r"StackingSensor_size([1-9]\d*)_", observation.name)
    return int(match[1]) if match else 1


def _places(before: ObservationSpec, after: ObservationSpec) -> NDArray[Any]:
    """Where the old numbers lie in the new observation: first, in each frame of a stack."""
    depth = _depth(after) if before.size % _depth(after) == after.size % _depth(after) == 0 else 1
    return np.arange(after.size).reshape(depth, -1)[:, : before.size // depth].ravel()
