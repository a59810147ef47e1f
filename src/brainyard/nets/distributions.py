"""The distribution over hybrid actions, and how JAX samples it. `onnx/sampling.py` is its ONNX form."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray, Real

from brainyard.brains.sampler import RANDOM_CHOICE_SCALE
from brainyard.core.specs import ActionSpec
from brainyard.nets.weights import AnyArray

# Finite, so that a masked action adds 0 to the entropy and its gradient, not NaN.
MASKED_LOGIT = -1e8
LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


class Noise(NamedTuple):
    """The randomness behind samples. It is drawn ahead, as drawing in a loop costs more than a policy."""

    normal: Float[Array, "*batch continuous"]
    choice: Float[Array, "*batch mask"]  # is added to the logits

    @classmethod
    def draw(
        cls,
        keys: Sequence[PRNGKeyArray],
        rows: tuple[int, ...],
        actions: ActionSpec,
        epsilon: Float[Array, ""] | float | None,
    ) -> "Noise":
        """With an `epsilon`, that share of the rows chooses at random, and the others the highest logit."""
        normal = jax.random.normal(keys[0], (*rows, actions.continuous_size))
        shape = (*rows, actions.mask_size)
        if epsilon is None:
            return cls(normal, jax.random.gumbel(keys[1], shape))
        is_random = jax.random.uniform(keys[2], (*rows, 1)) < epsilon
        return cls(normal, jax.random.uniform(keys[1], shape) * RANDOM_CHOICE_SCALE * is_random)


class ActionDistribution(eqx.Module):
    """A Gaussian in the network's units, and a masked categorical for each branch, which counts from 0."""

    mean: Float[Array, "batch continuous"]
    log_std: Float[Array, "#batch continuous"]
    branch_logits: list[Float[Array, "batch _choices"]]

    def sample_continuous(
        self, normal: Float[AnyArray, "batch continuous"]
    ) -> Float[Array, "batch continuous"]:
        """The Gaussian's sample for this standard normal noise."""
        return self.mean + jnp.exp(self.log_std) * normal

    def sample_choices(self, noise: Float[AnyArray, "batch mask"]) -> Int[Array, "batch branches"]:
        """Each branch's highest logit once `noise` is added. Gumbel noise makes that a sample."""
        choices, start = [jnp.zeros((len(noise), 0), jnp.int32)], 0
        for logits in self.branch_logits:
            end = start + logits.shape[1]
            choices.append(jnp.argmax(logits + noise[:, start:end], axis=1, keepdims=True))
            start = end
        return jnp.hstack(choices)

    def log_probs(
        self, continuous: Float[AnyArray, "batch continuous"], choices: Real[AnyArray, "batch branches"]
    ) -> Float[Array, "batch continuous+branches"]:
        """The log probability of each continuous action, then of each branch's choice."""
        deviation = (continuous - self.mean) * jnp.exp(-self.log_std)
        parts = [-0.5 * deviation**2 - self.log_std - LOG_ROOT_TWO_PI]
        for branch, logits in enumerate(self.branch_logits):
            # A comparison, since the gradient of an indexed read is a slow scatter.
            chosen = choices[:, branch, None] == jnp.arange(logits.shape[1])
            parts.append(jnp.sum(jax.nn.log_softmax(logits) * chosen, axis=1, keepdims=True))
        return jnp.concatenate(parts, axis=1)

    def entropy(self, *, average_continuous: bool = False) -> Float[Array, " batch"]:
        """The entropy of the whole action. ML-Agents counts the continuous ones as one, by their average."""
        gaussian = jnp.sum(self.log_std + 0.5 + LOG_ROOT_TWO_PI, axis=1)
        if average_continuous:
            gaussian /= max(self.mean.shape[1], 1)
        total = jnp.full(len(self.mean), gaussian)
        for logits in self.branch_logits:
            log_probs = jax.nn.log_softmax(logits)
            total -= jnp.sum(jnp.exp(log_probs) * log_probs, axis=1)
        return total

    def squashed_entropy(
        self, sample: Float[Array, "batch continuous"], normal: Float[AnyArray, "batch continuous"]
    ) -> Float[Array, " batch"]:
        """Minus the log density of tanh(`sample`), which `normal` gave: SAC's estimate of the entropy."""
        log_slope = 2 * (math.log(2) - sample - jax.nn.softplus(-2 * sample))  # of tanh
        return jnp.sum(0.5 * normal**2 + self.log_std + LOG_ROOT_TWO_PI + log_slope, axis=1)
