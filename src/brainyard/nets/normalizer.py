"""Running statistics, and the input layer that applies them."""

from collections.abc import Sequence

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Shaped

from brainyard.brains.model_info import observation_name
from brainyard.core.specs import ObservationSpec
from brainyard.nets.graph import Graph, Tensor
from brainyard.nets.settings import NetworkSettings
from brainyard.nets.weights import AnyArray

CLIP = 5.0
# The least deviation that counts: on its own, and as a share of the mean, where float32 rounds.
_MIN_STD, _MIN_RELATIVE_STD = 1e-7, 1e-6
_MIN_PIXEL_STD, _IMAGES_PER_UPDATE = 0.05, 32

Observations = Sequence[Shaped[AnyArray, "batch ..."]]
Features = Float[AnyArray, "batch features"]  # observations, flattened, normalised and joined


class Moments(eqx.Module):
    """The mean and variance of everything seen, kept on the host in float64."""

    count: Float[np.ndarray, ""]
    mean: Float[np.ndarray, "*shape"]
    variance: Float[np.ndarray, "*shape"]

    @classmethod
    def unit(cls, shape: tuple[int, ...], count: float = 0.0) -> "Moments":
        """Mean 0 and variance 1, which weigh as much as `count` samples."""
        return cls(np.array(count, np.float64), np.zeros(shape), np.ones(shape))

    def updated(self, batch: Shaped[np.ndarray, " batch *shape"]) -> "Moments":
        """These moments with `batch` added, by Chan, Golub and LeVeque's merge of two samples."""
        count = self.count + len(batch)
        share = len(batch) / count
        shift = batch.mean(axis=0, dtype=np.float64) - self.mean
        within = (1 - share) * self.variance + share * batch.var(axis=0, dtype=np.float64)
        between = share * (1 - share) * shift**2
        return type(self)(
            np.asarray(count), np.asarray(self.mean + share * shift), np.asarray(within + between)
        )

    @property
    def std(self) -> Float[np.ndarray, "*shape"]:
        return np.asarray(
            np.maximum(np.sqrt(self.variance), _MIN_STD + _MIN_RELATIVE_STD * np.abs(self.mean))
        )


class PixelMoments(Moments):
    """An image's. Without its still background, a small thing that moves stands out."""

    def updated(self, batch: Shaped[np.ndarray, " batch *shape"]) -> Moments:
        some = batch[:: -(-len(batch) // _IMAGES_PER_UPDATE) | 1]  # odd, so that it meets every agent
        return Moments.updated(self, some / np.float32(255) if some.dtype == np.uint8 else some)

    @property
    def std(self) -> Float[np.ndarray, "*shape"]:
        """One for all pixels, so that a thing looks the same everywhere."""
        return np.full_like(self.variance, max(np.sqrt(self.variance.mean()), _MIN_PIXEL_STD))


def initial_moments(
    observations: Sequence[ObservationSpec], settings: NetworkSettings
) -> tuple[Moments | None, ...]:
    """Each observation's statistics before training, or None for one that is used as it is."""
    count = 1.0 if settings.style == "ml-agents" else 0.0  # ML-Agents starts from one imagined sample

    def moments(index: int, spec: ObservationSpec) -> Moments | None:
        if spec.is_image:
            return PixelMoments.unit((spec.size,)) if settings.normalize_images else None
        is_wanted = settings.normalize and settings.encoding_of(index, spec) != "attention"
        return Moments.unit((spec.size,), count) if is_wanted else None

    return tuple(moments(*each) for each in enumerate(observations))


def updated_moments(
    moments: Sequence[Moments | None],
    observations: Sequence[np.ndarray],
    rows: np.ndarray | slice = slice(None),
) -> tuple[Moments | None, ...]:
    pairs = zip(moments, observations, strict=True)
    return tuple(each and each.updated(values[rows].reshape(-1, len(each.mean))) for each, values in pairs)


class Normalizer(eqx.Module):
    """Standardises a vector, and clips it."""

    mean: Float[AnyArray, " size"]
    std: Float[AnyArray, " size"]

    def __call__(self, x: Shaped[AnyArray, "batch size"]) -> Float[Array, "batch size"]:
        return jnp.clip((x - self.mean) / self.std, -CLIP, CLIP)

    def to_onnx(self, x: Tensor) -> Tensor:
        return ((x - self.mean) / self.std).apply("Clip", min=-CLIP, max=CLIP)


class Inputs(eqx.Module):
    """Flattens, normalises and joins a behaviour's observations. Bytes stand for 0 to 1."""

    normalizers: tuple[Normalizer | None, ...]

    @classmethod
    def of(cls, moments: Sequence[Moments | None]) -> "Inputs":
        def normalizer(of: Moments) -> Normalizer:
            return Normalizer(of.mean.astype(np.float32), of.std.astype(np.float32))

        return cls(tuple(normalizer(each) if each else None for each in moments))

    def __call__(self, observations: Observations) -> Float[Array, "batch features"]:
        flat = [observation.reshape(len(observation), -1) for observation in observations]
        flat = [x / np.float32(255) if x.dtype == np.uint8 else x for x in flat]
        pairs = zip(self.normalizers, flat, strict=True)
        return jnp.concatenate([normalizer(x) if normalizer else x for normalizer, x in pairs], axis=1)

    def to_onnx(self, graph: Graph, specs: Sequence[ObservationSpec]) -> list[Tensor]:
        """Adds the graph's inputs, and gives each one normalised, in its own shape."""
        parts = []
        for index, (normalizer, spec) in enumerate(zip(self.normalizers, specs, strict=True)):
            x = graph.input(observation_name(index), spec.shape)
            if normalizer:
                x = normalizer.to_onnx(x.flatten(len(spec.shape)))
                x = x.reshape(-1, *spec.shape) if len(spec.shape) > 1 else x
            parts.append(x)
        return parts
