"""The hyperparameters of SAC and DQN, under ML-Agents' names where it has them."""

import math
from collections.abc import Mapping
from typing import ClassVar, TypeVar

from pydantic import Field

from brainyard.core.errors import InputError, SettingsError
from brainyard.learners.buffers.ring import require_room
from brainyard.learners.rewards.settings import RewardAndCloningSettings, RewardSettings
from brainyard.learners.settings import MANY_JOINTS, Schedule, Situation, for_cameras, has_countable_states
from brainyard.nets.settings import NetworkSettings

Kind = TypeVar("Kind", bound="OffPolicySettings")
_DEFAULT_BUFFER_BYTES = 2**30
_CALL_BYTES = 2**26
_COPIES_TO_SAVE = 3
_FEW_STEPS = 25_000, 200_000  # with fewer, it is only a trial


def _row_bytes(situation: Situation) -> int:
    actions, observations = situation.spec.actions, situation.spec.observations
    seen = sum(each.size * (1 if each.is_image else 4) for each in observations)
    return seen + actions.mask_size + 4 * (actions.continuous_size + 2 * len(actions.discrete_branches)) + 22


class OffPolicySettings(RewardSettings):
    known_as = {  # noqa: RUF012
        "gradient_steps": "updates_per_call",
        "learning_starts": "buffer_init_steps",
        "lr": "learning_rate",
        "train_freq": "steps_per_update",
    }

    run_defaults = {"eval_interval": 20}  # noqa: RUF012
    plain: ClassVar[Mapping[str, object]] = {"normalize_returns": False, "explore_until_paid": False}

    buffer_size: int = Field(default=1_000_000, ge=2, lt=2**31)
    buffer_init_steps: int = Field(default=1000, ge=0)
    batch_size: int = Field(default=128, ge=1, le=2**16)
    steps_per_update: float = Field(default=2, ge=0.001)
    updates_per_call: int = Field(default=16, ge=1, le=4096)
    reward_signal_steps_per_update: float | None = Field(default=None, ge=0.001)
    learning_rate: float = Field(default=1e-3, ge=0)
    learning_rate_schedule: Schedule = "constant"
    tau: float = Field(default=0.01, gt=0, le=1)
    target_update_interval: int = Field(default=1, ge=1, lt=2**31)
    n_steps: int | None = Field(default=None, ge=1, le=100)
    normalize_returns: bool = True
    priority_exponent: float = Field(default=0.0, ge=0, le=1)
    save_replay_buffer: bool = False

    def fitted(self: Kind, situation: Situation) -> Kind:
        row = _row_bytes(situation)
        calls = math.ceil(max(32, situation.agents) / self.steps_per_update)
        return self.with_defaults(
            n_steps=1 if situation.has_memory else self.n_steps,
            buffer_size=max(min(self.buffer_size, _DEFAULT_BUFFER_BYTES // row), 4 * situation.agents),
            updates_per_call=max(1, min(calls, 64, _CALL_BYTES // (2 * row * self.batch_size))),
        )

    def fitted_network(self, network: NetworkSettings, situation: Situation) -> NetworkSettings:
        if network.memory and self.n_steps != 1:
            raise SettingsError([(("memory",), "it needs hyperparameters.n_steps to be 1.")])
        needed = self.buffer_size * (
            _row_bytes(situation) + 4 * (network.memory.memory_size if network.memory else 0)
        )
        require_room(self.buffer_size, needed * (_COPIES_TO_SAVE if self.save_replay_buffer else 1))
        if network.style == "ml-agents":
            return network.completed()
        return for_cameras(network, situation).with_defaults(hidden_units=128, activation="relu")


class SACSettings(OffPolicySettings, RewardAndCloningSettings):
    """SAC's hyperparameters."""

    plain = {  # noqa: RUF012
        **OffPolicySettings.plain,
        "target_entropy": -1.0,
        "pessimism": 1.0,
        "critic_layer_norm": False,
        "half_actor_batch": False,
    }

    learning_rate: float = Field(default=1.5e-3, ge=0)
    learning_rate_schedule: Schedule = "linear"
    tau: float = Field(default=0.02, gt=0, le=1)
    steps_per_update: float = Field(default=1, ge=0.001)
    init_entcoef: float = Field(default=0.02, gt=0)
    target_entropy: float = Field(default=-0.5, lt=math.log(2))
    pessimism: float | None = Field(default=None, ge=0, le=1)
    critic_layer_norm: bool = True
    half_actor_batch: bool = True

    def fitted(self, situation: Situation) -> "SACSettings":
        actions = situation.spec.actions
        if not all(map(math.isfinite, (*actions.low, *actions.high))):
            raise InputError(
                "SAC needs a lower and an upper bound on each continuous action. Add them, or use ppo."
            )
        defaults: dict[str, float] = (
            {"buffer_init_steps": 2000} if actions.continuous_size >= MANY_JOINTS else {}
        )
        if steps := _few_steps(situation):
            defaults = {"buffer_init_steps": steps * 2 // 25, "learning_rate": 1e-3}
        return OffPolicySettings.fitted(self.with_defaults(**defaults), situation)

    def fitted_network(self, network: NetworkSettings, situation: Situation) -> NetworkSettings:
        if _few_steps(situation) and network.style == "standard":
            network = network.with_defaults(hidden_units=256)
        return super().fitted_network(network, situation)


def _few_steps(situation: Situation) -> int | None:
    """A body's step limit, if it is so low that steps must be scarcer than time."""
    steps, is_body = situation.max_steps, situation.spec.actions.continuous_size >= MANY_JOINTS
    return steps if is_body and steps and _FEW_STEPS[0] <= steps <= _FEW_STEPS[1] else None


class DQNSettings(OffPolicySettings):
    """DQN's hyperparameters."""

    steps_per_update: float = Field(default=4, ge=0.001)
    priority_exponent: float = Field(default=0.5, ge=0, le=1)
    double: bool = True
    dueling: bool = True
    exploration_steps: int = Field(default=20_000, ge=1)
    final_epsilon: float = Field(default=0.05, ge=0, le=1)
    max_grad_norm: float = Field(default=10.0, gt=0)

    def fitted(self, situation: Situation) -> "DQNSettings":
        if situation.spec.actions.continuous_size:
            raise InputError(
                "DQN chooses among discrete actions, and this agent has continuous ones. Use sac or ppo."
            )
        # In a table one step is enough, and further ones would count random actions against the best path.
        settings = self.with_defaults(n_steps=1) if has_countable_states(situation.spec) else self
        return OffPolicySettings.fitted(settings, situation)
