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
            x = layer.to_onnx(graph, x)
            if self.activation == "swish":
                x = graph.node("Mul", x, graph.node("Sigmoid", x))
            else:
                x = graph.node(self.activation.capitalize(), x)
        return x
