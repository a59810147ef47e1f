"""The settings of the trainer, and of a whole run."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, field_validator

from brainyard.core.errors import did_you_mean
from brainyard.core.files import write_atomically
from brainyard.core.settings import Settings
from brainyard.learners.registry import ALGORITHMS
from brainyard.nets.settings import NetworkSettings
from brainyard.training.config_files import Layer, dump_yaml, read_layer
from brainyard.training.matches import baseline_name

DEFAULT_MAX_STEPS = 1_000_000
LIMITS = ("max_steps", "max_opts", "max_time")


class TrainerConfig(Settings):
    known_as = {  # noqa: RUF012
        "eval_freq": "eval_interval",
        "n_envs": "num_envs",
        "n_eval_episodes": "n_episodes_per_eval",
        "n_timesteps": "max_steps",
        "total_timesteps": "max_steps",
        "trainer_type": "algo",
    }

    seed: int = Field(default=0, ge=0, lt=2**63)
    max_steps: int | None = Field(default=None, ge=1)
    max_opts: int | None = Field(default=None, ge=1)
    max_time: float | None = Field(default=None, gt=0)
    eval_interval: int = Field(default=10, ge=0)
    n_episodes_per_eval: int = Field(default=10, ge=1, le=100_000)
    eval_max_steps: int = Field(default=10_000, ge=1)
    eval_threshold: float | None = None
    confirm_threshold: bool = False
    best_rule: Literal["duel", "mean"] = "duel"
    baselines: tuple[str, ...] | None = Field(default=None, min_length=1, max_length=16)
    reward_window: int = Field(default=50, ge=1, le=100_000)
    model_dir: str | None = None
    checkpoint_interval: int = Field(default=100_000, ge=1)
    keep_checkpoints: int = Field(default=5, ge=1)

    @field_validator("model_dir", "initialize_from", mode="before", check_fields=False)
    @classmethod
    def _path_as_text(cls, value: Any) -> Any:
        return str(value) if isinstance(value, os.PathLike | int) else value

    @field_validator("baselines", mode="before")
    @classmethod
    def _known_baselines(cls, value: Any) -> Any:
        if not isinstance(value, str | list | tuple):
            return value
        names = [baseline_name(str(each)) for each in (value.split(",") if isinstance(value, str) else value)]
        if not all(names):
            raise ValueError("should each be random or uct:N")
        return tuple(dict.fromkeys(names))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        return read_layer(Path(path)).build(cls)

    def save(self, path: str | os.PathLike[str]) -> None:
        write_atomically(Path(path), dump_yaml(self.model_dump()))

    def with_default_limits(self, reward_threshold: float | None) -> Self:
        """With no limit given: the default budget, and the environment's own threshold, to be confirmed."""
        if any(getattr(self, limit) is not None for limit in LIMITS):
            return self
        if self.eval_threshold is not None or reward_threshold is None:
            return self.replace(max_steps=DEFAULT_MAX_STEPS)
        return self.replace(
            max_steps=DEFAULT_MAX_STEPS, eval_threshold=reward_threshold, confirm_threshold=True
        )


class LearnerConfig(Settings):
    """How a behaviour learns. The two sections are checked against the algorithm's own settings."""

    algo: str = "ppo"
    hyperparameters: Mapping[str, Any] = Field(default_factory=dict)
    network_settings: Mapping[str, Any] = Field(default_factory=dict)

    @field_validator("algo")
    @classmethod
    def _known_algorithm(cls, algo: str) -> str:
        if algo.lower() not in ALGORITHMS:
            raise ValueError(f"should be one of: {', '.join(ALGORITHMS)}")
        return algo.lower()

    @classmethod
    def choices_for(cls, key: str) -> list[str]:
        return list(ALGORITHMS) if key == "algo" else super().choices_for(key)

    @classmethod
    def hint_for(cls, key: str) -> str:
        sections: list[tuple[str, type[Settings]]] = [("network_settings", NetworkSettings)]
        sections += [("hyperparameters", algorithm.settings) for algorithm in ALGORITHMS.values()]
        for section, settings in sections:
            if (name := settings.known_as.get(key, key)) in settings.model_fields:
                return f" Did you mean '{section}.{name}'?"
        return super().hint_for(key)


class RunConfig(LearnerConfig, TrainerConfig):
    """All of configuration.yaml. `behaviors` overrides the learner's settings by behaviour name."""

    target: str | None = None
    env_args: Mapping[str, Any] = Field(default_factory=dict)
    environment_parameters: Mapping[str, float] = Field(default_factory=dict)
    num_envs: int | None = Field(default=None, ge=1, le=65_536)
    opening_moves: int | None = Field(default=None, ge=0, le=10_000)
    initialize_from: str | None = None
    behaviors: Mapping[str, Mapping[str, Any]] = Field(default_factory=dict)


def learner_layer(layer: Layer, behavior: str | None) -> Layer:
    """The run's learner settings, with one behaviour's own on top."""
    shared = layer.only(LearnerConfig.model_fields)
    return shared if behavior is None else shared.under(layer.section("behaviors", behavior))


def check_behavior_names(layer: Layer, known: list[str]) -> None:
    for name in layer.values.get("behaviors", {}):
        if name not in known:
            hint = did_you_mean(name, known) or f" It has {', '.join(known)}."
            raise layer.error([(("behaviors", name), f"the environment has no such behaviour.{hint}")])
