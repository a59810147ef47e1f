"""The ways to read one grid of numbers, and how to get from one to another.

A grid is a picture, with its channels first or last, or else codes, which are a flat vector. Models, runs
and demonstrations keep the reading that they were made with. Their shapes tell which that was.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from brainyard.core.spaces import Space, encode_leaf, name_of
from brainyard.core.specs import BehaviorSpec


def as_codes(leaf: Space) -> Space:
    return replace(leaf, kind="real", channels_last=False)


def _readings(leaf: Space) -> list[Space]:
    """Every way to read a leaf, its own first."""
    is_bytes = leaf.dtype == "uint8" and leaf.kind in ("image", "real") and len(leaf.shape) in (2, 3)
    if not (is_bytes or leaf.kind == "image"):
        return [leaf]
    pictures = [replace(leaf, kind="image", channels_last=last) for last in (False, True)]
    return [leaf, *pictures, *([as_codes(leaf)] if is_bytes else [])]


def is_grid(leaf: Space) -> bool:
    return len(_readings(leaf)) > 1


def has_grid(spec: BehaviorSpec) -> bool:
    space = spec.observation_space
    return space is not None and any(is_grid(leaf) for _, leaf in space.leaves)


def with_leaves(spec: BehaviorSpec, leaves: Sequence[Space]) -> BehaviorSpec:
    assert spec.observation_space
    pairs = zip(spec.observations, leaves, strict=True)
    observations = tuple(replace(each, shape=leaf.encoded_shape) for each, leaf in pairs)
    return replace(
        spec, observations=observations, observation_space=spec.observation_space.with_leaves(iter(leaves))
    )


def leaves_read_as(space: Space, stored: BehaviorSpec) -> list[Space]:
    """Each leaf as `stored` read it, or unchanged if that has no such observation."""
    shapes = {each.name: each.shape for each in stored.with_frames(1).observations}
    raw = dict(stored.observation_space.leaves) if stored.observation_space else {}
    leaves = []
    for path, leaf in space.leaves:
        shape = shapes.get(name_of(path)) if raw.get(path, leaf).shape == leaf.shape else None
        leaves.append(next((each for each in _readings(leaf) if each.encoded_shape == shape), leaf))
    return leaves


def read_as(spec: BehaviorSpec, stored: BehaviorSpec) -> BehaviorSpec:
    """`spec`, with its grids read as they were for `stored`."""
    space = spec.observation_space
    if space is None:
        return spec
    return with_leaves(spec.with_frames(1), leaves_read_as(space, stored)).with_frames(spec.frames)


def reread(
    observations: Sequence[NDArray[np.float32]], space: Space, wanted: BehaviorSpec
) -> list[NDArray[np.float32]]:
    """Observations that were read as `space` says, as they are read for `wanted`."""
    triples = zip(observations, space.leaves, leaves_read_as(space, wanted), strict=True)
    return [x if new == old else encode_leaf(new, _original(old, x)) for x, (_, old), new in triples]


def _original(leaf: Space, values: NDArray[np.float32]) -> NDArray[np.float32]:
    if leaf.channels_last:
        values = values.transpose(0, 2, 3, 1)
    if leaf.kind == "image" and leaf.dtype == "uint8":
        values = np.rint(values * 255)
    return values.reshape(len(values), *leaf.shape)
