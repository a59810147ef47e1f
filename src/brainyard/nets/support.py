"""How a network states a value or a reward: as a number, or as a distribution over evenly spaced bins."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from brainyard.nets.graph import Graph
from brainyard.nets.weights import AnyArray

_EPSILON = 0.001


def _squashed(x: Float[AnyArray, "*shape"]) -> Float[AnyArray, "*shape"]:
    """The invertible transform of arXiv:1805.11593, under which large and small returns weigh alike."""
    xp = np if isinstance(x, np.ndarray) else jnp
    squashed: AnyArray = xp.sign(x) * (xp.sqrt(xp.abs(x) + 1) - 1) + _EPSILON * x
    return squashed


@dataclass(frozen=True)
class Support:
    """`size` bins from `-bound` to `bound`, or a plain number if `size` is 1. Wide ranges are squashed."""

    size: int
    bound: float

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
        targets = _squashed(targets) if self.is_squashed else targets
        if self.size == 1:
            return jnp.mean((outputs - targets) ** 2, axis=1)
        bins = self.bins
        distances = jnp.abs(jnp.clip(targets, bins[0], bins[-1])[..., None] - bins) / (bins[1] - bins[0])
        log_probs = jax.nn.log_softmax(outputs.reshape(*targets.shape, self.size))
        return -jnp.mean(jnp.sum(jnp.maximum(0, 1 - distances) * log_probs, axis=2), axis=1)

    def to_onnx(self, graph: Graph, outputs: str, players: int) -> str:
        """From a network's outputs to one number per player, in units of reward."""
        y = outputs
        if self.size > 1:
            by_player = graph.reshape(outputs, -1, self.size)
            y = graph.node("MatMul", graph.node("Softmax", by_player, axis=1), self.bins[:, None])
            y = graph.reshape(y, -1, players)
        if not self.is_squashed:
            return graph.node("Clip", y, min=-self.bound, max=self.bound)
        # The quadratic's root, written so that float32 loses no digits in a difference.
        one = graph.constant([1])
        shifted = graph.node("Add", graph.node("Abs", y), 1 + _EPSILON)
        inside = graph.node("Add", graph.node("Mul", shifted, 4 * _EPSILON), one)
        below = graph.node("Add", graph.node("Sqrt", inside), one)
        root = graph.node("Div", graph.node("Add", shifted, shifted), below)
        return graph.node("Mul", graph.node("Sign", y), graph.node("Sub", graph.node("Mul", root, root), one))
