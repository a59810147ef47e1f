"""Copies of a single Gymnasium environment as one `Env`."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium

from brainyard.core.errors import InputError
from brainyard.core.seeds import derive_seed
from brainyard.core.steps import Actions, Ids, Steps
from brainyard.core.system.files import safe_name
from brainyard.envs.gym.single import SingleGymEnv
from brainyard.envs.gym.spaces import behavior_spec
from brainyard.envs.rows import Row, answers, make_row, to_steps
from brainyard.envs.time_limits import discount_within


def behavior_name(env: Any) -> str:
    """The registered id, or else the class name."""
    return safe_name(env.spec.id if env.spec else type(env.unwrapped).__name__)


class GymVecEnv:
    """Each copy is one agent. Stepping them directly is faster than `SyncVectorEnv`.

    With `restart=False` a finished copy rests until the next `reset`, so that an evaluation pays
    only for the episodes that it counts.
    """

    def __init__(self, envs: Sequence[gymnasium.Env[Any, Any]], *, restart: bool = True) -> None:
        self._envs = list(envs)
        self._restart = restart
        first = self._envs[0]
        for name in ("observation_space", "action_space"):
            if not hasattr(first, name):
                raise InputError(f"{type(first.unwrapped).__name__} has no {name}. Set it in __init__.")
        self._name, spec = behavior_name(first), behavior_spec(first.observation_space, first.action_space)
        self._copies = [SingleGymEnv(env, can_mask=bool(spec.actions.mask_size)) for env in self._envs]
        self._rows: list[Row] = []
        self.specs = {self._name: spec}
        self.num_envs = len(self._envs)
        self.agent_counts = {self._name: self.num_envs}
        self.reward_threshold = first.spec.reward_threshold if first.spec else None
        self.discount = discount_within(first.spec and first.spec.max_episode_steps)
        self.frames_per_second = first.metadata.get("render_fps")

    def reset(self, seed: int) -> Mapping[str, Steps]:
        self._rows = [self._start(index, derive_seed(seed, index)) for index in range(self.num_envs)]
        return {self._name: to_steps(self.specs[self._name], self._rows)}

    def step(self, actions: Mapping[str, Actions]) -> Mapping[str, Steps]:
        rows, spec = [], self.specs[self._name]
        for asked, action in answers(spec, self._rows, actions[self._name]) if self._rows else ():
            index = asked[0]
            observation, reward, terminated, truncated, info = self._copies[index].step(action)
            rows.append(make_row(spec, index, observation, reward, terminated, truncated, info, asked[5]))
            if (terminated or truncated) and self._restart:
                rows.append(self._start(index, None))
        self._rows = rows
        return {self._name: to_steps(spec, rows)} if rows else {}

    def alone(self, copy: int) -> "GymVecEnv":
        """One of the copies as an `Env`. After it has played, this one needs a reset."""
        return GymVecEnv([self._envs[copy]])

    def copies_and_seats(self, ids: Ids) -> tuple[Ids, Ids]:
        return divmod(ids, 1)

    def render(self) -> Any:
        return self._envs[0].render()

    def close(self) -> None:
        for env in self._envs:
            env.close()

    def _start(self, index: int, seed: int | None) -> Row:
        observation, info = self._copies[index].reset(seed=seed)
        return make_row(self.specs[self._name], index, observation, 0.0, False, False, info)
