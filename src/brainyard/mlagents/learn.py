"""`brainyard.learn`: what `mlagents-learn` does."""

import logging
import os
import random
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from brainyard.config.image_order import FLOAT_IMAGES, order_layer, order_of_run
from brainyard.config.launch import Launch
from brainyard.config.layers import Layer, dump_yaml, layer_of, read_layer
from brainyard.config.mlagents.options import CheckpointSettings, Options, flag_layer, read_options
from brainyard.config.mlagents.translation import learning_layer, player_layer
from brainyard.config.resolve import ResolvedConfig
from brainyard.config.stored import resumed_layer
from brainyard.core.errors import InputError
from brainyard.core.system.log import log
from brainyard.engines.unity.side_channels import SideChannel
from brainyard.engines.unity.target import UnityTarget
from brainyard.mlagents.inference import run_inference
from brainyard.runs.folder import RunFolder, choose_folder
from brainyard.runs.recorders.basic import Recorder
from brainyard.runs.recorders.summaries import SummaryRecorder
from brainyard.training.build import build_trainer
from brainyard.training.results import TrainResult

# ML-Agents has no flags for these settings of the Unity environment.
_OUR_FLAGS = ("editor_port", "host", FLOAT_IMAGES)
Config = str | os.PathLike[str] | Mapping[str, object] | None


def learn(
    config: Config = None,
    *,
    auto: bool = False,
    deterministic: bool = False,
    eval_env: str | os.PathLike[str] | None = None,
    eval_episodes: int | None = None,
    side_channels: Sequence[SideChannel] = (),
    recorders: Sequence[Recorder] = (),
    progress: bool = True,
    **flags: Any,
) -> TrainResult:
    """Train a Unity project from an ML-Agents config. `flags` are `mlagents-learn`'s, with `_` for `-`.

    With `auto`, the config says only what is to be learned, and Brainyard's defaults say how.
    """
    ours = {key: flags.pop(key) for key in _OUR_FLAGS if key in flags}
    options = _options(config, flags)
    modes = options.sections.checkpoint_settings
    launch = Launch(modes.run_id, modes.results_dir, modes.resume, modes.force and not modes.resume)
    folder = choose_folder(launch.results, modes.run_id, modes.run_id, reuse=True)
    order = ours.get(FLOAT_IMAGES) or (order_of_run(folder.path) if modes.resume else None)
    player = player_layer(options).under(layer_of({"env_args": ours}))
    recorders = [*recorders, *([SummaryRecorder(is_training=not modes.inference)] if progress else [])]
    target = UnityTarget(player.values["target"], side_channels)
    if eval_episodes and not eval_env:
        raise InputError("--eval-episodes needs a build to evaluate on. Name one with --eval-env.")
    if modes.inference:
        if auto:
            raise InputError("--inference trains nothing. Leave --auto out.")
        if eval_env:
            raise InputError("--inference evaluates nothing. Leave --eval-env out.")
        return run_inference(options, target, player, launch, folder, recorders, deterministic=deterministic)
    if deterministic:
        raise InputError("--deterministic: a policy that never explores cannot learn. Add --inference.")
    settings: dict[str, object] = {"initialize_from": modes.initialize_from}
    eval_target = UnityTarget(f"unity:{os.fspath(eval_env)}", side_channels) if eval_env else None
    if eval_target:  # at each summary that follows an update
        settings |= {"eval_target": eval_target.reference, "eval_interval": 1}
        settings |= {"n_episodes_per_eval": eval_episodes} if eval_episodes else {}
    folder.check(resume=launch.resume, force=launch.force)
    auto = _was_auto(folder, is_asked=auto) if launch.resume else auto
    layer = layer_of(settings).under(player).under(learning_layer(options, auto=auto))
    if auto and launch.resume:
        layer = resumed_layer(folder, layer, target)
    layer = layer.under(order_layer(layer, order))
    launch = replace(launch, device=options.sections.torch_settings.device or "auto")
    resolved = ResolvedConfig.of(target, layer, launch, folder, eval_target)
    with ExitStack() as stack:
        describe = None if auto else partial(_configuration, options, order)
        trainer = build_trainer(resolved, stack, recorders, describe=describe)
        return trainer.train(resume=launch.resume, force=launch.force)


def _was_auto(folder: RunFolder, *, is_asked: bool) -> bool:
    """Whether the run that is resumed has Brainyard's own networks, and so its own settings."""
    stored = read_layer(folder.configuration) if folder.configuration.is_file() else Layer()
    networks = (
        stored.section("behaviors", name, "network_settings") for name in stored.section("behaviors").values
    )
    was_auto = any(each.values.get("style") == "standard" for each in networks)
    if is_asked and not was_auto:
        raise InputError(f"{folder.path} was begun without --auto. Leave that out, or choose a new --run-id.")
    return was_auto


def _options(config: Config, flags: Mapping[str, object]) -> Options:
    """The config under the flags, with the seed and the way to start settled."""
    if config is None:
        layer = layer_of({"default_settings": {}})
    elif isinstance(config, Mapping):
        layer = layer_of(config)
    else:
        layer = read_layer(Path(config).expanduser(), last_wins=lambda _: True)
    options = read_options(layer.under(flag_layer(flags)))
    env, modes = options.sections.env_settings, options.sections.checkpoint_settings
    if env.seed < 0:
        env = env.model_copy(update={"seed": random.SystemRandom().randrange(10_000)})
    settled = {"env_settings": env, "checkpoint_settings": _way_to_start(modes, flags)}
    options = replace(options, sections=options.sections.model_copy(update=settled))
    if options.sections.debug:
        log.setLevel(logging.DEBUG)
        log.debug("Configuration for this run:\n%s", dump_yaml(options.to_dict()).decode())
    return options


def _way_to_start(modes: CheckpointSettings, flags: Mapping[str, object]) -> CheckpointSettings:
    if modes.train_model:
        log.warning("--train has no effect: training is the default.")
    resume, source = modes.resume or modes.load_model, modes.initialize_from
    if resume and source:
        # The command line beats the file, and otherwise resuming wins.
        resume = bool(flags.get("resume") or flags.get("load") or "initialize_from" not in flags)
        log.warning("Both resume and initialize_from are set. %s", "Resuming." if resume else "Not resuming.")
    source = None if resume else source
    return modes.model_copy(update={"resume": resume, "load_model": False, "initialize_from": source})


def _configuration(options: Options, order: str | None, behaviors: Sequence[str]) -> bytes:
    """The run's configuration.yaml. It never says to overwrite or resume, so using it again harms no run."""
    met = {name: options.behavior(name) for name in behaviors}
    values = replace(options, behaviors={**options.behaviors, **met}).to_dict()
    values["checkpoint_settings"].update(resume=False, force=False)
    return dump_yaml(values, notes={FLOAT_IMAGES: order} if order else {})
