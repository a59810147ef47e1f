"""A brain that runs a policy network in JAX."""

from functools import partial
from itertools import accumulate
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpy.typing import NDArray

from brainyard.core.specs import BehaviorSpec
from brainyard.core.steps import Actions, Steps
from brainyard.nets.policy import Policy
from brainyard.nets.runtime import bucket_size
from brainyard.nets.weights import Packing


def _input_columns(spec: BehaviorSpec) -> list[slice]:
    """Each observation, the mask, the normal noise and the Gumbel noise."""
    actions = spec.actions
    widths = [
        *(each.size for each in spec.observations),
        actions.mask_size,
        actions.continuous_size,
        actions.mask_size,
    ]
    return [slice(end - width, end) for end, width in zip(accumulate(widths), widths, strict=True)]


def _act(
    packing: Packing[Policy],
    spec: BehaviorSpec,
    weights: Float[Array, " weights"],
    rows: Float[Array, "batch inputs"],
) -> Float[Array, "batch outputs"]:
    *observations, legal, normal, gumbel = (rows[:, part] for part in _input_columns(spec))
    policy = packing.unpack(weights)
    distribution = policy(observations, legal > 0)
    continuous, choices = distribution.sample(
        normal, [gumbel[:, part] for part in spec.actions.branch_slices]
    )
    log_prob = distribution.log_prob(continuous, choices)
    return jnp.concatenate(
        [policy.actor.in_env_units(continuous), continuous, choices, log_prob[:, None]], axis=1
    )


class PolicyBrain:
    """Samples with `rng`; without one it takes the most likely action.

    For a small network the cost of a call is in moving arrays, so one goes in and one comes out.
    """

    def __init__(self, policy: Policy, spec: BehaviorSpec, rng: np.random.Generator | None = None) -> None:
        self._actions = spec.actions
        self._starts = np.array(spec.actions.starts, np.int64)
        self._rng = rng
        self._packing = Packing.of(policy)
        self._columns = _input_columns(spec)
        self._act = jax.jit(partial(_act, self._packing, spec))
        self._buffers: dict[int, NDArray[np.float32]] = {}
        self.follow(policy)

    def follow(self, policy: Policy) -> None:
        self._weights = jax.device_put(self._packing.pack(policy))

    def decide(self, steps: Steps) -> Actions:
        count, size = len(steps), self._actions.continuous_size
        outputs = np.asarray(self._act(self._weights, self._fill(steps)))[:count]
        choices = outputs[:, 2 * size : -1].astype(np.int32)
        extras = {"continuous": outputs[:, size : 2 * size], "choices": choices, "log_prob": outputs[:, -1]}
        return Actions(outputs[:, :size].copy(), choices + self._starts, extras)

    def _fill(self, steps: Steps) -> NDArray[Any]:
        count = len(steps)
        bucket = bucket_size(count)
        if bucket not in self._buffers:
            self._buffers[bucket] = np.zeros((bucket, self._columns[-1].stop), np.float32)
        rows = self._buffers[bucket][:count]
        *observations, legal, normal, gumbel = self._columns
        for part, observation in zip(observations, steps.observations, strict=True):
            rows[:, part] = observation.reshape(count, part.stop - part.start)
        if mask_size := self._actions.mask_size:
            rows[:, legal] = 1.0 if steps.action_masks is None else steps.action_masks
            if self._rng:
                rows[:, gumbel] = self._rng.gumbel(size=(count, mask_size))
        if self._actions.continuous_size and self._rng:
            rows[:, normal] = self._rng.standard_normal((count, self._actions.continuous_size))
        return self._buffers[bucket]
