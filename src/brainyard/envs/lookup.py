"""What a target's name means in Python: a built-in task or game, a library's, or the user's own."""

import importlib.util
import pkgutil
import re
from contextlib import suppress
from functools import partial
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from brainyard.agents.agent import Agent
from brainyard.core.errors import InputError, did_you_mean
from brainyard.core.system.extras import import_extra
from brainyard.envs.user_code import find_attribute, import_module
from brainyard.games import GAMES
from brainyard.games.lookup import find_game
from brainyard.tasks import TASKS

PETTINGZOO = "pettingzoo:"
_JAX_LIBRARIES = ("gymnax", "pgx")
# Packages that register their ids when they are imported: the ids' form, the module, and our extra.
_REGISTERING = ((r"^ALE/|NoFrameskip", "ale_py", "atari"), (r"^(MiniGrid|BabyAI)-", "minigrid", "minigrid"))
_FAMILIES = ("mpe2", *(f"pettingzoo.{family}" for family in ("classic", "butterfly", "sisl", "atari")))


def look_up(target: str) -> Any:
    """A registered `EnvSpec`, or the class, function or object that a user's code has under that name."""
    if task := TASKS.get(target.strip().lower()):
        return pkgutil.resolve_name(task)
    if game := find_game(target):
        return game
    if target.lower().startswith(PETTINGZOO):
        return _pettingzoo_factory(target[len(PETTINGZOO) :])
    is_minatar = ":" not in target and target.strip().lower().endswith("-minatar")
    library, _, own = ("gymnax:" * is_minatar + target.strip()).partition(":")
    if own and library.lower() in _JAX_LIBRARIES:
        return partial(pkgutil.resolve_name(f"brainyard.envs.jax_env:from_{library.lower()}"), own)
    if target.lower().endswith(".py"):
        raise InputError(f"Say which class or function to use: {target}:NAME.")
    place, _, name = target.strip().rpartition(":")
    if place:
        module = import_module(place)
        # As in Gymnasium, `module:Id-v0` names an id that the module registers.
        if hasattr(module, name) or ("-v" not in name and name not in gymnasium.registry):
            found = find_attribute(module, name, place)
            if isinstance(found, type) and issubclass(found, Agent):
                raise InputError(
                    f"{name} is an Agent. Name the Scene that holds it, or a function that makes one."
                )
            return found
    return _registered(name)


def _registered(name: str) -> EnvSpec:
    registry, wanted = gymnasium.registry, name.casefold()
    for form, module, extra in () if name in registry else _REGISTERING:
        if re.search(form, name, re.IGNORECASE):
            import_extra(module, extra)
    if name in registry:
        return registry[name]
    matches = [
        spec for key, spec in registry.items() if wanted in (key.casefold(), key.casefold().split("-v")[0])
    ]
    if matches:
        return max(matches, key=lambda spec: spec.version or 0)
    hint = (
        did_you_mean(name, [*TASKS, *GAMES, *registry])
        or " Name a task from `brainyard tasks`, a Gymnasium id, file.py:name, module:name or a YAML config."
    )
    raise InputError(f"Unknown target '{name}'.{hint}")


def _pettingzoo_factory(name: str) -> Any:
    """The parallel form, where there is one, of a module such as `mpe2.simple_v3` or `tictactoe_v3`."""
    library = import_extra("pettingzoo", "pettingzoo")
    if "/" in name:  # newer releases have a registry, with ids such as `classic/tictactoe-v3`
        for kind in ("parallel", "aec"):
            if name in getattr(library, f"{kind}_registry", ()):
                return partial(library.make, kind, name)
        hint = did_you_mean(name, getattr(library, "aec_registry", ()))
        raise InputError(f"PettingZoo has no environment '{name}'.{hint}")
    module = import_module(_pettingzoo_module(name))
    if factory := getattr(module, "parallel_env", None) or getattr(module, "env", None):
        return factory
    raise InputError(f"{module.__name__} has no parallel_env() and no env(). Name one environment's module.")


def _pettingzoo_module(name: str) -> str:
    for candidate in (name, f"pettingzoo.{name}", *(f"{family}.{name}" for family in _FAMILIES)):
        with suppress(ImportError, ValueError):
            if importlib.util.find_spec(candidate):
                return candidate
    return name
