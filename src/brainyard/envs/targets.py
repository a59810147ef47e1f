"""From whatever a user names to an `Env`."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import gymnasium
from gymnasium.vector import VectorEnv

from brainyard.core.errors import BrainyardError, InputError, describe, did_you_mean
from brainyard.core.protocols import Env
from brainyard.envs.gym_copies import GymCopies
from brainyard.envs.gym_vector import GymVector
from brainyard.envs.user_code import find_attribute, import_module

DEFAULT_NUM_ENVS = 16

Instance = Env | gymnasium.Env[Any, Any] | VectorEnv[Any, Any, Any]
Target = str | Callable[..., Any] | Instance


def make_env(target: Target, num_envs: int | None = None, env_args: Mapping[str, Any] | None = None) -> Env:
    """Build the `Env` for a Gymnasium id, `file.py:name`, `module:name`, a callable or an instance."""
    source = resolve(target)
    env = _build(source, num_envs or DEFAULT_NUM_ENVS, env_args or {}, restart=True)
    actual = getattr(env, "num_envs", num_envs if callable(source) and _takes_num_envs(source) else 1)
    if num_envs not in (None, actual):
        env.close()
        raise InputError(
            f"num_envs is {num_envs}, but this target fixes its own number at {actual}. Leave num_envs "
            "out, or name a function that takes a num_envs argument."
        )
    return env


def make_eval_env(target: Target, episodes: int, env_args: Mapping[str, Any] | None = None) -> Env:
    """An `Env` sized to play `episodes` episodes in few rounds."""
    rounds = -(-episodes // (2 * DEFAULT_NUM_ENVS))
    return _build(resolve(target), -(-episodes // rounds), env_args or {}, restart=False)


def is_instance(target: object) -> bool:
    """Whether this is one live environment, of which no second copy can be made."""
    return not isinstance(target, type) and isinstance(target, gymnasium.Env | VectorEnv | Env)


def resolve(target: Target) -> Any:
    """A registered `EnvSpec`, a callable or an instance."""
    if not isinstance(target, str):
        return target
    if target.lower().endswith(".py"):
        raise InputError(f"Say which class or function to use: {target}:NAME.")
    place, _, name = target.strip().rpartition(":")
    if place:
        module = import_module(place)
        # As in Gymnasium, `module:Id-v0` names an id that the module registers.
        if hasattr(module, name) or ("-v" not in name and name not in gymnasium.registry):
            return find_attribute(module, name, place)
    return _registered(name)


def _registered(name: str) -> gymnasium.envs.registration.EnvSpec:
    registry, wanted = gymnasium.registry, name.casefold()
    if name in registry:
        return registry[name]
    matches = [
        spec for key, spec in registry.items() if wanted in (key.casefold(), key.casefold().split("-v")[0])
    ]
    if matches:
        return max(matches, key=lambda spec: spec.version or 0)
    hint = did_you_mean(name, registry) or " Name a Gymnasium id, file.py:name, module:name or a YAML config."
    raise InputError(f"Unknown target '{name}'.{hint}")


def _build(source: Any, count: int, env_args: Mapping[str, Any], *, restart: bool) -> Env:
    try:
        if isinstance(source, gymnasium.envs.registration.EnvSpec):
            if native := _native_vector(source, count, env_args):
                return native
            source = partial(gymnasium.make, source, disable_env_checker=True)
        if is_instance(source):
            if env_args:
                raise InputError("env_args cannot change an environment that is already built.")
            return _adapt([source], restart)
        if not callable(source):
            raise InputError(f"The target must be a class or a function, not {type(source).__name__}.")
        if _takes_num_envs(source):
            return _adapt([source(**env_args, num_envs=count)], restart)
        made = [source(**env_args)]
        if isinstance(made[0], gymnasium.Env):
            made += [source(**env_args) for _ in range(count - 1)]
        return _adapt(made, restart)
    except BrainyardError:
        raise
    except gymnasium.error.DependencyNotInstalled as error:
        raise InputError(f"This environment needs another package: {error}") from error
    except Exception as error:
        raise InputError(f"Creating the environment failed with {describe(error)}") from error


def _native_vector(spec: Any, count: int, env_args: Mapping[str, Any]) -> GymVector | None:
    if spec.vector_entry_point is None or spec.additional_wrappers:
        return None
    try:
        return GymVector(gymnasium.make_vec(spec, count, "vector_entry_point", **env_args))
    except TypeError:  # the vector form often takes fewer arguments than the single one
        return None


def _takes_num_envs(factory: Callable[..., Any]) -> bool:
    try:
        return "num_envs" in inspect.signature(factory).parameters
    except ValueError:  # built-in callables have no signature
        return False


def _adapt(made: list[Any], restart: bool) -> Env:
    first = made[0]
    if isinstance(first, gymnasium.Env):
        if len({id(env.unwrapped) for env in made}) < len(made):
            raise InputError(
                "The target returns the same environment each time. Make a new one in each call."
            )
        return GymCopies(made, restart=restart)
    if isinstance(first, VectorEnv):
        return GymVector(first)
    if isinstance(first, Env):
        return first
    raise InputError(
        f"The target gave {type(first).__name__}, not an environment. It must give a gymnasium.Env, "
        "a gymnasium.vector.VectorEnv or a brainyard.Env."
    )
