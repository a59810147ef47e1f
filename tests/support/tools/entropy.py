"""Makes unseeded randomness repeat, so that no test passes or fails by luck.

Generators that are given no seed ask the system for one. Here they get the next number of a fixed sequence
instead: two of them still differ, but in the same way on every run. Secret tokens stay random.

This holds in the test's own process. A process that a test starts needs a seed of its own.
"""

import random
import secrets
import threading
from functools import partial

import numpy as np

_sequences = {}
_seed_generator = random.Random.seed


def _bits(source, count):
    # The test's own thread has sequences to itself, so that their order does not depend on other threads.
    is_main = threading.current_thread() is threading.main_thread()
    return _sequences[source, is_main].getrandbits(count)


def restart(seed):
    """Goes back to the start of the sequences, and seeds the global generators."""
    for source in ("numpy", "random", "secrets", "system"):
        for is_main in (False, True):
            _sequences[source, is_main] = random.Random(f"{seed} {source} {is_main}")
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002


def install(patch):
    """Replaces the system's entropy, until the `MonkeyPatch` is undone."""

    def seed_generator(generator, a=None, version=2):
        _seed_generator(generator, _bits("random", 64) if a is None else a, version)

    patch.setattr(np.random.bit_generator, "randbits", partial(_bits, "numpy"))  # Gymnasium's too
    patch.setattr(secrets, "randbits", partial(_bits, "secrets"))  # Brainyard seeds onnxruntime with it
    patch.setattr(random.SystemRandom, "getrandbits", lambda _, count: _bits("system", count))
    patch.setattr(random.Random, "seed", seed_generator)
