"""What a network makes of each decision of one whole episode."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from brainyard.learners.common.minibatches import Dataset, outputs_of
from brainyard.nets.body import Body
from brainyard.nets.lstm import RecurrentState
from brainyard.nets.normalizer import Inputs


def hidden_along(
    body: Body, inputs: Inputs, observations: Sequence[np.ndarray]
) -> Float[Array, "rows hidden"]:
    """The body's output at each decision. Its memory, if it has one, runs from the episode's start."""
    if not body.memory:
        data = Dataset(inputs, observations, np.arange(len(observations[0])))
        return jnp.asarray(outputs_of(Body.__call__, body, data), jnp.float32)
    return jnp.asarray(_unrolled(body, inputs, observations))


@jax.jit
def _unrolled(body: Body, inputs: Inputs, observations: Sequence[Array]) -> Array:
    def step(memory: Array, seen: Sequence[Array]) -> tuple[Array, Array]:
        state = body.hidden_and_cell(inputs([each[None] for each in seen]), RecurrentState(memory))
        return state, state[0, : body.size]

    return jax.lax.scan(step, jnp.zeros((1, body.memory_size)), observations)[1]
