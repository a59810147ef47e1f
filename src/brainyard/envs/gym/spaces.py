"""From Gymnasium's spaces to a `BehaviorSpec`."""

from collections.abc import Collection
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces as gym_spaces
from numpy.typing import ArrayLike

from brainyard.core.errors import InputError
from brainyard.core.spaces import MASK_KEY, Space, name_of, pick
from brainyard.core.specs import ActionSpec, BehaviorSpec, ObservationSpec
from brainyard.core.system.log import log

GymSpace = gymnasium.Space[Any]
GymEnv = gymnasium.Env[Any, Any]
GymVectorEnv = gymnasium.vector.VectorEnv[Any, Any, Any]

MAX_CHOICES = 100_000
# A bound this large is an environment's way of writing "unbounded".
_HUGE_BOUND = 1e30
_MOST_COLOURS = 4


def behavior_spec(
    observation_space: GymSpace, action_space: GymSpace, ignored: Collection[str] = ()
) -> BehaviorSpec:
    if isinstance(observation_space, gym_spaces.Dict) and len(observation_space) > 1:
        # The mask reaches the model through its own input.
        kept = [(key, space) for key, space in observation_space.items() if key not in (MASK_KEY, *ignored)]
        observation_space = gym_spaces.Dict(kept)
    seen, done = _convert(observation_space, is_action=False), _convert(action_space, is_action=True)
    observations = tuple(ObservationSpec(leaf.encoded_shape, name_of(path)) for path, leaf in seen.leaves)
    boxes = [pick(action_space, path) for path, leaf in done.leaves if leaf.kind == "real"]
    ends = [pair for box in boxes for pair in zip(np.ravel(box.low), np.ravel(box.high), strict=True)]
    high = tuple(_bound(upper, -1) for _, upper in ends)
    low = tuple(min(_bound(lower, 1), upper) for (lower, _), upper in zip(ends, high, strict=True))
    branches = tuple(size for _, leaf in done.leaves for size in leaf.sizes)
    starts = tuple(start for _, leaf in done.leaves for start in leaf.starts)
    return BehaviorSpec(observations, ActionSpec(len(low), branches, low, high, starts), seen, done)


def texts_in(space: GymSpace) -> list[str]:
    """The keys of a `Dict` space that hold text, such as MiniGrid's mission."""
    entries = space.items() if isinstance(space, gym_spaces.Dict) and len(space) > 1 else ()
    return [key for key, each in entries if each.dtype is not None and each.dtype.kind == "U"]


def _bound(value: np.floating, inward: int) -> float:
    """The nearest float32 that is not outside, since that is what a model can emit."""
    if abs(float(value)) >= _HUGE_BOUND:
        return float(np.copysign(np.inf, value))
    near = np.float32(value)
    is_outside = (float(near) - float(value)) * inward < 0
    return float(np.nextafter(near, np.float32(inward * np.inf)) if is_outside else near)


def _convert(space: GymSpace, *, is_action: bool) -> Space:
    if isinstance(space, gym_spaces.Dict):
        children = tuple(_convert(child, is_action=is_action) for child in space.values())
        return Space("dict", keys=tuple(space.keys()), children=children)
    if isinstance(space, gym_spaces.Tuple):
        children = tuple(_convert(child, is_action=is_action) for child in space)
        return Space("tuple", keys=tuple(range(len(children))), children=children)
    if isinstance(space, gym_spaces.Discrete):
        return _choice(space, space.n, space.start)
    if isinstance(space, gym_spaces.MultiDiscrete):
        return _choice(space, space.nvec, space.start)
    if isinstance(space, gym_spaces.MultiBinary):
        count = int(np.prod(space.shape))
        return Space("binary", _shape(space), str(space.dtype), (2,) * count, (0,) * count)
    if isinstance(space, gym_spaces.Box):
        if is_action and not np.issubdtype(space.low.dtype, np.floating):
            return _choice(space, space.high.astype(np.float64) - space.low + 1, space.low)
        if not is_action and _is_image(space):
            channels_last = len(space.shape) == 3 and _has_channels_last(*space.shape)
            return Space("image", _shape(space), str(space.dtype), channels_last=channels_last)
        if space.dtype == np.uint8 and len(space.shape) == 4:
            log.warning(
                "An observation of the shape %s is read as one long vector. If it is a stack of frames, make "
                "them grey before stacking, or fold the stack into the channels.",
                space.shape,
            )
        return Space("real", _shape(space), str(space.dtype))
    if type(space).__module__.startswith("gym."):
        raise InputError(
            f"The space {space!r:.80} is from the old gym package. Take it from gymnasium.spaces."
        )
    raise InputError(
        f"The {'action' if is_action else 'observation'} space {space!r:.80} is not supported. Use Box, "
        "Discrete, MultiDiscrete, MultiBinary, or a Dict or Tuple of those."
    )


def _shape(space: GymSpace) -> tuple[int, ...]:
    return tuple(map(int, space.shape or ()))


def _choice(space: GymSpace, sizes: ArrayLike, starts: ArrayLike) -> Space:
    if np.sum(np.asarray(sizes, np.float64)) > MAX_CHOICES:
        raise InputError(
            f"{space!r:.80} has over {MAX_CHOICES:,} discrete values. Use a Box of floats for it."
        )
    whole_sizes, whole_starts = (tuple(map(int, np.ravel(values))) for values in (sizes, starts))
    return Space("choice", _shape(space), str(space.dtype), whole_sizes, whole_starts)


def _has_channels_last(first: int, middle: int, last: int) -> bool:
    """Height and width are the neighbours that are most alike, unless one end has as few as colours do."""
    if middle not in (first, last) and min(first, last) <= min(_MOST_COLOURS, middle):
        return last < first
    return max(first / middle, middle / first) < max(last / middle, middle / last)


def _is_image(box: gym_spaces.Box) -> bool:
    if box.dtype == np.uint8:
        return len(box.shape) in (2, 3) and bool((box.low == 0).all() and (box.high == 255).all())
    return len(box.shape) == 3 and bool((box.low == 0).all() and (box.high == 1).all())
