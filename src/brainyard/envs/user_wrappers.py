"""Putting the `wrappers` of a config around an environment."""

from collections.abc import Callable
from typing import Any

import gymnasium

from brainyard.core.errors import InputError, describe
from brainyard.envs.pettingzoo_vec_env import is_pettingzoo
from brainyard.envs.target import Wrappers
from brainyard.envs.user_code import find_attribute, import_module


def wrapped(env: Any, wrappers: Wrappers | None) -> Any:
    """`env` inside each of the wrappers. The first is the innermost."""
    for entry in wrappers or ():
        if not (isinstance(env, gymnasium.Env | gymnasium.vector.VectorEnv) or is_pettingzoo(env)):
            raise InputError(
                f"wrappers: only a Gymnasium or PettingZoo environment takes them, not {type(env).__name__}."
            )
        ((name, arguments),) = [(entry, {})] if isinstance(entry, str) else entry.items()
        wrapper = _named(name.strip())
        try:
            env = wrapper(env, **arguments or {})
        except gymnasium.error.DependencyNotInstalled:
            raise
        except Exception as error:
            raise InputError(f"wrappers: {name} failed with {describe(error)}") from error
    return env


def _named(name: str) -> Callable[..., Any]:
    """One of Gymnasium's by its bare name, or else `module:Name`, `module.Name` or `file.py:Name`."""
    place, _, own = name.rpartition(":" if ":" in name else ".")
    place = place or "gymnasium.wrappers"
    if name.lower().endswith(".py"):
        raise InputError(f"wrappers: say which class or function to use: {name}:NAME.")
    wrapper: Callable[..., Any] = find_attribute(import_module(place), own, place)
    return wrapper
