"""Which processors learn. With several, each takes its share of every minibatch."""

import os
import threading
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from brainyard.core.errors import InputError
from brainyard.core.system.machine import parse_device
from brainyard.nets.runtime import configure_jax

Batch = TypeVar("Batch")


@dataclass
class _Choice:
    mesh: Mesh | None = None
    search: str = "cpu"


_choice = _Choice()
_lock = threading.Lock()


def use_device(name: str) -> None:
    """Chooses where the whole process learns: auto, cpu, gpu, or gpu:N for one of several."""
    kind, number = parse_device(name)
    configure_jax()  # some settings are read only when the first device is asked for
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # a search or a game shares the GPU
    try:
        devices = jax.local_devices(backend=None if kind == "auto" else kind)
        devices = [devices[int(number)]] if number else devices
    except (IndexError, RuntimeError):
        raise InputError(
            f"JAX has no device {name!r} here. For an NVIDIA GPU, install its driver and run: "
            'pip install "brainyard[cuda]". Or give cpu.'
        ) from None
    jax.config.update("jax_default_device", None if kind == "auto" else devices[0])
    mesh = Mesh(np.array(devices), ("rows",)) if len(devices) > 1 else None
    if mesh != _choice.mesh:
        jax.clear_caches()  # what was traced has the old mesh in it
    _choice.mesh = mesh
    _choice.search = "cpu" if devices[0].platform == "cpu" else f"{kind}:{number}".rstrip(":")


def search_device() -> str:
    """Where self-play's networks run, as `brainyard.load` names it."""
    return _choice.search


def shard_rows(minibatch: Batch) -> Batch:
    """Divides a minibatch between the devices, inside a compiled call. The compiler sums the gradients."""
    if _choice.mesh is not None:
        by_rows = NamedSharding(_choice.mesh, PartitionSpec("rows"))
        minibatch = jax.lax.with_sharding_constraint(minibatch, by_rows)
    return minibatch


def devices_lock() -> AbstractContextManager[object]:
    """Held around a call that uses every device. Two at once could wait for each other for ever."""
    return nullcontext() if _choice.mesh is None else _lock
