"""Magnetic mirror descent (arXiv:2206.05825): self-play whose policy settles at an equilibrium."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import jax
import numpy as np

from brainyard.brains.sampler import MEMORY
from brainyard.core.protocols import Brain, LearnerState
from brainyard.core.specs import BehaviorSpec, ObservationSpec
from brainyard.core.steps import Actions, Steps
from brainyard.core.table import continuations
from brainyard.games.rules import Rules
from brainyard.learners.buffers.on_policy import Rollout, RolloutBuffer
from brainyard.learners.common.episode_states import hidden_along
from brainyard.learners.common.minibatches import Batcher, Dataset, outputs_of, sequence_length
from brainyard.learners.common.optim import Optimizer, TrainState, mean_metrics
from brainyard.learners.common.policy_brain import PolicyBrain
from brainyard.learners.common.policy_learner import PolicyLearner
from brainyard.learners.common.stored import has_all
from brainyard.learners.mmd.actor import ExploringActor, seen_by_others
from brainyard.learners.mmd.losses import (
    Advantages,
    Options,
    action_values,
    log_policy_of,
    policy_loss,
    value_loss,
)
from brainyard.learners.mmd.settings import MMDSettings
from brainyard.learners.mmd.visits import Visits
from brainyard.learners.ppo.advantages import generalized_advantages
from brainyard.learners.protocol import EpisodeRows
from brainyard.learners.settings import fit_settings, scheduled
from brainyard.nets.lstm import RecurrentState
from brainyard.nets.normalizer import Inputs, updated_moments
from brainyard.nets.policy import Actor, Critic
from brainyard.nets.settings import NetworkSettings
from brainyard.nets.weights import with_arrays

_ADAM_EPSILON = 1e-8  # the steps asked of the policy are small, and so are its gradients
_LEAST_CHANCE = 0.15  # as a share of uniform play's: a rarer move's surprise is magnified no further


class MMD(PolicyLearner):
    """Learns a game with hidden information by self-play, given its `rules`. Its model must sample.

    The policy sees only its own player's features. The critic, which is never shipped, sees every player's.
    """

    algo = "mmd"

    def __init__(
        self,
        spec: BehaviorSpec,
        settings: MMDSettings | None = None,
        network: NetworkSettings | None = None,
        *,
        rules: Rules | None = None,
        seed: int = 0,
    ) -> None:
        settings, network = fit_settings(MMDSettings, settings, network, spec, rules)
        assert rules
        super().__init__(spec, network, seed)
        self.settings, self._rules, self.steps_per_opt = (
            settings,
            rules,
            settings.buffer_size * rules.n_players,
        )
        rng, size, epochs = self._rng, settings.batch_size, settings.num_epoch
        self._actor_state = TrainState.start(Actor.create(spec, network, rng), with_target=True)
        everyone = BehaviorSpec((ObservationSpec((rules.n_players * rules.n_features,)),), spec.actions)
        critic = Critic.create(everyone, network.replace(memory=None, encoders={}), rng, 1 + rules.n_actions)
        self._critic_state = TrainState.start(replace(critic, head=jax.tree.map(np.zeros_like, critic.head)))
        self._buffer = RolloutBuffer(spec, settings.buffer_size)
        self._visits = Visits(rules.n_features)
        self._batcher = Batcher(size, epochs, rng, spec, sequence_length(network), settings.buffer_size + 1)
        self._training_brain = PolicyBrain(self._policy(), spec, rng, live=True)
        playing = self._training_brain
        self._explorer = ExploringActor(
            playing, playing.portable, rules.n_players, settings.random_moves, rng
        )

    @property
    def _actor(self) -> Actor:
        return self._actor_state.network

    def brain(self, training: bool) -> Brain:
        """It samples outside training too, since its likeliest moves would give its cards away."""
        return (
            self._explorer if training else PolicyBrain(self._policy(), self.spec, np.random.default_rng(0))
        )

    def observe(self, steps: Steps, actions: Actions, progress: float) -> Mapping[str, float] | None:
        """Collects a rollout, and learns from it once it is full."""
        self._buffer.add(steps.rows(learns := actions.extras["learns"]), actions.rows(learns))
        if (rollout := self._buffer.full_rollout()) is None:
            return None
        metrics = self._learn(rollout, progress)
        self._buffer.discard(rollout)
        self._training_brain.follow(self._policy())
        return metrics

    def _learn(self, rollout: Rollout, progress: float) -> dict[str, float]:
        settings, rows, pad = self.settings, rollout.transitions, self._batcher.padded
        others = (rollout.column(f"other_{offset}") for offset in range(1, self._rules.n_players))
        everyone = [*rollout.observations, *others]
        advantages, taken = self._estimates(rollout, everyone)

        self._visits.add(rollout.observations[0][rows])
        share, noise = scheduled(1.0, settings.learning_rate_schedule, progress), self._visits.noise
        weights = {"step_size": settings.step_size, "beta": settings.beta * noise}
        rate, tau = settings.learning_rate * share, settings.magnet_tau * noise
        optimizer = Optimizer(rate, settings.max_grad_norm, tau=tau, epsilon=_ADAM_EPSILON)

        observed, everyone = updated_moments(self._observed, rollout.observations, rows), pad(everyone)
        actor_data = Dataset(Inputs.of(observed), everyone[:1], *pad((rows, advantages)))
        critic_data = Dataset(Inputs.of(observed * len(everyone)), everyone, *pad((rows, taken)))
        minibatches = self._batcher.shuffled(len(rows))
        with ThreadPoolExecutor(1) as other:  # two networks share nothing, so each takes a core
            job = other.submit(self._critic_state.trained, value_loss, critic_data, minibatches, optimizer)
            actor, history = self._actor_state.trained(
                policy_loss,
                actor_data,
                minibatches,
                optimizer,
                **weights,
                magnet_weight=settings.magnet_weight,
            )
            critic, critic_history = job.result()
        self._actor_state, self._critic_state, self._observed = actor, critic, observed
        return {**mean_metrics(history, critic_history), "beta": weights["beta"], "learning_rate": rate}

    def _estimates(
        self, rollout: Rollout, everyone: list[np.ndarray]
    ) -> tuple[Advantages, tuple[np.ndarray, np.ndarray]]:
        """Each transition's advantages, and its action with the return of Expected SARSA with traces."""
        columns, rows, following = rollout.columns, rollout.transitions, rollout.following
        legal, actions, memory = columns["legal"], columns["choices"][:, 0], rollout.column(MEMORY)
        live, (log_policy, values) = np.flatnonzero(~columns["done"]), np.zeros((2, *legal.shape), np.float32)
        own = Dataset(self._inputs(), everyone[:1], live, Options(legal[live], RecurrentState(memory[live])))
        log_policy[live] = outputs_of(log_policy_of, self._actor, own)
        whole = Dataset(Inputs.of(self._observed * len(everyone)), everyone, live)
        values[live] = outputs_of(action_values, self._critic_state.network, whole)

        expected, taken = (np.exp(log_policy) * values).sum(axis=1), values[np.arange(len(legal)), actions]
        errors = columns["reward"][following] / self._rules.typical_outcome + expected[following] - taken
        # What follows a random move says nothing of the moves before it.
        lambd, is_own, nothing = self.settings.lambd, 1.0 - columns["is_random"], np.zeros(len(errors))
        later = generalized_advantages(
            errors, nothing, columns["done"], following, gamma=1.0, lambd=lambd, rho=is_own
        )
        surprises, chosen = (errors + lambd * later[following])[rows], actions[rows]

        # The critic lags behind the policy, which would set that circling. The surprises undo its error.
        random_moves, gains = self.settings.random_moves, values[rows] - expected[rows, None]
        chances = (1 - random_moves) * np.exp(log_policy[rows, chosen]) + random_moves / legal[rows].sum(
            axis=1
        )
        least = _LEAST_CHANCE / legal[rows].sum(axis=1)
        gains[np.arange(len(rows)), chosen] += surprises / np.maximum(chances, least)
        state = RecurrentState(memory[rows], continuations(rows, following)) if self.network.memory else None
        advantages = Advantages(Options(legal[rows], state), log_policy[rows], gains)
        return advantages, (chosen.astype(np.int32), (taken[rows] + surprises).astype(np.float32))

    def episode_values(self, episode: EpisodeRows) -> np.ndarray:
        """The critic's, which knows every player's cards."""
        steps, legal = episode.steps.rows(episode.own), episode.legal(self._rules.n_actions)
        everyone = [*steps.observations, *seen_by_others(self._rules, steps, ~steps.done).values()]
        whole = Dataset(Inputs.of(self._observed * len(everyone)), everyone, np.arange(len(steps)))
        hidden = hidden_along(self._actor.body, self._inputs(), steps.observations)
        policy = np.asarray(jax.nn.softmax(self._actor.distribution(hidden, legal).branch_logits[0]))
        values = outputs_of(action_values, self._critic_state.network, whole)
        return np.asarray((policy * values).sum(axis=1) * self._rules.typical_outcome)

    def abandon_episodes(self) -> None:
        self._buffer.abandon_episodes()

    def state(self) -> LearnerState:
        arrays = self._actor_state.arrays("actor") | self._critic_state.arrays("critic")
        return self._state_with(arrays | {"is_met": self._visits.is_met.copy()}, visits=self._visits.total)

    def restore(self, state: LearnerState, *, weights_only: bool = False) -> None:
        actor, critic, arrays = self._restore_policy(state, weights_only), self._critic_state, state.arrays
        if not weights_only:
            self._actor_state = self._actor_state.restored(arrays, "actor")
            self._critic_state = critic.restored(arrays, "critic")
            self._visits.total, self._visits.is_met = state.values["visits"], np.array(arrays["is_met"])
        else:
            self._actor_state = self._actor_state.restarted(actor)
            if has_all(arrays, critic=critic.network):  # a model file holds the policy alone
                self._critic_state = critic.restarted(with_arrays(critic.network, arrays, "critic."))
        self._buffer = RolloutBuffer(self.spec, self.settings.buffer_size)
        self._training_brain.follow(self._policy())
