"""The losses of magnetic mirror descent (arXiv:2206.05825)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from brainyard.learners.common.optim import LossAndMetrics, Scalar
from brainyard.learners.ppo.losses import clipped_policy_loss
from brainyard.nets.lstm import RecurrentState
from brainyard.nets.policy import Actor, Critic
from brainyard.nets.weights import AnyArray

_CLIP = 0.5


class Situations(NamedTuple):
    """What a policy needs beside the features."""

    legal: Bool[AnyArray, "batch actions"]
    memory: RecurrentState | None


class Lessons(NamedTuple):
    """What was decided in each row, and what the critic and the rest of the game say of that."""

    situations: Situations
    actions: Int[AnyArray, " batch"]
    log_policy: Float[AnyArray, "batch actions"]  # before the update
    advantages: Float[AnyArray, "batch actions"]
    surprises: Float[AnyArray, " batch"]  # how much more the action earned than the critic expected


def log_policy_of(
    actor: Actor, features: Float[Array, "batch features"], situations: Situations
) -> Float[Array, "batch actions"]:
    return jax.nn.log_softmax(actor(features, *situations).branch_logits[0])


def action_values(
    critic: Critic, features: Float[Array, "batch features"], _: object = None
) -> Float[Array, "batch actions"]:
    """The first output is shared, so an action that was seldom tried is worth about what the others are."""
    outputs = critic(features)
    return outputs[:, :1] + outputs[:, 1:]


def policy_loss(
    actor: Actor,
    features: Float[Array, "batch features"],
    batch: Lessons,
    *,
    target: Actor,
    beta: Scalar,
    magnet_weight: Scalar,
    kl_weight: Scalar,
) -> LossAndMetrics:
    """The policy gradient, held near uniform play, the magnet and the last policy.

    The magnet, `target`, trails the policy. It damps the circling that plain self-play never leaves. The
    critic's advantages cover all actions with no noise, and the surprises correct for its errors.
    """
    log_policy = log_policy_of(actor, features, batch.situations)
    policy, taken = jnp.exp(log_policy), jax.nn.one_hot(batch.actions, log_policy.shape[1])

    def expected(values: AnyArray) -> Scalar:
        return jnp.sum(jnp.where(batch.situations.legal, policy * values, 0.0), axis=1).mean()

    log_ratio = jnp.sum(taken * (log_policy - batch.log_policy), axis=1, keepdims=True)
    correction, _ = clipped_policy_loss(log_ratio, jnp.asarray(batch.surprises), jnp.float32(_CLIP))
    metrics = {
        "policy_loss": correction - expected(batch.advantages),
        "entropy": -expected(log_policy),
        "magnet_kl": expected(log_policy - log_policy_of(target, features, batch.situations)),
        "approx_kl": expected(log_policy - batch.log_policy),
    }
    pulls = magnet_weight * metrics["magnet_kl"] + kl_weight * metrics["approx_kl"]
    return metrics["policy_loss"] - beta * metrics["entropy"] + pulls, metrics


def value_loss(
    critic: Critic,
    features: Float[Array, "batch features"],
    batch: tuple[Int[Array, " batch"], Float[Array, " batch"]],
) -> LossAndMetrics:
    (actions, returns), values = batch, action_values(critic, features)
    loss = jnp.mean((jnp.sum(values * jax.nn.one_hot(actions, values.shape[1]), axis=1) - returns) ** 2)
    return 0.5 * loss, {"value_loss": loss}
