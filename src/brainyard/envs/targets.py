"""From whatever a user names to an `Env`."""

import inspect
import logging
import pkgutil
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, cast

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from brainyard.agents.agent import Agent
from brainyard.agents.scene import Scene
from brainyard.core.errors import BrainyardError, InputError, describe, did_you_mean
from brainyard.core.protocols import Env
from brainyard.core.samplers import Parameter
from brainyard.envs.game_vec_env import GameVecEnv
from brainyard.envs.grid_readings import detect_codes
from brainyard.envs.gym.vec_env import GymVecEnv
from brainyard.envs.gym.vector import GymVectorAdapter
from brainyard.envs.pettingzoo_vec_env import PettingZooVecEnv, find_factory, is_pettingzoo
from brainyard.envs.scene_vec_env import SceneVecEnv
from brainyard.envs.user_code import find_attribute, import_module
from brainyard.envs.wrappers import unwrapped
from brainyard.games import GAMES
from brainyard.games.lookup import find_game
from brainyard.games.protocol import Game, resembles_game
from brainyard.games.rules import Rules
from brainyard.tasks import TASKS

log = logging.getLogger("brainyard")

DEFAULT_NUM_ENVS = 16
_RIVAL_AGENTS = 64  # only some of them learn at a time
_PETTINGZOO = "pettingzoo:"
_JAX_LIBRARIES = ("gymnax", "pgx")

Instance = Env | gymnasium.Env[Any, Any] | VectorEnv[Any, Any, Any]
Target = str | Callable[..., Any] | Instance | Game


def make_env(target: Target, num_envs: int | None = None, env_args: Mapping[str, Any] | None = None) -> Env:
    """Build the `Env` for anything that `train` takes as a target."""
    if is_unity(target):
        return _open_unity(str(target), num_envs or 1, env_args or {})
    source = resolve(target)
    env = _build(source, num_envs, env_args or {}, is_training=True)
    actual = getattr(env, "num_envs", num_envs if callable(source) and _parameter(source, "num_envs") else 1)
    if num_envs not in (None, actual):
        env.close()
        raise InputError(
            f"num_envs is {num_envs}, but this target fixes its own number at {actual}. Leave num_envs "
            "out, or name a function that takes a num_envs argument."
        )
    return env


def make_eval_env(
    target: Target, episodes: int, env_args: Mapping[str, Any] | None = None, *, restart: bool = False
) -> Env:
    """An `Env` sized to play `episodes` episodes in few rounds. Without `restart`, copies rest after one."""
    if is_unity(target):
        return make_env(target, 1, env_args)
    rounds = -(-episodes // (2 * DEFAULT_NUM_ENVS))
    return _build(resolve(target), -(-episodes // rounds), env_args or {}, is_training=restart)


def make_visible_env(target: Target, env_args: Mapping[str, Any]) -> Env:
    """One copy, whose `render` gives pictures if it can draw at all."""
    if is_unity(target):
        raise InputError(
            "Unity draws its own window. Watch a model there with `brainyard learn --inference`."
        )
    source = resolve(target)
    if isinstance(source, EnvSpec):
        source = partial(_make_drawing, source)
    elif (isinstance(target, str) and target.lower().startswith(_PETTINGZOO)) or _parameter(
        source, "render_mode"
    ):
        env_args = {"render_mode": "rgb_array", **env_args}
    return _build(source, 1, env_args, is_training=True)


def _make_drawing(spec: EnvSpec, **env_args: Any) -> gymnasium.Env[Any, Any]:
    make = partial(gymnasium.make, spec, disable_env_checker=True)
    try:
        return make(**{"render_mode": "rgb_array", **env_args})
    except TypeError as error:
        if "render_mode" not in str(error):
            raise
        return make(**env_args)


def make_game(target: Target, env_args: Mapping[str, Any] | None = None) -> Game | None:
    """The board game that a target names, unchecked; None if it names something else."""
    source = None if is_unity(target) else resolve(target)
    if _parameter(source, "num_envs") or (
        isinstance(source, type) and issubclass(source, Scene | gymnasium.Env)
    ):
        return None
    with _creating():
        made = source(**env_args or {}) if callable(source) else source
    if resembles_game(made):
        return cast(Game, made)
    if is_instance(made) and made is not source:
        cast(Env, made).close()
    return None


def rules_in(env: Env | None) -> Rules | None:
    """The rules, if this is a board game."""
    return rules if isinstance(rules := getattr(env, "rules", None), Rules) else None


def is_contest(env: Env) -> bool:
    """Whether this is a board game of several players."""
    return (rules := rules_in(env)) is not None and rules.n_players > 1


def can_split(target: Target, env: Env) -> bool:
    """Whether the target, which gave `env`, can give any number of copies."""
    source = resolve(target)
    is_copied = isinstance(unwrapped(env), GymVecEnv | PettingZooVecEnv | SceneVecEnv | Scene | GameVecEnv)
    return not is_instance(source) and (is_copied or isinstance(source, EnvSpec) or takes_num_envs(source))


def takes_num_envs(target: Target) -> bool:
    return bool(_parameter(resolve(target), "num_envs"))


def set_parameters(env: Env, values: Mapping[str, Parameter]) -> None:
    if values and not hasattr(env, "set_parameters"):
        raise InputError("This target has no environment_parameters. To pass it arguments, use env_args.")
    if values:
        env.set_parameters(values)  # type: ignore[attr-defined]


def is_config(target: object) -> bool:
    return isinstance(target, str) and target.lower().endswith((".yaml", ".yml"))


def is_demo(target: object) -> bool:
    return isinstance(target, str) and target.lower().endswith(".demo")


def is_unity(target: object) -> bool:
    return isinstance(target, str) and target.partition(":")[0].strip().lower() == "unity"


def _open_unity(target: str, count: int, env_args: Mapping[str, Any]) -> Env:
    from brainyard.engines.unity.env import UnityEnv  # here, since it imports gRPC

    return UnityEnv(target.partition(":")[2] or None, **{**env_args, "num_envs": count})


def is_instance(target: object) -> bool:
    """Whether this is one live environment, of which no second copy can be made."""
    return is_pettingzoo(target) or (
        not isinstance(target, type) and isinstance(target, gymnasium.Env | VectorEnv | Env)
    )


def resolve(target: Target) -> Any:
    """A registered `EnvSpec`, a callable or an instance."""
    if not isinstance(target, str):
        return target
    if is_demo(target):
        from brainyard.envs.demo_env import DemoEnv  # here, since it imports Pillow and protobuf

        return partial(DemoEnv, Path(target).expanduser())
    if task := TASKS.get(target.strip().lower()):
        return pkgutil.resolve_name(task)
    if game := find_game(target):
        return game
    if target.lower().startswith(_PETTINGZOO):
        return find_factory(target[len(_PETTINGZOO) :])
    library, _, own = target.strip().partition(":")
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


@contextmanager
def _creating() -> Iterator[None]:
    try:
        yield
    except BrainyardError:
        raise
    except gymnasium.error.DependencyNotInstalled as error:
        raise InputError(f"This environment needs another package: {error}") from error
    except Exception as error:
        raise InputError(f"Creating the environment failed with {describe(error)}") from error


def _build(source: Any, count: int | None, env_args: Mapping[str, Any], *, is_training: bool) -> Env:
    detect_codes(env := _create(source, count, env_args, is_training))
    return env


def _create(source: Any, count: int | None, env_args: Mapping[str, Any], is_training: bool) -> Env:
    with _creating():
        if isinstance(source, EnvSpec):
            if native := _native_vector(source, count or DEFAULT_NUM_ENVS, env_args):
                return native
            source = partial(gymnasium.make, source, disable_env_checker=True)
        if is_instance(source) or _is_jax(source) or (resembles_game(source) and not callable(source)):
            if env_args:
                raise InputError("env_args cannot change an environment that is already built.")
            return _from_rules(source, count) or _adapt([source], is_training)
        if not callable(source):
            raise InputError(f"The target must be a class or a function, not {type(source).__name__}.")
        if parameter := _parameter(source, "num_envs"):
            own = parameter.default if isinstance(parameter.default, int) else DEFAULT_NUM_ENVS
            made = source(**env_args, num_envs=count or own)
            if isinstance(made, Scene) and not hasattr(made, "num_envs"):  # its arenas count as games
                made.num_envs = count or own  # type: ignore[attr-defined]
            return _adapt([made], is_training)
        first = source(**env_args)
        if env := _from_rules(first, count):
            return env
        wanted = _copies_of(first, count, is_training)
        return _adapt(_copies(first, partial(source, **env_args), wanted, may_be_one=not count), is_training)


def _copies(first: Any, make: Callable[[], Any], count: int, *, may_be_one: bool) -> list[Any]:
    made = [first]
    try:
        while len(made) < count:
            made.append(make())
    except Exception as error:
        if may_be_one and len(made) == 1:
            notice = "A second copy of the environment failed with %s, so one is used."
            log.warning(notice, describe(error), extra={"is_notice": True})
            return made
        for each in made:
            with suppress(Exception):
                each.close()
        raise InputError(
            f"Creating copy {len(made) + 1} of the environment failed with {describe(error)}. If it allows "
            f"no more, give --num-envs {len(made)}."
        ) from error
    return made


def _is_jax(made: object) -> bool:
    """Without importing JAX."""
    module = sys.modules.get("brainyard.envs.jax_env")
    return module is not None and isinstance(made, module.JaxEnv)


def _from_rules(made: Any, count: int | None) -> Env | None:
    """A JAX environment or a board game holds no state, so one serves for all copies."""
    if _is_jax(made):
        from brainyard.envs.jax_vec_env import JaxVecEnv

        return JaxVecEnv(made, count)
    if resembles_game(made):
        from brainyard.games.checks import rules_of  # here, since it imports numba

        return GameVecEnv(rules_of(made), count)
    return None


def _native_vector(spec: Any, count: int, env_args: Mapping[str, Any]) -> GymVectorAdapter | None:
    # Only gymnasium.make knows what a time limit of -1 or None means.
    if spec.vector_entry_point is None or spec.additional_wrappers or "max_episode_steps" in env_args:
        return None
    try:
        vector = gymnasium.make_vec(spec, count, "vector_entry_point", **env_args)
    except TypeError:  # the vector form often takes fewer arguments than the single one
        return None
    with closing(gymnasium.make(spec, disable_env_checker=True, **env_args)) as single:
        if single.observation_space.shape == vector.single_observation_space.shape:
            return GymVectorAdapter(vector)
    vector.close()  # it prepares its frames, as Atari's does, so its model would not fit the single form
    return None


def _parameter(factory: Any, name: str) -> inspect.Parameter | None:
    try:
        return inspect.signature(factory).parameters.get(name)
    except (TypeError, ValueError):  # built-in callables have no signature
        return None


def _copies_of(first: Any, count: int | None, is_training: bool) -> int:
    if isinstance(first, Scene):
        agents, has_teams = max(1, sum(first.agent_counts.values())), len(first.team_rosters()) > 1
        usual = max(1, (_RIVAL_AGENTS if has_teams else DEFAULT_NUM_ENVS) // agents)
        if not is_training:  # one plays as many rounds as it needs, but rivals need many games
            return min(usual, count or 1) if has_teams else 1
        return count or usual
    return (count or DEFAULT_NUM_ENVS) if isinstance(first, gymnasium.Env) or is_pettingzoo(first) else 1


def _adapt(made: list[Any], restart: bool) -> Env:
    first = made[0]
    if len({id(getattr(env, "unwrapped", env)) for env in made}) < len(made):
        raise InputError("The target returns the same environment each time. Make a new one in each call.")
    if isinstance(first, gymnasium.Env):
        return GymVecEnv(made, restart=restart)
    if is_pettingzoo(first):
        return PettingZooVecEnv(made, restart=restart)
    if isinstance(first, Scene):
        if not first.specs:
            raise InputError("The scene has no agents. Add at least one of each behaviour when it is built.")
        return SceneVecEnv(made, restart=restart) if len(made) > 1 else first
    if isinstance(first, VectorEnv):
        return GymVectorAdapter(first)
    if isinstance(first, Env):
        return first
    if hasattr(first, "action_space") and hasattr(first, "step"):
        raise InputError(
            f"{type(first).__name__} is not a gymnasium.Env. Derive it from that, not from the old gym.Env. "
            "reset(self, seed=None, options=None) must return (observation, info), and step() must return "
            "(observation, reward, terminated, truncated, info)."
        )
    raise InputError(
        f"The target gave {type(first).__name__}, not an environment. It must give a Scene, "
        "a Gymnasium or PettingZoo environment, a board game, a JaxEnv or a brainyard.Env."
    )
