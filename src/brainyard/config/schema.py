"""The settings of the trainer, and of a whole run."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from brainyard.brains.teams import Role
from brainyard.config.layers import Layer, dump_yaml, read_layer
from brainyard.config.parameters import curricula, parameters_at
from brainyard.config.players import HEURISTIC, RANDOM, bot_named, built_in_player
from brainyard.core.episodes import DEFAULT_EVAL_MAX_STEPS
from brainyard.core.errors import did_you_mean
from brainyard.core.samplers import Parameter
from brainyard.core.seeds import SEED_LIMIT
from brainyard.core.settings import Settings
from brainyard.core.system.files import write_atomically
from brainyard.learners.registry import ALGORITHMS, BUILT_IN
from brainyard.nets.settings import NetworkSettings

DEFAULT_MAX_STEPS = 1_000_000
OTHER_BEHAVIORS = "*"  # in `behaviors`, stands for each one that is not named
_BOTS = "heuristic, random or the path of an .onnx model"
LIMITS = ("max_steps", "max_opts", "max_time")


class TrainerConfig(Settings):
    """When a run stops, and how often it is evaluated and saved."""

    known_as = {  # noqa: RUF012
        "env_wrapper": "wrappers",
        "eval_freq": "eval_interval",
        "n_envs": "num_envs",
        "n_eval_episodes": "n_episodes_per_eval",
        "n_timesteps": "max_steps",
        "total_timesteps": "max_steps",
        "trainer_type": "algo",
    }

    seed: int = Field(default=0, ge=0, lt=SEED_LIMIT)
    max_steps: int | None = Field(default=None, ge=1)
    max_opts: int | None = Field(default=None, ge=1)
    max_time: float | None = Field(default=None, gt=0)
    until_plateau: bool = False
    eval_interval: int = Field(default=10, ge=0)
    eval_share: float | None = Field(default=None, ge=0, le=1)
    n_episodes_per_eval: int = Field(default=10, ge=1, le=100_000)
    eval_max_steps: int = Field(default=DEFAULT_EVAL_MAX_STEPS, ge=1)
    eval_threshold: float | None = None
    confirm_threshold: bool = False
    best_rule: Literal["duel", "mean"] = "duel"
    baselines: tuple[str, ...] | None = Field(default=None, min_length=1, max_length=16)
    reward_window: int = Field(default=50, ge=1, le=100_000)
    model_dir: str | None = None
    summary_freq: int | None = Field(default=None, ge=1)
    checkpoint_interval: int = Field(default=100_000, ge=1)
    keep_checkpoints: int = Field(default=5, ge=1)
    repeatable: bool = False

    @field_validator("baselines", mode="before")
    @classmethod
    def _known_baselines(cls, value: Any) -> Any:
        if not isinstance(value, str | list | tuple):
            return value
        words = map(str, value.split(",") if isinstance(value, str) else value)
        names = [built_in_player(each) for each in words]
        if not all(names):
            raise ValueError("should each be random, heuristic or uct:N")
        return tuple(dict.fromkeys(names))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        return read_layer(Path(path)).build(cls)

    def save(self, path: str | os.PathLike[str]) -> None:
        write_atomically(Path(path), dump_yaml(self.model_dump()))

    @property
    def has_limit(self) -> bool:
        return any(getattr(self, limit) is not None for limit in LIMITS)

    def with_default_limits(self, reward_threshold: float | None) -> Self:
        """With no limit given, a run goes on until its plateau, or the environment's threshold."""
        return (
            self
            if self.has_limit
            else self.with_defaults(until_plateau=True).with_threshold(reward_threshold)
        )

    def with_threshold(self, reward_threshold: float | None) -> Self:
        """With the environment's own threshold, to be confirmed, unless another was given."""
        if self.eval_threshold is not None or reward_threshold is None:
            return self
        return self.replace(eval_threshold=reward_threshold, confirm_threshold=True)


class SelfPlaySettings(Settings):
    save_steps: int = Field(default=20_000, ge=1)
    team_change: int | None = Field(default=None, ge=1)
    swap_steps: int = Field(default=2000, ge=1)
    window: int = Field(default=10, ge=1, le=1000)
    play_against_latest_model_ratio: float = Field(default=0.5, ge=0, le=1)
    heuristic_ratio: float | None = Field(default=None, ge=0, le=1)
    learn_on_all_teams: bool = True
    initial_elo: float = 1200.0

    def fitted(self, agents: int) -> Self:
        """With defaults for this many agents, so that the opponent does not change several times a game.

        Turns are short, or a network that plays both sides would forget one while it learns the other.
        """
        scale = max(1, agents // 16)
        settings = self.with_defaults(save_steps=20_000 * scale, swap_steps=2000 * scale)
        return settings.replace(team_change=settings.team_change or 16 * max(16, agents))


class LearnerConfig(Settings):
    """How a behaviour learns. The two sections are checked against the algorithm's own settings."""

    algo: str = "ppo"
    hyperparameters: Mapping[str, Any] = Field(default_factory=dict)
    network_settings: Mapping[str, Any] = Field(default_factory=dict)
    self_play: SelfPlaySettings | None = None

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
        sections += [("hyperparameters", algorithm.settings) for algorithm in BUILT_IN.values()]
        for section, settings in sections:
            if (name := settings.known_as.get(key, key)) in settings.model_fields:
                return f" Did you mean '{section}.{name}'?"
        return super().hint_for(key)


class BehaviorLimits(Settings):
    """What a behaviour may set for itself, counted in its own steps. Left out, the run's value holds."""

    max_steps: int | None = Field(default=None, ge=1)
    summary_freq: int | None = Field(default=None, ge=1)
    checkpoint_interval: int | None = Field(default=None, ge=1)
    keep_checkpoints: int | None = Field(default=None, ge=1)


class BehaviorConfig(LearnerConfig, BehaviorLimits):
    """One entry of `behaviors`. `algo` may name a bot, and `teams` one for some of its teams."""

    initialize_from: str | None = None
    teams: Mapping[int, str] = Field(default_factory=dict)

    @field_validator("algo")
    @classmethod
    def _known_algorithm(cls, algo: str) -> str:
        if bot := bot_named(algo):
            return bot
        if algo.lower() not in ALGORITHMS:
            raise ValueError(f"should be one of: {', '.join(ALGORITHMS)}; or {_BOTS}")
        return algo.lower()

    @field_validator("teams", mode="before")
    @classmethod
    def _known_bots(cls, teams: Any) -> Any:
        if not isinstance(teams, Mapping):
            return teams
        names = {
            team: each.get("algo") if isinstance(each, Mapping) else each for team, each in teams.items()
        }
        if not all(map(bot_named, names.values())):
            raise ValueError(f"should give each team's number {_BOTS}")
        return {team: bot_named(name) for team, name in names.items()}

    @classmethod
    def choices_for(cls, key: str) -> list[str]:
        return [*ALGORITHMS, HEURISTIC, RANDOM] if key == "algo" else super().choices_for(key)


class RunConfig(LearnerConfig, TrainerConfig):
    """All of configuration.yaml. `behaviors` holds a `BehaviorConfig` by behaviour name."""

    target: str | None = None
    eval_target: str | None = None
    env_args: Mapping[str, Any] = Field(default_factory=dict)
    wrappers: tuple[Any, ...] | None = Field(default=None, max_length=64)
    frame_stack: int = Field(default=1, ge=1, le=64)
    environment_parameters: Mapping[str, Any] = Field(default_factory=dict)
    num_envs: int | None = Field(default=None, ge=1, le=65_536)
    opening_moves: int | None = Field(default=None, ge=0, le=10_000)
    initialize_from: str | None = None
    behaviors: Mapping[str, Mapping[str, Any]] = Field(default_factory=dict)
    only_named_behaviors: bool = False
    worker_timeout: float = Field(default=120.0, gt=0)

    @field_validator("wrappers", mode="before")
    @classmethod
    def _named_wrappers(cls, given: Any) -> Any:
        entries = [given] if isinstance(given, str | Mapping) else given
        for entry in entries if isinstance(entries, list | tuple) else ():
            arguments = list(entry.values()) if isinstance(entry, Mapping) else []
            if not (
                isinstance(entry, str) or (len(arguments) == 1 and isinstance(arguments[0], Mapping | None))
            ):
                raise ValueError("should each be a name, or a name with its arguments indented below it")
        return entries

    @model_validator(mode="after")
    def _check_parameters(self) -> Self:
        curricula(self.environment_parameters)
        return self

    def parameters(self, *, final: bool) -> dict[str, Parameter]:
        """The environment's parameters in the first lessons, or in the last."""
        lessons = dict.fromkeys(self.environment_parameters, -1 if final else 0)
        return parameters_at(curricula(self.environment_parameters), lessons, self.seed)

    @property
    def has_behavior_limit(self) -> bool:
        return any(own.get("max_steps") for own in self.behaviors.values())

    def with_default_limits(self, reward_threshold: float | None) -> Self:
        return self if self.has_behavior_limit else super().with_default_limits(reward_threshold)


def learner_layer(layer: Layer, behavior: str | None) -> Layer:
    """The run's learner settings, with one behaviour's own on top."""
    shared = layer.only(LearnerConfig.model_fields)
    if behavior is None:
        return shared
    is_named = behavior in layer.values.get("behaviors", {})
    return shared.under(layer.section("behaviors", behavior if is_named else OTHER_BEHAVIORS))


def bots_in(layer: Layer) -> tuple[dict[Role, str], list[str]]:
    """The bots that a config names, and the behaviours that it tells to learn."""
    bots: dict[Role, str] = {}
    learners = []
    for name in layer.values.get("behaviors", {}):
        own = (section := layer.section("behaviors", name)).build(BehaviorConfig)
        if bot_named(own.algo):
            bots[name, None] = own.algo
            if unused := [
                key for key, value in section.values.items() if value and key not in ("algo", "teams")
            ]:
                raise section.error([((unused[0],), f"{name} does not learn. Leave this out.")])
        elif "algo" in own.model_fields_set:
            learners.append(name)
        bots |= {(name, team): bot for team, bot in own.teams.items()}
    if any(name == OTHER_BEHAVIORS for name, _ in bots):
        raise layer.error([(("behaviors", OTHER_BEHAVIORS), "name each behaviour that a bot plays.")])
    return bots, learners


def check_behavior_names(layer: Layer, known: list[str]) -> None:
    """Refuses a misspelled name. Once every known behaviour has an entry, a further one may appear later."""
    named = layer.values.get("behaviors", {})
    for name in () if named.keys() >= set(known) else named:
        if name not in (*known, OTHER_BEHAVIORS):
            hint = did_you_mean(name, known) or f" It has {', '.join(known)}."
            raise layer.error([(("behaviors", name), f"the environment has no such behaviour.{hint}")])
