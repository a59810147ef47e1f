"""The nested form of an environment's own observations and actions, and the way to flat arrays.

A `Space` is plain data, so a model can carry it and convert values where Gymnasium is not installed.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

from brainyard.core.errors import JsonObject

# An observation, action or mask in an environment's own form: arrays and numbers, in dicts and tuples.
Nested: TypeAlias = Any
KeyPath = tuple[str | int, ...]
Kind = Literal["real", "image", "choice", "binary", "dict", "tuple"]
MASK_KEY = "action_mask"


@dataclass(frozen=True)
class Space:
    """A leaf (`real`, `image`, `choice`, `binary`) or a container (`dict`, `tuple`) of spaces."""

    kind: Kind
    shape: tuple[int, ...] = ()
    dtype: str = "float32"
    sizes: tuple[int, ...] = ()  # choice, binary: how many values each element can take
    starts: tuple[int, ...] = ()  # choice, binary: each element's lowest value
    channels_last: bool = False
    keys: tuple[str | int, ...] = ()
    children: tuple["Space", ...] = ()

    @classmethod
    def from_dict(cls, data: JsonObject) -> "Space":
        shape, sizes, starts = (tuple(map(int, data[key])) for key in ("shape", "sizes", "starts"))
        kind, dtype = data["kind"], np.dtype(str(data["dtype"]))
        if kind not in get_args(Kind) or dtype.kind not in "biuf" or min(shape, default=1) < 1:
            raise ValueError("a space is of no known kind")
        if len(sizes) != len(starts) or len(sizes) != math.prod(shape) * (kind in ("choice", "binary")):
            raise ValueError("a space's sizes do not fit its shape")
        if any(abs(start) >= 2**63 for start in starts):
            raise ValueError("a space starts too far from 0")
        rest = bool(data["channels_last"]), tuple(data["keys"]), tuple(map(cls.from_dict, data["children"]))
        return cls(kind, shape, str(dtype), sizes, starts, *rest)

    @cached_property
    def leaves(self) -> tuple[tuple[KeyPath, "Space"], ...]:
        if self.kind not in ("dict", "tuple"):
            return (((), self),)
        return tuple(
            ((key, *path), leaf)
            for key, child in zip(self.keys, self.children, strict=True)
            for path, leaf in child.leaves
        )

    @cached_property
    def encoded_shape(self) -> tuple[int, ...]:
        """The shape that a network sees of this leaf."""
        if self.kind == "choice":
            return (sum(self.sizes),)
        if self.kind != "image":
            return (math.prod(self.shape),)
        if len(self.shape) == 2:
            return (1, *self.shape)
        return (self.shape[2], *self.shape[:2]) if self.channels_last else self.shape

    def nest(self, values: Iterator[Nested]) -> Nested:
        """Put one value per leaf back into dicts and tuples."""
        if self.kind == "dict":
            return {key: child.nest(values) for key, child in zip(self.keys, self.children, strict=True)}
        if self.kind == "tuple":
            return tuple(child.nest(values) for child in self.children)
        return next(values)

    def with_leaves(self, leaves: Iterator["Space"]) -> "Space":
        if self.kind not in ("dict", "tuple"):
            return next(leaves)
        return replace(self, children=tuple(child.with_leaves(leaves) for child in self.children))


def name_of(path: KeyPath) -> str:
    return ".".join(map(str, path))


def pick(value: Nested, path: KeyPath) -> Nested:
    for key in path:
        value = value[key]
    return value


def encode_batch(space: Space, batch: Nested) -> list[NDArray[np.float32]]:
    """Network inputs from one nested value whose leaves have a leading batch axis."""
    return [encode_leaf(leaf, pick(batch, path)) for path, leaf in space.leaves]


def encode_each(space: Space, observations: Sequence[Nested]) -> list[NDArray[np.float32]]:
    """Network inputs from one nested value per row."""
    return [
        encode_leaf(leaf, [pick(each, path) for each in observations] if path else observations)
        for path, leaf in space.leaves
    ]


def encode_leaf(leaf: Space, batch: Nested) -> NDArray[np.float32]:
    try:
        values: np.ndarray = np.array(batch, dtype=np.float64 if leaf.kind == "choice" else np.float32)
    except ValueError:
        _check_shapes(leaf, [np.shape(row) for row in batch])
        raise
    rows = len(values)
    if values.shape[1:] != leaf.shape:
        _check_shapes(leaf, [values.shape[1:]])
    if leaf.kind == "choice":
        return _one_hot(leaf, values.reshape(rows, -1))
    if leaf.kind == "real" and len(leaf.shape) == values.ndim - 1 == 1:
        return values
    if leaf.kind == "image":
        if leaf.dtype == "uint8":
            values /= 255
        if leaf.channels_last:
            values = np.ascontiguousarray(values.transpose(0, 3, 1, 2))
    return values.reshape(rows, *leaf.encoded_shape)


def _check_shapes(leaf: Space, shapes: list[tuple[int, ...]]) -> None:
    for shape in shapes:
        if shape != leaf.shape and (leaf.kind == "image" or math.prod(shape) != math.prod(leaf.shape)):
            raise ValueError(f"an observation has shape {shape}, but its space says {leaf.shape}")


def _one_hot(leaf: Space, values: np.ndarray) -> NDArray[np.float32]:
    indices = values - leaf.starts
    inside = (indices >= 0) & (indices < leaf.sizes)
    if not inside.all():
        raise ValueError(f"the observation {values[~inside][0]:g} is outside its discrete space")
    encoded = np.zeros((len(values), sum(leaf.sizes)), np.float32)
    offsets = np.cumsum((0, *leaf.sizes[:-1]))
    np.put_along_axis(encoded, indices.astype(np.int64) + offsets, 1.0, axis=1)
    return encoded


def decode_batch(space: Space, continuous: np.ndarray, discrete: np.ndarray) -> Nested:
    """One nested action whose leaves have a leading batch axis."""
    return space.nest(iter(_decode_leaves(space, continuous, discrete)))


def decode_each(space: Space, continuous: np.ndarray, discrete: np.ndarray) -> list[Nested]:
    """One nested action per row."""
    columns = [
        values.tolist() if leaf.kind == "choice" and not leaf.shape else list(values)
        for (_, leaf), values in zip(space.leaves, _decode_leaves(space, continuous, discrete), strict=True)
    ]
    if not space.children:
        return columns[0]
    return [space.nest(iter(row)) for row in zip(*columns, strict=True)]


def _decode_leaves(space: Space, continuous: np.ndarray, discrete: np.ndarray) -> list[np.ndarray]:
    if not space.children:  # the usual case, and a hot one
        whole = continuous if space.kind == "real" else discrete
        return [whole.reshape(len(whole), *space.shape).astype(space.dtype)]
    decoded = []
    for _, leaf in space.leaves:
        width = math.prod(leaf.shape)
        if leaf.kind == "real":
            part, continuous = continuous[:, :width], continuous[:, width:]
        else:
            part, discrete = discrete[:, :width], discrete[:, width:]
        decoded.append(part.reshape(len(part), *leaf.shape).astype(leaf.dtype))
    return decoded


def encode_mask(space: Space, mask: Nested) -> NDArray[np.bool_]:
    """One row of legal actions, from a flat mask or from one nested as `Space.sample(mask)` takes it."""
    total = sum(sum(leaf.sizes) for _, leaf in space.leaves)
    legal = _flatten_mask(space, mask)
    if legal.size != total:
        raise ValueError(f"the action mask has {legal.size} entries, but there are {total} discrete actions")
    return legal


def _flatten_mask(space: Space, mask: Nested) -> NDArray[np.bool_]:
    if mask is None:
        return np.ones(sum(sum(leaf.sizes) for _, leaf in space.leaves), bool)
    per_child = isinstance(mask, tuple | list) and not all(np.isscalar(part) for part in mask)
    if space.children and (isinstance(mask, Mapping) or per_child):
        parts = [mask.get(key) for key in space.keys] if isinstance(mask, Mapping) else mask
        return np.concatenate([_flatten_mask(*pair) for pair in zip(space.children, parts, strict=True)])
    flat = _ravel(mask)
    if space.kind == "binary" and flat.size == len(space.sizes):
        # Gymnasium's form: 0 and 1 force that value, 2 leaves it free.
        return np.stack([flat != 1, flat != 0], axis=1).ravel()
    return flat.astype(bool)


def _ravel(mask: Nested) -> np.ndarray:
    if isinstance(mask, tuple | list) and mask and not np.isscalar(mask[0]):
        return np.concatenate([_ravel(part) for part in mask])
    return np.ravel(mask)


def find_mask(observation: Nested, info: Mapping[str, Nested]) -> Nested:
    """The action mask that came with an observation, or None."""
    if isinstance(observation, dict) and MASK_KEY in observation:
        return observation[MASK_KEY]
    return info.get(MASK_KEY)
