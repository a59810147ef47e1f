"""A network's arrays by name, for files, and as one vector, for compiled calls."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate
from math import prod
from typing import Any, Generic, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from brainyard.core.errors import InputError

Tree = TypeVar("Tree")


def named_arrays(tree: Any, prefix: str = "") -> dict[str, NDArray[Any]]:
    """Keys such as `actor.body.layers.0.weight`. Files store them, so renaming a field is a format change."""
    return {
        prefix + jax.tree_util.keystr(path, simple=True, separator="."): np.asarray(leaf)
        for path, leaf in jax.tree_util.tree_leaves_with_path(tree)
    }


def with_arrays(tree: Tree, arrays: Mapping[str, NDArray[Any]], prefix: str = "") -> Tree:
    """`tree` with each of its arrays replaced by the stored one of the same name."""
    leaves = []
    for name, leaf in named_arrays(tree, prefix).items():
        if name not in arrays or arrays[name].shape != leaf.shape:
            raise InputError(f"The stored weights lack '{name}' with shape {leaf.shape}.")
        leaves.append(arrays[name].astype(leaf.dtype))
    rebuilt: Tree = jax.tree.unflatten(jax.tree.structure(tree), leaves)
    return rebuilt


@dataclass(frozen=True)
class Packing(Generic[Tree]):
    """One vector is cheaper than many arrays to trace, to pass to a compiled call and to optimise."""

    structure: Any
    shapes: tuple[tuple[int, ...], ...]

    @classmethod
    def of(cls, tree: Tree) -> "Packing[Tree]":
        leaves, structure = jax.tree.flatten(tree)
        return cls(structure, tuple(leaf.shape for leaf in leaves))

    def pack(self, tree: Tree) -> Any:
        leaves = jax.tree.leaves(tree)
        library: Any = jnp if isinstance(leaves[0], jax.core.Tracer) else np
        return library.concatenate([library.ravel(leaf) for leaf in leaves], dtype=np.float32)

    def unpack(self, vector: Any) -> Tree:
        split: Any = np.split if isinstance(vector, np.ndarray) else jnp.split
        parts = split(vector, list(accumulate(prod(shape) for shape in self.shapes[:-1])))
        leaves = [part.reshape(shape) for part, shape in zip(parts, self.shapes, strict=True)]
        tree: Tree = jax.tree.unflatten(self.structure, leaves)
        return tree
