"""The actor, the critic, and the whole path from observations to an environment's actions."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from brainyard.core.specs import ActionSpec, BehaviorSpec
from brainyard.nets.distributions import MASKED_LOGIT, ActionDistribution
from brainyard.nets.layers import Body, Linear
from brainyard.nets.normalizer import Inputs
from brainyard.nets.settings import NetworkSettings

LOG_STD_RANGE = (-10.0, 5.0)


def _feature_count(spec: BehaviorSpec) -> int:
    return sum(observation.size for observation in spec.observations)


class Actor(eqx.Module):
    body: Body
    head: Linear  # the means, then every branch's logits
    log_std: Any
    actions: ActionSpec = eqx.field(static=True)
    # The network output that reaches an action's bound.
    reach: float = eqx.field(static=True)

    @classmethod
    def create(cls, spec: BehaviorSpec, settings: NetworkSettings, rng: np.random.Generator) -> "Actor":
        actions, is_unity = spec.actions, settings.style == "ml-agents"
        body = Body.create(_feature_count(spec), settings, rng)
        # A small last layer starts the policy close to uniform.
        draw, gain = (Linear.normal, 0.1) if is_unity else (Linear.orthogonal, 0.01)
        head = draw(settings.hidden_units, actions.continuous_size + actions.mask_size, gain, rng)
        if is_unity:
            head.weight[:, : actions.continuous_size] *= 2
        return cls(
            body, head, np.zeros(actions.continuous_size, np.float32), actions, 3.0 if is_unity else 1.0
        )

    def __call__(
        self, features: Float[Array, "batch features"], legal: Bool[Array, "batch mask"]
    ) -> ActionDistribution:
        mean, logits = jnp.split(self.head(self.body(features)), [self.actions.continuous_size], axis=1)
        logits = jnp.where(legal, logits, MASKED_LOGIT)
        branches = [logits[:, part] for part in self.actions.branch_slices]
        return ActionDistribution(mean, jnp.clip(self.log_std, *LOG_STD_RANGE), branches)


class Critic(eqx.Module):
    body: Body
    head: Linear

    @classmethod
    def create(cls, spec: BehaviorSpec, settings: NetworkSettings, rng: np.random.Generator) -> "Critic":
        body = Body.create(_feature_count(spec), settings, rng)
        return cls(body, Linear.orthogonal(settings.hidden_units, 1, 1.0, rng))

    def __call__(self, features: Float[Array, "batch features"]) -> Float[Array, " batch"]:
        return self.head(self.body(features))[:, 0]

    def rescaled(self, scale: float, shift: float) -> "Critic":
        """The critic whose output is this one's times `scale`, plus `shift`."""
        return Critic(self.body, Linear(self.head.weight * scale, self.head.bias * scale + shift))


class Policy(eqx.Module):
    """All that a shipped model needs."""

    inputs: Inputs
    actor: Actor

    def __call__(self, observations: Sequence[Any], legal: Bool[Array, "batch mask"]) -> ActionDistribution:
        return self.actor(self.inputs(observations), legal)
