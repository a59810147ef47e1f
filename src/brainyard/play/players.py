"""From what a user names as a player to a brain for each behaviour of an environment."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from brainyard.agents.scene import Scene
from brainyard.brains.model_info import ModelInfo
from brainyard.brains.onnx_brain import OnnxBrain, load
from brainyard.brains.simple import RandomBrain, RepeatingBrain
from brainyard.core.errors import InputError
from brainyard.core.protocols import Brain, Env
from brainyard.core.seeds import derive_seed
from brainyard.envs.scene_vec_env import SceneVecEnv
from brainyard.envs.wrappers import unwrapped
from brainyard.runs.folder import RunFolder

RANDOM, HEURISTIC = "random", "heuristic"


@dataclass(frozen=True)
class Repeater:
    """A player that always takes one action."""

    number: int


# As a user names one: a model, or one of the words "random" and "heuristic".
Named = str | os.PathLike[str] | OnnxBrain
# A word, a model's bytes, or a brain. All but the last can be sent to a worker.
Player = str | bytes | Repeater | Brain
Lineup = Mapping[str, Player]  # by behaviour


def word_for(player: object) -> str | None:
    """`random` or `heuristic`, however it was spelled; None for anything else."""
    word = player.strip().lower() if isinstance(player, str) else None
    return word if word in (RANDOM, HEURISTIC) else None


def behavior_of(info: ModelInfo, env: Env) -> str:
    if len(env.specs) == 1:
        return next(iter(env.specs))
    if info.behavior not in env.specs:
        raise InputError(
            f"The model plays '{info.behavior}', but the environment has {', '.join(env.specs)}."
        )
    return info.behavior


def heuristic_of(env: Env, behavior: str) -> Brain | None:
    inner: Any = unwrapped(env)
    is_scripted = isinstance(inner, Scene | SceneVecEnv) or getattr(inner, "is_remote", False)
    return inner.heuristic(behavior) if is_scripted else None


def random_brain(env: Env, behavior: str, seed: int) -> Brain:
    return RandomBrain(env.specs[behavior].actions, derive_seed(seed, "random", behavior))


def brain_of(player: Player, env: Env, behavior: str, seed: int) -> Brain:
    if isinstance(player, bytes):
        return OnnxBrain(player, seed=derive_seed(seed, behavior))
    if isinstance(player, Repeater):
        return RepeatingBrain(env.specs[behavior].actions, player.number)
    if not isinstance(player, str):
        return player
    if player == RANDOM:
        return random_brain(env, behavior, seed)
    if brain := heuristic_of(env, behavior):
        return brain
    raise InputError(f"Behaviour '{behavior}' has no heuristic. Write one, or name a model or 'random'.")


def frame_rate(env: Env) -> float:
    return float(getattr(env, "frames_per_second", None) or 30)


def opened(player: Named, seed: int) -> str | OnnxBrain:
    return word_for(player) or (player if isinstance(player, OnnxBrain) else load(player, seed=seed))


def behavior_named(player: Named | None) -> str | None:
    """The behaviour that a model was trained for. None for a word, or a file that is no model."""
    with suppress(InputError):
        if isinstance(model := opened(player or RANDOM, 0), OnnxBrain):
            return model.info.behavior
    return None


def lead_of(player: str | OnnxBrain, env: Env) -> str:
    """The behaviour that a model plays; for a word, the first."""
    return next(iter(env.specs)) if isinstance(player, str) else behavior_of(player.info, env)


def best_beside(model: OnnxBrain, behavior: str) -> Path | None:
    path = RunFolder(Path(model.path).parent).best_model(behavior) if model.path else None
    return path if path and path.is_file() else None


def lineup_of(
    player: str | OnnxBrain, env: Env, behaviors: Iterable[str], seed: int, *, watch: bool = False
) -> dict[str, Player]:
    """A model's fellow players are the best models beside its file, or else their heuristics."""
    if isinstance(player, str):
        return dict.fromkeys(behaviors, player)
    lineup: dict[str, Player] = {}
    for name in behaviors:
        beside = None if name == lead_of(player, env) else best_beside(player, name)
        if beside or name == lead_of(player, env):
            model = load(beside, seed=derive_seed(seed, name)) if beside else player
            model.bind(env.specs[name])
            if watch and model.path:
                model = load(model.path, seed=derive_seed(seed, name), watch=True)
                model.bind(env.specs[name])
            lineup[name] = model
        elif heuristic_of(env, name):
            lineup[name] = HEURISTIC
        else:
            raise InputError(
                f"Behaviour '{name}' has no heuristic, and no {name}-best.onnx lies beside the model."
            )
    return lineup


def cast(player: Named, env: Env, seed: int, *, watch: bool = False) -> tuple[str, dict[str, Brain]]:
    """The behaviour that `player` plays, and a brain for every behaviour."""
    lineup = lineup_of(own := opened(player, seed), env, env.specs, seed, watch=watch)
    return lead_of(own, env), {name: brain_of(each, env, name, seed) for name, each in lineup.items()}
