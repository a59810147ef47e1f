"""From whatever a user names to a `Target`."""

import os
import pkgutil
from collections.abc import Callable
from typing import Any, TypeGuard

from brainyard.core.protocols import Env
from brainyard.engines import engine_of
from brainyard.envs.python_target import LiveEnv, PythonTarget
from brainyard.envs.target import EnvArgs, Target
from brainyard.games.protocol import Game

NamedTarget = str | os.PathLike[str] | Callable[..., Any] | LiveEnv | Game


def find_target(named: NamedTarget) -> Target:
    """The `Target` for a name or an object. Nothing of the user's is imported or started yet."""
    if not isinstance(named, str | os.PathLike):
        return PythonTarget(named)
    text = os.fspath(named)
    if engine := engine_of(text):
        target: Target = pkgutil.resolve_name(engine)(text)
        return target
    if text.lower().endswith(".demo"):
        from brainyard.engines.unity.demo_target import DemoTarget  # here, since it imports Pillow

        return DemoTarget(text)
    return PythonTarget(text)


def is_config_file(named: NamedTarget) -> TypeGuard[str | os.PathLike[str]]:
    return isinstance(named, str | os.PathLike) and os.fspath(named).lower().endswith((".yaml", ".yml"))


def make_env(target: NamedTarget, num_envs: int | None = None, env_args: EnvArgs | None = None) -> Env:
    """Build the `Env` for anything that `train` takes as a target."""
    return find_target(target).open(num_envs, env_args or {}).unwrapped
