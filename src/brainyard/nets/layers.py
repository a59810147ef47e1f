"""Layers. Each maps a batch with `__call__`, and writes the same computation with `to_onnx`.

Weights are drawn with NumPy: `jax.random` would compile a program for each shape at start-up.
"""

from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from brainyard.nets.graph import Tensor
from brainyard.nets.settings import Activation
from brainyard.nets.weights import AnyArray

ACTIVATIONS: dict[Activation, Callable[[Array], Array]] = {
    "tanh": jnp.tanh,
    "relu": jax.nn.relu,
    "swish": jax.nn.silu,
}
_MAX_NARROW_OUTPUTS = 4
_MAX_ROWS, _MAX_WEIGHTS = 256, 128 * 128

Rows = Float[AnyArray, "batch inputs"]
Weight = Float[AnyArray, "inputs outputs"]


class Linear(eqx.Module):
    weight: Weight
    bias: Float[AnyArray, " outputs"]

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

    def __call__(self, x: Float[AnyArray, "*batch inputs"]) -> Float[Array, "*batch outputs"]:
        return jnp.add(product(x, self.weight), self.bias)

    def rescaled(
        self, scale: Float[np.ndarray, " outputs"], shift: Float[np.ndarray, " outputs"] | float
    ) -> "Linear":
        """The layer whose outputs are this one's times `scale`, plus `shift`."""
        weight, bias = self.weight * scale, self.bias * scale + shift
        return Linear(np.asarray(weight, np.float32), np.asarray(bias, np.float32))

    def to_onnx(self, x: Tensor) -> Tensor:
        return x.apply("Gemm", self.weight, self.bias)


class Block(eqx.Module):
    """The two layers of one residual block."""

    inner: Linear
    outer: Float[AnyArray, "width width"]  # no bias, so that adding the residual is part of the product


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
        activate = ACTIVATIONS[self.activation]
        x = activate(x)
        for block in self.blocks:
            x = activate(x + activate(block.inner(x)) @ block.outer)
        return x

    def to_onnx(self, x: Tensor) -> Tensor:
        x = activated(x, self.activation)
        for block in self.blocks:
            inner = activated(block.inner.to_onnx(x), self.activation)
            # Package 2.x drops a Gemm's last term unless it is constant. onnxruntime fuses these two.
            x = activated(inner @ block.outer + x, self.activation)
        return x


def activated(x: Tensor, activation: Activation) -> Tensor:
    """The ONNX form of `ACTIVATIONS`."""
    return x * x.apply("Sigmoid") if activation == "swish" else x.apply(activation.capitalize())


def layer_norm(x: Float[Array, "*batch width"]) -> Float[Array, "*batch width"]:
    """Each row to a mean of 0 and a variance of 1."""
    centred = x - x.mean(axis=-1, keepdims=True)
    return centred * jax.lax.rsqrt((centred**2).mean(axis=-1, keepdims=True) + 1e-5)


def layer_norm_to_onnx(x: Tensor) -> Tensor:
    """`layer_norm` of a matrix. Opset 9 has no operator for it."""
    centred = x - x.apply("ReduceMean", axes=[1])
    variance = (centred * centred).apply("ReduceMean", axes=[1])
    return centred / (variance + 1e-5).apply("Sqrt")


def product(x: Float[AnyArray, "*batch inputs"], weight: Weight) -> Float[AnyArray, "*batch outputs"]:
    """A layer's matrix product, with a gradient that suits small layers on a CPU.

    XLA's general product is slow to set up, and wastes most of its lanes on a narrow matrix. Together these
    forms take a seventh off the update of a 2x64 actor. With a single output, XLA's own form is the quickest.
    """
    if x.ndim == 2 and len(x) <= _MAX_ROWS and weight.shape[1] > 1 and weight.size <= _MAX_WEIGHTS:
        return _small_product(x, weight)
    return x @ weight


@jax.custom_vjp
def _small_product(x: Rows, weight: Weight) -> Float[AnyArray, "batch outputs"]:
    return x @ weight


def _backward(saved: tuple[Rows, Weight], error: Float[AnyArray, "batch outputs"]) -> tuple[Rows, Weight]:
    x, weight = saved
    if (outputs := weight.shape[1]) <= _MAX_NARROW_OUTPUTS:
        to_inputs = sum(error[:, each, None] * weight[:, each] for each in range(outputs))
        return jnp.asarray(to_inputs), (error[:, :, None] * x[:, None, :]).sum(axis=0).T
    # The barrier keeps the transpose out of the product, which can then go to the faster library.
    return error @ weight.T, jax.lax.optimization_barrier(x.T) @ error


_small_product.defvjp(lambda x, weight: (x @ weight, (x, weight)), _backward)
