"""PPO's losses (arXiv:1707.06347)."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from brainyard.learners.common.optim import LossAndMetrics, Scalar
from brainyard.nets.lstm import RecurrentState
from brainyard.nets.policy import Actor, Critic
from brainyard.nets.weights import AnyArray

_MAX_LOG_RATIO = 20.0  # far outside the clipping range, and far from overflow
_SHARED_VALUE_WEIGHT = 0.5


class Decisions(eqx.Module):
    """What the policy did in each row, and how likely that was."""

    legal: Bool[AnyArray, "batch mask"]
    continuous: Float[AnyArray, "batch continuous"]
    choices: Int[AnyArray, "batch branches"]
    log_probs: Float[AnyArray, "batch continuous+branches"]
    memory: RecurrentState | None


def clipped_policy_loss(
    log_ratio: Float[Array, "batch ratios"], advantages: Float[Array, " batch"], epsilon: Scalar
) -> LossAndMetrics:
    """The clipped surrogate objective (eq. 7), negated."""
    log_ratio = jnp.minimum(log_ratio, _MAX_LOG_RATIO)
    ratio, advantage = jnp.exp(log_ratio), advantages[:, None]
    clipped = jnp.clip(ratio, 1 - epsilon, 1 + epsilon)
    loss = -jnp.minimum(ratio * advantage, clipped * advantage).mean()
    return loss, {
        "policy_loss": loss,
        "approx_kl": (ratio - 1 - log_ratio).mean(),
        "clip_fraction": (ratio != clipped).mean(),
    }


def value_loss(values: Float[Array, "batch signals"], returns: Float[Array, "batch signals"]) -> Scalar:
    return ((values - returns) ** 2).mean()


def actor_loss(
    actor: Actor,
    features: Float[Array, "batch features"],
    batch: tuple[Decisions, Float[Array, " batch"], Float[Array, "batch signals"]],
    *,
    epsilon: Scalar,
    beta: Scalar,
    each_action: bool,
) -> LossAndMetrics:
    """The policy loss, less an entropy bonus, plus the value loss if the critic shares the body (eq. 9).

    With `each_action` every action has a ratio of its own, as in ML-Agents.
    """
    taken, advantages, returns = batch
    hidden = actor.body(features, taken.memory)
    distribution = actor.distribution(hidden, taken.legal)
    log_ratio = distribution.log_probs(taken.continuous, taken.choices) - taken.log_probs
    log_ratio = log_ratio if each_action else log_ratio.sum(axis=1, keepdims=True)
    loss, metrics = clipped_policy_loss(log_ratio, advantages, epsilon)
    metrics["entropy"] = distribution.entropy(average_continuous=each_action).mean()
    loss -= beta * metrics["entropy"]
    if actor.value:
        metrics["value_loss"] = value_loss(actor.value(hidden), returns)
        loss += _SHARED_VALUE_WEIGHT * metrics["value_loss"]
    return loss, metrics


def critic_loss(
    critic: Critic,
    features: Float[Array, "batch features"],
    batch: tuple[Float[Array, "batch signals"], RecurrentState | None],
) -> LossAndMetrics:
    """The value loss of a critic with a body of its own."""
    returns, memory = batch
    loss = value_loss(critic(features, memory), returns)
    return 0.5 * loss, {"value_loss": loss}


def log_probs_of(
    actor: Actor, features: Float[Array, "batch features"], taken: Decisions
) -> Float[Array, "batch actions"]:
    return actor(features, taken.legal, taken.memory).log_probs(taken.continuous, taken.choices)
