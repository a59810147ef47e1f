"""POCA (arXiv:2111.05992): PPO with a critic that sees the whole group.

Each agent is credited with the group's return, also with what comes after it has left. Its baseline
is what the group could expect from the others' actions alone.
"""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from brainyard.core.errors import InputError
from brainyard.core.specs import BehaviorSpec
from brainyard.core.table import NO_ROW
from brainyard.learners.buffers.on_policy import Rollout
from brainyard.learners.common.minibatches import outputs_of
from brainyard.learners.ppo.groups import find_company
from brainyard.learners.ppo.learner import PPO, ValueEstimates
from brainyard.nets.attention import SelfAttention
from brainyard.nets.body import Body, attention_width
from brainyard.nets.layers import Linear
from brainyard.nets.normalizer import Inputs
from brainyard.nets.settings import NetworkSettings

MAX_GROUP = 128
_BASELINE_WEIGHT = 0.5


class GroupCritic(eqx.Module):
    body: Body
    seen: Linear
    done: Linear
    attention: SelfAttention
    head: Linear

    @classmethod
    def create(
        cls, spec: BehaviorSpec, settings: NetworkSettings, rng: np.random.Generator, signals: int
    ) -> "GroupCritic":
        body, width = (
            Body.create(spec.observations, settings.replace(memory=None), rng),
            attention_width(settings),
        )
        done = Linear.normal(spec.actions.continuous_size + spec.actions.mask_size + 1, width, 0.5, rng)
        parts = Linear.normal(body.size, width, 1.0, rng), done, SelfAttention.create(width, rng)
        return cls(body, *parts, Linear.normal(width + 1, signals, 0.5, rng))

    def __call__(
        self, features: Float[Array, "batch members features"], context: Any
    ) -> Float[Array, "batch 2 signals"]:
        """The group's value, and the first member's baseline."""
        present, actions = context
        batch, members = present.shape
        seen = self.seen(self.body(features.reshape(batch * members, -1))).reshape(batch, members, -1)
        known = jnp.concatenate([actions, jnp.ones((batch, members, 1))], axis=2).at[:, 0].set(0)
        views = jnp.stack([seen, seen + self.done(known)], axis=1).reshape(2 * batch, members, -1)
        twice = present.repeat(2, axis=0)
        pooled = self.attention(jax.nn.silu(views), twice)
        return self.head(jnp.column_stack([pooled, jnp.log(twice.sum(axis=1).clip(1))])).reshape(batch, 2, -1)


def group_loss(
    critic: GroupCritic, features: Any, batch: tuple[Any, Any], _: None
) -> tuple[Any, dict[str, Any]]:
    targets, context = batch
    value, baseline = ((critic(features, context) - targets[:, None]) ** 2).mean(axis=(0, 2))
    return 0.5 * (value + _BASELINE_WEIGHT * baseline), {"value_loss": value, "baseline_loss": baseline}


class POCA(PPO):
    algo = "poca"
    sees_groups = True
    _largest_group = 1

    def _new_critic(self) -> GroupCritic:
        return GroupCritic.create(self.spec, self.network, self._rng, len(self._signals))

    def _appraise(self, rollout: Rollout) -> ValueEstimates:
        assert self._critic
        columns, following, rows = rollout.columns, rollout.following.copy(), rollout.transitions
        members, heirs = find_company(columns)
        if (size := max(self._largest_group, members.shape[1])) > MAX_GROUP:
            raise InputError(f"POCA takes groups of up to {MAX_GROUP} agents, but one has {size}. Split it.")
        self._largest_group = size  # so that the shapes settle
        members = np.pad(members, ((0, 0), (0, size - members.shape[1])), constant_values=NO_ROW)
        present, sources = members != NO_ROW, np.maximum(members, 0)
        actions = self._encoded(rollout.column("continuous"), rollout.column("choices"))[sources]
        outputs = outputs_of(
            GroupCritic.__call__,
            self._critic.network,
            Inputs.of(self._observed),
            rollout.observations,
            sources,
            (present, actions),
        )
        values, baselines = (outputs * self._returns.std + self._returns.mean).transpose(1, 0, 2)

        own = np.where(following != NO_ROW, (columns["reward"] - columns["group_reward"])[following], 0.0)
        rewards = columns["group_reward"][following] + (own[sources] * present).sum(axis=1)
        # An agent that leaves hands its place in the log to one that stays.
        while len(
            leaving := rows[columns["terminated"][following[rows]] & (heirs[following[rows]] != NO_ROW)]
        ):
            heir = heirs[following[leaving]]
            has_acted = following[heir] != NO_ROW
            rewards[leaving] = np.where(has_acted, rewards[heir], rewards[leaving])
            following[leaving] = np.where(has_acted, following[heir], heir)
        outcomes = (rewards, columns["terminated"][following], following)
        return ValueEstimates(
            values, baselines, *outcomes, group_loss, sources[rows], (present[rows], actions[rows])
        )
