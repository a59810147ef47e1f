"""ML-Agents' options as Brainyard's settings."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from brainyard.core.settings import Problem
from brainyard.training.config import OTHER_BEHAVIORS, Pace
from brainyard.training.config_files import Layer, layer_of, read_layer
from brainyard.training.ml_agents.behaviors import Behavior, Signal
from brainyard.training.ml_agents.options import Options, is_ml_agents, read_options
from brainyard.unity.settings import Connection

log = logging.getLogger("brainyard")

# Where ML-Agents' linear schedules end.
_FINAL_VALUES = {"final_epsilon": 0.1, "final_beta": 1e-5}
# Our key, and the one in ML-Agents that it comes from.
_ORIGINS = {
    ("hyperparameters", "gamma"): ("reward_signals", "extrinsic", "gamma"),
    ("hyperparameters", "reward_strength"): ("reward_signals", "extrinsic", "strength"),
    ("hyperparameters", "time_horizon"): ("time_horizon",),
}


def read_config(path: Path, *, with_player: bool = False) -> Layer:
    """A config file of either form. ML-Agents' way to the player counts only `with_player`."""
    layer = read_layer(path)
    if not is_ml_agents(layer):
        return layer
    options = read_options(layer)
    unused = [
        "checkpoint_settings",
        "torch_settings",
        *([] if with_player else ["env_settings", "engine_settings"]),
    ]
    for key in unused:
        if getattr(options.sections, key).model_dump(exclude_defaults=True):
            log.warning("%s is used only by `brainyard learn`.", layer.places[key,])
    learning = learning_layer(options)
    return learning.under(player_layer(options)) if with_player else learning


def learning_layer(options: Options) -> Layer:
    """How the behaviours learn, and the environment's parameters."""
    behaviors = {**options.behaviors, **({OTHER_BEHAVIORS: options.default} if options.default else {})}
    places = dict(options.layer.places)
    defaults = options.layer.section("default_settings").places
    places.update({("behaviors", OTHER_BEHAVIORS, *path): place for path, place in defaults.items()})
    located = Layer({}, places)
    problems = [
        (("behaviors", name, *path), text)
        for name, each in behaviors.items()
        for path, text in _refusals(each)
    ]
    if problems:
        raise located.error(problems)
    for name, each in behaviors.items():
        if each.threaded:
            log.warning(
                "%s has no effect: the player waits during an update.", places["behaviors", name, "threaded"]
            )
        for ours, theirs in _ORIGINS.items():
            if place := places.get(("behaviors", name, *theirs)):
                places["behaviors", name, *ours] = place
    values = {
        "behaviors": {name: _behavior(name, each, options) for name, each in behaviors.items()},
        "only_named_behaviors": not options.default,
        "environment_parameters": options.sections.environment_parameters,
    }
    return Layer(layer_of(values).values, places)


def player_layer(options: Options) -> Layer:
    """The target, and how to reach it."""
    env, engine = options.sections.env_settings, options.sections.engine_settings.model_dump()
    arguments = {
        **env.model_dump(include=set(Connection.model_fields)),
        **{key: engine.pop(key) for key in ("no_graphics", "no_graphics_monitor")},
        "arguments": env.env_args or (),
        "engine": engine,
    }
    target = f"unity:{env.env_path}" if env.env_path else "unity"
    seed = {"seed": env.seed} if env.seed >= 0 else {}
    return layer_of({"target": target, "num_envs": env.num_envs, "env_args": arguments, **seed})


def _refusals(behavior: Behavior) -> Iterator[Problem]:
    network = behavior.network_settings
    unsupported: dict[tuple[str, ...], Any] = {
        ("trainer_type",): behavior.trainer_type != "ppo" and behavior.trainer_type,
        ("hyperparameters", "shared_critic"): getattr(behavior.hyperparameters, "shared_critic", False)
        and "a shared critic",
        ("network_settings", "memory"): network.memory and "memory",
        ("self_play",): behavior.self_play and "self-play",
        ("behavioral_cloning",): behavior.behavioral_cloning and "behavioural cloning",
        **{("reward_signals", name): name for name in behavior.reward_signals if name != "extrinsic"},
    }
    for path, what in unsupported.items():
        if what:
            yield path, f"{what} is not supported yet."
    if not behavior.reward_signals:
        yield ("reward_signals",), "there is nothing to learn from. Add 'extrinsic'."
    if network.deterministic:
        yield (
            ("network_settings", "deterministic"),
            "a policy that never explores cannot learn. Use it with --inference.",
        )


def _behavior(name: str, behavior: Behavior, options: Options) -> dict[str, Any]:
    extrinsic: Signal = behavior.reward_signals["extrinsic"]
    hyperparameters = {
        **behavior.hyperparameters.model_dump(exclude={"shared_critic"}),
        **_FINAL_VALUES,
        "gamma": extrinsic.gamma,
        "reward_strength": extrinsic.strength,
        "time_horizon": behavior.time_horizon,
        "clip_each_action": True,
    }
    network = behavior.network_settings.model_dump(
        include={"normalize", "hidden_units", "num_layers", "goal_conditioning_type"}
    )
    return {
        "algo": behavior.trainer_type,
        "hyperparameters": hyperparameters,
        "network_settings": {**network, "style": "ml-agents"},
        "initialize_from": init_path(name, behavior, options),
        **behavior.model_dump(include=set(Pace.model_fields)),
    }


def init_path(name: str, behavior: Behavior, options: Options) -> str | None:
    """A bare file name is one of the checkpoints of the run that `initialize_from` names."""
    run, path = options.sections.checkpoint_settings, behavior.init_path
    if path and run.initialize_from and Path(path).name == path:
        return str(Path(run.results_dir, run.initialize_from, name, path).absolute())
    return path
