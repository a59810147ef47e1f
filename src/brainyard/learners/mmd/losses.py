"""The losses of magnetic mirror descent (arXiv:2206.05825)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from brainyard.learners.common.optim import LossAndMetrics, Scalar
from brainyard.nets.lstm import RecurrentState
from brainyard.nets.policy import Actor, Critic
from brainyard.nets.weights import AnyArray

# A move is not pushed below this log probability, less that of uniform play, so that it can come back.
_FLOOR = -6.0


class Options(NamedTuple):
    """What a policy needs beside the features."""

    legal: Bool[AnyArray, "batch actions"]
    memory: RecurrentState | None


class Advantages(NamedTuple):
    """For every action of each row: how likely it was before the update, and an estimate of its gain."""

    options: Options
    log_policy: Float[AnyArray, "batch actions"]
    gains: Float[AnyArray, "batch actions"]


def log_policy_of(
    actor: Actor, features: Float[Array, "batch features"], options: Options
) -> Float[Array, "batch actions"]:
    return jax.nn.log_softmax(actor(features, *options).branch_logits[0])


def action_values(
    critic: Critic, features: Float[Array, "batch features"], _: object = None
) -> Float[Array, "batch actions"]:
    """The first output is shared, so an action that was seldom tried is worth about what the others are."""
    outputs = critic(features)
    return outputs[:, :1] + outputs[:, 1:]


def policy_loss(
    actor: Actor,
    features: Float[Array, "batch features"],
    batch: Advantages,
    *,
    target: Actor,
    step_size: Scalar,
    beta: Scalar,
    magnet_weight: Scalar,
) -> LossAndMetrics:
    """The squared distance of the logits from MMD's next iterate, which has a closed form.

    It gains while staying near the last policy, uniform play and the magnet, `target`, which trails the
    policy and damps its circling. A policy gradient would be slow to bring back a move that has become rare.
    """
    legal, before = batch.options.legal, batch.log_policy
    log_policy, magnet = (log_policy_of(each, features, batch.options) for each in (actor, target))
    wanted = (before + step_size * (batch.gains + magnet_weight * magnet)) / (
        1 + step_size * (beta + magnet_weight)
    )
    wanted += jnp.maximum(0, _FLOOR - jnp.log(jnp.sum(legal, axis=1, keepdims=True).clip(1)) - before)
    errors = jnp.where(legal, log_policy - wanted, 0.0)
    shares = legal / jnp.sum(legal, axis=1, keepdims=True).clip(1)
    errors -= jnp.sum(shares * errors, axis=1, keepdims=True)  # logits matter only up to a constant
    loss = jnp.sum(shares * errors**2, axis=1).mean()
    entropy = -jnp.sum(jnp.exp(log_policy) * log_policy, axis=1).mean()
    return loss, {"policy_loss": loss, "entropy": entropy}


def value_loss(
    critic: Critic,
    features: Float[Array, "batch features"],
    batch: tuple[Int[Array, " batch"], Float[Array, " batch"]],
) -> LossAndMetrics:
    (actions, returns), values = batch, action_values(critic, features)
    loss = jnp.mean((jnp.sum(values * jax.nn.one_hot(actions, values.shape[1]), axis=1) - returns) ** 2)
    return 0.5 * loss, {"value_loss": loss}
