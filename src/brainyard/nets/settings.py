"""The shape of a network."""

from collections.abc import Mapping
from typing import Literal

from pydantic import Field

from brainyard.core.settings import Settings
from brainyard.core.specs import ObservationSpec

Activation = Literal["tanh", "relu", "swish"]
ImageEncoding = Literal["simple", "nature_cnn", "resnet", "match3", "fully_connected"]
# Below this, the strides of `simple` leave nothing of an image.
_MIN_CAMERA_SIDE = 20
# Attention costs several times as much as plain layers, which can learn the few orders of a shorter list.
_MIN_ENTITIES_FOR_ATTENTION = 5


def is_camera(observation: ObservationSpec) -> bool:
    """Whether it is an image that is large enough for convolutions."""
    return observation.is_image and min(observation.shape[1:]) >= _MIN_CAMERA_SIDE


class MemorySettings(Settings):
    sequence_length: int = Field(default=64, ge=1, le=10_000)
    memory_size: int = Field(default=128, ge=2, le=8192, multiple_of=2)


class NetworkSettings(Settings):
    known_as = {"net_arch": "hidden_units", "activation_fn": "activation"}  # noqa: RUF012

    hidden_units: int = Field(default=64, ge=1, le=8192)
    num_layers: int = Field(default=2, ge=1, le=32)
    normalize: bool = True
    # "ml-agents" takes that trainer's activation, initial weights, normaliser and action scale.
    style: Literal["standard", "ml-agents"] = "standard"
    activation: Activation = "tanh"
    vis_encode_type: Literal["auto", "flatten", ImageEncoding] = "auto"
    entity_encode_type: Literal["auto", "attention", "flatten"] = "auto"
    goal_conditioning_type: Literal["hyper", "none"] = "hyper"
    memory: MemorySettings | None = None
    # A user's own, as file.py:Class, by the observation's name or number.
    encoders: Mapping[str, str] = Field(default_factory=dict)

    def completed(self) -> "NetworkSettings":
        return self.with_defaults(activation="swish" if self.style == "ml-agents" else "tanh")

    def encoding_of(self, index: int, observation: ObservationSpec) -> str:
        """`flatten`, `attention`, an `ImageEncoding`, or a user's class."""
        if own := self.encoders.get(observation.name) or self.encoders.get(str(index)):
            return own
        if observation.is_entity_list:
            if self.entity_encode_type != "auto":
                return self.entity_encode_type
            return "attention" if observation.shape[0] >= _MIN_ENTITIES_FOR_ATTENTION else "flatten"
        if not observation.is_image:
            return "flatten"
        if self.vis_encode_type == "auto":
            return "simple" if is_camera(observation) else "flatten"
        return self.vis_encode_type
