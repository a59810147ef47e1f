"""Process-wide JAX settings that suit many small calls."""

import os
from contextlib import suppress

import jax
from platformdirs import user_cache_path


def configure_jax() -> None:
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


def bucket_size(rows: int) -> int:
    """The size that a batch is padded to, so that a changing row count seldom recompiles."""
    return max(32, 1 << (rows - 1).bit_length())
