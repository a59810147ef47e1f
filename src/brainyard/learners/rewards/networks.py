"""The networks, rewards and losses of curiosity, RND and GAIL. Their scales are ML-Agents'."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from brainyard.core.specs import ActionSpec, BehaviorSpec
from brainyard.learners.common.optim import LossAndMetrics, Scalar
from brainyard.nets.body import Body
from brainyard.nets.layers import Linear
from brainyard.nets.settings import NetworkSettings
from brainyard.nets.weights import AnyArray

Features = Float[Array, "batch features"]
Pairs = Float[Array, "batch 2 features"]
ActionFeatures = Float[Array, "batch actions"]
Rewards = Float[Array, " batch"]
_FORWARD_SHARE = 0.2
_PENALTY_WEIGHT = 10.0
_MAX_GAIL_REWARD = 16.0


class CuriosityModel(eqx.Module):
    """Predicts the next observation's code from an action, and the action from the two codes."""

    body: Body
    forward: tuple[Linear, Linear]
    inverse: tuple[Linear, Linear]
    actions: ActionSpec = eqx.field(static=True)

    @classmethod
    def create(
        cls, spec: BehaviorSpec, settings: NetworkSettings, rng: np.random.Generator
    ) -> "CuriosityModel":
        body, actions = Body.create(spec.observations, settings, rng), spec.actions
        size, width = body.size, actions.continuous_size + actions.mask_size

        def two_layers(inputs: int, outputs: int) -> tuple[Linear, Linear]:
            return Linear.normal(inputs, 2 * size, 1.0, rng), Linear.normal(2 * size, outputs, 1.0, rng)

        return cls(body, two_layers(size + width, size), two_layers(2 * size, width), actions)

    def codes(self, features: Pairs) -> Float[Array, "batch 2 size"]:
        return self.body(features.reshape(-1, features.shape[2])).reshape(len(features), 2, -1)

    def forward_error(self, codes: Float[Array, "batch 2 size"], actions: ActionFeatures) -> Rewards:
        predicted = _through(self.forward, jnp.hstack([codes[:, 0], actions]))
        return 0.5 * jnp.sum((predicted - codes[:, 1]) ** 2, axis=1)


def _through(layers: tuple[Linear, Linear], x: Features) -> Float[Array, "batch outputs"]:
    return layers[1](jax.nn.silu(layers[0](x)))


def curiosity_reward(model: CuriosityModel, features: Pairs, actions: ActionFeatures) -> Rewards:
    return model.forward_error(model.codes(features), actions)


def curiosity_loss(model: CuriosityModel, features: Pairs, actions: ActionFeatures) -> LossAndMetrics:
    """The errors of the forward and the inverse model (arXiv:1705.05363)."""
    codes, size = model.codes(features), model.actions.continuous_size
    # Only the inverse model shapes the features. The forward model would be best served by constant ones.
    forward = model.forward_error(jax.lax.stop_gradient(codes), actions).mean()
    guess = _through(model.inverse, codes.reshape(len(codes), -1))
    inverse = jnp.sum((guess[:, :size] - actions[:, :size]) ** 2, axis=1).mean()
    for part in model.actions.branch_slices:
        log_probs = jax.nn.log_softmax(guess[:, size:][:, part])
        inverse -= jnp.sum(log_probs * actions[:, size:][:, part], axis=1).mean()
    metrics = {"curiosity_forward_loss": forward, "curiosity_inverse_loss": inverse}
    return _FORWARD_SHARE * forward + (1 - _FORWARD_SHARE) * inverse, metrics


def rnd_reward(networks: tuple[Body, Body], features: Features, _: None = None) -> Rewards:
    predictor, target = networks
    return jnp.sum((predictor(features) - target(features)) ** 2, axis=1)


def rnd_loss(predictor: Body, features: Features, _: None, *, target: Body) -> LossAndMetrics:
    """The error in copying a fixed random network (arXiv:1810.12894)."""
    loss = rnd_reward((predictor, target), features).mean()
    return loss, {"rnd_loss": loss}


class Discriminator(eqx.Module):
    """Tells demonstrations from the policy's steps. A noisy code limits what it can tell (VAIL)."""

    body: Body
    code: Linear | None
    log_spread: Float[AnyArray, " size"] | None  # the log deviation of the code's noise
    head: Linear

    @classmethod
    def create(
        cls,
        spec: BehaviorSpec,
        settings: NetworkSettings,
        rng: np.random.Generator,
        extra: int,
        is_noisy: bool,
    ) -> "Discriminator":
        body = Body.create(spec.observations, settings, rng, extra)
        code = Linear.normal(body.size, body.size, 0.1, rng) if is_noisy else None
        log_spread = np.zeros(body.size, np.float32) if is_noisy else None
        return cls(body, code, log_spread, Linear.normal(body.size, 1, 0.2, rng))

    def encode(self, features: Features, actions: ActionFeatures) -> Float[Array, "batch size"]:
        hidden = self.body(features, None, actions)
        return self.code(hidden) if self.code else hidden


def gail_reward(discriminator: Discriminator, features: Features, actions: ActionFeatures) -> Rewards:
    """-log(1 - D), where D is the chance that the step is a demonstration's."""
    logits = discriminator.head(discriminator.encode(features, actions))[:, 0]
    return jnp.minimum(jax.nn.softplus(logits), _MAX_GAIL_REWARD)


def gail_loss(
    discriminator: Discriminator,
    features: Pairs,
    batch: tuple[Float[Array, "batch 2 actions"], Float[Array, " batch"], Int[Array, " batch"]],
    *,
    bottleneck: Scalar,
) -> LossAndMetrics:
    """The discriminator's cross-entropy (arXiv:1606.03476), on pairs of the policy's step and an expert's.

    A gradient penalty keeps the reward smooth (arXiv:1704.00028). It spares slopes below 1, since forcing
    one where there is nothing to tell would invent rewards.
    """
    actions, shares, seeds = batch
    encode, head, log_std = discriminator.encode, discriminator.head, discriminator.log_spread
    count = len(features)
    code, metrics = encode(features.reshape(2 * count, -1), actions.reshape(2 * count, actions.shape[2])), {}
    if log_std is not None:
        std = jnp.exp(log_std)
        metrics["gail_information"] = 0.5 * jnp.sum(code**2 + std**2 - 1 - 2 * log_std, axis=1).mean()
        code += std * jax.random.normal(jax.random.key(seeds[0]), code.shape)
    policy, expert = head(code).reshape(count, 2).T
    loss = jnp.mean(jax.nn.softplus(policy) + jax.nn.softplus(-expert))
    between = [x[:, 0] + shares[:, None] * (x[:, 1] - x[:, 0]) for x in (features, actions)]
    slopes = jnp.hstack(jax.grad(lambda x: head(encode(*x)).sum())(between))
    penalty = jnp.mean(jax.nn.relu(jnp.sqrt(jnp.sum(slopes**2, axis=1) + 1e-7) - 1) ** 2)
    total = loss + _PENALTY_WEIGHT * penalty + bottleneck * metrics.get("gail_information", 0.0)
    metrics["gail_policy_estimate"] = jax.nn.sigmoid(policy).mean()
    metrics["gail_expert_estimate"] = jax.nn.sigmoid(expert).mean()
    return total, {**metrics, "gail_loss": loss}
