"""The actor, the critic, and the whole path from observations to an environment's actions."""

from typing import Literal

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from brainyard.core.specs import ActionSpec, BehaviorSpec
from brainyard.nets.body import Body
from brainyard.nets.distributions import MASKED_LOGIT, ActionDistribution, Noise
from brainyard.nets.layers import Linear
from brainyard.nets.lstm import RecurrentState
from brainyard.nets.normalizer import Features, Inputs, Observations
from brainyard.nets.settings import NetworkSettings
from brainyard.nets.weights import AnyArray

LOG_STD_RANGE = (-10.0, 5.0)
SQUASHED_LOG_STD_RANGE = (-20.0, 2.0)

# "clipped": a Gaussian with a learned standard deviation, cut off at the bounds.
# "squashed": its deviation depends on the observation, and tanh keeps it inside the bounds.
# "greedy": the logits are advantages, one set for each reward signal, and the highest sum is taken.
Form = Literal["clipped", "squashed", "greedy"]
Legal = Bool[AnyArray, "batch mask"]  # the branches side by side


class Actor(eqx.Module):
    """From features to a distribution over actions."""

    body: Body
    actor_head: Body | None  # the actor's own layers before `head`, where critics train the body
    head: Linear  # the means, every branch's logits, and a squashed Gaussian's log deviations
    log_std: Float[AnyArray, " continuous"] | None
    value: Linear | None  # for a critic that shares the body
    actions: ActionSpec = eqx.field(static=True)
    form: Form = eqx.field(static=True)
    action_scale: float = eqx.field(static=True)  # the network's output at an action's upper bound

    @classmethod
    def create(
        cls,
        spec: BehaviorSpec,
        settings: NetworkSettings,
        rng: np.random.Generator,
        form: Form = "clipped",
        *,
        signals: int = 1,
        with_value: bool = False,
    ) -> "Actor":
        actions, size = spec.actions, spec.actions.continuous_size
        like_ml_agents = settings.style == "ml-agents"
        body = Body.create(spec.observations, settings, rng)
        shares_body = form == "squashed" and body.is_costly
        one_layer = settings.replace(hidden_units=settings.layer_sizes[-1], num_layers=1)
        actor_head = body.layers_on_top(one_layer, rng) if shares_body else None
        outputs = {"clipped": size, "squashed": 2 * size, "greedy": (signals - 1) * actions.mask_size}[form]
        # A small last layer starts the policy close to uniform.
        draw, gain = (Linear.normal, 0.1) if like_ml_agents else (Linear.orthogonal, 0.01)
        head = draw((actor_head or body).size, outputs + actions.mask_size, gain, rng)
        if like_ml_agents:
            head = head.rescaled(np.where(np.arange(len(head.bias)) < size, 2.0, 1.0), 0.0)
        log_std = np.zeros(size, np.float32) if form == "clipped" and size else None
        value = Linear.orthogonal(body.size, signals, 1.0, rng) if with_value else None
        action_scale = 3.0 if like_ml_agents and form == "clipped" else 1.0
        return cls(body, actor_head, head, log_std, value, actions, form, action_scale)

    def __call__(
        self, features: Features, legal: Legal, state: RecurrentState | None = None
    ) -> ActionDistribution:
        return self.distribution(self.body(features, state), legal)

    def distribution(self, hidden: Float[Array, "batch hidden"], legal: Legal) -> ActionDistribution:
        """The distribution for what the body gave."""
        size = self.actions.continuous_size
        outputs = self.head(self.actor_head(hidden) if self.actor_head else hidden)
        if self.form == "greedy":
            outputs = outputs.reshape(len(hidden), -1, self.actions.mask_size).sum(axis=1)
        mean, logits, log_std = jnp.split(outputs, [size, size + self.actions.mask_size], axis=1)
        if self.log_std is None:
            log_std = jnp.clip(log_std, *SQUASHED_LOG_STD_RANGE)
        else:
            log_std = jnp.clip(self.log_std, *LOG_STD_RANGE)[None]
        logits = jnp.where(legal, logits, MASKED_LOGIT)
        return ActionDistribution(mean, log_std, [logits[:, part] for part in self.actions.branch_slices])

    def unit_actions(self, continuous: Float[Array, "batch continuous"]) -> Float[Array, "batch continuous"]:
        """From the network's units to those in which the bounds are -1 and 1. Nothing is cut off."""
        return jnp.tanh(continuous) if self.form == "squashed" else continuous / self.action_scale


class Critic(eqx.Module):
    """From features to a value for each reward signal."""

    body: Body
    head: Linear

    @classmethod
    def create(
        cls, spec: BehaviorSpec, settings: NetworkSettings, rng: np.random.Generator, values: int = 1
    ) -> "Critic":
        body = Body.create(spec.observations, settings, rng)
        return cls(body, Linear.orthogonal(body.size, values, 1.0, rng))

    def __call__(
        self, features: Features, state: RecurrentState | None = None
    ) -> Float[Array, "batch signals"]:
        return self.head(self.body(features, state))


class Policy(eqx.Module):
    """From observations to actions. It is all that a shipped model needs."""

    inputs: Inputs
    actor: Actor

    def __call__(
        self, observations: Observations, legal: Legal, state: RecurrentState | None = None
    ) -> ActionDistribution:
        return self.actor(self.inputs(observations), legal, state)

    def sample(
        self, observations: Observations, legal: Legal | None, noise: Noise
    ) -> tuple[Float[Array, "batch continuous"], Int[Array, "batch branches"], dict[str, Array]]:
        """Actions in the environment's units, and the extras that `export_sampler` names. No memory."""
        actor, spec = self.actor, self.actor.actions
        distribution = self(observations, jnp.ones(noise.choice.shape, bool) if legal is None else legal)
        continuous = distribution.sample_continuous(noise.normal)
        choices = distribution.sample_choices(noise.choice)
        extras = {"continuous": continuous, "choices": choices}
        if actor.form == "clipped":
            extras["log_probs"] = distribution.log_probs(continuous, choices)
        centre, half = spec.unit_scale
        scaled = actor.unit_actions(continuous) * half + centre
        bounded = jnp.clip(scaled, np.array(spec.low), np.array(spec.high))
        chosen = choices + np.array(spec.starts, np.int32)
        return bounded, chosen, {name: column for name, column in extras.items() if column.size}
