"""A layer's matrix product, with a gradient that suits small layers on a CPU.

XLA's general product is slow to set up, and wastes most of its lanes on a narrow matrix. Together these
forms take a seventh off the update of a 2x64 actor. With a single output, XLA's own form is the quickest.
"""

from typing import Any

import jax

_MAX_NARROW_OUTPUTS = 4
_MAX_ROWS, _MAX_WEIGHTS = 256, 128 * 128


def product(x: Any, weight: Any) -> Any:
    if x.ndim == 2 and len(x) <= _MAX_ROWS and weight.shape[1] > 1 and weight.size <= _MAX_WEIGHTS:
        return _small_product(x, weight)
    return x @ weight


@jax.custom_vjp
def _small_product(x: Any, weight: Any) -> Any:
    return x @ weight


def _backward(saved: tuple[Any, Any], error: Any) -> tuple[Any, Any]:
    x, weight = saved
    if (outputs := weight.shape[1]) <= _MAX_NARROW_OUTPUTS:
        to_inputs = sum(error[:, each, None] * weight[:, each] for each in range(outputs))
        return to_inputs, (error[:, :, None] * x[:, None, :]).sum(axis=0).T
    # The barrier keeps the transpose out of the product, which can then go to the faster library.
    return error @ weight.T, jax.lax.optimization_barrier(x.T) @ error


_small_product.defvjp(lambda x, weight: (x @ weight, (x, weight)), _backward)
