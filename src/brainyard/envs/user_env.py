"""A user's own `Env` or `Scene` as a `VecEnv`. Its optional members are looked for here and nowhere else."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from brainyard.agents.scene import Scene
from brainyard.brains.keyboard import Keys
from brainyard.brains.teams import Teams
from brainyard.core.protocols import Brain, Env
from brainyard.core.samplers import Parameter
from brainyard.core.specs import BehaviorSpec
from brainyard.core.steps import Actions
from brainyard.envs.scene_picture import Pixels, ScenePicture
from brainyard.envs.vec_env import Batches, EnvCapabilities, Statistics, VecEnv

_OPTIONAL_FACTS = ("num_envs", "reward_threshold", "discount", "needs_memory", "frames_per_second")
_OPTIONAL_METHODS = ("statistics", "render", "bot_brains")


def as_vec_env(env: Env) -> VecEnv:
    if not isinstance(env, VecEnv):
        return SceneEnv(env) if isinstance(env, Scene) else UserEnv(env)
    env.capabilities = replace(env.capabilities, reward_threshold=env.reward_threshold, discount=env.discount)
    return env


class UserEnv(VecEnv):
    """Any object with the members of `Env`. Its own optional methods replace those of `VecEnv`."""

    def __init__(self, env: Env) -> None:
        capabilities, methods = EnvCapabilities(), list(_OPTIONAL_METHODS)
        # A wrapper with `__getattr__` offers all that the adapter inside it does.
        if isinstance(inner := getattr(env, "capabilities", None), EnvCapabilities):
            capabilities = replace(inner, is_resizable=False)
            methods += ["teams", "locate"]
        super().__init__({}, replace(capabilities, **_members(env, _OPTIONAL_FACTS)))
        vars(self).update(_members(env, methods))
        self._env = env

    @property
    def specs(self) -> Mapping[str, BehaviorSpec]:
        return self._env.specs

    def reset(self, seed: int) -> Batches:
        return self._env.reset(seed)

    def step(self, actions: Mapping[str, Actions]) -> Batches:
        return self._env.step(actions)

    def close(self) -> None:
        self._env.close()

    @property
    def unwrapped(self) -> Env:
        return self._env

    @property
    def agent_counts(self) -> Mapping[str, int]:
        return getattr(self._env, "agent_counts", {})

    @property
    def group_sizes(self) -> Mapping[str, int]:
        return getattr(self._env, "group_sizes", {})

    @property
    def draws_agents(self) -> bool:
        return self.num_envs == 1 and hasattr(self._env, "render")

    def teams(self) -> Teams:
        return getattr(self._env, "team_rosters", dict)() or super().teams()

    def set_parameters(self, values: Mapping[str, Parameter]) -> None:
        if values:
            getattr(self._env, "set_parameters", super().set_parameters)(values)


class SceneEnv(UserEnv):
    """One scene, which may hold many arenas."""

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self._scene, self._picture = scene, ScenePicture(scene)
        del vars(self)["render"]
        self.capabilities = replace(self.capabilities, is_resizable=self.num_envs == 1, skips_idle_steps=True)

    @property
    def arenas(self) -> int:
        return 1 if self._scene.shares_draws() else self.num_envs

    def episode_statistics(self, behavior: str, agent: int) -> Statistics:
        return self._scene.episode_statistics(behavior, agent, is_one_arena=self.num_envs == 1)

    def render(self) -> Pixels | None:
        return self._picture.showing()

    @property
    def draws_agents(self) -> bool:
        return True

    def picture_with(self, behavior: str, agent: int) -> Pixels | None:
        return self._picture.showing(behavior, agent, is_elsewhere=self.num_envs > 1 and agent > 0)

    def heuristic(self, behavior: str) -> Brain | None:
        return self._scene.heuristic(behavior)

    def keyboard_keys(self, behavior: str) -> Keys:
        return self._scene.keyboard(behavior).keys


def _members(env: Env, names: Iterable[str]) -> dict[str, Any]:
    return {name: getattr(env, name) for name in names if hasattr(env, name)}
