"""MuZero's loss (arXiv:1911.08265, eq. 1). With no moves to unroll, it is AlphaZero's."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from brainyard.learners.muzero.unrolling import Unrolled
from brainyard.nets.distributions import MASKED_LOGIT
from brainyard.nets.planner import Hidden, Planner


def unrolled_loss(
    planner: Planner,
    features: Float[Array, "batch states_times_features"],
    batch: Unrolled,
    weights: tuple[float, float],
) -> tuple[Float[Array, ""], dict[str, Float[Array, ""]]]:
    """`weights` are those of the value and of the consistency loss."""
    count, steps = batch.actions.shape
    seen = features.reshape(count, -1, planner.representation.entry.weight.shape[0])
    states = [planner.represent(seen[:, 0])]
    turns: list[Array] = []
    rewards: list[Array] = []
    for step in range(steps):
        assert planner.dynamics
        # Half the gradient passes each step, so that the first states do not get K times the rest's.
        state = 0.5 * states[-1] + 0.5 * jax.lax.stop_gradient(states[-1]) if step else states[-1]
        state, turn, reward = planner.dynamics(state, batch.actions[:, step])
        states, turns, rewards = [*states, state], [*turns, turn], [*rewards, reward]

    def by_step(column: Array) -> Array:
        """From [batch, step, ...] to the order of the joined states."""
        return column.swapaxes(0, 1).reshape(-1, *column.shape[2:])

    shares = batch.weights[:, None] * jnp.array([1.0] + [1 / max(steps, 1)] * steps) / count
    known, live = by_step(shares * batch.is_known), by_step(shares * batch.is_live)
    logits, values = planner.prediction(jnp.concatenate(states))
    if not planner.dynamics:  # a learned model has no rules to ask, so its policy must shun illegal moves
        logits = jnp.where(batch.legal, logits, MASKED_LOGIT)
    log_policy = jax.nn.log_softmax(logits)
    losses = {
        "policy_loss": -live @ jnp.sum(by_step(batch.policies) * log_policy, axis=1),
        "value_loss": known @ planner.support.loss(values, by_step(batch.values)),
    }
    total = losses["policy_loss"] + weights[0] * losses["value_loss"]
    if steps:
        is_turn = jax.nn.one_hot(by_step(batch.turns), planner.n_players)
        losses["turn_loss"] = -known[count:] @ jnp.sum(
            is_turn * jax.nn.log_softmax(jnp.concatenate(turns)), axis=1
        )
        losses["reward_loss"] = known[count:] @ planner.support.loss(
            jnp.concatenate(rewards), by_step(batch.rewards)
        )
        total += losses["turn_loss"] + weights[0] * losses["reward_loss"]
    if seen.shape[1] > 1:
        real = jax.lax.stop_gradient(planner.represent(by_step(seen[:, 1:])))
        losses["consistency_loss"] = live[count:] @ _dissimilarity(jnp.concatenate(states[1:]), real)
        total += weights[1] * losses["consistency_loss"]
    first = jax.lax.stop_gradient(log_policy[:count])
    return total, {**losses, "entropy": -jnp.sum(jnp.exp(first) * first) / count}


def _dissimilarity(imagined: Hidden, real: Hidden) -> Float[Array, " batch"]:
    """One minus the cosine (arXiv:2111.00210). Centred, so that a constant state earns nothing."""
    a, b = imagined - real.mean(axis=0), real - real.mean(axis=0)
    return 1 - jnp.sum(a * b, axis=1) * jax.lax.rsqrt(jnp.sum(a * a, axis=1) * jnp.sum(b * b, axis=1) + 1e-8)
