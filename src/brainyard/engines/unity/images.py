"""Images as Unity sends them: RGB PNGs end to end, three channels in each."""

import io
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from brainyard.engines.unity.wire import MalformedError

_PNG_END = b"IEND\xaeB`\x82"
_DROPPED = -1


def png_size(data: bytes) -> tuple[int, int]:
    """The height and width of the first PNG."""
    return int.from_bytes(data[20:24], "big"), int.from_bytes(data[16:20], "big")


def padded_mapping(channels: int) -> list[int]:
    return [*range(channels), *[_DROPPED] * (-channels % 3)]


class PngDecoder:
    """Reads one sensor's PNGs. `mapping` gives each channel's target; those that share one are averaged."""

    def __init__(self, shape: tuple[int, ...], mapping: Sequence[int], sensor: str = "") -> None:
        self._shape, channels = shape, shape[0]
        is_grid = "OneHot" in sensor or (channels == 1 and not mapping and "Camera" not in sensor)
        mapping = list(mapping) or ([0, 0, 0] if channels == 1 else padded_mapping(channels))
        if len(mapping) % 3 or set(mapping) - {_DROPPED} != set(range(channels)):
            raise MalformedError(f"the channel mapping {mapping!s:.80} does not fill {channels} channels")
        self._count = len(mapping) // 3
        # A one-channel grid sensor fills red alone. It sends no mapping or, if stacked, a grey camera's.
        self._reds = [at for at in range(0, len(mapping), 3) if is_grid and len({*mapping[at : at + 3]}) == 1]
        self._sources = [np.flatnonzero(np.equal(mapping, target)) for target in range(channels)]

    def decode(self, images: Sequence[bytes]) -> NDArray[np.float32]:
        pixels = np.zeros((len(images), 3 * self._count, *self._shape[1:]), np.uint8)
        for row, data in zip(pixels, images, strict=True):
            pngs = data.split(_PNG_END)[:-1]
            missing = self._count - len(pngs)
            for index, png in enumerate(pngs, missing) if missing >= 0 else ():
                row[3 * index : 3 * index + 3] = self._open(png + _PNG_END).transpose(2, 0, 1)
            if missing and not _lacks_only_empty_frames(row, missing):
                raise MalformedError(f"an image has {len(pngs)} whole PNGs, not {self._count}")
        for red in self._reds:
            is_red = ~pixels[:, red + 1 : red + 3].any(axis=(1, 2, 3))
            pixels[is_red, red : red + 3] = pixels[is_red, red : red + 1]
        out = np.empty((len(images), *self._shape), np.float32)
        for target, sources in enumerate(self._sources):
            np.mean(pixels[:, sources] / np.float32(255), axis=1, out=out[:, target])
        return out

    def _open(self, png: bytes) -> NDArray[np.uint8]:
        if png_size(png) != self._shape[1:]:  # before decoding, which could take any amount of memory
            raise MalformedError(f"a PNG has the height and width {png_size(png)}, not {self._shape[1:]}")
        try:
            with Image.open(io.BytesIO(png), formats=["PNG"]) as image:
                return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
        except (OSError, SyntaxError, ValueError):
            raise MalformedError("a PNG is damaged") from None


def _lacks_only_empty_frames(channels: NDArray[np.uint8], missing: int) -> bool:
    """Whether empty frames explain the `missing` PNGs. Before package 4.1.0, a stack sends one for each."""
    count = len(channels) // 3
    for per_frame in (size for size in range(2, count) if count % size == 0):
        empty, rest = divmod(missing, per_frame - 1)
        if not rest and 0 < empty < count // per_frame and not channels[: 3 * per_frame * empty].any():
            return True
    return False


def encode_pngs(image: NDArray[np.float32]) -> bytes:
    """One channels-first image with values from 0 to 1, in the order of `padded_mapping`."""
    pixels = np.pad(np.rint(image.clip(0, 1) * 255).astype(np.uint8), ((0, -len(image) % 3), (0, 0), (0, 0)))
    stream = io.BytesIO()
    for rgb in pixels.reshape(-1, 3, *pixels.shape[1:]):
        Image.fromarray(rgb.transpose(1, 2, 0)).save(stream, "PNG", compress_level=1)
    return stream.getvalue()
