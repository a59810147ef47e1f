"""The shape of a network."""

from typing import Literal, Self

from pydantic import Field

from brainyard.core.settings import Settings

Activation = Literal["tanh", "relu", "swish"]


class NetworkSettings(Settings):
    known_as = {"net_arch": "hidden_units", "activation_fn": "activation"}  # noqa: RUF012

    hidden_units: int = Field(default=64, ge=1, le=8192)
    num_layers: int = Field(default=2, ge=1, le=32)
    normalize: bool = True
    # "ml-agents" takes that trainer's activation, initial weights, normaliser and action scale.
    style: Literal["standard", "ml-agents"] = "standard"
    activation: Activation = "tanh"
    goal_conditioning_type: Literal["hyper", "none"] = "none"

    def completed(self) -> Self:
        return self.with_defaults(activation="swish" if self.style == "ml-agents" else "tanh")
