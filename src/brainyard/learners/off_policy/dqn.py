"""Deep Q-learning: double (arXiv:1509.06461), duelling (1511.06581), and with branches (1711.08946)."""

from collections.abc import Mapping
from functools import cache, partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from brainyard.core.steps import Actions, Steps
from brainyard.learners.off_policy.learner import Loss, OffPolicy, Sample
from brainyard.learners.off_policy.settings import DQNSettings
from brainyard.learners.settings import scheduled
from brainyard.nets.lstm import RecurrentState
from brainyard.nets.policy import Actor


class Networks(eqx.Module):
    actor: Actor


def _branch_values(actor: Actor, hidden: Any) -> list[Float[Array, "batch signals choices"]]:
    advantages = actor.head(hidden).reshape(len(hidden), -1, actor.actions.mask_size)
    branches = [advantages[..., part] for part in actor.actions.branch_slices]
    if not actor.value:
        return branches
    value = actor.value(hidden)[..., None]
    return [value + each - each.mean(axis=2, keepdims=True) for each in branches]


def _dqn_loss(networks: Networks, target: Networks, sample: Sample, *, double: bool) -> tuple[Any, Any]:
    actor, parts = networks.actor, networks.actor.actions.branch_slices
    state = actor.body.remembering(sample.features, sample.recall)
    values = jnp.stack([
        jnp.sum(each * sample.chosen[:, None, part], axis=2)
        for each, part in zip(_branch_values(actor, state[:, : actor.body.size]), parts, strict=True)
    ])  # fmt: skip

    def later_values(of: Actor) -> list[Any]:
        return _branch_values(
            of, of.body(sample.later_features, RecurrentState(jax.lax.stop_gradient(state)))
        )

    judged = later_values(target.actor)
    ranked = later_values(jax.lax.stop_gradient(actor)) if double else judged
    best = [
        jnp.where(sample.later_legal[:, part], each.sum(axis=1), -jnp.inf).argmax(axis=1)
        for each, part in zip(ranked, parts, strict=True)
    ]
    later = jnp.stack(
        [
            jnp.take_along_axis(each, at[:, None, None], 2)[..., 0]
            for each, at in zip(judged, best, strict=True)
        ]
    )
    errors = values - (sample.rewards + sample.discounts * later.mean(axis=0))
    # Not Huber's loss, which would all but ignore a rare large reward.
    loss = 0.5 * jnp.mean(sample.weights[:, None] * errors**2)
    return loss, (
        jnp.abs(errors).sum(axis=2).mean(axis=0),
        {"value_loss": loss, "value_estimate": values[..., 0].mean()},
    )


@cache
def dqn_loss(*, double: bool) -> Loss:
    return partial(_dqn_loss, double=double)


class DQN(OffPolicy):
    algo = "dqn"
    settings: DQNSettings

    def _create(self) -> tuple[Networks, Loss]:
        self.max_grad_norm = self.settings.max_grad_norm
        actor = Actor.create(
            self.spec,
            self.network,
            self._rng,
            "greedy",
            signals=len(self._signals),
            with_value=self.settings.dueling,
        )
        return Networks(actor), dqn_loss(double=self.settings.double)

    def observe(self, steps: Steps, actions: Actions, progress: float) -> Mapping[str, float] | None:
        explored = min(1.0, self._steps / self.settings.exploration_steps)
        self._explorer.epsilon = epsilon = scheduled(1.0, "linear", explored, self.settings.final_epsilon)
        metrics = super().observe(steps, actions, progress)
        return metrics and {**metrics, "epsilon": epsilon}
