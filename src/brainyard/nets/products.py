"""A layer's matrix product, with a gradient that suits small layers on a CPU.

XLA's general product is slow to set up, and wastes most of its lanes on a narrow matrix. Together these
forms take a seventh off the update of a 2x64 actor. With a single output, XLA's own form is the quickest.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Float

from brainyard.nets.weights import AnyArray

Rows = Float[AnyArray, "batch inputs"]
Weight = Float[AnyArray, "inputs outputs"]
_MAX_NARROW_OUTPUTS = 4
_MAX_ROWS, _MAX_WEIGHTS = 256, 128 * 128


def product(x: Float[AnyArray, "*batch inputs"], weight: Weight) -> Float[AnyArray, "*batch outputs"]:
    if x.ndim == 2 and len(x) <= _MAX_ROWS and weight.shape[1] > 1 and weight.size <= _MAX_WEIGHTS:
        return _small_product(x, weight)
    return x @ weight


@jax.custom_vjp
def _small_product(x: Rows, weight: Weight) -> Float[AnyArray, "batch outputs"]:
    return x @ weight


def _backward(saved: tuple[Rows, Weight], error: Float[AnyArray, "batch outputs"]) -> tuple[Rows, Weight]:
    x, weight = saved
    if (outputs := weight.shape[1]) <= _MAX_NARROW_OUTPUTS:
        to_inputs = sum(error[:, each, None] * weight[:, each] for each in range(outputs))
        return jnp.asarray(to_inputs), (error[:, :, None] * x[:, None, :]).sum(axis=0).T
    # The barrier keeps the transpose out of the product, which can then go to the faster library.
    return error @ weight.T, jax.lax.optimization_barrier(x.T) @ error


_small_product.defvjp(lambda x, weight: (x @ weight, (x, weight)), _backward)
