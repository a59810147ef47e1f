"""POCA (arXiv:2111.05992): PPO with a critic that sees the whole group.

Each agent is credited with the group's return, also with what comes after it has left. Its baseline
is what the group could expect from the others' actions alone.
"""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from brainyard.core.errors import InputError
from brainyard.core.specs import BehaviorSpec
from brainyard.core.table import NO_ROW, Table
from brainyard.learners.buffers.on_policy import Rollout
from brainyard.learners.common.minibatches import Dataset, outputs_of
from brainyard.learners.common.optim import LossAndMetrics
from brainyard.learners.ppo.groups import find_groupmates
from brainyard.learners.ppo.learner import PPO, ValueEstimates
from brainyard.learners.protocol import EpisodeRows
from brainyard.nets.attention import SelfAttention
from brainyard.nets.body import Body, attention_width
from brainyard.nets.layers import Linear
from brainyard.nets.settings import NetworkSettings

# Which places in the group are taken, and each member's action.
Group = tuple[Bool[Array, "batch members"], Float[Array, "batch members actions"]]
MAX_GROUP = 128
_BASELINE_WEIGHT = 0.5


class GroupCritic(eqx.Module):
    """Attends over the members of a group."""

    body: Body
    seen: Linear  # embeds what a member saw
    done: Linear  # and what it did
    attention: SelfAttention
    head: Linear

    @classmethod
    def create(
        cls, spec: BehaviorSpec, settings: NetworkSettings, rng: np.random.Generator, signals: int
    ) -> "GroupCritic":
        body = Body.create(spec.observations, settings.replace(memory=None), rng)
        width = attention_width(settings)
        done = Linear.normal(spec.actions.continuous_size + spec.actions.mask_size + 1, width, 0.5, rng)
        seen, attention = Linear.normal(body.size, width, 1.0, rng), SelfAttention.create(width, rng)
        return cls(body, seen, done, attention, Linear.normal(width + 1, signals, 0.5, rng))

    def __call__(
        self, features: Float[Array, "batch members features"], group: Group
    ) -> Float[Array, "batch 2 signals"]:
        """The group's value, and the first member's baseline."""
        present, actions = group
        batch, members = present.shape
        seen = self.seen(self.body(features.reshape(batch * members, -1))).reshape(batch, members, -1)
        known = jnp.concatenate([actions, jnp.ones((batch, members, 1))], axis=2).at[:, 0].set(0)
        views = jnp.stack([seen, seen + self.done(known)], axis=1).reshape(2 * batch, members, -1)
        twice = present.repeat(2, axis=0)
        pooled = self.attention(jax.nn.silu(views), twice)
        return self.head(jnp.column_stack([pooled, jnp.log(twice.sum(axis=1).clip(1))])).reshape(batch, 2, -1)


def group_loss(
    critic: GroupCritic,
    features: Float[Array, "batch members features"],
    batch: tuple[Float[Array, "batch signals"], Group],
) -> LossAndMetrics:
    """The squared errors of the value and of the baseline, against the same returns."""
    returns, group = batch
    value, baseline = ((critic(features, group) - returns[:, None]) ** 2).mean(axis=(0, 2))
    return 0.5 * (value + _BASELINE_WEIGHT * baseline), {"value_loss": value, "baseline_loss": baseline}


class POCA(PPO):
    """PPO for agents that share a group's reward."""

    algo = "poca"
    _sees_groups = True
    _largest_group = 1

    def _new_critic(self) -> GroupCritic:
        return GroupCritic.create(self.spec, self.network, self._rng, len(self._signals))

    def episode_values(self, episode: EpisodeRows) -> Float[np.ndarray, " rows"]:
        """The whole group's."""
        steps, log = episode.steps, Table()
        groups = np.zeros(len(steps), np.int64) if steps.group_ids is None else steps.group_ids
        log.append(
            len(steps),
            {"id": steps.agent_ids, "group": groups, "done": steps.done, "moment": episode.moments},
        )
        members = find_groupmates(log).members[episode.own]
        unknown = np.zeros(
            (*members.shape, self.spec.actions.continuous_size + self.spec.actions.mask_size), np.float32
        )
        data = Dataset(
            self._inputs(), steps.observations, np.maximum(members, 0), (members != NO_ROW, unknown)
        )
        scaled = outputs_of(GroupCritic.__call__, self._critic, data)[:, 0]
        return np.asarray(scaled * self._returns.std + self._returns.mean)[:, 0]

    def _estimate_values(self, rollout: Rollout) -> ValueEstimates:
        columns, following, rows = rollout.columns, rollout.following.copy(), rollout.transitions
        members, successors = find_groupmates(columns)
        if (size := max(self._largest_group, members.shape[1])) > MAX_GROUP:
            raise InputError(f"POCA takes groups of up to {MAX_GROUP} agents, but one has {size}. Split it.")
        self._largest_group = size  # so that the shapes settle
        members = np.pad(members, ((0, 0), (0, size - members.shape[1])), constant_values=NO_ROW)
        present, sources = members != NO_ROW, np.maximum(members, 0)
        actions = self._action_features(rollout)[sources]
        data = Dataset(self._inputs(), rollout.observations, sources, (present, actions))
        outputs = outputs_of(GroupCritic.__call__, self._critic, data)
        values, baselines = (outputs * self._returns.std + self._returns.mean).transpose(1, 0, 2)

        own = np.where(following != NO_ROW, (columns["reward"] - columns["group_reward"])[following], 0.0)
        rewards = columns["group_reward"][following] + (own[sources] * present).sum(axis=1)
        # An agent that leaves hands its place in the log to one that stays.
        is_replaced = columns["terminated"] & (successors != NO_ROW)
        while len(leaving := rows[is_replaced[following[rows]]]):
            successor = successors[following[leaving]]
            has_acted = following[successor] != NO_ROW
            rewards[leaving] = np.where(has_acted, rewards[successor], rewards[leaving])
            following[leaving] = np.where(has_acted, following[successor], successor)
        outcomes = rewards, columns["terminated"][following], following
        return ValueEstimates(
            values, baselines, *outcomes, group_loss, sources[rows], (present[rows], actions[rows])
        )
