"""Layers. Each maps a batch with `__call__`, and writes the same computation with `to_onnx`.

Weights are drawn with NumPy: `jax.random` would compile a program for each shape at start-up.
"""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from brainyard.nets.onnx_graph import Graph
from brainyard.nets.settings import Activation, NetworkSettings

_ACTIVATIONS: dict[Activation, Any] = {"tanh": jnp.tanh, "relu": jax.nn.relu, "swish": jax.nn.silu}


class Linear(eqx.Module):
    weight: Any
    bias: Any

    @classmethod
    def orthogonal(cls, inputs: int, outputs: int, gain: float, rng: np.random.Generator) -> "Linear":
        q, r = np.linalg.qr(rng.standard_normal((max(inputs, outputs), min(inputs, outputs))))
        q *= np.sign(np.diag(r))
        weight = gain * (q if inputs >= outputs else q.T)
        return cls(np.ascontiguousarray(weight, np.float32), np.zeros(outputs, np.float32))

    @classmethod
    def normal(cls, inputs: int, outputs: int, gain: float, rng: np.random.Generator) -> "Linear":
        weight = rng.standard_normal((inputs, outputs)) * gain / np.sqrt(inputs)
        return cls(weight.astype(np.float32), np.zeros(outputs, np.float32))

    def __call__(self, x: Float[Array, "batch inputs"]) -> Float[Array, "batch outputs"]:
        return jnp.add(x @ self.weight, self.bias)

    def to_onnx(self, graph: Graph, x: str) -> str:
        return graph.node("Gemm", x, graph.constant(self.weight), graph.constant(self.bias))


class Body(eqx.Module):
    """Linear layers, each followed by the activation."""

    layers: tuple[Linear, ...]
    activation: Activation = eqx.field(static=True)

    @classmethod
    def create(cls, inputs: int, settings: NetworkSettings, rng: np.random.Generator) -> "Body":
        draw, gain = (Linear.normal, 1.0) if settings.style == "ml-agents" else (Linear.orthogonal, 2**0.5)
        widths = [inputs] + [settings.hidden_units] * (settings.num_layers - 1)
        return cls(
            tuple(draw(width, settings.hidden_units, gain, rng) for width in widths), settings.activation
        )

    def __call__(self, x: Float[Array, "batch inputs"]) -> Float[Array, "batch hidden"]:
        for layer in self.layers:
            x = _ACTIVATIONS[self.activation](layer(x))
        return x

    def to_onnx(self, graph: Graph, x: str) -> str:
        for layer in self.layers:
            x = _activated(graph, layer.to_onnx(graph, x), self.activation)
        return x


class Block(eqx.Module):
    inner: Linear
    outer: Any  # no bias, so that adding the residual is part of the product


class Residual(eqx.Module):
    """Residual blocks of two layers. Each starts near the identity, so no normalisation is needed."""

    blocks: tuple[Block, ...]
    activation: Activation = eqx.field(static=True)

    @classmethod
    def create(cls, width: int, depth: int, activation: Activation, rng: np.random.Generator) -> "Residual":
        blocks = [
            Block(Linear.normal(width, width, 2**0.5, rng), Linear.normal(width, width, 0.2, rng).weight)
            for _ in range(depth)
        ]
        return cls(tuple(blocks), activation)

    def __call__(self, x: Float[Array, "batch hidden"]) -> Float[Array, "batch hidden"]:
        activate = _ACTIVATIONS[self.activation]
        x = activate(x)
        for block in self.blocks:
            x = activate(x + activate(block.inner(x)) @ block.outer)
        return jnp.asarray(x)

    def to_onnx(self, graph: Graph, x: str) -> str:
        x = _activated(graph, x, self.activation)
        for block in self.blocks:
            inner = _activated(graph, block.inner.to_onnx(graph, x), self.activation)
            x = _activated(graph, graph.node("Gemm", inner, graph.constant(block.outer), x), self.activation)
        return x


def _activated(graph: Graph, x: str, activation: Activation) -> str:
    if activation == "swish":
        return graph.node("Mul", x, graph.node("Sigmoid", x))
    return graph.node(activation.capitalize(), x)
