"""Gathering what a user gave: a target, a config file, keyword settings and `--set`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from brainyard.config.layers import Layer, assignment_layer, layer_of, overlaid
from brainyard.config.mlagents.translation import read_config
from brainyard.config.schema import RunConfig, TrainerConfig
from brainyard.config.targets import NamedTarget, find_target, is_config_file
from brainyard.core.errors import InputError
from brainyard.core.system.log import log
from brainyard.envs.target import Target
from brainyard.runs.folder import is_a_runs_config

GivenConfig = str | os.PathLike[str] | Mapping[str, object] | TrainerConfig | None


def gather_settings(
    named: NamedTarget,
    config: GivenConfig = None,
    settings: Mapping[str, object] | None = None,
    overrides: Sequence[str] = (),
) -> tuple[Target, Layer]:
    """The target, and all the settings that were given, each source over the one before."""
    target, from_target = (
        _config_as_target(Path(os.fspath(named))) if is_config_file(named) else _plain_target(named)
    )
    layer = overlaid(
        from_target,
        _config_layer(config, target),
        layer_of(settings or {}),
        *map(assignment_layer, overrides),
    )
    if (other := layer.values.get("target")) not in (None, from_target.values["target"]):
        log.warning("Training on the target that was named, not on '%s' from the settings.", other)
    return target, Layer({**layer.values, "target": target.reference}, layer.places)


def _plain_target(named: NamedTarget) -> tuple[Target, Layer]:
    target = find_target(named)
    cloning = {"algo": "bc", "hyperparameters": {"demo_path": target.reference}, "eval_interval": 0}
    return target, layer_of({"target": target.reference, **(cloning if target.is_recording else {})})


def _config_as_target(path: Path) -> tuple[Target, Layer]:
    layer = read_config(path := path.expanduser(), with_player=True)
    named = layer.only(["target"]).build(RunConfig).target
    if named is None:
        layer.build(RunConfig)  # a misspelled key gets its hint
        raise InputError(
            f"{path} names no target. Add a line such as 'target: CartPole-v1', or use it with --config."
        )
    file, _, name = named.rpartition(":")
    if file.lower().endswith(".py"):
        # A run's own config names the file as seen from where it was started, above the results folder.
        above = path.resolve().parents[1:4] if is_a_runs_config(path) else ()
        folder = next((each for each in (path.parent, Path(), *above) if (each / file).is_file()), Path())
        named = f"{folder / file}:{name}" if folder.parts else named
    return find_target(named), Layer({**layer.values, "target": named}, layer.places)


def _config_layer(config: GivenConfig, target: Target) -> Layer:
    if isinstance(config, TrainerConfig):
        return layer_of(config.model_dump(exclude_unset=True))
    if config is None or isinstance(config, Mapping):
        return layer_of(config or {})
    return read_config(Path(config).expanduser(), with_player=target.speaks_mlagents)
