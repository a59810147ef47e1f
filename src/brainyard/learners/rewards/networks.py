"""The networks, rewards and losses of curiosity, RND and GAIL. Their scales are ML-Agents'."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from brainyard.core.specs import ActionSpec, BehaviorSpec
from brainyard.nets.body import Body
from brainyard.nets.layers import Linear
from brainyard.nets.settings import NetworkSettings

Metrics = dict[str, Float[Array, ""]]
Pairs = Float[Array, "batch 2 features"]
_FORWARD_SHARE = 0.2
_PENALTY_WEIGHT = 10.0
_MAX_LIKENESS = 16.0


class Dynamics(eqx.Module):
    body: Body
    forward: tuple[Linear, Linear]
    inverse: tuple[Linear, Linear]
    actions: ActionSpec = eqx.field(static=True)

    @classmethod
    def create(cls, spec: BehaviorSpec, settings: NetworkSettings, rng: np.random.Generator) -> "Dynamics":
        body, actions = Body.create(spec.observations, settings, rng), spec.actions
        size, width = body.size, actions.continuous_size + actions.mask_size

        def two_layers(inputs: int, outputs: int) -> tuple[Linear, Linear]:
            return Linear.normal(inputs, 2 * size, 1.0, rng), Linear.normal(2 * size, outputs, 1.0, rng)

        return cls(body, two_layers(size + width, size), two_layers(2 * size, width), actions)

    def codes(self, features: Pairs) -> Float[Array, "batch 2 size"]:
        return self.body(features.reshape(-1, features.shape[2])).reshape(len(features), 2, -1)

    def error(self, codes: Any, actions: Any) -> Float[Array, " batch"]:
        return 0.5 * jnp.sum(
            (_through(self.forward, jnp.hstack([codes[:, 0], actions])) - codes[:, 1]) ** 2, axis=1
        )


def _through(layers: tuple[Linear, Linear], x: Any) -> Any:
    return layers[1](jax.nn.silu(layers[0](x)))


def surprise(model: Dynamics, features: Pairs, actions: Any) -> Float[Array, " batch"]:
    return model.error(model.codes(features), actions)


def curiosity_loss(model: Dynamics, features: Pairs, actions: Any, _: None) -> tuple[Any, Metrics]:
    codes, size = model.codes(features), model.actions.continuous_size
    # Only the inverse model shapes the features. The forward model would be best served by constant ones.
    forward = model.error(jax.lax.stop_gradient(codes), actions).mean()
    guess = _through(model.inverse, codes.reshape(len(codes), -1))
    inverse = jnp.sum((guess[:, :size] - actions[:, :size]) ** 2, axis=1).mean()
    for part in model.actions.branch_slices:
        inverse -= jnp.sum(
            jax.nn.log_softmax(guess[:, size:][:, part]) * actions[:, size:][:, part], axis=1
        ).mean()
    metrics = {"curiosity_forward_loss": forward, "curiosity_inverse_loss": inverse}
    return _FORWARD_SHARE * forward + (1 - _FORWARD_SHARE) * inverse, metrics


def novelty(pair: tuple[Body, Body], features: Any, _: None = None) -> Float[Array, " batch"]:
    return jnp.sum((pair[0](features) - pair[1](features)) ** 2, axis=1)


def rnd_loss(copier: Body, features: Any, _: None, original: Body) -> tuple[Any, Metrics]:
    loss = novelty((copier, original), features).mean()
    return loss, {"rnd_loss": loss}


class Discriminator(eqx.Module):
    """With a `log_spread` its code is noisy, which limits what it can tell (VAIL)."""

    body: Body
    code: Linear | None
    log_spread: Any
    head: Linear

    @classmethod
    def create(
        cls,
        spec: BehaviorSpec,
        settings: NetworkSettings,
        rng: np.random.Generator,
        beside: int,
        is_noisy: bool,
    ) -> "Discriminator":
        body = Body.create(spec.observations, settings, rng, beside)
        code = Linear.normal(body.size, body.size, 0.1, rng) if is_noisy else None
        return cls(
            body,
            code,
            np.zeros(body.size, np.float32) if is_noisy else None,
            Linear.normal(body.size, 1, 0.2, rng),
        )

    def __call__(self, features: Any, beside: Any) -> Any:
        hidden = self.body(features, None, beside)
        return self.code(hidden) if self.code else hidden


def likeness(judge: Discriminator, features: Any, beside: Any) -> Float[Array, " batch"]:
    """-log(1 - D), where D is the chance that the step is a demonstration's."""
    return jnp.minimum(jax.nn.softplus(judge.head(judge(features, beside))[:, 0]), _MAX_LIKENESS)


def gail_loss(
    judge: Discriminator, features: Pairs, batch: tuple[Any, Any, Any], bottleneck: Any
) -> tuple[Any, Metrics]:
    """In each pair the policy's step comes first. The penalty keeps the reward smooth (arXiv:1704.00028).

    It spares slopes below 1, since forcing one where there is nothing to tell would invent rewards.
    """
    beside, shares, seeds = batch
    count = len(features)
    code, metrics = judge(features.reshape(2 * count, -1), beside.reshape(2 * count, beside.shape[2])), {}
    if judge.code:
        spread = jnp.exp(judge.log_spread)
        metrics["gail_information"] = (
            0.5 * jnp.sum(code**2 + spread**2 - 1 - 2 * judge.log_spread, axis=1).mean()
        )
        code += spread * jax.random.normal(jax.random.key(seeds[0]), code.shape)
    ours, theirs = judge.head(code).reshape(count, 2).T
    loss = jnp.mean(jax.nn.softplus(ours) + jax.nn.softplus(-theirs))
    between = [x[:, 0] + shares[:, None] * (x[:, 1] - x[:, 0]) for x in (features, beside)]
    slopes = jnp.hstack(jax.grad(lambda x: judge.head(judge(*x)).sum())(between))
    penalty = jnp.mean(jax.nn.relu(jnp.sqrt(jnp.sum(slopes**2, axis=1) + 1e-7) - 1) ** 2)
    total = loss + _PENALTY_WEIGHT * penalty + bottleneck * metrics.get("gail_information", 0.0)
    estimates = {
        "gail_policy_estimate": jax.nn.sigmoid(ours).mean(),
        "gail_expert_estimate": jax.nn.sigmoid(theirs).mean(),
    }
    return total, {**metrics, **estimates, "gail_loss": loss}
