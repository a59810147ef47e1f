"""Where each input and action of an old agent is found in a new one.

Each number is known by its sensor or actuator and by its place there: a frame, a ray, a tag, a choice.
"""

import math
import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from brainyard.core.spaces import Space
from brainyard.core.specs import BehaviorSpec, ObservationSpec

Places = NDArray[np.intp]  # for each old number, its index among the new


class NoMatchError(Exception):
    """Something of the old agent is gone, or could be in several places. The message says what."""


@dataclass(frozen=True)
class Match:
    """The new place of everything that the old agent had."""

    homes: list[int]  # each old observation's new index
    inputs: list[Places]  # of its numbers there
    continuous: Places
    branches: Places
    choices: Places


def match(old: BehaviorSpec, new: BehaviorSpec) -> Match:
    homes = _homes(old.observations, new.observations)
    ours, theirs = _leaves(old), _leaves(new)
    inputs = [
        _input_places(old.observations[index], new.observations[home], ours[index], theirs[home])
        for index, home in enumerate(homes)
    ]
    are_named = bool(_owners(old, new) and _owners(new, new))
    before, after = (_action_names(each, _owners(each, new) if are_named else None) for each in (old, new))
    continuous, branches, choices = (_places(*pair) for pair in zip(before, after, strict=True))
    bounds = np.array([new.actions.low, new.actions.high])[:, continuous]
    if not np.array_equal([old.actions.low, old.actions.high], bounds):
        raise NoMatchError("the range of a continuous action has changed")
    return Match(homes, inputs, continuous, branches, choices)


def _places(old: Sequence[Hashable], new: Sequence[Hashable]) -> Places:
    index = {name: place for place, name in enumerate(new)}
    for name in (name for name in old if name not in index):
        raise NoMatchError(f"{name} is gone")
    return np.array([index[name] for name in old], np.intp)


# Observations.


def _homes(old: Sequence[ObservationSpec], new: Sequence[ObservationSpec]) -> list[int]:
    """Each old observation's new index: by name, or else by order, first among those of its shape."""
    homes: dict[int, int] = {}
    for must_be_equal in (True, False):
        for index, before in enumerate(old):
            for home, after in enumerate(new):
                is_free = index not in homes and home not in homes.values()
                may_be = not (before.name and after.name) or _stem(before) == _stem(after)
                has_grown = len(before.shape) == len(after.shape) and before.size <= after.size
                if is_free and may_be and (before.shape == after.shape if must_be_equal else has_grown):
                    homes[index] = home
    for index in set(range(len(old))) - homes.keys():
        raise NoMatchError(f"observation {old[index].name or index!r} is gone, or has shrunk")
    return [homes[index] for index in range(len(old))]


def _stem(observation: ObservationSpec) -> str:
    """Its name without the stack's depth and the vector's size, which Unity writes into it."""
    return re.sub(r"^StackingSensor_size\d+_|(?<=VectorSensor)_size\d+$", "", observation.name)


def _leaves(spec: BehaviorSpec) -> Sequence[Space | None]:
    space = spec.observation_space
    return [leaf for _, leaf in space.leaves] if space else [None] * len(spec.observations)


def _input_places(old: ObservationSpec, new: ObservationSpec, was: Space | None, now: Space | None) -> Places:
    what = f"observation {new.name!r}"
    if was and now and was.kind == now.kind == "choice":
        return _places(*(_one_hot_names(leaf, what) for leaf in (was, now)))
    if was and now and was.shape != now.shape and len(now.shape) > 1:
        if was.kind == "image" or len(was.shape) != len(now.shape) or was.shape[0] != now.shape[0]:
            raise NoMatchError(f"{what} may have gained its new rows first, as a stack does, or last")
        return _grid([np.arange(size) for size in was.shape], now.shape, what)
    after = _axes(new)
    if old.shape == new.shape and not (old.geometry and new.geometry):
        return np.arange(old.size)
    if not new.geometry and "ray" in new.name.lower() and len(new.shape) == 1:
        return _unity_ray_places(old, new, what)
    before = (
        _axes(old) if old.geometry or (old.name and not new.geometry) else _guessed_axes(old, after, what)
    )
    if before.keys() != after.keys():
        raise NoMatchError(f"{what} is another kind of sensor")
    return _grid(
        [_along(axis, before[axis], after[axis], old, new) for axis in after], [*after.values()], what
    )


def _one_hot_names(leaf: Space, what: str) -> list[str]:
    pairs = enumerate(zip(leaf.starts, leaf.sizes, strict=True))
    return [
        f"value {x} in element {i} of {what}"
        for i, (start, size) in pairs
        for x in range(start, start + size)
    ]


def _axes(observation: ObservationSpec) -> dict[str, int]:
    """The sizes by which its numbers are laid out, outermost first."""
    geometry, (first, *rest) = observation.geometry, observation.shape
    stacked = re.match(r"StackingSensor_size([1-9]\d*)_", observation.name)
    depth = int(geometry.get("depth", stacked[1] if stacked else 1))
    depth = depth if depth > 0 and not first % depth else 1
    if "rays" in geometry and depth * geometry["rays"] * geometry.get("tags", 0) == observation.size:
        return {"frames": depth, "rays": int(geometry["rays"]), "numbers": int(geometry["tags"])}
    names = ("rows", "columns")[2 - len(rest) :]
    return {"frames": depth, "numbers": first // depth, **dict(zip(names, rest, strict=True))}


def _guessed_axes(old: ObservationSpec, after: dict[str, int], what: str) -> dict[str, int]:
    """The axes of a model that records no layout, as long as only one of them can have grown."""
    shape = dict(zip(reversed(after), reversed(old.shape[1:]), strict=False))
    inner = {axis: size for axis, size in after.items() if axis not in shape}
    guesses = []
    for axis, size in inner.items():
        own, rest = divmod(old.shape[0] * size, math.prod(inner.values()))
        if not rest and own <= size and (guess := {**after, **shape, axis: own}) not in guesses:
            guesses.append(guess)
    if len(guesses) != 1:
        raise NoMatchError(f"the old model does not record the layout of {what}, which has changed")
    return guesses[0]


def _along(axis: str, before: int, after: int, old: ObservationSpec, new: ObservationSpec) -> Places:
    if axis == "frames":  # the newest comes last
        return np.arange(after - before, after)
    if axis == "rays":
        wide = new.geometry.get("field_of_view", math.pi)
        angles = [
            ((np.arange(rays) + 0.5) / rays - 0.5) * fan
            for rays, fan in ((before, old.geometry.get("field_of_view", wide)), (after, wide))
        ]
        nearest = np.abs(angles[0][:, None] - angles[1]).argmin(axis=1)
        if len(set(nearest.tolist())) < before:
            raise NoMatchError(f"sensor {new.name!r} has no ray of its own near each old one")
        return np.asarray(nearest)
    if len(new.shape) == 3 and axis != "numbers" and before != after:
        if "cell_size" not in new.geometry or (after - before) % 2:
            raise NoMatchError(f"the cells or pixels of {new.name!r} have moved")
        return np.arange(before) + (after - before) // 2  # a grid grows around its agent
    return np.arange(before)


def _unity_ray_places(old: ObservationSpec, new: ObservationSpec, what: str) -> Places:
    """The places in a Unity ray sensor, whose counts are worked out from how its size has grown.

    It has an odd number of rays, each with its tags, a flag for a miss and a distance.
    """
    (was_deep, was), (is_deep, now) = (_axes(each).values() for each in (old, new))
    if not old.name:
        was_deep, was = is_deep, old.size // is_deep * (not old.size % is_deep)
    frames = np.arange(is_deep - was_deep, is_deep)
    if was == now:
        return _grid([frames, np.arange(was)], (is_deep, now), what)
    shared = [size for size in range(3, was + 1) if not (was % size or now % size)]
    counts = [rays for rays in shared if rays % 2 and was // rays >= 3]
    if not counts or any((was // width) % 2 and (now // width) % 2 and width < was for width in shared):
        raise NoMatchError(f"Unity does not say whether {what} has gained rays or tags, nor at which angles")
    rays = counts[-1]
    numbers = np.append(np.arange(was // rays - 2), now // rays - np.array([2, 1]))
    return _grid([frames, np.arange(rays), numbers], (is_deep, rays, now // rays), what)


def _grid(places: Sequence[Places], shape: Sequence[int], what: str) -> Places:
    if any(each.min() < 0 or each.max() >= size for each, size in zip(places, shape, strict=True)):
        raise NoMatchError(f"a part of {what} is gone")
    return np.ravel(np.ravel_multi_index(np.ix_(*places), tuple(shape)))


# Actions.


def _owners(spec: BehaviorSpec, new: BehaviorSpec) -> dict[str, tuple[int, int]] | None:
    """Each actuator's numbers of continuous actions and branches, if it has any that are named."""
    totals = spec.actions.continuous_size, len(spec.actions.discrete_branches)
    if spec.action_space:
        return {
            ".".join(map(str, path)): (0, len(leaf.sizes)) if leaf.sizes else (math.prod(leaf.shape), 0)
            for path, leaf in spec.action_space.leaves
        }
    if spec.actuator_sizes or len(spec.actuators) < 2:
        return dict(zip(spec.actuators, spec.actuator_sizes or [totals], strict=False)) or None
    # Version 1 has only the names. The sizes are the new ones, if those add up.
    sizes = dict(zip(new.actuators, new.actuator_sizes, strict=False))
    own = {name: sizes.get(name, (0, 0)) for name in spec.actuators}
    if tuple(np.sum(list(own.values()), axis=0)) != totals:
        raise NoMatchError("the old model does not record which actuator had which of its actions")
    return own


def _action_names(spec: BehaviorSpec, owners: dict[str, tuple[int, int]] | None) -> Iterator[list[str]]:
    """The names of the continuous actions, of the branches and of the choices."""
    actions = spec.actions
    sizes = owners or {"": (actions.continuous_size, len(actions.discrete_branches))}
    suffixes = {name: f" of {name!r}" if name else "" for name in sizes}
    yield [f"continuous action {i}{suffixes[name]}" for name, own in sizes.items() for i in range(own[0])]
    yield (branches := [f"branch {i}{suffixes[name]}" for name, own in sizes.items() for i in range(own[1])])
    triples = zip(branches, actions.starts, actions.discrete_branches, strict=True)
    yield [f"choice {x} in {branch}" for branch, start, size in triples for x in range(start, start + size)]
