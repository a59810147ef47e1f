"""The shape of a network."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError, field_validator, model_validator

from brainyard.core.errors import JsonObject, SettingsError
from brainyard.core.settings import Settings
from brainyard.core.specs import ObservationSpec

Activation = Literal["tanh", "relu", "swish"]
ImageEncoding = Literal["simple", "nature_cnn", "resnet", "match3", "fully_connected"]
# Below this, the strides of `simple` leave nothing of an image.
_MIN_CAMERA_SIDE = 20
# Attention costs several times as much as plain layers, which can learn the few orders of a shorter list.
_MIN_ENTITIES_FOR_ATTENTION = 5
_MAX_UNITS, _MAX_LAYERS = 8192, 32
# What a network that was stored without these keys had.
PLAIN_NETWORK = {"layer_norm": False, "downscale": 1, "normalize_images": False}

Units = Annotated[int, Field(ge=1, le=_MAX_UNITS)]


def is_camera(observation: ObservationSpec) -> bool:
    """Whether it is an image that is large enough for convolutions."""
    return observation.is_image and min(observation.shape[1:]) >= _MIN_CAMERA_SIDE


class MemorySettings(Settings):
    sequence_length: int = Field(default=64, ge=1, le=10_000)
    memory_size: int = Field(default=128, ge=2, le=8192, multiple_of=2)


class NetworkSettings(Settings):
    known_as = {"net_arch": "hidden_units", "activation_fn": "activation"}  # noqa: RUF012

    hidden_units: Units | Annotated[tuple[Units, ...], Field(min_length=1, max_length=_MAX_LAYERS)] = 64
    num_layers: int = Field(default=2, ge=1, le=_MAX_LAYERS)
    normalize: bool = True
    normalize_images: bool = False
    layer_norm: bool = False
    # "ml-agents" takes that trainer's activation, initial weights, normaliser and action scale.
    style: Literal["standard", "ml-agents"] = "standard"
    activation: Activation = "tanh"
    vis_encode_type: Literal["auto", "flatten", ImageEncoding] = "auto"
    downscale: Literal[1, 2, 4] = 1
    entity_encode_type: Literal["auto", "attention", "flatten"] = "auto"
    goal_conditioning_type: Literal["hyper", "none"] = "hyper"
    memory: MemorySettings | None = None
    # A user's own, as file.py:Class, by the observation's name or number.
    encoders: Mapping[str, str] = Field(default_factory=dict)

    @field_validator("hidden_units", mode="wrap")
    @classmethod
    def _sizes(cls, value: Any, validate: Callable[[Any], Any]) -> Any:
        """One message in place of one for each form."""
        with suppress(ValidationError):
            if not (isinstance(value, list | tuple) and any(isinstance(each, bool) for each in value)):
                return validate(value)
        raise ValueError(f"should be a whole number from 1 to {_MAX_UNITS}, or a list of up to {_MAX_LAYERS}")

    @model_validator(mode="after")
    def _count_layers(self) -> "NetworkSettings":
        if isinstance(sizes := self.hidden_units, tuple):
            if "num_layers" in self.model_fields_set and self.num_layers != len(sizes):
                problem = f"hidden_units lists {len(sizes)} layers, not {self.num_layers}. Leave this out."
                raise SettingsError([(("num_layers",), problem)])
            self.__dict__["num_layers"] = len(sizes)
        return self

    @property
    def layer_sizes(self) -> tuple[int, ...]:
        units = self.hidden_units
        return units if isinstance(units, tuple) else (units,) * self.num_layers

    @property
    def encoder_size(self) -> int:
        """The width of what an encoder gives to the first layer."""
        return self.layer_sizes[0]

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


def stored_network(values: JsonObject) -> JsonObject:
    """The network's settings from a checkpoint's or a model's `values`, of whichever version."""
    return {**PLAIN_NETWORK, **values["network"]}
