"""PPO's loss, and all epochs of one update as a single compiled call."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int

from brainyard.nets.normalizer import Inputs
from brainyard.nets.policy import Actor, Critic
from brainyard.nets.weights import Packing

LOSS_METRICS = ("policy_loss", "value_loss", "entropy", "approx_kl", "clip_fraction")
_MAX_LOG_RATIO = 20.0  # far outside the clipping range, and far from overflow
_ADAM = optax.scale_by_adam(eps=1e-5)


class Networks(eqx.Module):
    actor: Actor
    critic: Critic


class Batch(NamedTuple):
    """One row per transition."""

    legal: Any
    continuous: Any
    choices: Any
    log_prob: Any
    advantage: Any
    target: Any


class Coefficients(NamedTuple):
    """Passed as values, so that a schedule or another config reuses the compiled update."""

    learning_rate: float
    epsilon: float
    beta: float
    value_weight: float
    max_grad_norm: float


def ppo_loss(
    networks: Networks, features: Float[Array, "batch features"], batch: Batch, weights: Coefficients
) -> tuple[Float[Array, ""], Float[Array, " metrics"]]:
    """The clipped objective with its value and entropy terms (arXiv:1707.06347, eq. 7 and 9)."""
    distribution = networks.actor(features, batch.legal)
    log_ratio = distribution.log_prob(batch.continuous, batch.choices) - batch.log_prob
    log_ratio = jnp.minimum(log_ratio, _MAX_LOG_RATIO)
    ratio = jnp.exp(log_ratio)
    clipped = jnp.clip(ratio, 1 - weights.epsilon, 1 + weights.epsilon)
    policy_loss = -jnp.minimum(ratio * batch.advantage, clipped * batch.advantage)
    value_loss = (networks.critic(features) - batch.target) ** 2
    entropy = distribution.entropy()
    loss = policy_loss + weights.value_weight * value_loss - weights.beta * entropy
    metrics = jnp.stack([policy_loss, value_loss, entropy, ratio - 1 - log_ratio, ratio != clipped])
    return loss.mean(), metrics.mean(axis=1)


@partial(jax.jit, static_argnums=0)
def optimise(
    packing: Packing[Networks],
    weights: Float[Array, " weights"],
    adam: optax.ScaleByAdamState,
    inputs: Inputs,
    observations: Sequence[Any],
    batch: Batch,
    minibatches: Int[Array, "padded size"],
    n_minibatches: int,
    coefficients: Coefficients,
) -> tuple[Any, Any, Any]:
    """One Adam step for each of the first `n_minibatches` rows of `minibatches`. Padding is never read."""
    data = (inputs(observations), batch)

    def step(index: int, carry: tuple[Any, Any, Any]) -> tuple[Any, Any, Any]:
        weights, adam, totals = carry
        rows = minibatches[index]
        features, minibatch = jax.tree.map(lambda column: column.at[rows].get(mode="promise_in_bounds"), data)
        gradient, metrics = jax.grad(
            lambda vector: ppo_loss(packing.unpack(vector), features, minibatch, coefficients), has_aux=True
        )(weights)
        gradient *= jnp.minimum(1.0, coefficients.max_grad_norm / (jnp.linalg.norm(gradient) + 1e-6))
        direction, adam = _ADAM.update(gradient, adam)
        return weights - coefficients.learning_rate * direction, adam, totals + metrics

    weights, adam, totals = jax.lax.fori_loop(
        0, n_minibatches, step, (weights, adam, jnp.zeros(len(LOSS_METRICS)))
    )
    return weights, adam, totals / n_minibatches


@jax.jit
def critic_outputs(critic: Critic, inputs: Inputs, observations: Sequence[Any]) -> Float[Array, " batch"]:
    return critic(inputs(observations))
