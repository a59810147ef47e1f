"""What can guide a learner beside the environment's reward: further rewards, and demonstrations."""

from pydantic import Field

from brainyard.core.errors import SettingsError
from brainyard.core.settings import Settings, nested
from brainyard.engines.unity.float_order import Order
from brainyard.learners.imitation.settings import CloningSettings
from brainyard.learners.settings import LearnerSettings
from brainyard.nets.settings import NetworkSettings


class SignalSettings(Settings):
    strength: float = 0.005
    gamma: float = Field(default=0.99, ge=0, le=1)
    learning_rate: float = Field(default=1e-3, ge=0)
    network_settings: NetworkSettings = Field(default_factory=NetworkSettings)

    @classmethod
    def _tidy(cls, key: str, value: object) -> object:
        if key != "network_settings":
            return super()._tidy(key, value)
        if (network := nested(NetworkSettings, value, key)).memory:
            raise SettingsError([((key, "memory"), "a reward signal judges single steps. Leave it out.")])
        return network.completed()


class NoveltySettings(SignalSettings):
    standardize: bool = True


class GAILSettings(SignalSettings):
    demo_path: str
    float_images: Order | None = None
    strength: float = 1.0
    use_actions: bool = True
    use_vail: bool = False


class RewardSettings(LearnerSettings):
    can_remember = True

    gamma: float = Field(default=0.99, ge=0, le=1)
    reward_strength: float = 1.0
    explore_until_paid: bool = True
    curiosity: NoveltySettings | None = None
    rnd: NoveltySettings | None = None
    gail: GAILSettings | None = None

    @property
    def searches_for_rewards(self) -> bool:
        """A reward signal guides the agent by itself."""
        return self.explore_until_paid and not (self.curiosity or self.rnd or self.gail)


class RewardAndCloningSettings(RewardSettings):
    behavioral_cloning: CloningSettings | None = None

    @property
    def searches_for_rewards(self) -> bool:
        return super().searches_for_rewards and not self.behavioral_cloning
