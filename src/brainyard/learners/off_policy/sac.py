"""Soft actor-critic with learned temperatures (arXiv:1812.05905), for hybrid actions.

There is a temperature and an entropy for the continuous actions together, and then one for each branch.
"""

import math
from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Shaped

from brainyard.core.specs import ActionSpec
from brainyard.learners.common.episode_states import hidden_along
from brainyard.learners.common.minibatches import Dataset, Minibatches
from brainyard.learners.common.optim import History, LossAndMetrics, Optimizer, Scalar, TrainState
from brainyard.learners.off_policy.learner import Networks, OffPolicy
from brainyard.learners.off_policy.settings import SACSettings
from brainyard.learners.off_policy.targets import NStepReturns, ReplayBatch, td_loss
from brainyard.learners.protocol import EpisodeRows
from brainyard.nets.body import Body
from brainyard.nets.distributions import ActionDistribution
from brainyard.nets.layers import Linear
from brainyard.nets.lstm import RecurrentState
from brainyard.nets.policy import Actor
from brainyard.nets.weights import AnyArray

Values = Float[Array, "batch signals"]
Entropies = Float[Array, "batch temperatures"]
Temperatures = Float[AnyArray, " temperatures"]
# A branch aims at this share of the most entropy that it can have, as in ML-Agents.
_DISCRETE_ENTROPY_SHARE = 0.2
_PESSIMISM = 0.5  # with more, a walker stands still for fear of falling


class QFunction(eqx.Module):
    """One of the two critics."""

    body: Body
    head: Linear
    signals: int = eqx.field(static=True)

    def __call__(
        self, inputs: Float[Array, "batch inputs"], continuous: Float[AnyArray, "batch continuous"]
    ) -> Float[Array, "batch signals choices"]:
        """A value for each choice of each branch, or just one if there are no branches."""
        return self.head(self.body(inputs, None, continuous)).reshape(len(inputs), self.signals, -1)


class SACNetworks(Networks):
    """The actor, two critics and the temperatures.

    If the actor has an `actor_head`, the critics read its body's output, and they alone train that body.
    """

    critics: tuple[QFunction, QFunction]
    log_temperatures: Temperatures


def sac_loss(
    networks: SACNetworks,
    features: Float[Array, "batch 2 features"],
    batch: ReplayBatch,
    *,
    target: SACNetworks,
    pessimism: Scalar,
    entropy_aim: Scalar,
    halves_actor_batch: bool,
) -> LossAndMetrics:
    """The sum of the critics', the actor's and the temperatures' losses. Each moves only its own weights."""
    stop = jax.lax.stop_gradient
    frozen, actor, actions = stop(networks), networks.actor, networks.actor.actions
    temperatures, is_shared = jnp.exp(frozen.log_temperatures), actor.actor_head is not None
    state = actor.body.hidden_and_cell(features[:, 0], batch.memory)
    hidden = state[:, : actor.body.size]
    later_hidden = frozen.actor.body(features[:, 1], RecurrentState(stop(state)))
    inputs, later_inputs = (hidden, later_hidden) if is_shared else (features[:, 0], features[:, 1])

    # The critics move towards the soft return, which the target critics complete.
    later_policy = frozen.actor.distribution(later_hidden, batch.later_legal)
    expected = partial(_value_and_entropies, actions=actions, pessimism=pessimism)
    later = expected(target.critics, later_inputs, later_policy, batch.noise[:, 1])
    targets = _soft_returns(batch.returns, *later, temperatures)
    values = [
        _mean_value(critic(inputs, batch.continuous), batch.chosen, actions) for critic in networks.critics
    ]
    critic_loss, metrics = td_loss(jnp.stack(values), targets, batch.weights)

    # The actor seeks value and entropy.
    own = slice(-(-len(features) // 2) if halves_actor_batch else None)
    legal = batch.legal[own]
    policy = actor.distribution(stop(hidden[own]) if is_shared else actor.body(features[own, 0]), legal)
    value, entropies = expected(frozen.critics, stop(inputs[own]), policy, batch.noise[own, 0])
    actor_loss = -jnp.mean(value.sum(axis=1) + entropies @ temperatures)

    temperature_loss = _temperature_loss(
        networks.log_temperatures, stop(entropies), legal, actions, entropy_aim
    )
    metrics |= {"policy_loss": actor_loss, "entropy": entropies.sum(axis=1).mean()}
    if actions.continuous_size:
        metrics["continuous_entropy_coefficient"] = temperatures[0]
    if actions.mask_size:
        metrics["discrete_entropy_coefficient"] = temperatures[1:].mean()
    return critic_loss + actor_loss + temperature_loss, metrics


def _value_and_entropies(
    critics: tuple[QFunction, QFunction],
    inputs: Float[Array, "batch inputs"],
    policy: ActionDistribution,
    noise: Float[AnyArray, "batch continuous"],
    *,
    actions: ActionSpec,
    pessimism: Scalar,
) -> tuple[Values, Entropies]:
    """What the policy can expect, and its entropies.

    A `pessimism` of 0 takes the critics' mean, and 1 the lower one (arXiv:2102.03765).
    """
    sample = policy.sample_continuous(noise)
    entropies = [policy.squashed_entropy(sample, noise)]
    log_probs = [jax.nn.log_softmax(logits) for logits in policy.branch_logits]
    entropies += [-jnp.sum(jnp.exp(each) * each, axis=1) for each in log_probs]
    first, second = (critic(inputs, jnp.tanh(sample)) for critic in critics)
    values = (first + second - pessimism * jnp.abs(first - second)) / 2
    probabilities = jnp.exp(jnp.hstack(log_probs)) if log_probs else jnp.empty((len(inputs), 0))
    return _mean_value(values, probabilities, actions), jnp.column_stack(entropies)


def _mean_value(
    values: Float[Array, "batch signals choices"], shares: Shaped[AnyArray, "batch mask"], actions: ActionSpec
) -> Values:
    """The value of taking each choice with its share, averaged over the branches."""
    if not actions.mask_size:
        return values[..., 0]
    return jnp.sum(values * shares[:, None], axis=2) / len(actions.discrete_branches)


def _soft_returns(
    returns: NStepReturns, later_values: Values, later_entropies: Entropies, temperatures: Temperatures
) -> Values:
    """The n-step returns, with every later decision's entropy added to the environment's reward."""
    between = returns.entropies @ temperatures[-returns.entropies.shape[1] :]
    rewards = jnp.asarray(returns.rewards).at[:, 0].add(between)
    return rewards + returns.discounts * later_values.at[:, 0].add(later_entropies @ temperatures)


def _temperature_loss(
    log_temperatures: Temperatures,
    entropies: Entropies,
    legal: Bool[AnyArray, "batch mask"],
    actions: ActionSpec,
    entropy_aim: Scalar,
) -> Scalar:
    """Raises a temperature while its entropy is below the aim, and lowers it while that is above."""
    most = [jnp.log(legal[:, part].sum(axis=1)).mean() for part in actions.branch_slices]
    aims = jnp.array(
        [entropy_aim * actions.continuous_size, *(_DISCRETE_ENTROPY_SHARE * each for each in most)]
    )
    return jnp.dot(log_temperatures, entropies.mean(axis=0) - aims)


class SAC(OffPolicy):
    """SAC, for continuous actions, discrete ones or both."""

    algo, _settings_class, _steps_to_an_end = "sac", SACSettings, 5
    settings: SACSettings

    def _new_networks(self) -> SACNetworks:
        actor = Actor.create(self.spec, self.network, self._rng, "squashed")
        count, first = 1 + len(self.spec.actions.discrete_branches), math.log(self.settings.init_entcoef)
        critics = self._new_critic(actor), self._new_critic(actor)
        return SACNetworks(actor, critics, np.full(count, first, np.float32))

    def _new_critic(self, actor: Actor) -> QFunction:
        actions, rng, signals = self.spec.actions, self._rng, len(self._signals)
        network = self.network.replace(layer_norm=self.network.layer_norm or self.settings.critic_layer_norm)
        if actor.actor_head:
            body = actor.body.layers_on_top(network, rng, actions.continuous_size)
        else:
            body = Body.create(self.spec.observations, network, rng, actions.continuous_size)
        return QFunction(
            body, Linear.normal(body.size, signals * max(1, actions.mask_size), 0.1, rng), signals
        )

    def episode_values(self, episode: EpisodeRows) -> Float[np.ndarray, " rows"]:
        """The critics' mean for its likeliest continuous actions. It counts the bonus for entropy."""
        networks, actor, actions = self._state.network, self._actor, self.spec.actions
        hidden = hidden_along(actor.body, self._inputs(), episode.observations)
        policy = actor.distribution(hidden, episode.legal(actions.mask_size))
        inputs = hidden if actor.actor_head else self._inputs()(episode.observations)
        assert isinstance(networks, SACNetworks)
        values, _ = _value_and_entropies(
            networks.critics,
            inputs,
            policy,
            jnp.zeros_like(policy.mean),
            actions=actions,
            pessimism=jnp.zeros(()),
        )
        return np.asarray(values[:, 0] * self._scale.unit)

    def _trained(
        self, data: Dataset, minibatches: Minibatches, optimizer: Optimizer
    ) -> tuple[TrainState[Networks], History]:
        settings = self.settings
        # Where a body can fall, an overrated action is costly. Elsewhere caution only slows the search.
        usual = _PESSIMISM * self._replay.has_terminations
        pessimism = usual if settings.pessimism is None else settings.pessimism
        own = {"entropy_aim": settings.target_entropy, "halves_actor_batch": settings.half_actor_batch}
        return self._state.trained(sac_loss, data, minibatches, optimizer, pessimism=pessimism, **own)
