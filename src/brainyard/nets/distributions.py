"""The distribution over hybrid actions: a Gaussian, and one masked categorical per branch."""

import math

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

# Finite, so that a masked action adds 0 to the entropy and its gradient, not NaN.
MASKED_LOGIT = -1e8
LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


class ActionDistribution(eqx.Module):
    """Continuous values are in the network's units, and choices count from 0."""

    mean: Float[Array, "batch continuous"]
    log_std: Float[Array, "#batch continuous"]
    branch_logits: list[Float[Array, "batch choices"]]

    def log_probs(
        self, continuous: Float[Array, "batch continuous"], choices: Int[Array, "batch branches"]
    ) -> Float[Array, "batch actions"]:
        """One for each continuous action, then one for each branch."""
        deviation = (continuous - self.mean) * jnp.exp(-self.log_std)
        parts = [-0.5 * deviation**2 - self.log_std - LOG_ROOT_TWO_PI]
        for branch, logits in enumerate(self.branch_logits):
            # A comparison, since the gradient of an indexed read is a slow scatter.
            chosen = choices[:, branch, None] == jnp.arange(logits.shape[1])
            parts.append(jnp.sum(jax.nn.log_softmax(logits) * chosen, axis=1, keepdims=True))
        return jnp.concatenate(parts, axis=1)

    def entropy(self, *, average_continuous: bool = False) -> Float[Array, " batch"]:
        """ML-Agents counts all continuous actions as one, by their average."""
        gaussian = jnp.sum(self.log_std + 0.5 + LOG_ROOT_TWO_PI, axis=1)
        total = jnp.full(
            len(self.mean), gaussian / max(self.mean.shape[1], 1) if average_continuous else gaussian
        )
        for logits in self.branch_logits:
            log_probs = jax.nn.log_softmax(logits)
            total -= jnp.sum(jnp.exp(log_probs) * log_probs, axis=1)
        return total
