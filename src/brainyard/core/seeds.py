"""Independent random streams from one seed."""

import zlib

import numpy as np


def derive_seed(seed: int, *purpose: str | int) -> int:
    """A seed for one purpose. Nearby inputs give unrelated results, so no two streams overlap."""
    key = tuple(zlib.crc32(part.encode()) if isinstance(part, str) else part for part in purpose)
    # 31 bits, since some environments take only a signed 32-bit seed.
    return int(np.random.SeedSequence(seed, spawn_key=key).generate_state(1)[0] >> 1)
