"""Independent random streams from one seed."""

import zlib

import numpy as np

from brainyard.core.errors import InputError

SEED_LIMIT = 2**63


def check_seed(seed: int) -> int:
    if isinstance(seed, bool) or not isinstance(seed, int | np.integer) or not 0 <= seed < SEED_LIMIT:
        raise InputError(f"seed must be a whole number from 0 to 2**63 - 1, not {seed!r}.")
    return int(seed)


def derive_seed(seed: int, *purpose: str | int) -> int:
    """A seed for one purpose. Nearby inputs give unrelated results, so no two streams overlap."""
    key = tuple(zlib.crc32(part.encode()) if isinstance(part, str) else part for part in purpose)
    # 31 bits, since some environments take only a signed 32-bit seed.
    return int(np.random.SeedSequence(seed, spawn_key=key).generate_state(1)[0] >> 1)
