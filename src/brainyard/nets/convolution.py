"""Convolutions written as matrix products.

On a CPU the gradient of XLA's own convolution is several times slower than this, and far slower
again inside a compiled loop.
"""

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from brainyard.nets.graph import Tensor
from brainyard.nets.weights import AnyArray


class Convolution(eqx.Module):
    """A square convolution of channels-last images. The stride divides the kernel's side."""

    weight: Float[AnyArray, "outputs inputs side side"]  # in ONNX's order
    bias: Float[AnyArray, " outputs"]
    stride: int = eqx.field(static=True)
    padding: int = eqx.field(static=True)

    @classmethod
    def create(
        cls, inputs: int, outputs: int, side: int, stride: int, rng: np.random.Generator, padding: int = 0
    ) -> "Convolution":
        weight = rng.standard_normal((outputs, inputs, side, side)) * (2 / (inputs * side**2)) ** 0.5
        return cls(weight.astype(np.float32), np.zeros(outputs, np.float32), stride, padding)

    def output_side(self, side: int) -> int:
        return int((side + 2 * self.padding - self.weight.shape[2]) // self.stride + 1)

    def __call__(self, x: Float[AnyArray, "batch height width inputs"]) -> Float[Array, "batch _ _ outputs"]:
        outputs, inputs, side, _ = self.weight.shape
        stride, taps, edge = self.stride, side // self.stride, (self.padding, self.padding)
        height, width = self.output_side(x.shape[1]), self.output_side(x.shape[2])
        rows, columns = height + taps - 1, width + taps - 1
        x = jnp.pad(x, ((0, 0), edge, edge, (0, 0)))[:, : rows * stride, : columns * stride]
        # Each square of stride x stride pixels becomes one, which leaves a stride of 1 and a small kernel.
        x = x.reshape(-1, rows, stride, columns, stride, inputs).transpose(0, 1, 3, 2, 4, 5)
        x = x.reshape(-1, rows, columns, stride * stride * inputs)
        kernel = self.weight.reshape(outputs, inputs, taps, stride, taps, stride).transpose(0, 2, 4, 3, 5, 1)
        patches = [x[:, i : i + height, j : j + width] for i in range(taps) for j in range(taps)]
        flat = jnp.concatenate(patches, axis=3).reshape(-1, side * side * inputs)
        # With the outputs first, the kernel's gradient is a product that runs nearly twice as fast.
        products = jnp.einsum("nk,ok->no", flat, kernel.reshape(outputs, -1))
        return jnp.add(products, self.bias).reshape(-1, height, width, outputs)

    def to_onnx(self, x: Tensor) -> Tensor:
        side = self.weight.shape[2]
        shape = {"kernel_shape": [side] * 2, "strides": [self.stride] * 2, "pads": [self.padding] * 4}
        return x.apply("Conv", self.weight, self.bias, **shape)


def pooled_side(side: int) -> int:
    return (side - 3) // 2 + 1


def max_pool(x: Float[Array, "batch height width channels"]) -> Float[Array, "batch _ _ channels"]:
    """The largest value of each 3 x 3 pixels, with a stride of 2."""
    height, width = (2 * pooled_side(side) - 1 for side in x.shape[1:3])
    x = jnp.maximum(jnp.maximum(x[:, 0:height:2], x[:, 1 : height + 1 : 2]), x[:, 2 : height + 2 : 2])
    return jnp.maximum(
        jnp.maximum(x[:, :, 0:width:2], x[:, :, 1 : width + 1 : 2]), x[:, :, 2 : width + 2 : 2]
    )


def average_pool(
    x: Float[AnyArray, "batch channels height width"], side: int
) -> Float[AnyArray, "batch channels _ _"]:
    """The mean of each square of `side` pixels. Those that are left over at the edges are dropped."""
    height, width = (size - size % side for size in x.shape[2:])
    parts = [x[:, :, row:height:side, column:width:side] for row in range(side) for column in range(side)]
    return sum(parts[1:], parts[0]) / side**2
