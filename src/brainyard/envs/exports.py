"""A scene as a Gymnasium or PettingZoo environment, for other libraries to train on."""

from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from brainyard.agents.scene import Scene
from brainyard.brains.simple import idle_actions
from brainyard.core.errors import InputError
from brainyard.core.spaces import MASK_KEY, Nested
from brainyard.core.specs import BehaviorSpec
from brainyard.core.steps import Actions, Steps
from brainyard.core.system.extras import import_extra
from brainyard.envs.gym.spaces import GymEnv, GymSpace

Info = dict[str, Nested]
# Each agent's observation, reward, terminated, truncated and info.
Outcome = tuple[dict[str, Nested], dict[str, float], dict[str, bool], dict[str, bool], dict[str, Info]]


def _one_or_dict(parts: dict[str, Nested], container: Callable[..., Nested] = dict) -> Nested:
    return next(iter(parts.values())) if len(parts) == 1 else container(parts)


def _spaces_of(spec: BehaviorSpec) -> tuple[GymSpace, GymSpace]:
    seen = {each.name: spaces.Box(-np.inf, np.inf, each.shape) for each in spec.observations}
    done: dict[str, GymSpace] = {}
    if spec.actions.continuous_size:
        done["continuous"] = spaces.Box(-1, 1, (spec.actions.continuous_size,))
    if branches := spec.actions.discrete_branches:
        done["discrete"] = (
            spaces.Discrete(branches[0]) if len(branches) == 1 else spaces.MultiDiscrete(list(branches))
        )
    return _one_or_dict(seen, spaces.Dict), _one_or_dict(done, spaces.Dict)


class ParallelScene:
    """PettingZoo's parallel interface. An episode lasts until each agent has finished its first.

    An agent that is not asking for a decision keeps its last observation, and its action is ignored.
    """

    def __init__(self, scene: Scene, render_mode: str | None = None) -> None:
        if render_mode not in (None, "rgb_array"):
            raise InputError(f"render_mode must be 'rgb_array' or None, not {render_mode!r}.")
        self.scene, self.render_mode = scene, render_mode
        self.metadata = {
            "name": type(scene).__name__,
            "render_modes": ["rgb_array"],
            "render_fps": scene.frames_per_second,
        }
        self._specs = scene.specs
        self.possible_agents: list[str] = []
        self.agents: list[str] = []
        self.observation_spaces: dict[str, GymSpace] = {}
        self.action_spaces: dict[str, GymSpace] = {}
        for behavior, count in scene.agent_counts.items():
            for slot in range(count):
                self._name(behavior, slot)
        self._batches: Mapping[str, Steps] = {}
        # The latest of every agent in this episode.
        self._observations: dict[str, Nested] = {}
        self._infos: dict[str, Info] = {}

    def observation_space(self, agent: str) -> GymSpace:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> GymSpace:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: object = None) -> tuple[Nested, dict[str, Info]]:
        self.agents, self._observations = [], {}
        observations, *_, infos = self._read(self.scene.reset(seed) or self.scene.step({}))
        return observations, infos

    def step(self, actions: Mapping[str, Nested]) -> Outcome:
        answers = {name: self._answer(name, steps, actions) for name, steps in self._batches.items()}
        return self._read(self.scene.step(answers))

    def render(self) -> Any:
        return self.scene.render() if self.render_mode else None

    def close(self) -> None:
        self.scene.close()

    def _name(self, behavior: str, slot: int) -> str:
        name = f"{behavior}_{slot}"
        if name not in self.action_spaces:
            self.possible_agents.append(name)
            self.observation_spaces[name], self.action_spaces[name] = _spaces_of(self._specs[behavior])
        return name

    def _answer(self, behavior: str, steps: Steps, actions: Mapping[str, Nested]) -> Actions:
        spec = self._specs[behavior].actions
        answer = idle_actions(spec, len(steps))
        for row in np.flatnonzero(~steps.done):
            if (name := self._name(behavior, steps.agent_ids[row])) in actions:
                is_hybrid, action = spec.continuous_size and spec.mask_size, actions[name]
                if spec.continuous_size:
                    answer.continuous[row] = np.clip(action["continuous"] if is_hybrid else action, -1, 1)
                if spec.mask_size:
                    answer.discrete[row] = action["discrete"] if is_hybrid else action
        return answer

    def _read(self, batches: Mapping[str, Steps]) -> Outcome:
        self._batches = batches
        rewards = dict.fromkeys(self.agents, 0.0)
        terminated, truncated = dict.fromkeys(self.agents, False), dict.fromkeys(self.agents, False)
        finished = self._observations.keys() - self.agents
        for behavior, steps in batches.items():
            sensors, masks = self._specs[behavior].observations, steps.action_masks
            for row, slot in enumerate(steps.agent_ids):
                if (name := self._name(behavior, slot)) in finished:
                    continue
                pairs = zip(sensors, steps.observations, strict=True)
                self._observations[name] = _one_or_dict({each.name: x[row].copy() for each, x in pairs})
                self._infos[name] = {} if masks is None else {MASK_KEY: self._mask(behavior, masks[row])}
                rewards[name] = float(steps.total_rewards[row])
                terminated[name], truncated[name] = bool(steps.terminated[row]), bool(steps.truncated[row])
                if steps.done[row]:
                    finished.add(name)
        self.agents = [name for name in rewards if name not in finished]
        observations = {name: self._observations[name] for name in rewards}
        return observations, rewards, terminated, truncated, {name: self._infos[name] for name in rewards}

    def _mask(self, behavior: str, legal: np.ndarray) -> Nested:
        """A mask in the form that `Space.sample(mask)` takes."""
        actions = self._specs[behavior].actions
        branches = tuple(legal[part].astype(np.int8) for part in actions.branch_slices)
        mask = branches[0] if len(branches) == 1 else branches
        return {"continuous": None, "discrete": mask} if actions.continuous_size else mask


class _GymScene(GymEnv):
    def __init__(self, scene: ParallelScene) -> None:
        self._scene, (self._agent,) = scene, scene.possible_agents
        self.metadata, self.render_mode = scene.metadata, scene.render_mode
        self.observation_space = scene.observation_space(self._agent)
        self.action_space = scene.action_space(self._agent)

    def reset(self, *, seed: int | None = None, options: object = None) -> tuple[Nested, Info]:
        super().reset(seed=seed)
        observations, infos = self._scene.reset(int(self.np_random.integers(2**63)))
        return observations[self._agent], infos[self._agent]

    def step(self, action: Nested) -> Nested:
        if not self._scene.agents:
            raise gymnasium.error.ResetNeeded("The episode is over. Call reset().")
        return tuple(part[self._agent] for part in self._scene.step({self._agent: action}))

    def render(self) -> Any:
        return self._scene.render()

    def close(self) -> None:
        self._scene.close()


def to_gymnasium(scene: Scene, render_mode: str | None = None) -> GymEnv:
    """A scene with one agent as a `gymnasium.Env`."""
    parallel = ParallelScene(scene, render_mode)
    if len(parallel.possible_agents) != 1:
        raise InputError(
            f"A Gymnasium environment has one agent, but this scene has {len(parallel.possible_agents)}. "
            "Build it with one, or use to_pettingzoo."
        )
    return _GymScene(parallel)


def to_pettingzoo(scene: Scene, render_mode: str | None = None) -> Any:
    """A scene as a `pettingzoo.ParallelEnv`, with agents named `<behaviour>_<slot>`."""
    base = import_extra("pettingzoo", "pettingzoo").ParallelEnv
    return type("PettingZooScene", (ParallelScene, base), {})(scene, render_mode)
