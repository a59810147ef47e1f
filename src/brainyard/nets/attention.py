"""Attention, which makes one vector of a set whose size varies."""

from collections.abc import Sequence

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float
from onnx import TensorProto

from brainyard.nets.graph import Tensor, join
from brainyard.nets.layers import Linear, activated, layer_norm, layer_norm_to_onnx
from brainyard.nets.weights import AnyArray

HEADS = 4
_ABSENT_SCORE = -1e6
# A row whose squares sum to less is padding, as in ML-Agents.
_MIN_PRESENCE = 0.01


class SelfAttention(eqx.Module):
    """A residual block of multi-head attention, then the mean over the members that are present."""

    projections: Linear  # queries, keys and values
    output: Linear

    @classmethod
    def create(cls, width: int, rng: np.random.Generator) -> "SelfAttention":
        return cls(Linear.normal(width, 3 * width, 0.35, rng), Linear.normal(width, width, 0.35, rng))

    def __call__(
        self, x: Float[Array, "batch members width"], present: Bool[AnyArray, "batch members"]
    ) -> Float[Array, "batch width"]:
        batch, members, width = x.shape
        x = layer_norm(x).reshape(-1, width)
        queries, keys, values = (
            each.reshape(batch, members, HEADS, -1) for each in jnp.split(self.projections(x), 3, axis=1)
        )
        scores = jnp.einsum("bqhd,bkhd->bhqk", queries, keys) * (width / HEADS) ** -0.5
        weights = jax.nn.softmax(scores + jnp.where(present, 0.0, _ABSENT_SCORE)[:, None, None])
        mixed = jnp.einsum("bhqk,bkhd->bqhd", weights, values).reshape(-1, width)
        x = layer_norm(x + self.output(mixed)).reshape(batch, members, width)
        return jnp.sum(x * present[..., None], axis=1) / (present.sum(axis=1, keepdims=True) + 1e-7)

    def to_onnx(self, x: Tensor, present: Tensor, members: int) -> Tensor:
        width = len(self.output.bias)
        x = layer_norm_to_onnx(x.reshape(-1, width))
        queries, keys, values = (
            each.reshape(-1, members, HEADS, width // HEADS).transpose(0, 2, 1, 3)
            for each in self.projections.to_onnx(x).split([width] * 3)
        )
        # In a second step, since Unity's importers take the two together for a change of image layout.
        scores = (queries @ keys.transpose(0, 1, 3, 2)) * (width / HEADS) ** -0.5
        penalty = (1 - present) * _ABSENT_SCORE
        weights = (scores + penalty.reshape(-1, 1, 1, members)).apply("Softmax", axis=3)
        mixed = (weights @ values).transpose(0, 2, 1, 3).reshape(-1, width)
        x = layer_norm_to_onnx(x + self.output.to_onnx(mixed)) * present.reshape(-1, 1)
        return x.reshape(-1, members, width).sum(1, keepdims=0) / (present.sum(1) + 1e-7)


class EntityAttention(eqx.Module):
    """Attends over all of an agent's entity lists. Each entity is embedded with what else the agent sees."""

    embeddings: tuple[Linear, ...]
    context: Linear | None
    attention: SelfAttention
    limits: tuple[int, ...] = eqx.field(static=True)

    @classmethod
    def create(
        cls, shapes: Sequence[tuple[int, ...]], context: int, width: int, rng: np.random.Generator
    ) -> "EntityAttention":
        return cls(
            tuple(Linear.normal(size, width, 1.0, rng) for _, size in shapes),
            Linear.normal(context, width, 0.5, rng) if context else None,
            SelfAttention.create(width, rng),
            tuple(limit for limit, _ in shapes),
        )

    def __call__(
        self, lists: Sequence[Float[Array, "batch _entities _size"]], context: Float[Array, "batch context"]
    ) -> Float[Array, "batch width"]:
        x = jnp.concatenate([embed(each) for embed, each in zip(self.embeddings, lists, strict=True)], axis=1)
        if self.context:
            x += self.context(context)[:, None]
        present = jnp.concatenate([jnp.sum(each**2, axis=2) > _MIN_PRESENCE for each in lists], axis=1)
        return self.attention(jax.nn.silu(x), present)

    def to_onnx(self, lists: Sequence[Tensor], context: Tensor | None) -> Tensor:
        embedded, sizes = [], []
        for embed, each, limit in zip(self.embeddings, lists, self.limits, strict=True):
            size, width = embed.weight.shape
            embedded.append(embed.to_onnx(each.reshape(-1, size)).reshape(-1, limit, width))
            sizes.append((each * each).sum(2, keepdims=0))
        x = join(embedded)
        if self.context and context:
            x += self.context.to_onnx(context).reshape(-1, 1, width)
        present = join(sizes).apply("Greater", _MIN_PRESENCE).apply("Cast", to=TensorProto.FLOAT)
        return self.attention.to_onnx(activated(x, "swish"), present, sum(self.limits))
