"""Soft actor-critic with learned temperatures (arXiv:1812.05905), for hybrid actions."""

import math
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from brainyard.core.specs import ActionSpec
from brainyard.learners.off_policy.learner import Loss, OffPolicy, Sample
from brainyard.learners.off_policy.settings import SACSettings
from brainyard.nets.body import Body
from brainyard.nets.distributions import LOG_ROOT_TWO_PI, ActionDistribution
from brainyard.nets.layers import Linear
from brainyard.nets.lstm import RecurrentState
from brainyard.nets.policy import Actor

# A branch aims at this share of the most entropy that it can have, as in ML-Agents.
_DISCRETE_ENTROPY_SHARE = 0.2


class QFunction(eqx.Module):
    body: Body
    head: Linear
    signals: int = eqx.field(static=True)

    def __call__(self, seen: Any, continuous: Any) -> Float[Array, "batch signals choices"]:
        """A value for each choice of each branch, or just one. An action's is the mean over branches."""
        return self.head(self.body(seen, None, continuous)).reshape(len(seen), self.signals, -1)


class Networks(eqx.Module):
    """If the actor has a neck, the critics read its body's output, and they alone train that body."""

    actor: Actor
    critics: tuple[QFunction, QFunction]
    log_temperatures: Any  # of the continuous actions, then of each branch


def _expected(values: Any, shares: Any, actions: ActionSpec) -> Float[Array, "batch signals"]:
    if not actions.mask_size:
        return jnp.asarray(values[..., 0])
    return jnp.sum(values * shares[:, None], axis=2) / len(actions.discrete_branches)


def _soft_value(
    critics: tuple[QFunction, QFunction],
    seen: Any,
    policy: ActionDistribution,
    noise: Any,
    actions: ActionSpec,
) -> tuple[Float[Array, "batch signals"], Float[Array, "batch temperatures"]]:
    """What the policy can expect by the lower critic, and its entropies."""
    raw = policy.mean + jnp.exp(policy.log_std) * noise
    log_slope = 2 * (math.log(2) - raw - jax.nn.softplus(-2 * raw))  # of tanh
    entropies = [jnp.sum(0.5 * noise**2 + policy.log_std + LOG_ROOT_TWO_PI + log_slope, axis=1)]
    log_shares = [jax.nn.log_softmax(logits) for logits in policy.branch_logits]
    entropies += [-jnp.sum(jnp.exp(each) * each, axis=1) for each in log_shares]
    values = jnp.minimum(*(critic(seen, jnp.tanh(raw)) for critic in critics))
    return _expected(values, log_shares and jnp.exp(jnp.hstack(log_shares)), actions), jnp.column_stack(
        entropies
    )


def sac_loss(networks: Networks, target: Networks, sample: Sample) -> tuple[Any, tuple[Any, dict[str, Any]]]:
    """The sum of three losses, each of which moves only its own weights."""
    fixed, actor = jax.lax.stop_gradient(networks), networks.actor
    actions, temperatures = actor.actions, jnp.exp(fixed.log_temperatures)
    state = actor.body.remembering(sample.features, sample.recall)
    hidden = state[:, : actor.body.size]
    later_hidden = fixed.actor.body(sample.later_features, RecurrentState(jax.lax.stop_gradient(state)))
    seen, later_seen = (hidden, later_hidden) if actor.neck else (sample.features, sample.later_features)

    later_policy = fixed.actor.distribution(later_hidden, sample.later_legal)
    later, entropies = _soft_value(target.critics, later_seen, later_policy, sample.noise[:, 1], actions)
    between = sample.entropies @ temperatures[0 if actions.continuous_size else 1 :]
    returns = sample.rewards.at[:, 0].add(between) + sample.discounts * later.at[:, 0].add(
        entropies @ temperatures
    )
    values = jnp.stack(
        [_expected(critic(seen, sample.continuous), sample.chosen, actions) for critic in networks.critics]
    )
    critic_loss = 0.5 * jnp.mean(sample.weights[:, None] * (values - returns) ** 2)

    policy = actor.distribution(jax.lax.stop_gradient(hidden) if actor.neck else hidden, sample.legal)
    expected, entropies = _soft_value(
        fixed.critics, jax.lax.stop_gradient(seen), policy, sample.noise[:, 0], actions
    )
    actor_loss = -jnp.mean(expected.sum(axis=1) + entropies @ temperatures)

    most = [jnp.log(sample.legal[:, part].sum(axis=1)).mean() for part in actions.branch_slices]
    wanted = jnp.array([-actions.continuous_size, *(_DISCRETE_ENTROPY_SHARE * each for each in most)])
    temperature_loss = networks.log_temperatures @ jax.lax.stop_gradient(entropies.mean(axis=0) - wanted)

    metrics = {
        "value_loss": critic_loss,
        "policy_loss": actor_loss,
        "entropy": entropies.sum(axis=1).mean(),
        "value_estimate": values[..., 0].mean(),
        **({"continuous_entropy_coefficient": temperatures[0]} if actions.continuous_size else {}),
        **({"discrete_entropy_coefficient": temperatures[1:].mean()} if actions.mask_size else {}),
    }
    return critic_loss + actor_loss + temperature_loss, (
        jnp.abs(values - returns).sum(axis=2).mean(axis=0),
        metrics,
    )


class SAC(OffPolicy):
    algo = "sac"
    settings: SACSettings

    def _create(self) -> tuple[Networks, Loss]:
        spec, settings, network, rng, signals = (
            self.spec,
            self.settings,
            self.network,
            self._rng,
            len(self._signals),
        )
        actor, size = Actor.create(spec, network, rng, "squashed"), spec.actions.continuous_size

        def critic() -> QFunction:
            body = (
                actor.body.successor(network, rng, size)
                if actor.neck
                else Body.create(spec.observations, network, rng, size)
            )
            return QFunction(
                body, Linear.normal(body.size, signals * max(1, spec.actions.mask_size), 0.1, rng), signals
            )

        log_temperatures = np.full(
            1 + len(spec.actions.discrete_branches), math.log(settings.init_entcoef), np.float32
        )
        return Networks(actor, (critic(), critic()), log_temperatures), sac_loss
