"""A whole ML-Agents config with its command line, read as `mlagents-learn` reads them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import Field

from brainyard.config.layers import KeyPath, Layer, layer_of
from brainyard.config.mlagents.behaviors import Behavior, Cloning, Memory, Network, SelfPlay
from brainyard.config.parameters import CompletionCriteria, ValueSettings, curricula
from brainyard.core.errors import InputError, did_you_mean
from brainyard.core.settings import Settings
from brainyard.core.system.log import log
from brainyard.engines.builds import Argument
from brainyard.engines.unity.settings import Connection, Engine


class EnvSettings(Connection):
    env_path: str | None = None
    env_args: tuple[Argument, ...] | None = None
    num_envs: int = Field(default=1, ge=1)
    seed: int = Field(default=-1, ge=-1, lt=2**31)


class EngineSettings(Engine):
    no_graphics: bool = False
    no_graphics_monitor: bool = False


class CheckpointSettings(Settings):
    run_id: str = "ppo"
    initialize_from: str | None = None
    load_model: bool = False
    resume: bool = False
    force: bool = False
    train_model: bool = False
    inference: bool = False
    results_dir: str = "results"


class TorchSettings(Settings):
    device: str | None = None


class Sections(Settings):
    default_settings: Mapping[str, Any] | None = None
    behaviors: Mapping[str, Mapping[str, Any]] = Field(default_factory=dict)
    env_settings: EnvSettings = Field(default_factory=EnvSettings)
    engine_settings: EngineSettings = Field(default_factory=EngineSettings)
    environment_parameters: Mapping[str, Any] = Field(default_factory=dict)
    checkpoint_settings: CheckpointSettings = Field(default_factory=CheckpointSettings)
    torch_settings: TorchSettings = Field(default_factory=TorchSettings)
    debug: bool = False

    @classmethod
    def hint_for(cls, key: str) -> str:
        return did_you_mean(key, cls.model_fields) or " If this is a behaviour, put it under 'behaviors'."


_FLAG_SECTIONS: dict[str, type[Settings]] = {
    "checkpoint_settings": CheckpointSettings,
    "env_settings": EnvSettings,
    "engine_settings": EngineSettings,
    "torch_settings": TorchSettings,
}
_FLAG_KEYS = {"env": "env_path", "torch_device": "device", "load": "load_model", "train": "train_model"}
# ML-Agents skips a key that it does not know in these sections and beside a sampler, and nowhere else.
_LENIENT_SECTIONS: dict[str, type[Settings]] = {
    "network_settings": Network,
    "memory": Memory,
    "self_play": SelfPlay,
    "behavioral_cloning": Cloning,
    "completion_criteria": CompletionCriteria,
    "torch_settings": TorchSettings,
}


@dataclass(frozen=True)
class Options:
    """A checked config with its flags. `layer` says where each value was written."""

    sections: Sections
    default: Behavior | None
    behaviors: Mapping[str, Behavior]
    layer: Layer

    def behavior(self, name: str) -> Behavior:
        return self.behaviors.get(name) or self.default or Behavior()

    def to_dict(self) -> dict[str, Any]:
        """Every value, in the form of ML-Agents' configuration.yaml."""
        by_name = curricula(self.sections.environment_parameters)
        parameters = {name: each.model_dump(mode="json") for name, each in by_name.items()}
        return {
            **self.sections.model_dump(mode="json"),
            "default_settings": self.default and self.default.model_dump(mode="json"),
            "behaviors": {name: each.model_dump(mode="json") for name, each in self.behaviors.items()},
            "environment_parameters": parameters or None,
        }


def is_ml_agents(layer: Layer) -> bool:
    """Whether a config has a key that only ML-Agents' form has."""
    own = layer.values.get("behaviors")
    entries = [each for each in own.values() if isinstance(each, dict)] if isinstance(own, dict) else []
    return bool(layer.values.keys() & {"default_settings", *_FLAG_SECTIONS}) or any(
        each.keys() & {"trainer_type", "reward_signals", "time_horizon"} for each in entries
    )


def flag_layer(flags: Mapping[str, Any]) -> Layer:
    """The layer of the `flags`, which are named as on the command line, with `_` for `-`."""
    layer = Layer()
    homes = {key: section for section, group in _FLAG_SECTIONS.items() for key in group.model_fields}
    for flag, value in flags.items():
        if (key := _FLAG_KEYS.get(flag, flag)) not in homes and key != "debug":
            raise InputError(f"There is no option '{flag}'.{did_you_mean(flag, [*homes, *_FLAG_KEYS])}")
        values = {homes[key]: {key: value}} if key in homes else {key: value}
        path = (homes[key], key) if key in homes else (key,)
        layer = layer.under(Layer(layer_of(values).values, {path: f"--{flag.replace('_', '-')}"}))
    return layer


def without_idle_keys(layer: Layer) -> Layer:
    """The layer without the keys that ML-Agents would pass over, with a warning for each."""

    def pruned(values: Any, path: KeyPath) -> Any:
        if isinstance(values, list):
            return [pruned(each, (*path, str(index))) for index, each in enumerate(values)]
        if not isinstance(values, dict):
            return values
        kept = {}
        for key, value in values.items():
            if (hint := _idleness(path, values, key)) is None:
                kept[key] = pruned(value, (*path, key))
            else:
                log.warning("%s has no effect, in ML-Agents too.%s", layer.places[*path, key], hint)
        return kept

    return Layer(pruned(layer.values, ()), layer.places)


def _idleness(section: KeyPath, values: Mapping[str, Any], key: str) -> str | None:
    """A hint, which may be empty, for a key that does nothing. None for any other."""
    if section[:-1] == ("behaviors",) or section == ("default_settings",):
        return "" if key == "framework" else None
    group = _LENIENT_SECTIONS.get(section[-1]) if section else None
    if section[:1] == ("environment_parameters",) and (len(section) == 2 or section[-1] == "value"):
        is_sampler = {"sampler_type", "sampler_parameters"} <= values.keys() and "curriculum" not in values
        group = ValueSettings if is_sampler else None
    return group.hint_for(key) if group and key not in group.model_fields else None


def read_options(layer: Layer) -> Options:
    layer = without_idle_keys(layer)
    given = {key: x for key, x in layer.values.items() if x is not None or key not in _FLAG_SECTIONS}
    sections = Layer(given, layer.places).build(Sections)
    with layer.naming_places():
        curricula(sections.environment_parameters)
    written = layer.section("default_settings")
    default = None if sections.default_settings is None else written.build(Behavior)
    behaviors, places = {}, dict(layer.places)
    for name in sections.behaviors:
        own = layer.section("behaviors", name)
        if default:
            inherited = default.model_dump()
            if str(own.values.get("trainer_type", default.trainer_type)).lower() != default.trainer_type:
                inherited["hyperparameters"] = dict(written.values.get("hyperparameters", {}))
            own = Layer(inherited, written.places).under(own)
        behaviors[name] = own.build(Behavior)
        places.update({("behaviors", name, *path): place for path, place in own.places.items()})
    return Options(sections, default, behaviors, Layer(layer.values, places))
