"""PPO's losses."""

from functools import cache, partial
from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from brainyard.learners.common.optim import Loss
from brainyard.nets.lstm import RecurrentState
from brainyard.nets.policy import Actor, Critic

Metrics = dict[str, Float[Array, ""]]
_MAX_LOG_RATIO = 20.0  # far outside the clipping range, and far from overflow
_SHARED_VALUE_WEIGHT = 0.5


class Decisions(NamedTuple):
    """One row per transition. `targets` are for a critic that shares the actor's body."""

    legal: Any
    continuous: Any
    choices: Any
    log_probs: Any
    advantage: Any
    recall: RecurrentState | None
    targets: Any


@cache
def actor_loss(*, each_action: bool) -> Loss:
    return partial(_actor_loss, each_action=each_action)


def _actor_loss(
    actor: Actor,
    features: Float[Array, "batch features"],
    taken: Decisions,
    coefficients: tuple[float, float],
    *,
    each_action: bool,
) -> tuple[Float[Array, ""], Metrics]:
    """The clipped objective, with an entropy bonus (arXiv:1707.06347, eq. 7 and 9).

    With `each_action` every action has a ratio of its own, as in ML-Agents.
    """
    epsilon, beta = coefficients
    hidden = actor.body(features, taken.recall)
    distribution = actor.distribution(hidden, taken.legal)
    log_ratio = distribution.log_probs(taken.continuous, taken.choices) - taken.log_probs
    log_ratio = jnp.minimum(
        log_ratio if each_action else log_ratio.sum(axis=1, keepdims=True), _MAX_LOG_RATIO
    )
    ratio, advantage = jnp.exp(log_ratio), taken.advantage[:, None]
    clipped = jnp.clip(ratio, 1 - epsilon, 1 + epsilon)
    metrics = {
        "policy_loss": -jnp.minimum(ratio * advantage, clipped * advantage).mean(),
        "entropy": distribution.entropy(average_continuous=each_action).mean(),
        "approx_kl": (ratio - 1 - log_ratio).mean(),
        "clip_fraction": (ratio != clipped).mean(),
    }
    if actor.value:
        metrics["value_loss"] = ((actor.value(hidden) - taken.targets) ** 2).mean()
    return metrics["policy_loss"] - beta * metrics["entropy"] + _SHARED_VALUE_WEIGHT * metrics.get(
        "value_loss", 0
    ), metrics


def critic_loss(
    critic: Critic,
    features: Float[Array, "batch features"],
    batch: tuple[Any, RecurrentState | None],
    _: None,
) -> tuple[Float[Array, ""], Metrics]:
    targets, recall = batch
    squared_error = ((critic(features, recall) - targets) ** 2).mean()
    return 0.5 * squared_error, {"value_loss": squared_error}


def log_probs_of(actor: Actor, features: Float[Array, "batch features"], taken: Any) -> Any:
    legal, continuous, choices, recall = taken
    return actor(features, legal, recall).log_probs(continuous, choices)
