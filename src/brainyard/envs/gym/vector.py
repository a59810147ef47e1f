"""A Gymnasium vector environment, in any autoreset mode, as an `Env`."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from numpy.typing import NDArray

from brainyard.core import spaces
from brainyard.core.errors import InputError
from brainyard.core.seeds import derive_seed
from brainyard.core.spaces import Nested
from brainyard.core.steps import Actions, Steps, join_steps
from brainyard.envs.gym.single import SingleGymEnv, check_result, mask_method_of
from brainyard.envs.gym.spaces import GymVectorEnv, behavior_spec
from brainyard.envs.gym.vec_env import behavior_name, capabilities_from
from brainyard.envs.info_statistics import InfoStatistics
from brainyard.envs.rows import MASKS_NAME, Mask, joined_masks, mask_of
from brainyard.envs.vec_env import Batches, SpacesVecEnv, Statistics

Info = Mapping[str, Nested]


class _SubEnvironment(SingleGymEnv):
    """A stand-in for use in `SyncVectorEnv`, which reads observations only after all have stepped."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self.env, name)


class GymVectorAdapter(SpacesVecEnv):
    """A vector environment. A batch has any finished rows first, and ends with a row per sub-environment."""

    def __init__(self, env: GymVectorEnv) -> None:
        self._env = env
        spec = behavior_spec(env.single_observation_space, env.single_action_space)
        self._can_mask = bool(spec.actions.discrete_branches)
        self._ask_masks = _mask_source(env) if self._can_mask else None
        self._sync = env.unwrapped if isinstance(env.unwrapped, SyncVectorEnv) else None
        can_mask = self._can_mask and not self._ask_masks
        self._subs: Any = self._sync and [_SubEnvironment(x, can_mask=can_mask) for x in self._sync.envs]
        # Sync and async vectors write their mode into a class-level dict that other instances share.
        declared = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self._mode = AutoresetMode(getattr(env.unwrapped, "autoreset_mode", declared))
        named: Any = env if env.spec else getattr(env.unwrapped, "envs", [env])[0]
        self._name = behavior_name(named)
        super().__init__({self._name: spec}, capabilities_from(named, env.num_envs))
        self._ids, self._infos = np.arange(self.num_envs), InfoStatistics()
        self._all = np.ones(self.num_envs, bool)
        self._resetting: NDArray[np.bool_] | None = None
        self._asked: Mask = None  # the masks of the last batch

    @property
    def _space(self) -> spaces.Space:
        space = self._specs[self._name].observation_space
        assert space
        return space

    def reset(self, seed: int) -> Batches:
        self._resetting = None
        self._infos.restart()
        steps = self._reset(self._all, seed=derive_seed(seed))
        self._asked = steps.action_masks
        return {self._name: steps}

    def step(self, actions: Mapping[str, Actions]) -> Batches:
        batch, count, action_space = actions[self._name], self.num_envs, self._specs[self._name].action_space
        assert action_space
        decoded = spaces.decode_batch(action_space, batch.continuous[-count:], batch.discrete[-count:])
        observations, *outcome, info = self._call("step", decoded)
        steps = Steps(self._ids, spaces.encode_batch(self._space, observations), *outcome, space=self._space)
        has_restarted = self._mode is AutoresetMode.SAME_STEP
        steps.action_masks = self._masks(observations, info, None if has_restarted else steps.done)
        any_done = steps.n_decisions < count
        if any_done:
            self._infos.add_vector(info.get("final_info", {}) if has_restarted else info, steps.done)
            self._infos.end_vector(steps.done)
        if info:
            self._infos.add_vector(info, self._all if has_restarted or not any_done else ~steps.done)
        if self._mode is AutoresetMode.NEXT_STEP:
            if self._resetting is not None:  # whatever a wrapper paid for the reset was not earned
                steps.rewards = np.where(self._resetting, 0.0, steps.rewards)
            self._resetting = steps.done if any_done else None
        elif any_done:
            final, rewards = steps.rows(steps.done), np.where(steps.done, 0.0, steps.rewards)
            if has_restarted:
                self._read_final_observations(final, info)
            else:
                steps = self._reset_finished(steps)
            asking = Steps(self._ids, steps.observations, rewards, action_masks=steps.action_masks)
            steps = join_steps([final, asking])
        self._asked = None if steps.action_masks is None else steps.action_masks[-count:]
        return {self._name: steps}

    def statistics(self) -> Statistics:
        return self._infos.take_means()

    def episode_statistics(self, behavior: str, agent: int) -> Statistics:
        return self._infos.of(agent)

    def close(self) -> None:
        self._env.close()

    def _call(self, method: str, *arguments: object, **options: object) -> Any:
        """Calls `reset` or `step`. The user's own list of sub-environments is back in place afterwards."""
        if self._sync:
            own, self._sync.envs = self._sync.envs, self._subs
        try:
            result = getattr(self._env, method)(*arguments, **options)
        finally:
            if self._sync:
                self._sync.envs = own
        if isinstance(result, tuple) and isinstance(result[-1], list):
            raise InputError("A vector environment's info must be a dict. Remove the DictInfoToList wrapper.")
        check_result(self._env, method, result)
        return result

    def _reset(self, rows: NDArray[np.bool_], **options: object) -> Steps:
        observations, info = self._call("reset", **options)
        self._infos.add_vector(info, rows)
        encoded = spaces.encode_batch(self._space, observations)
        return Steps(self._ids, encoded, action_masks=self._masks(observations, info), space=self._space)

    def _masks(self, observations: Nested, info: Info, done: Mask = None) -> Mask:
        if self._ask_masks:
            info = {**info, MASKS_NAME: list(self._ask_masks()), f"_{MASKS_NAME}": None}
        is_given = spaces.find_mask(observations, info) is not None or MASKS_NAME in info
        if not (self._can_mask and (is_given or self._asked is not None)):
            return None
        seen = observations.get(spaces.MASK_KEY) if isinstance(observations, dict) else None
        masks = []
        for index in range(self.num_envs):
            own = None if seen is None else _row(seen, index)
            masks.append(self._mask(index, own, info, is_last=done is not None and done[index]))
        return joined_masks(self._specs[self._name], masks)

    def _mask(self, index: int, seen: Nested, info: Info, is_last: bool) -> Mask:
        seen = _entry(info, spaces.MASK_KEY, index) if seen is None else seen
        earlier = None if self._asked is None else self._asked[index]
        return mask_of(self._specs[self._name], (seen, _entry(info, MASKS_NAME, index)), is_last, earlier)

    def _read_final_observations(self, final: Steps, info: Info) -> None:
        """Gives the finished rows the observations and masks that a reset in the same step put aside."""
        seen = {index: info["final_obs"][index] for index in final.agent_ids.tolist()}
        final.observations = spaces.encode_each(self._space, list(seen.values()))
        if self._can_mask:
            last_info = info.get("final_info", {})
            masks = [self._mask(at, spaces.find_mask(each, {}), last_info, True) for at, each in seen.items()]
            final.action_masks = joined_masks(self._specs[self._name], masks)

    def _reset_finished(self, stepped: Steps) -> Steps:
        """Every sub-environment's row after a partial reset, which reports only on those that it restarts."""
        done = stepped.done
        fresh = self._reset(done, options={"reset_mask": done.copy()})
        for old, new in zip(stepped.observations, fresh.observations, strict=True):
            new[~done] = old[~done]
        if stepped.action_masks is not None or fresh.action_masks is not None:
            before, after = (True if s.action_masks is None else s.action_masks for s in (stepped, fresh))
            fresh.action_masks = np.where(done[:, None], after, before)
        return fresh


def _mask_source(env: GymVectorEnv) -> Callable[[], Nested] | None:
    """What gives every sub-environment's mask at once."""
    if method := mask_method_of(env):
        return method
    base = env.unwrapped
    if isinstance(base, AsyncVectorEnv) and all(base.call("has_wrapper_attr", MASKS_NAME)):
        return lambda: base.call(MASKS_NAME)
    return None


def _entry(info: Info, key: str, index: int) -> Nested:
    """One sub-environment's value, if it gave one."""
    if not isinstance(info, Mapping) or info.get(key) is None:
        return None
    is_given = info.get(f"_{key}")
    return _row(info[key], index) if is_given is None or is_given[index] else None


def _row(batch: Nested, index: int) -> Nested:
    if isinstance(batch, Mapping):
        return {key: _row(value, index) for key, value in batch.items()}
    if isinstance(batch, tuple):
        return tuple(_row(value, index) for value in batch)
    return batch[index]
