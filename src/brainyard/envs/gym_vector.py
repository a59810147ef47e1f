"""A Gymnasium vector environment, in any autoreset mode, as an `Env`."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from numpy.typing import NDArray

from brainyard.core import spaces
from brainyard.core.errors import InputError
from brainyard.core.seeds import derive_seed
from brainyard.core.steps import Actions, Ids, Steps
from brainyard.envs.gym_copies import behavior_name
from brainyard.envs.gym_spaces import behavior_spec
from brainyard.envs.time_limits import discount_within


class GymVector:
    """Every batch ends with one row per sub-environment, in order; final observations may come before."""

    def __init__(self, env: VectorEnv[Any, Any, Any]) -> None:
        self._env = env
        spec = behavior_spec(env.single_observation_space, env.single_action_space)
        assert spec.observation_space and spec.action_space
        self._observation_space, self._action_space = spec.observation_space, spec.action_space
        self._can_mask = bool(spec.actions.discrete_branches)
        # Sync and async vectors write their mode into a class-level dict that other instances share.
        declared = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self._mode = AutoresetMode(getattr(env.unwrapped, "autoreset_mode", declared))
        named: Any = env if env.spec else getattr(env.unwrapped, "envs", [env])[0]
        self._name = behavior_name(named)
        self.specs = {self._name: spec}
        self.num_envs = env.num_envs
        self.agent_counts = {self._name: self.num_envs}
        self.reward_threshold = named.spec.reward_threshold if named.spec else None
        self.discount = discount_within(named.spec and named.spec.max_episode_steps)
        self._ids = np.arange(self.num_envs)
        self._resetting: NDArray[np.bool_] | None = None

    def reset(self, seed: int) -> Mapping[str, Steps]:
        observations, info = self._env.reset(seed=derive_seed(seed))
        if not isinstance(info, Mapping):
            raise InputError("A vector environment's info must be a dict. Remove the DictInfoToList wrapper.")
        self._resetting = None
        return {self._name: self._steps(observations, info)}

    def step(self, actions: Mapping[str, Actions]) -> Mapping[str, Steps]:
        batch, count = actions[self._name], self.num_envs
        continuous, discrete = batch.continuous, batch.discrete
        if len(batch) > count:
            continuous, discrete = continuous[-count:], discrete[-count:]
        action = spaces.decode_batch(self._action_space, continuous, discrete)
        observations, rewards, terminated, truncated, info = self._env.step(action)
        steps = self._steps(observations, info, rewards, terminated, truncated)
        any_done = steps.n_decisions < count
        if self._mode is AutoresetMode.NEXT_STEP:
            if self._resetting is not None:  # whatever a wrapper paid for the reset was not earned
                steps.rewards = np.where(self._resetting, 0.0, steps.rewards)
            self._resetting = steps.done if any_done else None
        elif any_done and self._mode is AutoresetMode.SAME_STEP:
            last = [info["final_obs"][index] for index in np.flatnonzero(steps.done)]
            steps = self._restarted(steps, spaces.encode_each(self._observation_space, last), steps)
        elif any_done:
            final = [observation[steps.done] for observation in steps.observations]
            steps = copy.deepcopy(steps)  # the reset may clear the arrays that the step returned
            fresh = self._steps(*self._env.reset(options={"reset_mask": steps.done.copy()}))
            steps = self._restarted(steps, final, self._merged(steps, fresh))
        return {self._name: steps}

    def copies_and_seats(self, ids: Ids) -> tuple[Ids, Ids]:
        return divmod(ids, 1)

    def close(self) -> None:
        self._env.close()

    def _steps(self, observations: Any, info: Mapping[str, Any], *outcome: Any) -> Steps:
        encoded = spaces.encode_batch(self._observation_space, observations)
        masks = self._masks(observations, info) if self._can_mask else None
        return Steps(self._ids, encoded, *outcome, action_masks=masks)

    def _masks(self, observations: Any, info: Mapping[str, Any]) -> NDArray[np.bool_] | None:
        masks = spaces.find_mask(observations, info)
        if masks is None:
            return None
        given = np.ones(self.num_envs, bool)
        if masks is info.get(spaces.MASK_KEY):
            given = info.get(f"_{spaces.MASK_KEY}", given)
        rows = [_row(masks, index) if given[index] else None for index in range(self.num_envs)]
        return np.array([spaces.encode_mask(self._action_space, row) for row in rows])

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

    def _restarted(self, outcome: Steps, final: list[NDArray[np.float32]], current: Steps) -> Steps:
        """The finished rows, then a deciding row for every sub-environment."""
        done, going = outcome.done, np.zeros(self.num_envs, bool)
        masks = current.action_masks
        return Steps(
            np.concatenate([self._ids[done], self._ids]),
            [np.concatenate(pair) for pair in zip(final, current.observations, strict=True)],
            np.concatenate([outcome.rewards[done], np.where(done, 0.0, outcome.rewards)]),
            np.concatenate([outcome.terminated[done], going]),
            np.concatenate([outcome.truncated[done], going]),
            action_masks=None if masks is None else np.concatenate([masks[done], masks]),
        )


def _row(batch: Any, index: int) -> Any:
    if isinstance(batch, Mapping):
        return {key: _row(value, index) for key, value in batch.items()}
    if isinstance(batch, tuple):
        return tuple(_row(value, index) for value in batch)
    return batch[index]
