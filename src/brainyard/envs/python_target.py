"""A target that runs in this process, and the choice of its adapter."""

import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any, cast

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from brainyard.agents.scene import Scene
from brainyard.core.errors import BrainyardError, InputError, describe
from brainyard.core.protocols import Env
from brainyard.core.system.log import notify
from brainyard.envs.game_vec_env import GameVecEnv
from brainyard.envs.grid_readings import detect_codes
from brainyard.envs.gym.atari import make_atari, make_atari_vector, shows_atari_screen
from brainyard.envs.gym.spaces import GymEnv, GymVectorEnv
from brainyard.envs.gym.vec_env import GymVecEnv
from brainyard.envs.gym.vector import GymVectorAdapter
from brainyard.envs.lookup import PETTINGZOO, look_up
from brainyard.envs.pettingzoo_vec_env import PettingZooVecEnv, is_pettingzoo
from brainyard.envs.scene_vec_env import SceneVecEnv
from brainyard.envs.source_files import files_behind
from brainyard.envs.target import EnvArgs, Target, Wrappers
from brainyard.envs.user_code import reference_to
from brainyard.envs.user_env import as_vec_env
from brainyard.envs.user_wrappers import wrapped
from brainyard.envs.vec_env import VecEnv
from brainyard.games import GAMES
from brainyard.games.protocol import Game, resembles_game
from brainyard.tasks import TASKS

DEFAULT_NUM_ENVS = 16
NEEDS_A_FACTORY = "Workers make their own environments, so they need a class, a function or a name."
_RIVAL_AGENTS = 64  # only some of them learn at a time

LiveEnv = Env | GymEnv | GymVectorEnv


class PythonTarget(Target):
    """A name, a class, a function or an object. A name is looked up only when it is first needed."""

    def __init__(self, given: object, wrappers: Wrappers | None = None) -> None:
        self.given, self.wrappers, self.name = given, wrappers, _run_name(given)
        self.reference = given if isinstance(given, str) else reference_to(given)
        self.is_live, self.has_second_copy = _is_live(given), not _is_live(given)
        self.no_workers_reason = NEEDS_A_FACTORY if self.is_live else None

    @cached_property
    def source(self) -> Any:
        return look_up(self.given) if isinstance(self.given, str) else self.given

    def wrapped(self, wrappers: Wrappers | None) -> "PythonTarget":
        return self if wrappers == self.wrappers else PythonTarget(self.given, wrappers)

    def open(self, num_envs: int | None, env_args: EnvArgs) -> VecEnv:
        env = _create(self.source, num_envs, env_args, self.wrappers, is_training=True)
        actual = env.capabilities.num_envs or (num_envs if _parameter(self.source, "num_envs") else 1)
        if num_envs not in (None, actual):
            env.close()
            raise InputError(
                f"num_envs is {num_envs}, but this target fixes its own number at {actual}. Leave num_envs "
                "out, or name a function that takes a num_envs argument."
            )
        return env

    def open_for_evaluation(self, episodes: int, env_args: EnvArgs, *, restart: bool = False) -> VecEnv:
        return _create(self.source, _copies_for(episodes), env_args, self.wrappers, is_training=restart)

    def open_apart(self, episodes: int, env_args: EnvArgs, *, visible: bool = False) -> VecEnv:
        source = self.source
        if visible:
            source, env_args = self._drawing(env_args)
        elif isinstance(source, EnvSpec):  # whose vector form draws all its starts from one seed
            source = _maker(source, env_args, self.wrappers)
        return _create(source, _copies_for(episodes), env_args, self.wrappers, is_training=False)

    def open_visible(self, env_args: EnvArgs) -> VecEnv:
        source, env_args = self._drawing(env_args)
        return _create(source, 1, env_args, self.wrappers, is_training=True)

    def _drawing(self, env_args: EnvArgs) -> tuple[Any, EnvArgs]:
        """The source and the arguments of copies that can draw."""
        if isinstance(source := self.source, EnvSpec):
            return partial(_make_drawing, _maker(source, env_args, self.wrappers)), env_args
        if (self.reference or "").lower().startswith(PETTINGZOO) or _parameter(source, "render_mode"):
            return source, {"render_mode": "rgb_array", **env_args}
        return source, env_args

    def source_files(self) -> list[Path]:
        return files_behind(self.source)

    def game(self, env_args: EnvArgs) -> Game | None:
        source = self.source
        is_env_class = isinstance(source, type) and issubclass(source, Scene | gymnasium.Env)
        if is_env_class or _parameter(source, "num_envs"):
            return None
        with _creating():
            made = source(**env_args) if callable(source) else source
        if resembles_game(made):
            return cast(Game, made)
        if _is_live(made) and made is not source:
            made.close()
        return None

    def can_resize(self, env: VecEnv) -> bool:
        takes_a_number = isinstance(self.source, EnvSpec) or _parameter(self.source, "num_envs") is not None
        return not _is_live(self.source) and (env.capabilities.is_resizable or takes_a_number)


def _copies_for(episodes: int) -> int:
    rounds = -(-episodes // (2 * DEFAULT_NUM_ENVS))
    return -(-episodes // rounds)


def _is_live(target: object) -> bool:
    return is_pettingzoo(target) or (
        not isinstance(target, type) and isinstance(target, gymnasium.Env | VectorEnv | Env)
    )


def _run_name(target: object) -> str:
    if isinstance(target, str):
        name = target.strip().rpartition(":")[2]
        return name.lower() if name.lower() in (*TASKS, *GAMES) and ":" not in target else name
    spec = None if isinstance(target, type) else getattr(target, "spec", None)
    return str(getattr(spec, "id", None) or getattr(target, "__name__", type(target).__name__)).strip("<>")


def _maker(spec: EnvSpec, env_args: EnvArgs, wrappers: Wrappers | None) -> Callable[..., GymEnv]:
    if wrappers is None and shows_atari_screen(spec, env_args):
        return partial(make_atari, spec)
    return partial(gymnasium.make, spec, disable_env_checker=True)


def _make_drawing(make: Callable[..., GymEnv], /, **env_args: Any) -> GymEnv:
    try:
        return make(**{"render_mode": "rgb_array", **env_args})
    except TypeError as error:
        if "render_mode" not in str(error):
            raise
        return make(**env_args)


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


def _create(
    source: Any, count: int | None, env_args: EnvArgs, wrappers: Wrappers | None, *, is_training: bool
) -> VecEnv:
    with _creating():
        if isinstance(source, EnvSpec):
            if native := _native_vector(source, count or DEFAULT_NUM_ENVS, env_args, wrappers):
                return _adapt([native], is_training)
            source = _maker(source, env_args, wrappers)
        if _is_live(source) or _is_jax(source) or (resembles_game(source) and not callable(source)):
            if env_args:
                raise InputError("env_args cannot change an environment that is already built.")
            source = wrapped(source, wrappers)
            return _from_rules(source, count) or _adapt([source], is_training)
        if not callable(source):
            raise InputError(f"The target must be a class or a function, not {type(source).__name__}.")
        if parameter := _parameter(source, "num_envs"):
            own = parameter.default if isinstance(parameter.default, int) else DEFAULT_NUM_ENVS
            made = wrapped(source(**env_args, num_envs=count or own), wrappers)
            if isinstance(made, Scene):  # its arenas count as games
                vars(made)["num_envs"] = getattr(made, "num_envs", count or own)
            return _adapt([made], is_training)

        def make() -> Any:
            return wrapped(source(**env_args), wrappers)

        first = make()
        if env := _from_rules(first, count):
            return env
        wanted = _copies_of(first, count, is_training)
        return _adapt(_copies(first, make, wanted, may_be_one=not count), is_training)


def _copies(first: Any, make: Callable[[], Any], count: int, *, may_be_one: bool) -> list[Any]:
    made = [first]
    try:
        while len(made) < count:
            made.append(make())
    except Exception as error:
        if may_be_one and len(made) == 1:
            notify("A second copy of the environment failed with %s, so one is used.", describe(error))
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
    """Whether it is a `JaxEnv`, found out without importing JAX."""
    module = sys.modules.get("brainyard.envs.jax_env")
    return module is not None and isinstance(made, module.JaxEnv)


def _from_rules(made: Any, count: int | None) -> VecEnv | None:
    """The adapter of a JAX environment or a board game. It holds no state, so one serves for all copies."""
    if _is_jax(made):
        from brainyard.envs.jax_vec_env import JaxVecEnv

        return JaxVecEnv(made, count)
    if resembles_game(made):
        from brainyard.games.checks import rules_of  # here, since it imports numba

        return GameVecEnv(rules_of(made), count)
    return None


def _native_vector(
    spec: EnvSpec, count: int, env_args: EnvArgs, wrappers: Wrappers | None
) -> GymVectorEnv | None:
    if spec.vector_entry_point is None or spec.additional_wrappers or wrappers:
        return None
    if shows_atari_screen(spec, {}):
        return make_atari_vector(spec, count) if wrappers is None and not env_args else None
    if "max_episode_steps" in env_args:  # only gymnasium.make knows what a limit of -1 or None means
        return None
    try:
        vector = gymnasium.make_vec(spec, count, "vector_entry_point", **env_args)
    except TypeError:  # the vector form often takes fewer arguments than the single one
        return None
    with closing(gymnasium.make(spec, disable_env_checker=True, **env_args)) as single:
        if single.observation_space.shape == vector.single_observation_space.shape:
            return vector
    vector.close()  # it prepares its frames, so its model would not fit the single form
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


def _adapt(made: list[Any], restart: bool) -> VecEnv:
    first = made[0]
    if len({id(getattr(env, "unwrapped", env)) for env in made}) < len(made):
        raise InputError("The target returns the same environment each time. Make a new one in each call.")
    if isinstance(first, gymnasium.Env):
        return detect_codes(GymVecEnv(made, restart=restart))
    if is_pettingzoo(first):
        return detect_codes(PettingZooVecEnv(made, restart=restart))
    if isinstance(first, Scene):
        if not first.specs:
            raise InputError("The scene has no agents. Add at least one of each behaviour when it is built.")
        return SceneVecEnv(made, restart=restart) if len(made) > 1 else as_vec_env(first)
    if isinstance(first, VectorEnv):
        return detect_codes(GymVectorAdapter(first))
    if isinstance(first, Env):
        return as_vec_env(first)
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
