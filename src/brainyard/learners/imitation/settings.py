"""The hyperparameters of behavioural cloning: beside another learner, and on its own."""

from pydantic import Field

from brainyard.core.errors import SettingsError
from brainyard.core.settings import Settings
from brainyard.engines.unity.float_order import Order
from brainyard.learners.settings import LearnerSettings, Schedule, Situation
from brainyard.nets.settings import NetworkSettings


class CloningSettings(Settings):
    demo_path: str
    float_images: Order | None = None
    strength: float = Field(default=1.0, ge=0)
    steps: int = Field(default=0, ge=0)
    samples_per_update: int = Field(default=0, ge=0)
    num_epoch: int | None = Field(default=None, ge=1, le=1000)
    batch_size: int | None = Field(default=None, ge=1, le=2**20)


class BCSettings(LearnerSettings):
    run_defaults = {"max_opts": 100}  # noqa: RUF012
    can_remember = True

    demo_path: str | None = None
    float_images: Order | None = None
    validation_share: float = Field(default=0.15, gt=0, lt=0.9)
    batch_size: int = Field(default=128, ge=1, le=2**20)
    num_epoch: int = Field(default=3, ge=1, le=1000)
    learning_rate: float = Field(default=3e-3, ge=0)
    learning_rate_schedule: Schedule = "linear"

    def fitted(self, situation: Situation) -> "BCSettings":
        if not self.demo_path:
            raise SettingsError(
                [(("demo_path",), "cloning needs demonstrations. Name a file or folder with --demos.")]
            )
        return self

    def fitted_network(self, network: NetworkSettings, situation: Situation) -> NetworkSettings:
        return network.with_defaults(hidden_units=128).completed()
