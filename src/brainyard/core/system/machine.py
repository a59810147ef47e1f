"""What this process may use of the machine."""

import os

from brainyard.core.errors import InputError


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def parse_device(name: str) -> tuple[str, str]:
    """The kind, and the number if one is given. As in PyTorch, cuda is gpu."""
    kind, _, number = name.strip().lower().replace("cuda", "gpu").partition(":")
    if kind not in ("auto", "cpu", "gpu") or (number and (kind == "auto" or not number.isdecimal())):
        raise InputError(f"The device must be auto, cpu, gpu or gpu:N, not {name!r}.")
    return kind, number
