"""Compiling a hot loop with numba."""

import inspect
from collections.abc import Callable
from typing import TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., object])
# Without NaN or infinity assumptions, which the search relies on.
_FAST_MATH = {"nsz", "arcp", "contract", "afn"}


def kernel(function: Function, *, cache: bool = True, **options: object) -> Function:
    """`function` compiled by numba, once per installation. It runs without the GIL."""
    function = inspect.unwrap(function)  # numba cannot compile the wrapper of the tests' shape checker
    usual = {"nogil": True, "no_cfunc_wrapper": True, "error_model": "numpy", "fastmath": _FAST_MATH}
    jit: Callable[..., object] = numba.njit
    try:
        return cast(Function, jit(function, cache=cache, **usual, **options))
    except RuntimeError:  # no folder can be written, which only costs compile time
        return cast(Function, jit(function, **usual, **options))


def inner_kernel(function: Function) -> Function:
    """A kernel for a `leaf_kernel` to call. It has no entry from Python, which takes time to compile."""
    return kernel(function, cache=False, _nrt=False, no_cpython_wrapper=True, forceinline=True)


def leaf_kernel(function: Function) -> Function:
    """A kernel that makes no arrays, so that passing one around need not count references."""
    return kernel(function, _nrt=False)
