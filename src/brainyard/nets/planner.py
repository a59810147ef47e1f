"""MuZero's three networks (arXiv:1911.08265). They list the players from the one to move onwards."""

import math
from dataclasses import dataclass, replace

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from brainyard.nets.graph import Tensor
from brainyard.nets.layers import Linear, Residual
from brainyard.nets.normalizer import Features
from brainyard.nets.settings import NetworkSettings
from brainyard.nets.weights import AnyArray

Hidden = Float[Array, "batch hidden"]
LEARNED_OUTCOMES = 32
_EPSILON = 0.001


def _squashed(x: Float[AnyArray, "*shape"]) -> Float[AnyArray, "*shape"]:
    """The invertible transform of arXiv:1805.11593, under which large and small returns weigh alike."""
    xp = np if isinstance(x, np.ndarray) else jnp
    squashed: AnyArray = xp.sign(x) * (xp.sqrt(xp.abs(x) + 1) - 1) + _EPSILON * x
    return squashed


@dataclass(frozen=True)
class Support:
    """How a network states a value or a reward. Wide ranges are squashed.

    It is a distribution over `size` bins from `-bound` to `bound`, or a plain number if `size` is 1.
    With a `unit`, it is that many points instead: not squashed, which would shun risks, and not bounded.
    """

    size: int
    bound: float
    unit: float | None = None

    @property
    def is_squashed(self) -> bool:
        return self.bound > 1

    @property
    def bins(self) -> Float[np.ndarray, " bins"]:
        edge = float(_squashed(np.array([self.bound], float))[0]) if self.is_squashed else self.bound
        return np.linspace(-edge, edge, self.size, dtype=np.float32)

    def loss(
        self, outputs: Float[Array, "batch outputs"], targets: Float[AnyArray, "batch players"]
    ) -> Float[Array, " batch"]:
        """Cross-entropy against the target shared between its two nearest bins, or the squared error."""
        targets = _squashed(targets) if self.is_squashed else targets / (self.unit or 1)
        if self.size == 1:
            return jnp.mean((outputs - targets) ** 2, axis=1)
        bins = self.bins
        distances = jnp.abs(jnp.clip(targets, bins[0], bins[-1])[..., None] - bins) / (bins[1] - bins[0])
        log_probs = jax.nn.log_softmax(outputs.reshape(*targets.shape, self.size))
        return -jnp.mean(jnp.sum(jnp.maximum(0, 1 - distances) * log_probs, axis=2), axis=1)

    def to_onnx(self, outputs: Tensor, players: int) -> Tensor:
        """From a network's outputs to one number per player, in units of reward."""
        if self.unit:
            return outputs * self.unit
        y = outputs
        if self.size > 1:
            chances = outputs.reshape(-1, self.size).apply("Softmax", axis=1)
            y = (chances @ self.bins[:, None]).reshape(-1, players)
        if not self.is_squashed:
            return y.apply("Clip", min=-self.bound, max=self.bound)
        # The quadratic's root, written so that float32 loses no digits in a difference.
        one = y.graph.constant([1])
        shifted = y.apply("Abs") + (1 + _EPSILON)
        below = (shifted * (4 * _EPSILON) + one).apply("Sqrt") + one
        root = (shifted + shifted) / below
        return y.apply("Sign") * (root * root - one)


def _scaled(hidden: Hidden) -> Hidden:
    """Each row scaled to a root mean square of 1, so that unrolled states neither grow nor fade."""
    return hidden * jax.lax.rsqrt(jnp.mean(hidden**2, axis=1, keepdims=True) + 1e-12)


def _scaled_onnx(hidden: Tensor, width: int) -> Tensor:
    return hidden.apply("LpNormalization", axis=1, p=2) * math.sqrt(width)


class Representation(eqx.Module):
    """From features to a hidden state."""

    entry: Linear
    tower: Residual

    def __call__(self, features: Features) -> Hidden:
        return self.tower(self.entry(features))

    def to_onnx(self, features: Tensor) -> Tensor:
        return self.tower.to_onnx(self.entry.to_onnx(features))


class Prediction(eqx.Module):
    """From a hidden state to the policy's logits and each player's value."""

    tower: Residual | None
    head: Linear  # the logits, then the values
    n_actions: int = eqx.field(static=True)  # with the learned outcomes

    def __call__(self, hidden: Hidden) -> tuple[Float[Array, "batch actions"], Float[Array, "batch outputs"]]:
        outputs = self.head(self.tower(hidden) if self.tower else hidden)
        return outputs[:, : self.n_actions], outputs[:, self.n_actions :]

    def to_onnx(self, hidden: Tensor) -> list[Tensor]:
        outputs = self.head.to_onnx(self.tower.to_onnx(hidden) if self.tower else hidden)
        return outputs.split([self.n_actions, len(self.head.bias) - self.n_actions])


class Dynamics(eqx.Module):
    """From a hidden state and an action to the next state, who moves there, and the rewards."""

    # A plain matrix: a move may change the whole point of view, which a residual would resist.
    entry: Float[AnyArray, "hidden hidden"]
    actions: Float[AnyArray, "actions hidden"]
    tower: Residual
    head: Linear  # how many seats further on the next mover sits, then the rewards
    n_players: int = eqx.field(static=True)

    def __call__(
        self, hidden: Hidden, one_hot_actions: Float[Array, "batch actions"]
    ) -> tuple[Hidden, Float[Array, "batch players"], Float[Array, "batch outputs"]]:
        after = self.tower(hidden @ self.entry + one_hot_actions @ self.actions)
        turns, rewards = jnp.split(self.head(after), [self.n_players], axis=1)
        return _scaled(after), turns, rewards

    def to_onnx(self, hidden: Tensor, actions: Tensor) -> list[Tensor]:
        moved = hidden.apply("Gemm", self.entry, hidden.graph.node("Gather", self.actions, actions))
        after = self.tower.to_onnx(moved)
        widths = [self.n_players, len(self.head.bias) - self.n_players]
        return [_scaled_onnx(after, self.actions.shape[1]), *self.head.to_onnx(after).split(widths)]


class OutcomeEncoder(eqx.Module):
    """From the features before and after a move to the logits of what chance did. It is used in training."""

    entry: Linear
    head: Linear

    def __call__(self, before: Features, after: Features) -> Float[Array, "batch outcomes"]:
        return self.head(jnp.tanh(self.entry(jnp.concatenate([after, after - before], axis=1))))


class Planner(eqx.Module):
    """The networks that a search consults. AlphaZero has the real rules in place of `dynamics`.

    With chance, AlphaZero gives a second set of values, for a chance node that has these features. MuZero
    has an `encoder` of outcomes, which follow the actions in its logits and its dynamics.
    """

    representation: Representation
    prediction: Prediction
    dynamics: Dynamics | None
    encoder: OutcomeEncoder | None
    support: Support = eqx.field(static=True)
    n_players: int = eqx.field(static=True)
    has_chance: bool = eqx.field(static=True)

    @property
    def n_outcomes(self) -> int:
        return len(self.encoder.head.bias) if self.encoder else 0

    @property
    def n_actions(self) -> int:
        return self.prediction.n_actions - self.n_outcomes

    @property
    def n_values(self) -> int:
        return self.n_players * (2 if self.has_chance and not self.dynamics else 1)

    @classmethod
    def create(
        cls,
        sizes: tuple[int, int, int],
        support: Support,
        settings: NetworkSettings,
        rng: np.random.Generator,
        *,
        learns_rules: bool,
        has_chance: bool = False,
    ) -> "Planner":
        """`sizes` are the numbers of features, actions and players."""
        (n_features, n_actions, n_players), width = sizes, settings.encoder_size

        def tower(depth: int) -> Residual:
            return Residual.create(width, depth, settings.activation, rng)

        def head(choices: int, sets_of_values: int = 1) -> Linear:
            return Linear.normal(width, choices + sets_of_values * n_players * support.size, 0.01, rng)

        entry = Linear.normal(n_features, width, 2**0.5, rng)
        if not learns_rules:
            trunk = Representation(entry, tower(settings.num_layers))
            prediction = Prediction(None, head(n_actions, 1 + has_chance), n_actions)
            return cls(trunk, prediction, None, None, support, n_players, has_chance)
        # Without a bias, scaling the state would erase the size of the features.
        entry = Linear(entry.weight, rng.standard_normal(width, np.float32) / 2)
        # The depth goes to the prediction network: a state close to the observation is easier to advance.
        actions = rng.standard_normal((n_actions, width), np.float32) / 2
        move = Linear.normal(width, width, 1.0, rng).weight
        dynamics = Dynamics(
            move, actions, tower(max(1, settings.num_layers // 2)), head(n_players), n_players
        )
        prediction = Prediction(tower(settings.num_layers), head(n_actions), n_actions)
        planner = cls(Representation(entry, tower(0)), prediction, dynamics, None, support, n_players, False)
        return planner.with_outcomes(rng) if has_chance else planner

    def with_outcomes(self, rng: np.random.Generator) -> "Planner":
        """The Stochastic MuZero that starts from these weights. Its outcomes are about equally likely."""
        assert self.dynamics and not self.has_chance
        (n_features, width), at = self.representation.entry.weight.shape, self.n_actions
        old, new = self.prediction.head, Linear.normal(width, LEARNED_OUTCOMES, 0.01, rng)
        head = Linear(
            np.hstack([old.weight[:, :at], new.weight, old.weight[:, at:]]),
            np.hstack([old.bias[:at], new.bias, old.bias[at:]]),
        )
        outcomes = rng.standard_normal((LEARNED_OUTCOMES, width), np.float32) / 2
        entry = Linear.normal(2 * n_features, width, 2.0, rng)
        return replace(
            self,
            prediction=Prediction(self.prediction.tower, head, at + LEARNED_OUTCOMES),
            dynamics=replace(self.dynamics, actions=np.vstack([self.dynamics.actions, outcomes])),
            encoder=OutcomeEncoder(entry, Linear.normal(width, LEARNED_OUTCOMES, 2.0, rng)),
            has_chance=True,
        )

    def represent(self, features: Features) -> Hidden:
        hidden = self.representation(features)
        return _scaled(hidden) if self.dynamics else hidden

    def represent_onnx(self, features: Tensor) -> Tensor:
        hidden = self.representation.to_onnx(features)
        return _scaled_onnx(hidden, len(self.representation.entry.bias)) if self.dynamics else hidden
