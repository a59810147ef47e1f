"""A network's arrays by name, for files, and as one vector, for compiled calls."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from math import prod
from typing import Generic, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from brainyard.core.errors import InputError

# Weights and batches are NumPy's arrays outside a compiled call, and JAX's inside one.
AnyArray = Array | np.ndarray
Tree = TypeVar("Tree")


def named_arrays(tree: object, prefix: str = "") -> dict[str, np.ndarray]:
    """A network's arrays under names such as `actor.body.layers.0.weight`.

    Files store these names, so a renamed field needs a row in `core/weight_names.py`.
    """
    return {
        prefix + jax.tree_util.keystr(path, simple=True, separator="."): np.asarray(leaf)
        for path, leaf in jax.tree_util.tree_leaves_with_path(tree)
    }


def with_arrays(tree: Tree, arrays: Mapping[str, np.ndarray], prefix: str = "") -> Tree:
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
    """Converts a network to one vector and back. That is cheaper to trace, to pass and to optimise."""

    structure: jax.tree_util.PyTreeDef
    shapes: tuple[tuple[int, ...], ...]

    @classmethod
    def of(cls, tree: Tree) -> "Packing[Tree]":
        leaves, structure = jax.tree.flatten(tree)
        return cls(structure, tuple(leaf.shape for leaf in leaves))

    def pack(self, tree: Tree) -> Float[AnyArray, " weights"]:
        leaves = jax.tree.leaves(tree)
        if isinstance(leaves[0], jax.core.Tracer):
            return jnp.concatenate([jnp.ravel(leaf) for leaf in leaves], dtype=np.float32)
        return np.concatenate([np.ravel(leaf) for leaf in leaves], dtype=np.float32)

    def unpack(self, vector: Float[AnyArray, " weights"]) -> Tree:
        ends = list(accumulate(prod(shape) for shape in self.shapes[:-1]))
        parts: Sequence[AnyArray] = (
            np.split(vector, ends) if isinstance(vector, np.ndarray) else jnp.split(vector, ends)
        )
        leaves = [part.reshape(shape) for part, shape in zip(parts, self.shapes, strict=True)]
        tree: Tree = jax.tree.unflatten(self.structure, leaves)
        return tree
