"""Deep Q-learning: double (arXiv:1509.06461), duelling (1511.06581), and with branches (1711.08946)."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from brainyard.core.steps import Actions, Steps
from brainyard.learners.common.episode_states import hidden_along
from brainyard.learners.common.minibatches import Dataset, Minibatches
from brainyard.learners.common.optim import History, LossAndMetrics, Optimizer, TrainState
from brainyard.learners.off_policy.learner import Networks, OffPolicy
from brainyard.learners.off_policy.settings import DQNSettings
from brainyard.learners.off_policy.targets import ReplayBatch, td_loss
from brainyard.learners.protocol import EpisodeRows
from brainyard.learners.settings import scheduled
from brainyard.nets.lstm import RecurrentState
from brainyard.nets.policy import Actor


def _q_values(actor: Actor, hidden: Float[Array, "batch hidden"]) -> list[Float[Array, "batch signals _"]]:
    """The value of every choice, branch by branch. With a value head the network is a duelling one."""
    advantages = actor.head(hidden).reshape(len(hidden), -1, actor.actions.mask_size)
    branches = [advantages[..., part] for part in actor.actions.branch_slices]
    if not actor.value:
        return branches
    value = actor.value(hidden)[..., None]
    return [value + each - each.mean(axis=2, keepdims=True) for each in branches]


def dqn_loss(
    networks: Networks,
    features: Float[Array, "batch 2 features"],
    batch: ReplayBatch,
    *,
    target: Networks,
    double: bool,
) -> LossAndMetrics:
    """The TD error against the target network's value of the best later choice.

    With `double`, the trained network says which choice that is.
    """
    actor, parts = networks.actor, networks.actor.actions.branch_slices
    state = actor.body.hidden_and_cell(features[:, 0], batch.memory)
    branches = zip(_q_values(actor, state[:, : actor.body.size]), parts, strict=True)
    values = jnp.stack([jnp.sum(each * batch.chosen[:, None, part], axis=2) for each, part in branches])

    def later_q_values(of: Actor) -> list[Array]:
        return _q_values(of, of.body(features[:, 1], RecurrentState(jax.lax.stop_gradient(state))))

    evaluated = later_q_values(target.actor)
    ranked = later_q_values(jax.lax.stop_gradient(actor)) if double else evaluated
    later_values = []
    for evaluation, ranking, part in zip(evaluated, ranked, parts, strict=True):
        best = jnp.where(batch.later_legal[:, part], ranking.sum(axis=1), -jnp.inf).argmax(axis=1)
        later_values.append(jnp.take_along_axis(evaluation, best[:, None, None], 2)[..., 0])
    targets = batch.returns.rewards + batch.returns.discounts * jnp.stack(later_values).mean(axis=0)
    return td_loss(values, jnp.asarray(targets), batch.weights)


class DQN(OffPolicy):
    """DQN, for discrete actions. It explores by taking a falling share of them at random."""

    algo, _settings_class, _steps_to_an_end = "dqn", DQNSettings, 3
    settings: DQNSettings

    def _new_networks(self) -> Networks:
        signals, duels = len(self._signals), self.settings.dueling
        return Networks(
            Actor.create(self.spec, self.network, self._rng, "greedy", signals=signals, with_value=duels)
        )

    def _trained(
        self, data: Dataset, minibatches: Minibatches, optimizer: Optimizer
    ) -> tuple[TrainState[Networks], History]:
        optimizer = optimizer._replace(max_grad_norm=self.settings.max_grad_norm)
        return self._state.trained(dqn_loss, data, minibatches, optimizer, double=self.settings.double)

    def episode_values(self, episode: EpisodeRows) -> Float[np.ndarray, " rows"]:
        """The value of its best legal choice."""
        actions, hidden = (
            self.spec.actions,
            hidden_along(self._actor.body, self._inputs(), episode.observations),
        )
        legal, branches = episode.legal(actions.mask_size), _q_values(self._actor, hidden)
        best = [
            np.where(legal[:, part], each[:, 0], -np.inf).max(axis=1)
            for each, part in zip(branches, actions.branch_slices, strict=True)
        ]
        return np.asarray(np.mean(best, axis=0) * self._scale.unit)

    def observe(self, steps: Steps, actions: Actions, progress: float) -> Mapping[str, float] | None:
        explored = min(1.0, (self._steps - self._searched_until) / self.settings.exploration_steps)
        epsilon = scheduled(1.0, "linear", explored, self.settings.final_epsilon)
        self._training_brain.epsilon = epsilon
        metrics = super().observe(steps, actions, progress)
        return metrics and {**metrics, "epsilon": epsilon}
