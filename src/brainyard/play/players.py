"""From what a user names as a player to a brain.

`open_player` reads a name, and `brain_of` makes every brain: for training's bots, evaluation and play alike.
"""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from brainyard.brains.levels import Level, level_number
from brainyard.brains.model_info import ModelInfo
from brainyard.brains.onnx_brain import OnnxBrain, load
from brainyard.brains.simple import RandomBrain, RepeatingBrain
from brainyard.config.players import HEURISTIC, RANDOM, UCT, built_in_player
from brainyard.core.errors import InputError
from brainyard.core.protocols import Brain
from brainyard.core.seeds import derive_seed
from brainyard.envs.vec_env import VecEnv
from brainyard.runs.folder import RunFolder


@dataclass(frozen=True)
class Repeater:
    """A player that always takes one action."""

    number: int


# As a user gives one: a model, its path, or a built-in player's name.
PlayerName = str | os.PathLike[str] | OnnxBrain
# A built-in player's name, a model's bytes, or a brain. All but the last can be sent to a worker.
BrainSource = str | bytes | Repeater | Brain
Lineup = Mapping[str, BrainSource]  # by behaviour


def at_level(name: str, level: Level | None, seed: int) -> PlayerName:
    """The player, which must be a model if it is given a level."""
    if built_in_player(name):
        refuse_level(name, level)
        return name
    return name if level is None else load(name, seed=seed, level=level)


def refuse_level(name: str, level: Level | None) -> None:
    if level_number(level) < 1:
        raise InputError(
            f"Only a model has levels, and {name} is none. Name a model, or leave the level out."
        )


def open_player(name: PlayerName, seed: int) -> str | OnnxBrain:
    """A built-in player's name in its plain spelling, or a model."""
    return built_in_player(name) or (name if isinstance(name, OnnxBrain) else load(name, seed=seed))


def brain_of(source: BrainSource, env: VecEnv, behavior: str, seed: int) -> Brain:
    actions, rules = env.specs[behavior].actions, env.capabilities.rules
    if isinstance(source, bytes):
        return OnnxBrain(source, seed=derive_seed(seed, behavior))
    if isinstance(source, Repeater):
        return RepeatingBrain(actions, source.number)
    if not isinstance(source, str):
        return source
    if source == RANDOM:
        return RandomBrain(actions, derive_seed(seed, "random", behavior))
    if source.startswith(UCT):
        if not rules:
            raise InputError(f"Only a board game can be searched by {source}. Name a model or 'random'.")
        from brainyard.brains.searching.brain import uct_brain  # here, since it imports numba

        return uct_brain(rules, int(source.removeprefix(UCT)), seed)
    if brain := env.heuristic(behavior):
        return brain
    if rules:
        raise InputError("A board game has no heuristic. Name a model, random or uct:N.")
    raise InputError(f"Behaviour '{behavior}' has no heuristic. Write one, or name a model or 'random'.")


def behavior_of(info: ModelInfo, env: VecEnv) -> str:
    """The environment's behaviour that a model is for."""
    if len(env.specs) == 1:
        return next(iter(env.specs))
    if info.behavior not in env.specs:
        raise InputError(
            f"The model plays '{info.behavior}', but the environment has {', '.join(env.specs)}."
        )
    return info.behavior


def behavior_named(name: PlayerName | None) -> str | None:
    """The behaviour that a model was trained for. None for a built-in player, or a file that is no model."""
    with suppress(InputError):
        if isinstance(model := open_player(name or RANDOM, 0), OnnxBrain):
            return model.info.behavior
    return None


def lead_of(player: str | OnnxBrain, env: VecEnv) -> str:
    """The behaviour that a model plays; for a built-in player, the first."""
    return next(iter(env.specs)) if isinstance(player, str) else behavior_of(player.info, env)


def best_beside(model: OnnxBrain, behavior: str) -> Path | None:
    """Another behaviour's best model from the same run."""
    path = RunFolder(Path(model.path).parent).best_model(behavior) if model.path else None
    return path if path and path.is_file() else None


def lineup_of(
    player: str | OnnxBrain, env: VecEnv, behaviors: Iterable[str], seed: int, *, watch: bool = False
) -> dict[str, BrainSource]:
    """Who plays these behaviours. Beside a model, the best models of its run do, or else heuristics."""
    if isinstance(player, str):
        return dict.fromkeys(behaviors, player)
    lineup: dict[str, BrainSource] = {}
    for name in behaviors:
        beside = None if name == lead_of(player, env) else best_beside(player, name)
        if beside or name == lead_of(player, env):
            model = load(beside, seed=derive_seed(seed, name)) if beside else player
            model.bind(env.specs[name])
            if watch and model.path:
                model = load(model.path, seed=derive_seed(seed, name), watch=True, level=model.level)
                model.bind(env.specs[name])
            lineup[name] = model
        elif env.heuristic(name):
            lineup[name] = HEURISTIC
        else:
            raise InputError(
                f"Behaviour '{name}' has no heuristic, and no {name}-best.onnx lies beside the model."
            )
    return lineup


def brains_for(
    env: VecEnv, name: PlayerName | None, seed: int, *, watch: bool = False
) -> tuple[str, dict[str, Brain]]:
    """The behaviour that the named player takes, and a brain for every behaviour.

    With no name, each behaviour has its heuristic, or else random actions.
    """
    player = open_player(name or RANDOM, seed)
    lineup = lineup_of(player, env, env.specs, seed, watch=watch)
    if not name:
        lineup |= {each: HEURISTIC for each in env.specs if env.heuristic(each)}
    return lead_of(player, env), {key: brain_of(each, env, key, seed) for key, each in lineup.items()}
