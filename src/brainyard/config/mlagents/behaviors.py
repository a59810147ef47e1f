"""One entry of `behaviors`, with the keys and defaults of ML-Agents 1.1.0."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field, SerializeAsAny, ValidationInfo, field_validator, model_validator

from brainyard.core.errors import SettingsError, did_you_mean
from brainyard.core.settings import Settings, build_each, nested
from brainyard.learners.settings import Schedule


class Memory(Settings):
    sequence_length: int = Field(default=64, ge=1)
    memory_size: int = Field(default=128, ge=2, multiple_of=2)


class Network(Settings):
    normalize: bool = False
    hidden_units: int = 128
    num_layers: int = 2
    vis_encode_type: Literal["simple", "nature_cnn", "resnet", "match3", "fully_connected"] = "simple"
    memory: Memory | None = None
    goal_conditioning_type: Literal["hyper", "none"] = "hyper"
    deterministic: bool = False


class Hyperparameters(Settings):
    batch_size: int = 1024
    buffer_size: int = 10240
    learning_rate: float = 3e-4
    learning_rate_schedule: Schedule = "constant"


class POCA(Hyperparameters):
    num_epoch: int = 3
    beta: float = 5e-3
    epsilon: float = 0.2
    lambd: float = 0.95
    learning_rate_schedule: Schedule = "linear"
    beta_schedule: Schedule = "linear"
    epsilon_schedule: Schedule = "linear"

    @model_validator(mode="after")
    def _follow_the_learning_rate(self) -> Self:
        for key in {"beta_schedule", "epsilon_schedule"} - self.model_fields_set:
            self.__dict__[key] = self.learning_rate_schedule
        return self


class PPO(POCA):
    shared_critic: bool = False


class SAC(Hyperparameters):
    batch_size: int = 128
    buffer_size: int = 50000
    buffer_init_steps: int = 0
    steps_per_update: float = 1
    save_replay_buffer: bool = False
    tau: float = 0.005
    init_entcoef: float = 1.0
    reward_signal_steps_per_update: float | None = None

    @model_validator(mode="after")
    def _follow_the_policy(self) -> Self:
        if self.reward_signal_steps_per_update is None:
            self.__dict__["reward_signal_steps_per_update"] = self.steps_per_update
        return self


class Signal(Settings):
    gamma: float = 0.99
    strength: float = 1.0
    network_settings: Network = Field(default_factory=Network)


class Curiosity(Signal):
    learning_rate: float = 3e-4
    encoding_size: int | None = None

    @model_validator(mode="after")
    def _read_the_old_size(self) -> Self:
        if self.encoding_size and "network_settings" not in self.model_fields_set:
            self.__dict__["network_settings"] = Network(hidden_units=self.encoding_size)
        return self


class RND(Curiosity):
    learning_rate: float = 1e-4


class GAIL(Curiosity):
    use_actions: bool = False
    use_vail: bool = False
    demo_path: str


class Cloning(Settings):
    demo_path: str
    steps: int = 0
    strength: float = 1.0
    samples_per_update: int = 0
    num_epoch: int | None = None
    batch_size: int | None = None


class SelfPlay(Settings):
    save_steps: int = 20000
    team_change: int | None = None
    swap_steps: int = 2000
    window: int = 10
    play_against_latest_model_ratio: float = 0.5
    initial_elo: float = 1200.0

    @model_validator(mode="after")
    def _follow_save_steps(self) -> Self:
        if self.team_change is None:
            self.__dict__["team_change"] = 5 * self.save_steps
        return self


TRAINERS: dict[str, type[Hyperparameters]] = {"ppo": PPO, "sac": SAC, "poca": POCA}
_SIGNALS: dict[str, type[Signal]] = {"extrinsic": Signal, "curiosity": Curiosity, "rnd": RND, "gail": GAIL}


def _signal(name: str, values: object) -> Signal:
    if name not in _SIGNALS:
        hint = did_you_mean(name, _SIGNALS) or f" There are {', '.join(_SIGNALS)}."
        raise SettingsError([((name,), f"unknown reward signal.{hint}")])
    return nested(_SIGNALS[name], values, name)


class Behavior(Settings):
    trainer_type: Literal["ppo", "sac", "poca"] = "ppo"
    hyperparameters: SerializeAsAny[Any] = Field(default=None, validate_default=True)
    checkpoint_interval: int = 500000
    network_settings: Network = Field(default_factory=Network)
    reward_signals: Mapping[str, Any] = Field(default_factory=lambda: {"extrinsic": Signal()})
    init_path: str | None = None
    keep_checkpoints: int = 5  # below 1, all are kept
    even_checkpoints: bool = False
    max_steps: int = 500000
    time_horizon: int = 64
    summary_freq: int = 50000
    threaded: bool = False
    self_play: SelfPlay | None = None
    behavioral_cloning: Cloning | None = None

    @classmethod
    def hint_for(cls, key: str) -> str:
        """Says where a key belongs now. Before release 3, every key lay at this level."""
        sections = {"hyperparameters": (PPO, SAC), "network_settings": (Network,)}
        for section, groups in sections.items():
            if any(key in group.model_fields for group in groups):
                return f" Put it under '{section}'."
        return super().hint_for(key)

    @field_validator("hyperparameters")
    @classmethod
    def _suit_the_trainer(cls, values: object, others: ValidationInfo) -> object:
        trainer = others.data.get("trainer_type")  # absent if it is wrong itself
        return nested(TRAINERS[trainer], values) if trainer else values

    @field_validator("reward_signals")
    @classmethod
    def _known_signals(cls, signals: Mapping[str, object]) -> dict[str, Signal]:
        return build_each(_signal, signals)

    @model_validator(mode="after")
    def _space_checkpoints(self) -> Self:
        if self.even_checkpoints:
            self.__dict__["checkpoint_interval"] = self.max_steps // max(1, self.keep_checkpoints)
        return self
