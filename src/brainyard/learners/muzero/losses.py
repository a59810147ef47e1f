"""MuZero's loss (arXiv:1911.08265, eq. 1). With no moves to unroll, it is AlphaZero's."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, Shaped

from brainyard.learners.buffers.unrolling import Unrolled
from brainyard.learners.common.optim import LossAndMetrics, Scalar
from brainyard.nets.distributions import MASKED_LOGIT
from brainyard.nets.planner import Hidden, Planner
from brainyard.nets.weights import AnyArray


def unrolled_loss(
    planner: Planner,
    features: Float[Array, "batch states_times_features"],
    batch: Unrolled,
    *,
    value_weight: Scalar,
    consistency_weight: Scalar,
) -> LossAndMetrics:
    """The errors in policy, value, reward and next mover, along each sequence of imagined states."""
    count, steps = batch.actions.shape
    observed = features.reshape(count, -1, planner.representation.entry.weight.shape[0])
    if planner.has_chance and not planner.dynamics:
        return _loss_with_afterstates(planner, observed, batch, value_weight)
    outcomes = _outcomes(planner, observed)
    states, afterstates, turns, rewards = _unroll(
        planner, planner.represent(observed[:, 0]), batch.actions, outcomes
    )
    # The first state counts as much as all the later ones together.
    shares = batch.weights[:, None] * jnp.array([1.0] + [1 / max(steps, 1)] * steps) / count
    known, live = _by_step(shares * batch.is_known), _by_step(shares * batch.is_live)

    logits, values = planner.prediction(jnp.concatenate(states))
    if not planner.dynamics:  # a learned model has no rules to ask, so its policy must shun illegal moves
        logits = jnp.where(batch.legal, logits, MASKED_LOGIT)
    log_policy = jax.nn.log_softmax(logits[:, : planner.n_actions])
    losses = {
        "policy_loss": _cross_entropy(log_policy, _by_step(batch.policies), live),
        "value_loss": known @ planner.support.loss(values, _by_step(batch.values)),
    }
    total = losses["policy_loss"] + value_weight * losses["value_loss"]
    if steps:
        is_turn = jax.nn.one_hot(_by_step(batch.turns), planner.n_players)
        losses["turn_loss"] = _cross_entropy(
            jax.nn.log_softmax(jnp.concatenate(turns)), is_turn, known[count:]
        )
        reward_errors = planner.support.loss(jnp.concatenate(rewards), _by_step(batch.rewards))
        losses["reward_loss"] = known[count:] @ reward_errors
        total += losses["turn_loss"] + value_weight * losses["reward_loss"]
    if outcomes is not None:
        # An afterstate is worth what follows it, and the reward comes with the outcome.
        logits, values = planner.prediction(jnp.concatenate(afterstates))
        codes, odds = _by_step(outcomes), jax.nn.log_softmax(logits[:, planner.n_actions :])
        losses["chance_loss"] = _cross_entropy(odds, jax.lax.stop_gradient(codes), known[count:])
        losses["afterstate_loss"] = known[count:] @ planner.support.loss(values, _by_step(batch.move_values))
        total += losses["chance_loss"] + value_weight * losses["afterstate_loss"]
    if observed.shape[1] > 1:
        real = jax.lax.stop_gradient(planner.represent(_by_step(observed[:, 1:])))
        losses["consistency_loss"] = live[count:] @ _dissimilarity(jnp.concatenate(states[1:]), real)
        total += consistency_weight * losses["consistency_loss"]

    first = jax.lax.stop_gradient(log_policy[:count])
    entropy = -jnp.sum(jnp.exp(first) * first) / count
    return total, {**losses, "entropy": entropy, "value_estimate": jnp.mean(batch.values[:, 0, 0])}


def _loss_with_afterstates(
    planner: Planner, observed: Float[Array, "batch 2 features"], batch: Unrolled, value_weight: Scalar
) -> LossAndMetrics:
    """AlphaZero's with chance. Each position comes with the chance node, if any, that its move led to."""
    count, shares = len(observed), jnp.asarray(batch.weights) / len(observed)
    logits, values = planner.prediction(planner.represent(_by_step(observed)))
    own, before_chance = jnp.split(values, 2, axis=1)
    log_policy = jax.nn.log_softmax(jnp.where(batch.legal, logits[:count], MASKED_LOGIT))
    errors = planner.support.loss(before_chance[count:], batch.move_values[:, 0])
    losses = {
        "policy_loss": _cross_entropy(log_policy, _by_step(batch.policies), shares),
        "value_loss": shares @ planner.support.loss(own[:count], batch.values[:, 0]),
        "afterstate_loss": (shares * batch.meets_chance) @ errors,
    }
    total = losses["policy_loss"] + value_weight * (losses["value_loss"] + losses["afterstate_loss"])
    entropy = -jnp.sum(jnp.exp(log_policy) * log_policy) / count
    return total, {**losses, "entropy": entropy, "value_estimate": jnp.mean(batch.values[:, 0, 0])}


def _outcomes(
    planner: Planner, observed: Float[Array, "batch states features"]
) -> Float[Array, "batch moves outcomes"] | None:
    """What chance did at each move, as one-hot codes through which gradients pass as through a softmax."""
    if not planner.encoder:
        return None
    before, after = (each.reshape(-1, observed.shape[2]) for each in (observed[:, :-1], observed[:, 1:]))
    soft = jax.nn.softmax(planner.encoder(before, after)).reshape(len(observed), -1, planner.n_outcomes)
    return jax.nn.one_hot(soft.argmax(axis=2), planner.n_outcomes) + soft - jax.lax.stop_gradient(soft)


def _unroll(
    planner: Planner,
    first: Hidden,
    actions: Int[AnyArray, "batch moves"],
    outcomes: Float[Array, "batch moves outcomes"] | None,
) -> tuple[list[Hidden], list[Hidden], list[Array], list[Array]]:
    """The hidden states from `first` on, the afterstates between them, and each move's turn and reward."""
    states, afterstates, turns, rewards = [first], [], [], []
    for step in range(actions.shape[1]):
        assert planner.dynamics
        # Half the gradient passes each step, so that the first states do not get K times the rest's.
        state = 0.5 * states[-1] + 0.5 * jax.lax.stop_gradient(states[-1]) if step else first
        # A product, since the gradient of an indexed read is a slow scatter.
        state, turn, reward = planner.dynamics(
            state, jax.nn.one_hot(actions[:, step], planner.prediction.n_actions)
        )
        if outcomes is not None:
            afterstates.append(state)
            state, turn, reward = planner.dynamics(
                state, jnp.pad(outcomes[:, step], ((0, 0), (planner.n_actions, 0)))
            )
        states.append(state)
        turns.append(turn)
        rewards.append(reward)
    return states, afterstates, turns, rewards


def _by_step(column: Shaped[AnyArray, "batch steps *rest"]) -> Shaped[Array, " steps*batch *rest"]:
    """The column in the order of the joined states: all first steps, then all second ones."""
    return jnp.swapaxes(column, 0, 1).reshape(-1, *column.shape[2:])


def _cross_entropy(
    log_probs: Float[Array, "rows choices"],
    targets: Float[Array, "rows choices"],
    weights: Float[Array, " rows"],
) -> Scalar:
    return -weights @ jnp.sum(targets * log_probs, axis=1)


def _dissimilarity(imagined: Hidden, real: Hidden) -> Float[Array, " batch"]:
    """One minus the cosine (arXiv:2111.00210). Centred, so that a constant state earns nothing."""
    a, b = imagined - real.mean(axis=0), real - real.mean(axis=0)
    return 1 - jnp.sum(a * b, axis=1) * jax.lax.rsqrt(jnp.sum(a * a, axis=1) * jnp.sum(b * b, axis=1) + 1e-8)
