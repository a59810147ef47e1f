"""How JAX runs, and on which processors. With several, each takes its share of every minibatch."""

import os
import sys
import threading
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from typing import TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from platformdirs import user_cache_path

from brainyard.core.errors import InputError
from brainyard.core.system.machine import parse_device

Batch = TypeVar("Batch")


@dataclass
class _Choice:
    mesh: Mesh | None = None
    search: str = "cpu"


_choice = _Choice()
_lock = threading.Lock()


def configure_jax() -> None:
    """Process-wide settings that suit many small calls."""
    # We wait for every result at once, so handing the call to another thread only adds latency.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    if jax.config.jax_compilation_cache_dir is not None:  # type: ignore[attr-defined]
        return
    folder = user_cache_path("brainyard") / "jax"
    with suppress(OSError):  # a read-only home only costs compile time
        folder.mkdir(parents=True, exist_ok=True)
    if os.access(folder, os.W_OK):
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def use_device(name: str) -> None:
    """Chooses where the whole process learns: auto, cpu, gpu, or gpu:N for one of several."""
    kind, number = parse_device(name)
    configure_jax()  # some settings are read only when the first device is asked for
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # a search or a game shares the GPU
    try:
        devices = jax.local_devices(backend=None if kind == "auto" else kind)
        devices = [devices[int(number)]] if number else devices
    except (IndexError, RuntimeError):
        raise InputError(f"JAX has no device {name!r} here. {_way_to_a_gpu()} Or give cpu.") from None
    jax.config.update("jax_default_device", None if kind == "auto" else devices[0])
    mesh = Mesh(np.array(devices), ("rows",)) if len(devices) > 1 else None
    if mesh != _choice.mesh:
        jax.clear_caches()  # what was traced has the old mesh in it
    _choice.mesh = mesh
    _choice.search = "cpu" if devices[0].platform == "cpu" else f"{kind}:{number}".rstrip(":")


def _way_to_a_gpu() -> str:
    install = 'pip install "brainyard[cuda]"'
    if sys.platform == "win32":
        return f"On Windows it can use an NVIDIA GPU only inside WSL2. There, run: {install}."
    if sys.platform == "darwin":
        return "On a Mac, Brainyard learns on the CPU only."
    return f"For an NVIDIA GPU, install a driver for CUDA 13 and run: {install}."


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


def bucket_size(rows: int) -> int:
    """The size that a batch is padded to, so that a changing row count seldom recompiles."""
    return max(32, 1 << (rows - 1).bit_length())
