"""A Gymnasium vector environment, in any autoreset mode, as an `Env`."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from numpy.typing import NDArray

from brainyard.core import spaces
from brainyard.core.errors import InputError
from brainyard.core.seeds import derive_seed
from brainyard.core.steps import Actions, Ids, Steps, join_steps
from brainyard.envs.gym.single import SingleGymEnv, mask_method_of
from brainyard.envs.gym.spaces import behavior_spec
from brainyard.envs.gym.vec_env import behavior_name, capabilities_from
from brainyard.envs.rows import MASKS_NAME, Mask, joined_masks, mask_of, snapshot
from brainyard.envs.signatures import check_result
from brainyard.envs.vec_env import Batches, SpacesVecEnv


class _SubEnvironment(SingleGymEnv):
    """`SyncVectorEnv` reads observations only after all have stepped, so each must have its own."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self.env, name)

    def reset(self, **arguments: Any) -> Any:
        observation, info = super().reset(**arguments)
        return snapshot(observation), info

    def step(self, action: Any) -> Any:
        observation, *rest = super().step(action)
        return snapshot(observation), *rest


class GymVectorAdapter(SpacesVecEnv):
    """Every batch ends with one row per sub-environment, in order; final observations may come before."""

    def __init__(self, env: VectorEnv[Any, Any, Any]) -> None:
        self._env = env
        spec = behavior_spec(env.single_observation_space, env.single_action_space)
        self._can_mask = bool(spec.actions.discrete_branches)
        self._ask_masks = _mask_source(env) if self._can_mask else None
        self._sync = env.unwrapped if isinstance(env.unwrapped, SyncVectorEnv) else None
        can_mask = self._can_mask and not self._ask_masks
        self._subs: Any = self._sync and [
            _SubEnvironment(each, can_mask=can_mask) for each in self._sync.envs
        ]
        # Sync and async vectors write their mode into a class-level dict that other instances share.
        declared = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self._mode = AutoresetMode(getattr(env.unwrapped, "autoreset_mode", declared))
        named: Any = env if env.spec else getattr(env.unwrapped, "envs", [env])[0]
        self._name = behavior_name(named)
        self.num_envs = env.num_envs
        super().__init__({self._name: spec}, capabilities_from(named, self.num_envs))
        self._ids = np.arange(self.num_envs)
        self._resetting: NDArray[np.bool_] | None = None
        self._asked: Mask = None  # the masks of the last batch

    @property
    def _space(self) -> spaces.Space:
        space = self._specs[self._name].observation_space
        assert space
        return space

    def reset(self, seed: int) -> Batches:
        self._resetting = None
        steps = self._reset(seed=derive_seed(seed))
        self._asked = steps.action_masks
        return {self._name: steps}

    def step(self, actions: Mapping[str, Actions]) -> Batches:
        batch, count, action_space = actions[self._name], self.num_envs, self._specs[self._name].action_space
        assert action_space
        continuous, discrete = batch.continuous, batch.discrete
        if len(batch) > count:
            continuous, discrete = continuous[-count:], discrete[-count:]
        observations, *outcome, info = self._call(
            "step", spaces.decode_batch(action_space, continuous, discrete)
        )
        steps = Steps(self._ids, spaces.encode_batch(self._space, observations), *outcome, space=self._space)
        has_restarted = self._mode is AutoresetMode.SAME_STEP
        steps.action_masks = self._masks(observations, info, None if has_restarted else steps.done)
        any_done = steps.n_decisions < count
        if self._mode is AutoresetMode.NEXT_STEP:
            if self._resetting is not None:  # whatever a wrapper paid for the reset was not earned
                steps.rewards = np.where(self._resetting, 0.0, steps.rewards)
            self._resetting = steps.done if any_done else None
        elif any_done and has_restarted:
            steps = self._restarted(steps, self._final_rows(steps, info), steps)
        elif any_done:
            steps = copy.deepcopy(steps)  # the reset may clear the arrays that the step returned
            final, fresh = steps.rows(steps.done), self._reset(options={"reset_mask": steps.done.copy()})
            steps = self._restarted(steps, final, self._merged(steps, fresh))
        self._asked = None if steps.action_masks is None else steps.action_masks[-count:]
        return {self._name: steps}

    def locate(self, ids: Ids) -> tuple[Ids, Ids]:
        return divmod(ids, 1)

    def close(self) -> None:
        self._env.close()

    def _call(self, method: str, *arguments: Any, **options: Any) -> Any:
        """The user's own list of sub-environments is back in place after each call."""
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

    def _reset(self, **options: Any) -> Steps:
        observations, info = self._call("reset", **options)
        encoded = spaces.encode_batch(self._space, observations)
        return Steps(self._ids, encoded, action_masks=self._masks(observations, info), space=self._space)

    def _masks(self, observations: Any, info: Mapping[str, Any], done: Mask = None) -> Mask:
        if self._ask_masks:
            info = {**info, MASKS_NAME: list(self._ask_masks()), f"_{MASKS_NAME}": None}
        is_given = spaces.find_mask(observations, info) is not None or MASKS_NAME in info
        if not (self._can_mask and (is_given or self._asked is not None)):
            return None
        seen = observations.get(spaces.MASK_KEY) if isinstance(observations, dict) else None
        masks = [
            self._mask(
                index, None if seen is None else _row(seen, index), info, done is not None and done[index]
            )
            for index in range(self.num_envs)
        ]
        return joined_masks(self._specs[self._name], masks)

    def _mask(self, index: int, seen: Any, info: Mapping[str, Any], is_last: bool) -> Mask:
        masks = (
            _entry(info, spaces.MASK_KEY, index) if seen is None else seen,
            _entry(info, MASKS_NAME, index),
        )
        return mask_of(
            self._specs[self._name], masks, is_last, None if self._asked is None else self._asked[index]
        )

    def _final_rows(self, steps: Steps, info: Mapping[str, Any]) -> Steps:
        """The observations and masks that a reset in the same step has put aside."""
        ended = np.flatnonzero(steps.done).tolist()
        seen, last_info = [info["final_obs"][index] for index in ended], info.get("final_info", {})
        masks = [
            self._mask(index, spaces.find_mask(each, {}), last_info, True) if self._can_mask else None
            for index, each in zip(ended, seen, strict=True)
        ]
        legal = joined_masks(self._specs[self._name], masks)
        return Steps(ended, spaces.encode_each(self._space, seen), action_masks=legal)

    def _merged(self, stepped: Steps, fresh: Steps) -> Steps:
        """A partial reset reports only on the sub-environments that it restarted."""
        restarted = stepped.done
        for old, new in zip(stepped.observations, fresh.observations, strict=True):
            new[~restarted] = old[~restarted]
        masks = None
        if stepped.action_masks is not None or fresh.action_masks is not None:
            before, after = (True if s.action_masks is None else s.action_masks for s in (stepped, fresh))
            masks = np.where(restarted[:, None], after, before)
        return Steps(self._ids, fresh.observations, action_masks=masks)

    def _restarted(self, outcome: Steps, final: Steps, current: Steps) -> Steps:
        """The finished rows, then a deciding row for every sub-environment."""
        done, going = outcome.done, np.zeros(self.num_envs, bool)
        rows = join_steps([final, current])
        return Steps(
            rows.agent_ids,
            rows.observations,
            np.concatenate([outcome.rewards[done], np.where(done, 0.0, outcome.rewards)]),
            np.concatenate([outcome.terminated[done], going]),
            np.concatenate([outcome.truncated[done], going]),
            action_masks=rows.action_masks,
            space=self._space,
        )


def _mask_source(env: VectorEnv[Any, Any, Any]) -> Callable[[], Any] | None:
    """What gives every sub-environment's mask at once."""
    if method := mask_method_of(env):
        return method
    base = env.unwrapped
    if isinstance(base, AsyncVectorEnv) and all(base.call("has_wrapper_attr", MASKS_NAME)):
        return lambda: base.call(MASKS_NAME)
    return None


def _entry(info: Mapping[str, Any], key: str, index: int) -> Any:
    """One sub-environment's value, if it gave one."""
    if not isinstance(info, Mapping) or info.get(key) is None:
        return None
    is_given = info.get(f"_{key}")
    return _row(info[key], index) if is_given is None or is_given[index] else None


def _row(batch: Any, index: int) -> Any:
    if isinstance(batch, Mapping):
        return {key: _row(value, index) for key, value in batch.items()}
    if isinstance(batch, tuple):
        return tuple(_row(value, index) for value in batch)
    return batch[index]
