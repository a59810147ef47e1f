"""Copies of a single Gymnasium environment as one `Env`."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np

from brainyard.core import spaces
from brainyard.core.files import safe_name
from brainyard.core.seeds import derive_seed
from brainyard.core.steps import Actions, Steps
from brainyard.envs.gym_spaces import behavior_spec


def behavior_name(env: Any) -> str:
    """The registered id, or else the class name."""
    return safe_name(env.spec.id if env.spec else type(env.unwrapped).__name__)


class GymCopies:
    """Each copy is one agent. Stepping them directly is faster than `SyncVectorEnv`.

    With `restart=False` a finished copy rests until the next `reset`, so that an evaluation pays
    only for the episodes that it counts.
    """

    def __init__(self, envs: Sequence[gymnasium.Env[Any, Any]], *, restart: bool = True) -> None:
        self._envs = list(envs)
        self._restart = restart
        first = self._envs[0]
        spec = behavior_spec(first.observation_space, first.action_space)
        assert spec.observation_space and spec.action_space
        self._name = behavior_name(first)
        self._observation_space, self._action_space = spec.observation_space, spec.action_space
        self._can_mask = bool(spec.actions.discrete_branches)
        self._asking: list[tuple[int, int]] = []  # (row, copy) of the last batch's deciding rows
        self.specs = {self._name: spec}
        self.num_envs = len(self._envs)
        self.reward_threshold = first.spec.reward_threshold if first.spec else None

    def reset(self, seed: int) -> Mapping[str, Steps]:
        return self._batch([self._start(index, derive_seed(seed, index)) for index in range(self.num_envs)])

    def step(self, actions: Mapping[str, Actions]) -> Mapping[str, Steps]:
        if not self._asking:
            return {}
        batch = actions[self._name]
        decoded = spaces.decode_each(self._action_space, batch.continuous, batch.discrete)
        rows = []
        for row, index in self._asking:
            observation, reward, terminated, truncated, info = self._envs[index].step(decoded[row])
            if terminated or truncated:
                # The copy matters: many environments overwrite this array when they reset.
                rows.append((index, copy.deepcopy(observation), reward, terminated, truncated, None))
                if self._restart:
                    rows.append(self._start(index, None))
            else:
                rows.append((index, observation, reward, False, False, spaces.find_mask(observation, info)))
        return self._batch(rows)

    def close(self) -> None:
        for env in self._envs:
            env.close()

    def _start(self, index: int, seed: int | None) -> tuple[Any, ...]:
        result = self._envs[index].reset(seed=seed)
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Mapping)):
            raise TypeError("reset() must return (observation, info), as Gymnasium specifies")
        return index, result[0], 0.0, False, False, spaces.find_mask(*result)

    def _batch(self, rows: list[tuple[Any, ...]]) -> Mapping[str, Steps]:
        self._asking = [(number, row[0]) for number, row in enumerate(rows) if not (row[3] or row[4])]
        ids, observations, rewards, terminated, truncated, masks = zip(*rows, strict=True)
        legal = None
        if self._can_mask and any(mask is not None for mask in masks):
            legal = [spaces.encode_mask(self._action_space, mask) for mask in masks]
        encoded = spaces.encode_each(self._observation_space, observations)
        columns = (_scalars(rewards), _scalars(terminated), _scalars(truncated))
        return {self._name: Steps(ids, encoded, *columns, action_masks=legal)}


def _scalars(values: Sequence[Any]) -> Any:
    """Rewards and flags computed from arrays often come as arrays of one element."""
    if np.ndarray in map(type, values):
        return [np.asarray(value).item() for value in values]
    return values
