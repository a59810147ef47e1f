"""Keeping images as bytes, which take a quarter of the room and of the time to copy."""

import numpy as np
from numpy.typing import NDArray

BYTE_SCALE = np.float32(255)


def as_bytes(images: NDArray[np.float32]) -> NDArray[np.uint8] | None:
    """Values from 0 to 1 as bytes, or None if that would lose something."""
    scaled = images * BYTE_SCALE
    rounded = (scaled + np.float32(0.5)).astype(np.int32).astype(np.uint8)  # what is out of range wraps
    scaled -= rounded
    return rounded if -0.01 < scaled.min(initial=0) <= scaled.max(initial=0) < 0.01 else None
