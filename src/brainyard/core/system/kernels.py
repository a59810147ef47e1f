"""Compiling a hot loop with numba."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])
# Without NaN or infinity assumptions, which the search relies on.
_FAST_MATH = {"nsz", "arcp", "contract", "afn"}


def kernel(function: Function, *, cache: bool = True, **options: Any) -> Function:
    """It runs without the GIL, and is compiled once per installation."""
    options = {
        "nogil": True,
        "no_cfunc_wrapper": True,
        "error_model": "numpy",
        "fastmath": _FAST_MATH,
        **options,
    }
    try:
        return cast(Function, numba.njit(function, cache=cache, **options))
    except RuntimeError:  # no folder can be written, which only costs compile time
        return cast(Function, numba.njit(function, **options))


def inner_kernel(function: Function) -> Function:
    """For a `leaf_kernel` to call. It has no entry from Python, which would only take time to compile."""
    return kernel(function, cache=False, _nrt=False, no_cpython_wrapper=True, forceinline=True)


def leaf_kernel(function: Function) -> Function:
    """A kernel that makes no arrays, so that passing one around need not count references."""
    return kernel(function, _nrt=False)
