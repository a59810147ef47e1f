"""Which settings are searched, and over what values."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from brainyard.config.layers import Layer, dotted_layer, read_layer
from brainyard.config.resolve import checked_config
from brainyard.config.schema import RunConfig
from brainyard.core.errors import InputError
from brainyard.core.settings import Settings


class Range(Settings):
    """The numbers from `low` to `high`. They are whole, if both ends are written as such."""

    low: int | float
    high: int | float
    log: bool = False

    @model_validator(mode="after")
    def _is_ordered(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError("needs a low below its high, and with log, above 0")
        return self


class Choices(Settings):
    choices: tuple[bool | int | float | str | None, ...] = Field(min_length=1, max_length=1000)


Space = dict[str, Range | Choices]  # by dotted key
_SECTIONS = ("hyperparameters", "network_settings")


def _logarithmic(low: float, high: float) -> Range:
    return Range(low=low, high=high, log=True)


def _one_of(*choices: float) -> Choices:
    return Choices(choices=choices)


def default_space(algo: str) -> Space:
    discounts = _one_of(0.95, 0.98, 0.99, 0.995, 0.999)
    on_policy: Space = {
        "learning_rate": _logarithmic(1e-4, 5e-3),
        "gamma": discounts,
        "lambd": Range(low=0.8, high=0.99),
        "beta": _logarithmic(1e-5, 0.02),
        "epsilon": Range(low=0.1, high=0.3),
        "num_epoch": Range(low=3, high=12),
        "buffer_size": _one_of(1024, 2048, 4096, 8192),
        "batch_size": _one_of(128, 256, 512),
    }
    off_policy: Space = {
        "learning_rate": _logarithmic(1e-4, 3e-3),
        "gamma": discounts,
        "tau": _logarithmic(0.002, 0.05),
        "batch_size": _one_of(64, 128, 256),
        "steps_per_update": _one_of(1, 2, 4, 8),
    }
    search: Space = {
        "learning_rate": _logarithmic(5e-4, 2e-2),
        "replay_ratio": _logarithmic(2.0, 16.0),
        "value_weight": _logarithmic(0.25, 4.0),
        "simulations": _one_of(8, 16, 32, 64),
    }
    spaces: dict[str, Space] = {
        "ppo": on_policy,
        "poca": on_policy,
        "sac": {**off_policy, "init_entcoef": _logarithmic(0.02, 1.0)},
        "dqn": {**off_policy, "exploration_steps": _logarithmic(2000, 100_000)},
        "bc": {"learning_rate": _logarithmic(1e-4, 1e-2), "batch_size": _one_of(32, 128, 512)},
        "alphazero": search,
        "muzero": search,
        "mmd": {
            "learning_rate": _logarithmic(3e-4, 5e-3),
            "beta": _logarithmic(0.02, 0.3),
            "magnet_weight": _logarithmic(0.02, 0.5),
        },
    }
    if algo not in spaces:
        raise InputError(f"There is no default search space for '{algo}'. Give one with --space.")
    return {f"hyperparameters.{key}": values for key, values in spaces[algo].items()}


def read_space(path: Path) -> Space:
    """Reads a file that is laid out like a config, with choices or `{low, high, log}` for each value."""
    if not (space := dict(_entries(read_layer(path), ()))):
        raise InputError(
            f"{path} has nothing to search. Write, for example: hyperparameters.gamma: [0.9, 0.99]"
        )
    return space


def _entries(layer: Layer, path: tuple[str, ...]) -> Iterator[tuple[str, Range | Choices]]:
    for name, value in layer.section(*path).values.items():
        own, key = (*path, name), ".".join((*path, name))
        if key.partition(".")[0] not in _SECTIONS:
            raise layer.error([(own, f"only keys under {' and '.join(_SECTIONS)} can be searched.")])
        if isinstance(value, list):
            yield key, Layer({"choices": value}, {("choices",): layer.places[own]}).build(Choices)
        elif isinstance(value, dict) and value.keys() & {"low", "high"}:
            places = dict.fromkeys([("low",), ("high",)], layer.places[own]) | layer.section(*own).places
            yield key, Layer(value, places).build(Range)
        elif isinstance(value, dict):
            yield from _entries(layer, own)
        else:
            raise layer.error([(own, "write a list of choices, or {low: 1e-4, high: 1e-2, log: true}.")])


def with_values(layer: Layer, values: Mapping[str, object]) -> Layer:
    for key, value in values.items():
        layer = layer.under(dotted_layer(key, value, "The search space's"))
    return layer


def is_set(layer: Layer, key: str) -> bool:
    return tuple(key.split(".")) in layer.places


def check_space(space: Space, layer: Layer) -> RunConfig:
    """Refuses a key or an extreme that the config would, before any time is spent."""
    for key, values in space.items():
        for value in values.choices if isinstance(values, Choices) else (values.low, values.high):
            checked_config(with_values(layer, {key: value}))
    return checked_config(layer)
