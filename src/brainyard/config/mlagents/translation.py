"""ML-Agents' options as Brainyard's settings."""

from pathlib import Path
from typing import Any

from brainyard.config.layers import Layer, layer_of, read_header, read_layer
from brainyard.config.migration import migrated
from brainyard.config.mlagents.behaviors import Behavior, Network, Signal
from brainyard.config.mlagents.options import Options, is_ml_agents, read_options
from brainyard.config.schema import OTHER_BEHAVIORS, BehaviorLimits
from brainyard.core.system.log import log
from brainyard.engines.unity.settings import Connection
from brainyard.learners.registry import BUILT_IN
from brainyard.nets.settings import PLAIN_NETWORK
from brainyard.runs.folder import is_a_runs_config

# Where ML-Agents' linear schedules end.
_FINAL_VALUES = {"final_epsilon": 0.1, "final_beta": 1e-5}
_ALL_CHECKPOINTS = 2**31
_ONE_TEAM_AT_A_TIME = {"heuristic_ratio": 0.0, "learn_on_all_teams": False}
_REWARD_KEYS = ("gamma", "reward_strength", "curiosity", "rnd", "gail", "behavioral_cloning")
# Our key, and the one in ML-Agents that it comes from.
_ORIGINS = {
    ("hyperparameters", "gamma"): ("reward_signals", "extrinsic", "gamma"),
    ("hyperparameters", "reward_strength"): ("reward_signals", "extrinsic", "strength"),
    ("hyperparameters", "time_horizon"): ("time_horizon",),
    ("hyperparameters", "gail", "demo_path"): ("reward_signals", "gail", "demo_path"),
    ("hyperparameters", "behavioral_cloning", "demo_path"): ("behavioral_cloning", "demo_path"),
}


def read_config(path: Path, *, with_player: bool = False) -> Layer:
    """A config file of either form. ML-Agents' way to the player counts only `with_player`."""
    layer = read_layer(path, last_wins=is_ml_agents)
    if not layer.values:
        log.warning("%s has no settings, so the defaults hold.", path)
    if not is_ml_agents(layer):
        version = read_header(path).get("format_version", "")
        return migrated(layer, int(version)) if version.isdecimal() else layer
    options = read_options(layer)
    unused = ["checkpoint_settings", "torch_settings"]
    if not with_player:
        unused += ["env_settings", "engine_settings"]
    for key in () if is_a_runs_config(path) else unused:  # that has them all
        if getattr(options.sections, key).model_dump(exclude_defaults=True):
            log.warning("%s is used only by `brainyard learn`.", layer.places[key,])
    learning = learning_layer(options)
    return learning.under(player_layer(options)) if with_player else learning


def learning_layer(options: Options, *, auto: bool = False) -> Layer:
    """How the behaviours learn, and the environment's parameters. With `auto`, only what they learn."""
    behaviors = {**options.behaviors, **({OTHER_BEHAVIORS: options.default} if options.default else {})}
    places, defaults = dict(options.layer.places), options.layer.section("default_settings").places
    places.update({("behaviors", OTHER_BEHAVIORS, *path): place for path, place in defaults.items()})
    if unrewarded := [name for name, each in behaviors.items() if not each.reward_signals]:
        advice = "there is nothing to learn from. Add 'extrinsic'."
        raise Layer({}, places).error(
            [(("behaviors", name, "reward_signals"), advice) for name in unrewarded]
        )
    for name, each in behaviors.items():
        if each.threaded:
            place = places["behaviors", name, "threaded"]
            log.warning("%s has no effect: the player waits during an update.", place)
        if each.network_settings.deterministic:
            log.warning(
                "%s holds only for `brainyard learn --inference`: a policy that never explores cannot learn.",
                places["behaviors", name, "network_settings", "deterministic"],
            )
        for ours, theirs in _ORIGINS.items():
            if origin := places.get(("behaviors", name, *theirs)):
                places["behaviors", name, *ours] = origin
    translated = {name: _behavior(name, each, options) for name, each in behaviors.items()}
    values = {
        "behaviors": {name: _structure_of(own) if auto else own for name, own in translated.items()},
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


def _behavior(name: str, behavior: Behavior, options: Options) -> dict[str, Any]:
    signals = dict(behavior.reward_signals)
    extrinsic = signals.pop("extrinsic", Signal(strength=0))
    hyperparameters = {
        **BUILT_IN[behavior.trainer_type].settings.plain,
        **behavior.hyperparameters.model_dump(),
        **{kind: _signal(kind, signal) for kind, signal in signals.items()},
        "gamma": extrinsic.gamma,
        "reward_strength": extrinsic.strength,
        "behavioral_cloning": behavior.behavioral_cloning and behavior.behavioral_cloning.model_dump(),
    }
    if behavior.trainer_type == "sac":
        hyperparameters["n_steps"] = 1
    else:
        hyperparameters |= {**_FINAL_VALUES, "time_horizon": behavior.time_horizon, "clip_each_action": True}
    return {
        "algo": behavior.trainer_type,
        "hyperparameters": hyperparameters,
        "network_settings": _network(behavior.network_settings),
        "initialize_from": init_path(name, behavior, options),
        "self_play": behavior.self_play and {**behavior.self_play.model_dump(), **_ONE_TEAM_AT_A_TIME},
        **behavior.model_dump(include=set(BehaviorLimits.model_fields)),
        **({} if behavior.keep_checkpoints > 0 else {"keep_checkpoints": _ALL_CHECKPOINTS}),
    }


def _structure_of(behavior: dict[str, Any]) -> dict[str, Any]:
    """A translated behaviour without the settings that tune its learning, so that our defaults hold."""
    given, self_play, memory = (
        behavior["hyperparameters"],
        behavior["self_play"],
        behavior["network_settings"]["memory"],
    )
    return {
        **{key: behavior[key] for key in ("initialize_from", *BehaviorLimits.model_fields)},
        **({"algo": "poca"} if behavior["algo"] == "poca" else {}),
        "hyperparameters": {key: given[key] for key in _REWARD_KEYS if key in given},
        "network_settings": {"memory": memory},
        "self_play": self_play and {"initial_elo": self_play["initial_elo"]},
    }


def _signal(kind: str, signal: Signal) -> dict[str, Any]:
    if signal.network_settings.memory:
        log.warning("The memory of the reward signal %s has no effect, in ML-Agents too.", kind)
    network = {**_network(signal.network_settings), "memory": None}
    scale = {} if kind == "gail" else {"standardize": False}
    return {**signal.model_dump(exclude={"encoding_size"}), "network_settings": network, **scale}


def _network(network: Network) -> dict[str, Any]:
    return {
        **network.model_dump(exclude={"deterministic"}),
        "num_layers": max(1, network.num_layers),  # as ML-Agents builds it
        "style": "ml-agents",
        "entity_encode_type": "attention",
        **PLAIN_NETWORK,
    }


def init_path(name: str, behavior: Behavior, options: Options) -> str | None:
    """A behaviour's starting weights. A bare file name is a checkpoint of the `initialize_from` run."""
    run, path = options.sections.checkpoint_settings, behavior.init_path
    if path and run.initialize_from and Path(path).name == path:
        return str(Path(run.results_dir, run.initialize_from, name, path).absolute())
    return path
