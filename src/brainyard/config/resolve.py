"""Gathering a run's settings from its target, config file, flags and stored configuration."""

import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from brainyard.config.layers import Layer, is_bot, layer_of, read_layer
from brainyard.config.mlagents.translation import read_config
from brainyard.config.schema import DEFAULT_MAX_STEPS, LIMITS, BehaviorConfig, RunConfig, learner_layer
from brainyard.core.errors import InputError
from brainyard.core.protocols import Env
from brainyard.core.spelling import meaning_of
from brainyard.envs.targets import Target, is_config, is_demo, rules_in
from brainyard.envs.user_code import reference_to
from brainyard.envs.wrappers import arenas_in, is_copied, teams_in
from brainyard.games import GAMES
from brainyard.learners.registry import ALGORITHMS
from brainyard.learners.settings import LearnerSettings, Situation
from brainyard.nets.settings import NetworkSettings
from brainyard.play.uct import default_baselines
from brainyard.runs.folder import RunFolder, is_a_runs_config
from brainyard.tasks import TASKS

log = logging.getLogger("brainyard")

# Episodes of one evaluation, where they do not follow from the algorithm.
_LEAST_EPISODES, _LEAST_RIVAL_EPISODES, _RIVAL_EPISODES, _MOST_EPISODES = 5, 16, 32, 1000
_RIVAL_SHARE = 0.2


def target_layer(target: Target | os.PathLike[str]) -> tuple[Target, Layer]:
    """What to build the environment from, and the settings that the target brings."""
    if not isinstance(target, str | os.PathLike):
        reference = reference_to(target)
        return target, layer_of({"target": reference} if reference else {})
    text = os.fspath(target)
    if is_demo(text):
        return text, layer_of(
            {"target": text, "algo": "bc", "hyperparameters": {"demo_path": text}, "eval_interval": 0}
        )
    if not is_config(text):
        return text, layer_of({"target": text})
    path = Path(text).expanduser()
    layer = read_config(path, with_player=True)
    named = layer.build(RunConfig).target
    if named is None:
        raise InputError(
            f"{path} names no target. Add a line such as 'target: CartPole-v1', or use it with --config."
        )
    file, _, name = named.rpartition(":")
    if file.lower().endswith(".py"):
        # A run's own config names the file as seen from where it was started, above the results folder.
        above = path.resolve().parents[1:4] if is_a_runs_config(path) else ()
        folder = next((each for each in (path.parent, Path(), *above) if (each / file).is_file()), Path())
        named = layer.values["target"] = f"{folder / file}:{name}" if folder.parts else named
    return named, layer


def over_defaults(layer: Layer, env: Env) -> Layer:
    """`layer` over the defaults for its algorithm and environment. Keys that need a game are checked."""
    rules, has_rivals = rules_in(env), len(teams_in(env)) > 1
    needs = {
        "opening_moves": (rules, "a board game"),
        "baselines": (has_rivals or getattr(env, "may_add_behaviors", False), "a game of several players"),
    }
    for key, (is_met, need) in needs.items():
        if not is_met and layer.values.get(key) is not None:
            raise layer.error([((key,), f"only {need} has them. Leave it out.")])
    defaults: dict[str, Any] = {"opening_moves": rules.typical_length // 2} if rules else {}
    run = layer.build(RunConfig)
    has_limit = run.has_limit or run.has_behavior_limit
    suited = ALGORITHMS[run.algo].settings.run_defaults
    defaults |= {key: value for key, value in suited.items() if not (has_limit and key in LIMITS)}
    if rules and any(learner_layer(layer, x).build(BehaviorConfig).self_play for x in (None, *run.behaviors)):
        raise InputError("A board game is always played against itself. Leave self_play out.")
    if rules and has_rivals:
        defaults["baselines"] = default_baselines(rules)
        defaults |= {"eval_interval": 50, "n_episodes_per_eval": 64 if rules.is_compiled else 16}
    elif has_rivals:
        defaults["n_episodes_per_eval"] = _RIVAL_EPISODES
        if "eval_interval" not in layer.values:
            defaults["eval_share"] = _RIVAL_SHARE
        # A JAX game is compiled with one policy in every seat, and cloning needs no opponent.
        if not (getattr(env, "is_jax", False) or run.algo == "bc"):
            defaults["self_play"] = {}
        if not (has_limit or defaults.keys() & LIMITS):  # a threshold would be for some other opponent
            defaults["max_steps"] = DEFAULT_MAX_STEPS
    if not (run.eval_interval or rules):  # in the training environment, every agent plays anyway
        least = _LEAST_RIVAL_EPISODES if has_rivals else _LEAST_EPISODES
        defaults["n_episodes_per_eval"] = min(max(least, _episodes_at_once(env)), _MOST_EPISODES)
    return layer_of(defaults).under(layer)


def _episodes_at_once(env: Env) -> int:
    """From one reset, or among rivals from one for each seat."""
    if is_copied(env) or arenas_in(env) > 1:
        return int(env.num_envs) * len(teams_in(env))  # type: ignore[attr-defined]
    return int(min(getattr(env, "agent_counts", {}).values(), default=10))


def run_name(target: Target) -> str:
    """A default run id."""
    if isinstance(target, str):
        name = Path(target).stem if is_demo(target) else target.strip().rpartition(":")[2]
        return name.lower() if name.lower() in (*TASKS, *GAMES) and ":" not in target else name
    spec = None if isinstance(target, type) else getattr(target, "spec", None)
    name = getattr(spec, "id", None) or getattr(target, "__name__", type(target).__name__)
    return str(name).strip("<>")


def stored_layer(folder: RunFolder, *, with_player: bool) -> Layer:
    """A run writes out every setting. With some missing it would resume with defaults in their place."""
    path = folder.configuration
    written = read_layer(path).values
    is_whole = written.keys() >= {"behaviors", "worker_timeout"} or written.keys() >= {"behaviors", "debug"}
    if not (is_whole or written.keys() >= {"seed", "repeatable"} > written.keys() & {"seed", "algo"}):
        raise InputError(
            f"{path} is empty or cut short, so the run's settings are unknown. Put the whole file back, or "
            f"train on from its best model with --initialize-from {folder.path} and a new --run-id."
        )
    return read_config(path, with_player=with_player)


def over_stored(stored: Layer, given: Layer) -> Layer:
    """A resumed run's settings. A new limit or threshold replaces all the old ways to stop."""
    values = dict(stored.values)
    if any(given.values.get(limit) is not None for limit in LIMITS):
        for key in (*LIMITS, "eval_threshold", "confirm_threshold"):
            values.pop(key, None)
    bots = [name for name, own in given.section("behaviors").values.items() if is_bot(own)]
    values["behaviors"] = {x: own for x, own in stored.section("behaviors").values.items() if x not in bots}
    return overlaid(Layer(values, stored.places), with_words_of(stored, given))


def with_words_of(stored: Layer, given: Layer) -> Layer:
    """Version 1 gave an environment `off` as text. What began with that goes on with it."""

    def kept(old: Any, new: Any, key: str) -> Any:
        if isinstance(old, dict) and isinstance(new, dict):
            return {name: kept(old.get(name), value, f"{key}.{name}") for name, value in new.items()}
        if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
            return [kept(*pair, key) for pair in zip(old, new, strict=True)]
        if isinstance(old, str) and not isinstance(new, str) and meaning_of(old) is new:
            log.warning("%s stays the text %r, with which this run began. A new run gets %s.", key, old, new)
            return old
        return new

    if "env_args" not in given.values:
        return given
    arguments = kept(stored.values.get("env_args"), given.values["env_args"], "env_args")
    return Layer({**given.values, "env_args": arguments}, given.places)


def overlaid(base: Layer, *layers: Layer) -> Layer:
    for layer in layers:
        if layer.values.get("eval_threshold", 0) is None:  # no threshold, so nothing to confirm
            base = base.under(layer_of({"confirm_threshold": False}))
        base = base.under(layer)
    return base


@dataclass(frozen=True)
class LearnerChoice:
    algo: str
    hyperparameters: LearnerSettings
    network_settings: NetworkSettings

    def to_dict(self) -> dict[str, Any]:
        sections = {"hyperparameters": self.hyperparameters, "network_settings": self.network_settings}
        return {"algo": self.algo, **{key: settings.model_dump() for key, settings in sections.items()}}


def choose_learner(
    layer: Layer,
    behavior: str | None,
    situation: Situation | None = None,
    network: Mapping[str, Any] | None = None,
    discount: float | None = None,
) -> LearnerChoice:
    """A behaviour's checked settings.

    The situation fills the gaps, as do the `network` it starts from and the environment's `discount`.
    """
    own = learner_layer(layer, behavior)
    algo = own.build(BehaviorConfig).algo
    section, network_section = own.section("hyperparameters"), own.section("network_settings")
    if discount is not None and "gamma" in ALGORITHMS[algo].settings.model_fields:
        section = layer_of({"gamma": discount}, "The environment's discount, as").under(section)
    hyperparameters = section.build(ALGORITHMS[algo].settings)
    network_settings = network_section.build(NetworkSettings).with_defaults(**(network or {}))
    if situation:
        situation = replace(situation, has_memory=network_settings.memory is not None)
        with section.naming_places():
            hyperparameters = hyperparameters.fitted(situation)
        with network_section.naming_places():
            network_settings = hyperparameters.fitted_network(network_settings, situation)
    return LearnerChoice(algo, hyperparameters, network_settings)


def checked_config(layer: Layer) -> RunConfig:
    """Finds every mistake that can be found before the environment exists, which may set the algorithm."""
    config = layer.build(RunConfig)
    for behavior in (None, *config.behaviors):
        own = learner_layer(layer, behavior)
        own.section("network_settings").build(NetworkSettings)
        if own.build(BehaviorConfig).model_fields_set >= {"algo"} and not is_bot(own.values):
            choose_learner(layer, behavior)
    return config
