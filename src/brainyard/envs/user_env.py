"""A user's own `Env` or `Scene` as a `VecEnv`. Its optional members are looked for here and nowhere else."""

from collections.abc import Mapping
from dataclasses import replace

from numpy.typing import ArrayLike

from brainyard.agents.scene import Scene
from brainyard.brains.keyboard import Keys
from brainyard.brains.teams import Role, Teams
from brainyard.core.protocols import Brain, Env
from brainyard.core.samplers import Parameter
from brainyard.core.specs import BehaviorSpec
from brainyard.core.steps import Actions
from brainyard.envs.vec_env import Batches, EnvCapabilities, Statistics, VecEnv

_OPTIONAL_FACTS = ("num_envs", "reward_threshold", "discount", "frames_per_second")


def as_vec_env(env: Env) -> VecEnv:
    if isinstance(env, VecEnv):
        return env
    return SceneEnv(env) if isinstance(env, Scene) else UserEnv(env)


class UserEnv(VecEnv):
    def __init__(self, env: Env) -> None:
        facts = {name: getattr(env, name) for name in _OPTIONAL_FACTS if hasattr(env, name)}
        super().__init__({}, EnvCapabilities(**facts))
        self._env = env
        self._set_parameters = getattr(env, "set_parameters", super().set_parameters)
        self._statistics = getattr(env, "statistics", super().statistics)
        self._render = getattr(env, "render", super().render)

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

    def set_parameters(self, values: Mapping[str, Parameter]) -> None:
        if values:
            self._set_parameters(values)

    def statistics(self) -> Statistics:
        return self._statistics()

    def render(self) -> ArrayLike | None:
        return self._render()


class SceneEnv(UserEnv):
    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self._scene = scene
        self.capabilities = replace(self.capabilities, is_resizable=True, skips_idle_steps=True)

    @property
    def arenas(self) -> int:
        return 1 if self._scene.shares_draws() else self.capabilities.num_envs or 1

    def teams(self) -> Teams:
        return self._scene.team_rosters() or super().teams()

    def heuristic(self, behavior: str) -> Brain | None:
        return self._scene.heuristic(behavior)

    def bot_brains(self) -> Mapping[Role, Brain]:
        return self._scene.bot_brains()

    def keyboard_keys(self, behavior: str) -> Keys:
        return self._scene.keyboard(behavior).keys
