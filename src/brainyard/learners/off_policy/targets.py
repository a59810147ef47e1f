"""What SAC and DQN learn their values from: n-step returns out of the replay buffer, and the TD loss."""

from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from brainyard.core.specs import ActionSpec
from brainyard.core.table import NO_ROW
from brainyard.learners.buffers.transition_replay import Rows, TransitionReplay
from brainyard.learners.common.actions import action_features
from brainyard.learners.common.optim import LossAndMetrics
from brainyard.learners.rewards.signals import RewardSignals, Transitions
from brainyard.nets.lstm import RecurrentState
from brainyard.nets.weights import AnyArray


class NStepReturns(eqx.Module):
    """A row's return is its `rewards`, plus `discounts` times the value of its `later_rows`."""

    rewards: Float[AnyArray, "batch signals"]
    discounts: Float[AnyArray, "batch signals"]
    # The discounted sum over the decisions between the two, as they were made.
    entropies: Float[AnyArray, "batch entropies"]
    later_rows: Int[AnyArray, " batch"]


class FirstSteps(NamedTuple):
    rewards: Float[np.ndarray, "batch signals"]
    discounts: Float[np.ndarray, " batch"]  # of the environment's later rewards


class ReplayBatch(eqx.Module):
    """Replayed decisions, and what they led to."""

    memory: RecurrentState | None
    legal: Bool[AnyArray, "batch mask"]
    continuous: Float[AnyArray, "batch continuous"]  # from -1 to 1
    chosen: Bool[AnyArray, "batch mask"]  # one-hot
    returns: NStepReturns
    later_legal: Bool[AnyArray, "batch mask"]
    weights: Float[AnyArray, " batch"]
    noise: Float[AnyArray, "batch 2 continuous"]  # standard normal, for now and for later


def transitions_at(replay: TransitionReplay, rows: Rows, actions: ActionSpec) -> Transitions:
    columns, next_rows = replay.columns, replay.columns["following"][rows]
    taken = action_features(np.tanh(columns["continuous"][rows]), columns["choices"][rows], actions)
    return Transitions(replay.observations, rows, next_rows, taken, columns["done"][next_rows])


def n_step_returns(
    replay: TransitionReplay, rows: Rows, n_steps: int, signals: RewardSignals, actions: ActionSpec
) -> tuple[NStepReturns, FirstSteps]:
    """The returns over up to `n_steps` decisions, and what the first of them led to."""
    columns, following, later = replay.columns, replay.columns["following"], rows.copy()
    rewards = np.zeros((len(rows), len(signals)), np.float32)
    discounts = np.ones_like(rewards)
    entropies = np.zeros((len(rows), columns["entropies"].shape[1]), np.float32)
    for step in range(n_steps):
        if not len(going := np.flatnonzero(following[later] != NO_ROW)):
            break
        now, after = later[going], following[later[going]]
        transitions = transitions_at(replay, now, actions) if signals.own else None
        earned = signals.rewards(columns["reward"][after], transitions)
        if step:
            entropies[going] += discounts[going, :1] * columns["entropies"][now]
        rewards[going] += discounts[going] * earned
        discounts[going] *= signals.gammas * ~(columns["terminated"][after, None] & signals.are_episodic)
        later[going] = after
        if not step:
            first = FirstSteps(earned, discounts[:, 0].copy())
    return NStepReturns(rewards, discounts, entropies, later), first


def td_loss(
    values: Float[Array, "estimates batch signals"],
    targets: Float[Array, "batch signals"],
    weights: Float[AnyArray, " batch"],
) -> LossAndMetrics:
    """The weighted squared error of several estimates: one for each critic, or for each branch.

    It is not Huber's loss, which would all but ignore a rare large reward.
    """
    errors = values - targets
    loss = 0.5 * jnp.mean(weights[:, None] * errors**2)
    td_errors = jnp.abs(errors).sum(axis=2).mean(axis=0)  # each row's, for its priority
    return loss, {"value_loss": loss, "value_estimate": values[..., 0].mean(), "td_errors": td_errors}
