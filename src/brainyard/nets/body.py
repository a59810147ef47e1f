"""From an agent's observations to the hidden vector that heads read."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from brainyard.core.errors import InputError
from brainyard.core.specs import ObservationSpec
from brainyard.nets.attention import HEADS, EntityAttention
from brainyard.nets.encoders import Encoder, create_encoder
from brainyard.nets.graph import Tensor, join
from brainyard.nets.layers import ACTIVATIONS, Linear, activated, layer_norm, layer_norm_to_onnx
from brainyard.nets.lstm import LSTM, RecurrentState
from brainyard.nets.normalizer import Features
from brainyard.nets.settings import Activation, NetworkSettings
from brainyard.nets.weights import AnyArray

_HYPER_WIDTH = 16
Extra = Float[AnyArray, "batch extra"]


def attention_width(settings: NetworkSettings) -> int:
    """The hidden size, at most 128, rounded up to whole heads."""
    return HEADS * -(-min(settings.encoder_size, 128) // HEADS)


class HyperLayer(eqx.Module):
    """A linear layer whose weights are a mix, chosen by the goal (arXiv:1609.09106)."""

    reader: Linear
    choices: Linear

    @classmethod
    def create(cls, inputs: int, outputs: int, goal: int, rng: np.random.Generator) -> "HyperLayer":
        choices = Linear.normal(inputs, _HYPER_WIDTH * outputs, _HYPER_WIDTH**-0.5, rng)
        weight = Linear.normal(goal, _HYPER_WIDTH, 1.0, rng).weight
        bias = 0.1 * rng.standard_normal(_HYPER_WIDTH)  # or a goal of zeros would give no weights
        return cls(Linear(weight, bias.astype(np.float32)), choices)

    def __call__(
        self, x: Float[AnyArray, "batch inputs"], goal: Float[Array, "batch goal"]
    ) -> Float[Array, "batch outputs"]:
        mix = layer_norm(jax.nn.silu(self.reader(goal)))
        return jnp.sum(self.choices(x).reshape(len(x), _HYPER_WIDTH, -1) * mix[..., None], axis=1)

    def to_onnx(self, x: Tensor, goal: Tensor) -> Tensor:
        mix = layer_norm_to_onnx(activated(self.reader.to_onnx(goal), "swish"))
        options = self.choices.to_onnx(x).reshape(-1, _HYPER_WIDTH, len(self.choices.bias) // _HYPER_WIDTH)
        return (options * mix.reshape(-1, _HYPER_WIDTH, 1)).sum(1, keepdims=0)


class Body(eqx.Module):
    """Encoders, then linear layers with the activation, then memory. Parts that are not needed are None.

    It takes all observations flattened and joined. `extra` is further input, such as a critic's action.
    """

    encoders: tuple[Encoder | None, ...]
    attention: EntityAttention | None
    layers: tuple[Linear, ...]
    hyper: HyperLayer | None  # in place of the last layer
    memory: LSTM | None
    shapes: tuple[tuple[int, ...], ...] = eqx.field(static=True)
    entity_lists: tuple[int, ...] = eqx.field(static=True)
    goals: tuple[int, ...] = eqx.field(static=True)
    activation: Activation = eqx.field(static=True)
    has_layer_norm: bool = eqx.field(static=True)
    size: int = eqx.field(static=True)

    @classmethod
    def create(
        cls,
        specs: Sequence[ObservationSpec],
        settings: NetworkSettings,
        rng: np.random.Generator,
        extra: int = 0,
    ) -> "Body":
        names = [each.name or str(index) for index, each in enumerate(specs)]
        for name in settings.encoders.keys() - {*names, *map(str, range(len(specs)))}:
            raise InputError(f"network_settings.encoders: there is no observation {name!r}, only {names}.")
        kinds = [settings.encoding_of(*each) for each in enumerate(specs)]
        encoders = tuple(
            None if kind in ("flatten", "attention") else create_encoder(kind, spec, settings, rng)
            for kind, spec in zip(kinds, specs, strict=True)
        )
        lists = tuple(index for index, kind in enumerate(kinds) if kind == "attention")
        sizes = {i: (encoder or specs[i]).size for i, encoder in enumerate(encoders) if i not in lists}
        inputs, attention = sum(sizes.values()), None
        if lists:
            width = attention_width(settings)
            attention = EntityAttention.create([specs[i].shape for i in lists], inputs, width, rng)
            inputs += width
        goals = tuple(i for i in sizes if specs[i].is_goal and settings.goal_conditioning_type == "hyper")
        shapes, hidden = list(pairwise([inputs + extra, *settings.layer_sizes])), settings.layer_sizes[-1]
        hyper = HyperLayer.create(*shapes.pop(), sum(sizes[i] for i in goals), rng) if goals else None
        draw, gain = (Linear.normal, 1.0) if settings.style == "ml-agents" else (Linear.orthogonal, 2**0.5)
        layers = tuple(draw(*shape, gain, rng) for shape in shapes)
        memory = LSTM.create(hidden, settings.memory, rng) if settings.memory else None
        layout = (tuple(each.shape for each in specs), lists, goals, settings.activation, settings.layer_norm)
        return cls(encoders, attention, layers, hyper, memory, *layout, memory.width if memory else hidden)

    def layers_on_top(self, settings: NetworkSettings, rng: np.random.Generator, extra: int = 0) -> "Body":
        """A new body of plain layers that reads this body's output."""
        plain = settings.replace(memory=None, encoders={})
        return Body.create([ObservationSpec((self.size,))], plain, rng, extra)

    @property
    def is_costly(self) -> bool:
        """Whether it has more than linear layers."""
        return any((*self.encoders, self.attention, self.hyper, self.memory))

    @property
    def memory_size(self) -> int:
        return 2 * self.size if self.memory else 0

    def __call__(
        self, features: Features, state: RecurrentState | None = None, extra: Extra | None = None
    ) -> Float[Array, "batch {self.size}"]:
        return self.hidden_and_cell(features, state, extra)[:, : self.size]

    def hidden_and_cell(
        self, features: Features, state: RecurrentState | None, extra: Extra | None = None
    ) -> Float[Array, "batch state"]:
        """The hidden vector, followed by the LSTM's cell if there is one. Together they are the new state."""
        x, activate = jnp.asarray(features), ACTIVATIONS[self.activation]
        if any(self.encoders) or self.attention or self.hyper:
            ends = list(accumulate(int(np.prod(shape)) for shape in self.shapes))
            flat = dict(enumerate(jnp.split(features, ends[:-1], axis=1)))
            lists = [flat.pop(index).reshape(-1, *self.shapes[index]) for index in self.entity_lists]
            for index, encoder in enumerate(self.encoders):
                if encoder:
                    flat[index] = encoder(flat[index].reshape(-1, *self.shapes[index]))
            x = jnp.concatenate([features[:, :0], *flat.values()], axis=1)
            if self.attention:
                x = jnp.concatenate([x, self.attention(lists, x)], axis=1)
        if extra is not None:
            x = jnp.concatenate([x, extra], axis=1)
        for layer in self.layers:
            x = activate(layer_norm(layer(x)) if self.has_layer_norm else layer(x))
        if self.hyper:
            x = activate(self.hyper(x, jnp.concatenate([flat[index] for index in self.goals], axis=1)))
        if self.memory:
            assert state
            x = self.memory(x, state)
        return x

    def to_onnx(self, observations: Sequence[Tensor], memory: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The hidden vector, then what `hidden_and_cell` gives. Each observation has its own shape."""
        flat = {
            index: encoder.to_onnx(x.graph, x) if encoder else x.flatten(len(self.shapes[index]))
            for index, (x, encoder) in enumerate(zip(observations, self.encoders, strict=True))
            if index not in self.entity_lists
        }
        parts = [join(list(flat.values()))] if flat else []
        if self.attention:
            lists = [observations[index] for index in self.entity_lists]
            parts.append(self.attention.to_onnx(lists, parts[0] if parts else None))
        x = join(parts)
        for layer in self.layers:
            x = layer.to_onnx(x)
            x = activated(layer_norm_to_onnx(x) if self.has_layer_norm else x, self.activation)
        if self.hyper:
            x = activated(self.hyper.to_onnx(x, join([flat[index] for index in self.goals])), self.activation)
        if not (self.memory and memory):
            return x, x
        memory = self.memory.to_onnx(x, memory)
        return x.graph.columns(memory, 0, self.size), memory
