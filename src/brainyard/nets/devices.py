"""Which processors learn. With several, each takes its share of every minibatch."""

import os
import threading
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from brainyard.core.errors import InputError
from brainyard.core.system.machine import parse_device
from brainyard.nets.runtime import configure_jax


@dataclass
class _Choice:
    mesh: Mesh | None = None
    search: str = "cpu"


_choice = _Choice()
_turn = threading.Lock()


def use_device(name: str) -> None:
    """For the whole process: auto, cpu, gpu, or gpu:N for one of several."""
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


def spread(minibatch: Any) -> Any:
    """Inside a compiled call. The compiler then splits the work by rows, and sums the gradients."""
    if _choice.mesh is None:
        return minibatch
    return jax.lax.with_sharding_constraint(minibatch, NamedSharding(_choice.mesh, PartitionSpec("rows")))


def turn_on_devices() -> AbstractContextManager[Any]:
    """Two calls that each need every device could wait for each other for ever."""
    return nullcontext() if _choice.mesh is None else _turn
