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
from brainyard.learners.common.minibatches import Batcher, Dataset, outputs_of, sequence_length
from brainyard.learners.common.optim import Optimizer, TrainState, mean_metrics
from brainyard.learners.common.policy_brain import PolicyBrain
from brainyard.learners.common.policy_learner import PolicyLearner
from brainyard.learners.common.stored import has_all
from brainyard.learners.mmd.losses import (
    Lessons,
    Situations,
    action_values,
    log_policy_of,
    policy_loss,
    value_loss,
)
from brainyard.learners.mmd.settings import MMDSettings
from brainyard.learners.ppo.advantages import generalized_advantages
from brainyard.learners.settings import fit_settings, scheduled
from brainyard.nets.lstm import RecurrentState
from brainyard.nets.normalizer import Inputs, updated_moments
from brainyard.nets.policy import Actor, Critic
from brainyard.nets.settings import NetworkSettings
from brainyard.nets.weights import with_arrays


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
        self.settings, self._rules, self.steps_per_opt = settings, rules, settings.buffer_size
        rng, size, epochs = self._rng, settings.batch_size, settings.num_epoch
        self._actor_state = TrainState.start(Actor.create(spec, network, rng), with_target=True)
        everyone = BehaviorSpec((ObservationSpec((rules.n_players * rules.n_features,)),), spec.actions)
        critic = Critic.create(everyone, network.replace(memory=None, encoders={}), rng, 1 + rules.n_actions)
        self._critic_state = TrainState.start(replace(critic, head=jax.tree.map(np.zeros_like, critic.head)))
        self._buffer = RolloutBuffer(spec, settings.buffer_size)
        self._batcher = Batcher(size, epochs, rng, spec, sequence_length(network), settings.buffer_size + 1)
        self._training_brain = PolicyBrain(self._policy(), spec, rng, live=True)

    @property
    def _actor(self) -> Actor:
        return self._actor_state.network

    def brain(self, training: bool) -> Brain:
        """It samples outside training too, since its likeliest moves would give its cards away."""
        return (
            self._training_brain
            if training
            else PolicyBrain(self._policy(), self.spec, np.random.default_rng(0))
        )

    def observe(self, steps: Steps, actions: Actions, progress: float) -> Mapping[str, float] | None:
        """Collects a rollout, and learns from it once it is full."""
        self._buffer.add(steps, Actions(None, actions.discrete, {**actions.extras, **self._others(steps)}))
        if (rollout := self._buffer.full_rollout()) is None:
            return None
        metrics = self._learn(rollout, progress)
        self._buffer.discard(rollout)
        self._training_brain.follow(self._policy())
        return metrics

    def _others(self, steps: Steps) -> dict[str, np.ndarray]:
        """What each of the other players sees, from the next seat onwards."""
        assert steps.states is not None
        rules, rows, columns = self._rules, np.flatnonzero(~steps.done), {}
        for offset in range(1, rules.n_players):
            seen = columns[f"other_{offset}"] = np.zeros((len(steps), *rules.feature_shape), np.float32)
            seats = (steps.agent_ids[rows] + offset) % rules.n_players
            seen[rows] = rules.features(steps.states[rows], seats).reshape(-1, *rules.feature_shape)
        return columns

    def _learn(self, rollout: Rollout, progress: float) -> dict[str, float]:
        settings, rows, pad = self.settings, rollout.transitions, self._batcher.padded
        everyone = [
            *rollout.observations,
            *(rollout.column(f"other_{x}") for x in range(1, self._rules.n_players)),
        ]
        lessons, returns = self._lessons(rollout, everyone)
        rate = scheduled(settings.learning_rate, settings.learning_rate_schedule, progress)
        # By the same factor in each part of the run.
        beta = settings.beta * (settings.final_beta / settings.beta) ** progress
        weights = {"beta": beta, "magnet_weight": settings.magnet_weight, "kl_weight": settings.kl_weight}

        observed, everyone = updated_moments(self._observed, rollout.observations, rows), pad(everyone)
        actor_data = Dataset(Inputs.of(observed), everyone[:1], *pad((rows, lessons)))
        critic_data = Dataset(
            Inputs.of(observed * len(everyone)), everyone, *pad((rows, (lessons.actions, returns)))
        )
        minibatches = self._batcher.shuffled(len(rows))
        optimizer = Optimizer(rate, settings.max_grad_norm, tau=settings.magnet_tau, epsilon=1e-8)
        with ThreadPoolExecutor(1) as other:
            job = other.submit(self._critic_state.trained, value_loss, critic_data, minibatches, optimizer)
            actor, history = self._actor_state.trained(
                policy_loss, actor_data, minibatches, optimizer, **weights
            )
            critic, critic_history = job.result()
        self._actor_state, self._critic_state, self._observed = actor, critic, observed
        return {**mean_metrics(history, critic_history), "beta": beta, "learning_rate": rate}

    def _lessons(self, rollout: Rollout, everyone: list[np.ndarray]) -> tuple[Lessons, np.ndarray]:
        """What each transition teaches the policy, and its return, by Expected SARSA with traces."""
        columns, rows, following = rollout.columns, rollout.transitions, rollout.following
        legal, actions, live = columns["legal"], columns["choices"][:, 0].astype(np.int32), ~columns["done"]
        memory, live_rows = rollout.column(MEMORY), np.flatnonzero(live)
        log_policy, values = np.zeros((2, *legal.shape), np.float32)
        situations = Situations(legal[live], RecurrentState(memory[live]))
        log_policy[live] = outputs_of(
            log_policy_of, self._actor, Dataset(self._inputs(), everyone[:1], live_rows, situations)
        )
        inputs = Inputs.of(self._observed * len(everyone))
        values[live] = outputs_of(
            action_values, self._critic_state.network, Dataset(inputs, everyone, live_rows)
        )
        expected, taken = (np.exp(log_policy) * values).sum(axis=1), values[np.arange(len(legal)), actions]
        rewards = columns["reward"][following] / self._rules.typical_outcome
        # Measured from the action's own value, so the luck of sampling it is no part of an earlier return.
        surprises = generalized_advantages(
            rewards + expected - taken, expected, columns["terminated"][following], following,
            gamma=1.0, lambd=self.settings.lambd,
        )[rows].astype(np.float32)  # fmt: skip
        state = RecurrentState(memory[rows], continuations(rows, following)) if self.network.memory else None
        advantages = values[rows] - expected[rows, None]
        lessons = Lessons(
            Situations(legal[rows], state),
            actions[rows],
            log_policy[rows],
            advantages,
            surprises * self.settings.residual,
        )
        return lessons, taken[rows] + surprises

    def abandon_episodes(self) -> None:
        self._buffer.abandon_episodes()

    def state(self) -> LearnerState:
        return self._state_with(self._actor_state.arrays("actor") | self._critic_state.arrays("critic"))

    def restore(self, state: LearnerState, *, weights_only: bool = False) -> None:
        actor, critic, arrays = self._restore_policy(state, weights_only), self._critic_state, state.arrays
        if not weights_only:
            self._actor_state = self._actor_state.restored(arrays, "actor")
            self._critic_state = critic.restored(arrays, "critic")
        else:
            self._actor_state = self._actor_state.restarted(actor)
            if has_all(arrays, critic=critic.network):  # a model file holds the policy alone
                self._critic_state = critic.restarted(with_arrays(critic.network, arrays, "critic."))
        self._buffer = RolloutBuffer(self.spec, self.settings.buffer_size)
        self._training_brain.follow(self._policy())
