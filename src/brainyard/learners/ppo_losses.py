"""PPO's two losses."""

from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from brainyard.nets.policy import Actor, Critic

Metrics = dict[str, Float[Array, ""]]
_MAX_LOG_RATIO = 20.0  # far outside the clipping range, and far from overflow


class Decisions(NamedTuple):
    """One row per transition."""

    legal: Any
    continuous: Any
    choices: Any
    log_probs: Any
    advantage: Any


def actor_loss(
    actor: Actor,
    features: Float[Array, "batch features"],
    taken: Decisions,
    coefficients: tuple[float, float],
    *,
    each_action: bool = False,
) -> tuple[Float[Array, ""], Metrics]:
    """The clipped objective, with an entropy bonus (arXiv:1707.06347, eq. 7 and 9).

    With `each_action` every action has a ratio of its own, as in ML-Agents.
    """
    epsilon, beta = coefficients
    distribution = actor(features, taken.legal)
    log_ratio = distribution.log_probs(taken.continuous, taken.choices) - taken.log_probs
    log_ratio = jnp.minimum(
        log_ratio if each_action else log_ratio.sum(axis=1, keepdims=True), _MAX_LOG_RATIO
    )
    advantage = taken.advantage[:, None]
    ratio = jnp.exp(log_ratio)
    clipped = jnp.clip(ratio, 1 - epsilon, 1 + epsilon)
    metrics = {
        "policy_loss": -jnp.minimum(ratio * advantage, clipped * advantage).mean(),
        "entropy": distribution.entropy(average_continuous=each_action).mean(),
        "approx_kl": (ratio - 1 - log_ratio).mean(),
        "clip_fraction": (ratio != clipped).mean(),
    }
    return metrics["policy_loss"] - beta * metrics["entropy"], metrics


actor_loss_by_action = partial(actor_loss, each_action=True)


def critic_loss(
    critic: Critic, features: Float[Array, "batch features"], targets: Float[Array, " batch"], _: None
) -> tuple[Float[Array, ""], Metrics]:
    squared_error = ((critic(features) - targets) ** 2).mean()
    return 0.5 * squared_error, {"value_loss": squared_error}
