"""From one observation to a vector: ML-Agents' image encoders, or a user's own."""

from dataclasses import replace
from typing import Protocol, get_args, runtime_checkable

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from brainyard.brains.sessions import open_session
from brainyard.core.errors import BrainyardError, InputError, describe
from brainyard.core.specs import ObservationSpec
from brainyard.envs.user_code import find_attribute, import_module
from brainyard.nets.convolution import Convolution, average_pool, max_pool, pooled_side
from brainyard.nets.graph import BATCH, Graph, Tensor
from brainyard.nets.layers import Linear, activated
from brainyard.nets.normalizer import CLIP
from brainyard.nets.settings import ImageEncoding, NetworkSettings
from brainyard.nets.weights import AnyArray

# Channels, side and stride of each convolution.
_STACKS: dict[str, list[tuple[int, int, int]]] = {
    "fully_connected": [],
    "match3": [(35, 3, 1), (144, 3, 1)],
    "simple": [(16, 8, 4), (32, 4, 2)],
    "nature_cnn": [(32, 8, 4), (64, 4, 2), (64, 3, 1)],
}
_TOLERANCE = 1e-3  # of the largest output
_RESNET_CHANNELS = (16, 32, 32)
_MIN_SIDES = {"fully_connected": 1, "match3": 5, "simple": 20, "nature_cnn": 36, "resnet": 15}


@runtime_checkable
class Encoder(Protocol):
    """Maps a batch of one observation to vectors of `size`, in JAX and in ONNX."""

    @property
    def size(self) -> int: ...

    def __call__(self, x: Float[AnyArray, "batch ..."]) -> Float[Array, "batch size"]: ...

    def to_onnx(self, graph: Graph, x: Tensor) -> Tensor: ...


class Stage(eqx.Module):
    """A stage of IMPALA's network (arXiv:1802.01561): a convolution, pooling, and two residual blocks."""

    entry: Convolution
    blocks: tuple[tuple[Convolution, Convolution], ...]

    @classmethod
    def create(cls, inputs: int, channels: int, rng: np.random.Generator) -> "Stage":
        def block() -> tuple[Convolution, Convolution]:
            inner, outer = (Convolution.create(channels, channels, 3, 1, rng, padding=1) for _ in range(2))
            return inner, replace(outer, weight=outer.weight * 0.2)  # so that it starts near the identity

        return cls(Convolution.create(inputs, channels, 3, 1, rng, padding=1), (block(), block()))

    def output_side(self, side: int) -> int:
        return pooled_side(side)

    def __call__(self, x: Float[Array, "batch height width inputs"]) -> Float[Array, "batch _ _ channels"]:
        x = max_pool(self.entry(x))
        for inner, outer in self.blocks:
            x += outer(jax.nn.silu(inner(jax.nn.silu(x))))
        return x

    def to_onnx(self, x: Tensor) -> Tensor:
        x = self.entry.to_onnx(x).apply("MaxPool", kernel_shape=[3, 3], strides=[2, 2], pads=[0] * 4)
        for inner, outer in self.blocks:
            x += outer.to_onnx(activated(inner.to_onnx(activated(x, "swish")), "swish"))
        return x


class ImageEncoder(eqx.Module):
    """Convolutions, then one linear layer. First each square of `downscale` pixels a side is averaged."""

    layers: tuple[Convolution | Stage, ...]
    dense: Linear
    channels: int = eqx.field(static=True)  # of the last layer
    downscale: int = eqx.field(static=True)

    @classmethod
    def create(
        cls, kind: str, spec: ObservationSpec, settings: NetworkSettings, rng: np.random.Generator
    ) -> "ImageEncoder":
        (channels, height, width), downscale = spec.shape, settings.downscale
        stack, least = list(_STACKS.get(kind, ())), _MIN_SIDES[kind] * downscale
        if stack and stack[0][2] % downscale == 0:  # the first layer shrinks too, and covers the same area
            outputs, side, stride = stack[0]
            stack[0], least = (outputs, side // downscale, stride // downscale), _MIN_SIDES[kind]
        if min(height, width) < least:
            raise InputError(
                f"vis_encode_type {kind} needs {least} pixels a side, but observation "
                f"{spec.name!r} is {height} by {width}. Use match3 or fully_connected."
            )
        height, width = height // downscale, width // downscale
        layers: list[Convolution | Stage] = []
        for outputs in _RESNET_CHANNELS if kind == "resnet" else ():
            layers.append(Stage.create(channels, channels := outputs, rng))
        for outputs, side, stride in stack:
            layers.append(Convolution.create(channels, channels := outputs, side, stride, rng))
        for layer in layers:
            height, width = layer.output_side(height), layer.output_side(width)
        dense = Linear.normal(channels * height * width, settings.encoder_size, 2**0.5, rng)
        return cls(tuple(layers), dense, channels, downscale)

    @property
    def size(self) -> int:
        return len(self.dense.bias)

    def __call__(
        self, x: Float[AnyArray, "batch channels height width"]
    ) -> Float[Array, "batch {self.size}"]:
        x = jnp.transpose(average_pool(x, self.downscale), (0, 2, 3, 1))
        for layer in self.layers:
            x = layer(x) if isinstance(layer, Stage) else jax.nn.leaky_relu(layer(x))
        return jax.nn.leaky_relu(self.dense(x.reshape(len(x), -1)))

    def to_onnx(self, graph: Graph, x: Tensor) -> Tensor:
        if self.downscale > 1:
            square = [self.downscale] * 2
            x = x.apply("AveragePool", kernel_shape=square, strides=square, pads=[0] * 4)
        for layer in self.layers:
            x = layer.to_onnx(x)
            x = x if isinstance(layer, Stage) else x.apply("LeakyRelu", alpha=0.01)
        # In three axes, since Barracuda takes a model that turns four to channels-last for TensorFlow's.
        pixels = x.reshape(-1, self.channels, len(self.dense.weight) // self.channels)
        flat = pixels.transpose(0, 2, 1).reshape(-1, len(self.dense.weight))
        return self.dense.to_onnx(flat).apply("LeakyRelu", alpha=0.01)


def create_encoder(
    kind: str, spec: ObservationSpec, settings: NetworkSettings, rng: np.random.Generator
) -> Encoder:
    """An image encoder by its name, or a user's class, which is checked here."""
    if kind in get_args(ImageEncoding):
        return ImageEncoder.create(kind, spec, settings, rng)
    place, _, name = kind.rpartition(":")
    if not place:
        raise InputError(f"network_settings.encoders: write file.py:NAME or module:NAME, not {kind!r}.")
    try:
        encoder = find_attribute(import_module(place), name, place)(spec, rng)
        if not isinstance(encoder, Encoder) or not isinstance(encoder, eqx.Module):
            raise InputError(f"The encoder {kind} must be an equinox.Module with size and to_onnx.")
        shape = jax.eval_shape(lambda x: encoder(x), np.zeros((2, *spec.shape), np.float32)).shape
        if shape != (2, encoder.size):
            raise InputError(
                f"The encoder {kind} has size {encoder.size}, but gives the shape {shape} for 2 rows."
            )
        _check_onnx_form(encoder, kind, spec)
    except BrainyardError:
        raise
    except Exception as error:
        raise InputError(f"The encoder {kind} failed with {describe(error)}") from error
    return encoder


def _check_onnx_form(encoder: Encoder, kind: str, spec: ObservationSpec) -> None:
    """Compares `to_onnx` with `__call__`. Also with other weights, as a zero bias hides its own absence."""
    rng = np.random.default_rng(0)

    def changed(leaf: object) -> object:
        if not eqx.is_inexact_array(leaf):
            return leaf
        weight = np.asarray(leaf)
        size = 0.3 * (float(np.abs(weight).mean()) or 0.5)
        return np.asarray(weight + size * rng.standard_normal(weight.shape), weight.dtype)

    for each in (encoder, jax.tree.map(changed, encoder)):
        graph = Graph({})
        graph.output("y", each.to_onnx(graph, graph.input("x", spec.shape)), (BATCH, each.size))
        session = open_session(graph.model().SerializeToString(), f"What to_onnx of {kind} writes")
        for rows, scale in ((1, 1.0), (64, 1.0), (64, 0.1 if spec.is_image else CLIP)):
            x = (scale * rng.uniform(0 if spec.is_image else -1, 1, (rows, *spec.shape))).astype(np.float32)
            with jax.default_matmul_precision("highest"):
                wanted, found = np.asarray(each(x)), session.run(None, {"x": x})[0]
            tolerance = _TOLERANCE * max(1e-3, float(np.abs(np.nan_to_num(wanted)).max()))
            if found.shape != wanted.shape:
                gap = f"it gives the shape {found.shape}, not {wanted.shape}"
            elif not np.allclose(found, wanted, 0, tolerance, equal_nan=True):
                gap = f"they differ by up to {np.abs(found - wanted).max():.3g}"
            else:
                continue
            raise InputError(
                f"The encoder {kind}: to_onnx does not compute what __call__ does ({gap}), so the model "
                "would not be the trained one. Give to_onnx every step, with its biases and activations."
            )
