"""The actor, the critic, and the whole path from observations to an environment's actions."""

from collections.abc import Sequence
from typing import Any, Literal

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from brainyard.core.specs import ActionSpec, BehaviorSpec
from brainyard.nets.body import Body
from brainyard.nets.distributions import MASKED_LOGIT, ActionDistribution
from brainyard.nets.layers import Linear
from brainyard.nets.lstm import RecurrentState
from brainyard.nets.normalizer import Inputs
from brainyard.nets.settings import NetworkSettings

LOG_STD_RANGE = (-10.0, 5.0)
SQUASHED_LOG_STD_RANGE = (-20.0, 2.0)

# "clipped": a Gaussian with a learned spread, cut off at the bounds.
# "squashed": its spread depends on the observation, and tanh keeps it inside the bounds.
# "greedy": the logits are advantages, one set for each reward signal, and the highest sum is taken.
Form = Literal["clipped", "squashed", "greedy"]


class Actor(eqx.Module):
    body: Body
    neck: Body | None  # the actor's own layers, where a critic trains the body
    head: Linear  # the means, every branch's logits, and a squashed Gaussian's log spreads
    log_std: Any
    value: Linear | None  # for a critic that shares the body
    actions: ActionSpec = eqx.field(static=True)
    form: Form = eqx.field(static=True)
    # The network output that reaches an action's bound.
    reach: float = eqx.field(static=True)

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
        actions, is_unity, size = spec.actions, settings.style == "ml-agents", spec.actions.continuous_size
        body = Body.create(spec.observations, settings, rng)
        neck = (
            body.successor(settings.replace(num_layers=1), rng)
            if form == "squashed" and body.is_costly
            else None
        )
        outputs = {"clipped": size, "squashed": 2 * size, "greedy": (signals - 1) * actions.mask_size}[form]
        # A small last layer starts the policy close to uniform.
        draw, gain = (Linear.normal, 0.1) if is_unity else (Linear.orthogonal, 0.01)
        head = draw((neck or body).size, outputs + actions.mask_size, gain, rng)
        if is_unity:
            head.weight[:, :size] *= 2
        log_std = np.zeros(size, np.float32) if form == "clipped" and size else None
        value = Linear.orthogonal(body.size, signals, 1.0, rng) if with_value else None
        return cls(
            body, neck, head, log_std, value, actions, form, 3.0 if is_unity and form == "clipped" else 1.0
        )

    def __call__(
        self,
        features: Float[Array, "batch features"],
        legal: Bool[Array, "batch mask"],
        recall: RecurrentState | None = None,
    ) -> ActionDistribution:
        return self.distribution(self.body(features, recall), legal)

    def distribution(
        self, hidden: Float[Array, "batch hidden"], legal: Bool[Array, "batch mask"]
    ) -> ActionDistribution:
        size, outputs = self.actions.continuous_size, self.head(self.neck(hidden) if self.neck else hidden)
        if self.form == "greedy":
            outputs = outputs.reshape(len(hidden), -1, self.actions.mask_size).sum(axis=1)
        mean, logits, log_std = jnp.split(outputs, [size, size + self.actions.mask_size], axis=1)
        if self.log_std is None:
            log_std = jnp.clip(log_std, *SQUASHED_LOG_STD_RANGE)
        else:
            log_std = jnp.clip(self.log_std, *LOG_STD_RANGE)[None]
        logits = jnp.where(legal, logits, MASKED_LOGIT)
        return ActionDistribution(mean, log_std, [logits[:, part] for part in self.actions.branch_slices])

    def unit(self, continuous: Any) -> Any:
        """From the network's units to those in which the bounds are -1 and 1. Nothing is cut off."""
        return jnp.tanh(continuous) if self.form == "squashed" else continuous / self.reach


class Critic(eqx.Module):
    """One value for each reward signal."""

    body: Body
    head: Linear

    @classmethod
    def create(
        cls, spec: BehaviorSpec, settings: NetworkSettings, rng: np.random.Generator, values: int = 1
    ) -> "Critic":
        body = Body.create(spec.observations, settings, rng)
        return cls(body, Linear.orthogonal(body.size, values, 1.0, rng))

    def __call__(
        self, features: Float[Array, "batch features"], recall: RecurrentState | None = None
    ) -> Float[Array, "batch signals"]:
        return self.head(self.body(features, recall))


class Policy(eqx.Module):
    """All that a shipped model needs."""

    inputs: Inputs
    actor: Actor

    def __call__(
        self,
        observations: Sequence[Any],
        legal: Bool[Array, "batch mask"],
        recall: RecurrentState | None = None,
    ) -> ActionDistribution:
        return self.actor(self.inputs(observations), legal, recall)
