"""Proximal policy optimisation (arXiv:1707.06347): collect a rollout, estimate advantages, update."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Protocol, runtime_checkable

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from brainyard.brains.sampler import MEMORY
from brainyard.core.protocols import LearnerState
from brainyard.core.specs import BehaviorSpec
from brainyard.core.steps import Actions, Steps
from brainyard.core.table import continuations
from brainyard.learners.buffers.on_policy import Rollout, RolloutBuffer
from brainyard.learners.common.actions import action_features
from brainyard.learners.common.episode_states import hidden_along
from brainyard.learners.common.exploration import has_locked, softened, unlocked
from brainyard.learners.common.minibatches import Batcher, Dataset, outputs_of, sequence_length
from brainyard.learners.common.optim import LossAndMetrics, Optimizer, TrainState, mean_metrics
from brainyard.learners.common.policy_brain import PolicyBrain
from brainyard.learners.common.policy_learner import PolicyLearner
from brainyard.learners.common.stored import has_all
from brainyard.learners.imitation.cloning import AuxiliaryCloning
from brainyard.learners.ppo.advantages import generalized_advantages, standardized
from brainyard.learners.ppo.control import UpdateControl, most_entropy
from brainyard.learners.ppo.losses import Decisions, actor_loss, critic_loss, log_probs_of
from brainyard.learners.ppo.novelty import NoveltySearch
from brainyard.learners.ppo.settings import PPOSettings
from brainyard.learners.protocol import EpisodeRows
from brainyard.learners.rewards.signals import RewardSignals, Transitions
from brainyard.learners.settings import fit_settings, scheduled
from brainyard.nets.body import Body
from brainyard.nets.layers import Linear
from brainyard.nets.lstm import RecurrentState
from brainyard.nets.normalizer import Inputs, Moments, updated_moments
from brainyard.nets.policy import Actor, Critic
from brainyard.nets.settings import NetworkSettings
from brainyard.nets.weights import named_arrays, with_arrays

PerTransition = Float[np.ndarray, " transitions"]
PerSignal = Float[np.ndarray, "transitions signals"]  # the environment's reward is the first signal
# Up to this size, passing the weights in at each decision costs less than a new session at each update.
_MAX_LIVE_WEIGHTS = 2**13


@runtime_checkable
class ValueNetwork(Protocol):
    """PPO's critic, or POCA's."""

    @property
    def body(self) -> Body: ...

    @property
    def head(self) -> Linear: ...


@dataclass(frozen=True)
class ValueEstimates:
    """A critic's view of every row of a rollout, and how it is to learn from the transitions."""

    values: Float[np.ndarray, "rows signals"]
    baselines: Float[np.ndarray, "rows signals"]  # what advantages are measured against
    # What each row led to.
    rewards: Float[np.ndarray, " rows"]
    terminates: Bool[np.ndarray, " rows"]
    following: Int[np.ndarray, " rows"]
    # The critic's loss, the rows whose observations it reads, and what else it reads.
    loss: Callable[..., LossAndMetrics]
    sources: Int[np.ndarray, "transitions ..."]
    context: object


class PPO(PolicyLearner):
    """PPO. One optimisation step is a whole update: `num_epoch` passes over `buffer_size` transitions."""

    algo = "ppo"
    _sees_groups = False

    def __init__(
        self,
        spec: BehaviorSpec,
        settings: PPOSettings | None = None,
        network: NetworkSettings | None = None,
        *,
        seed: int = 0,
    ) -> None:
        # A network that is built by hand is not fitted to the spec, so a program's stored runs stay usable.
        super().__init__(spec, (network or NetworkSettings()).completed(), seed)
        self.settings = settings = fit_settings(PPOSettings, settings, network, spec)[0]
        self.steps_per_opt, self.reward_strength = settings.buffer_size, settings.reward_strength
        self._steps, self._has_lag, self._must_explore = 0, False, False
        rng, size, epochs = self._rng, settings.batch_size, settings.num_epoch
        self._signals = RewardSignals(settings, spec, rng, size, epochs)
        self._returns = Moments.unit((len(self._signals),))
        self._novelty = NoveltySearch(rng, is_wanted=settings.searches_for_rewards)
        self._control = UpdateControl(settings)

        is_shared = settings.shared_critic
        actor = Actor.create(spec, self.network, rng, signals=len(self._signals), with_value=is_shared)
        self._actor_state = TrainState.start(actor)
        self._critic_state = None if is_shared else TrainState.start(self._new_critic())
        if settings.blank_critic:  # or, while rewards are rare, the policy follows its random values
            self._actor_state, self._critic_state = self._with_value_head(
                lambda head: jax.tree.map(np.zeros_like, head)
            )
        self._cloning = AuxiliaryCloning(
            settings.behavioral_cloning, spec, self._actor, rng, size, epochs, settings.learning_rate
        )
        self._buffer = RolloutBuffer(spec, settings.buffer_size, with_groups=self._sees_groups)
        length = sequence_length(self.network)
        self._batcher = Batcher(size, epochs, rng, spec, length, settings.buffer_size + 1)
        policy, body = self._policy(), self._recurrent_critic_body()
        is_small = sum(each.size for each in jax.tree.leaves(policy)) <= _MAX_LIVE_WEIGHTS
        self._training_brain = PolicyBrain(policy, spec, rng, critic_body=body, live=is_small and not body)

    @property
    def _actor(self) -> Actor:
        return self._actor_state.network

    # The algorithm.

    def observe(self, steps: Steps, actions: Actions, progress: float) -> Mapping[str, float] | None:
        """Collects a rollout, and learns from it once it is full."""
        self._buffer.add(steps, actions)
        self._steps += steps.n_decisions
        if (rollout := self._buffer.full_rollout()) is None:
            return None
        metrics = self._learn(rollout, progress)
        self._buffer.discard(rollout)
        return metrics

    def _learn(self, rollout: Rollout, progress: float) -> dict[str, float]:
        rows, signals, transitions = rollout.transitions, self._signals, self._transitions(rollout)

        estimates = self._estimate_values(rollout)
        rewards = signals.rewards(estimates.rewards[rows], transitions)
        decisions, rho = self._decisions(rollout)
        returns = self._lambda_returns(rollout, estimates, rewards, rho)
        errors = returns - estimates.baselines[rows]
        advantages = standardized(errors.sum(axis=1))
        if self._novelty.spent < 1:
            advantages = self._novelty.mixed(advantages, rollout, transitions.actions)

        metrics = self._update(rollout, estimates, decisions, advantages, returns, progress)
        metrics |= self._adjust_actor(rollout)
        self._training_brain.follow(self._policy(), self._recurrent_critic_body())
        metrics |= signals.learn(transitions) | signals.mean_rewards(rewards)
        return metrics | _value_metrics(signals.names, estimates.values[rows], returns, errors)

    def _decisions(self, rollout: Rollout) -> tuple[Decisions, PerTransition]:
        """What was decided, and V-trace's truncated importance ratio, which is 1 unless the players lag."""
        rows, own = rollout.transitions, slice(self._actor.body.memory_size)
        decisions = Decisions(
            rollout.column("legal")[rows],
            rollout.column("continuous")[rows],
            rollout.column("choices", np.int64)[rows],
            rollout.column("log_probs")[rows],
            self._memory(rollout, own),
        )
        if not self._has_lag:
            return decisions, np.ones(len(rows))
        # The clipping range then lies around today's policy (arXiv:2110.00641).
        each_alone = replace(decisions, memory=RecurrentState(rollout.column(MEMORY)[rows, own]))
        data = Dataset(self._inputs(), rollout.observations, rows, each_alone)
        log_probs = outputs_of(log_probs_of, self._actor, data).astype(np.float32)
        rho = np.exp(np.minimum(0.0, (log_probs - decisions.log_probs).sum(axis=1)))
        return replace(decisions, log_probs=log_probs), rho

    def _lambda_returns(
        self, rollout: Rollout, estimates: ValueEstimates, rewards: PerSignal, rho: PerTransition
    ) -> PerSignal:
        """Each signal's values plus its generalised advantages."""
        rows, returns = rollout.transitions, estimates.values.copy()
        row_rewards, row_rho = np.zeros_like(returns), np.ones(len(returns))
        row_rewards[rows], row_rho[rows] = rewards, rho
        for signal, gamma in enumerate(self._signals.gammas):
            returns[:, signal] += generalized_advantages(
                row_rewards[:, signal],
                estimates.values[:, signal],
                estimates.terminates & self._signals.are_episodic[signal],
                estimates.following,
                gamma=gamma,
                lambd=self.settings.lambd,
                horizon=self.settings.time_horizon,
                rho=row_rho,
            )
        return returns.take(rows, axis=0)

    def _update(
        self,
        rollout: Rollout,
        estimates: ValueEstimates,
        decisions: Decisions,
        advantages: PerTransition,
        returns: PerSignal,
        progress: float,
    ) -> dict[str, float]:
        """Epochs of minibatch steps for the actor and the critic. If either diverges, nothing changes."""
        settings, rows, pad = self.settings, rollout.transitions, self._batcher.padded
        rate = scheduled(settings.learning_rate, settings.learning_rate_schedule, progress)
        epsilon = scheduled(settings.epsilon, settings.epsilon_schedule, progress, settings.final_epsilon)
        beta = scheduled(settings.beta, settings.beta_schedule, progress, settings.final_beta)
        coefficients = {"epsilon": epsilon, "beta": beta + self._control.extra_beta}

        # The epochs use the new statistics, as the next decisions will. So a ratio compares the policy that
        # will play with the one that did, and clipping also bounds what the statistics have changed.
        observed = updated_moments(self._observed, rollout.observations, rows)
        moments = self._returns.updated(returns) if settings.normalize_returns else self._returns
        actor, critic = self._rescaled_for(moments)
        targets = (returns - moments.mean) / moments.std

        shared = Inputs.of(observed), pad(rollout.observations)
        actor_data = Dataset(*shared, *pad((rows, (decisions, advantages, targets))))
        critic_data = Dataset(*shared, *pad((estimates.sources, (targets, estimates.context))))
        minibatches, optimizer = self._batcher.shuffled(len(rows)), Optimizer(rate, settings.max_grad_norm)
        with ThreadPoolExecutor(1) as other:  # two networks share nothing, so each takes a core
            job = critic and other.submit(critic.trained, estimates.loss, critic_data, minibatches, optimizer)
            arguments = {**coefficients, "each_action": settings.clip_each_action}
            own = optimizer._replace(learning_rate=rate * self._control.rate_factor)
            actor, history = actor.trained(actor_loss, actor_data, minibatches, own, **arguments)
            critic, critic_history = job.result() if job else (None, {})

        self._actor_state, self._critic_state = actor, critic
        self._observed, self._returns = observed, moments
        metrics = {
            **mean_metrics(history, critic_history),
            **coefficients,
            "learning_rate": own.learning_rate,
        }
        share = scheduled(1.0, settings.learning_rate_schedule, progress)
        self._control.follow(metrics, most_entropy(np.asarray(decisions.legal), self.spec.actions), share)
        return metrics

    def _adjust_actor(self, rollout: Rollout) -> dict[str, float]:
        """What else moves the actor after an update: new exploration after a warm start, and cloning."""
        actor, inputs = self._actor, self._inputs()
        if has_locked(actor):
            actor = unlocked(actor, inputs, rollout.observations)
        if self._must_explore:
            actor, self._must_explore = softened(actor, inputs, rollout.observations), False
        actor, metrics = self._cloning.applied(actor, inputs, self._steps)
        if actor is not self._actor:
            self._actor_state = self._actor_state.with_network(actor)
        return metrics

    # Views of a rollout.

    def _transitions(self, rollout: Rollout) -> Transitions:
        rows, next_rows = rollout.transitions, rollout.following[rollout.transitions]
        actions, done = self._action_features(rollout)[rows], rollout.columns["done"][next_rows]
        return Transitions(rollout.observations, rows, next_rows, actions, done)

    def _action_features(self, rollout: Rollout) -> Float[np.ndarray, "rows actions"]:
        continuous = rollout.column("continuous") / self._actor.action_scale
        return action_features(continuous, rollout.column("choices", np.int64), self.spec.actions)

    def _memory(self, rollout: Rollout, part: slice) -> RecurrentState | None:
        """The actor's or the critic's `part` of the memory that each transition was decided with."""
        rows = rollout.transitions
        if not self.network.memory:
            return None
        return RecurrentState(rollout.column(MEMORY)[rows, part], continuations(rows, rollout.following))

    # The critic. POCA replaces the first two.

    def _new_critic(self) -> ValueNetwork:
        return Critic.create(self.spec, self.network, self._rng, len(self._signals))

    def _estimate_values(self, rollout: Rollout) -> ValueEstimates:
        columns, following = rollout.columns, rollout.following
        own = slice(self._actor.body.memory_size if self._critic_state else 0, None)
        values = self._values(rollout.observations, rollout.column(MEMORY)[:, own])
        outcomes = columns["reward"][following], columns["terminated"][following], following
        memory = self._memory(rollout, own)
        return ValueEstimates(values, values, *outcomes, critic_loss, rollout.transitions, memory)

    def values(self, observations: Sequence[object]) -> Float[np.ndarray, " rows"]:
        """The critic's estimate of the discounted reward from each row, with an empty memory."""
        arrays = [np.asarray(observation, np.float32) for observation in observations]
        memory = np.zeros((len(arrays[0]), self._actor.body.memory_size), np.float32)
        return self._values(arrays, memory)[:, 0]

    def episode_values(self, episode: EpisodeRows) -> Float[np.ndarray, " rows"]:
        scaled = self._critic.head(hidden_along(self._critic.body, self._inputs(), episode.observations))
        return np.asarray(np.asarray(scaled) * self._returns.std + self._returns.mean)[:, 0]

    def _values(
        self, observations: Sequence[np.ndarray], memory: Float[np.ndarray, "rows memory"]
    ) -> Float[np.ndarray, "rows signals"]:
        data = Dataset(self._inputs(), observations, np.arange(len(memory)), RecurrentState(memory))
        scaled = outputs_of(Critic.__call__, self._critic, data)
        return np.asarray(scaled * self._returns.std + self._returns.mean)

    @property
    def _critic(self) -> ValueNetwork:
        if self._critic_state:
            return self._critic_state.network
        assert self._actor.value
        return Critic(self._actor.body, self._actor.value)

    def _recurrent_critic_body(self) -> Body | None:
        """The body of a separate critic with memory, which must follow the episodes as they are played."""
        return self._critic.body if self._critic_state and self._critic.body.memory else None

    def _rescaled_for(self, new: Moments) -> tuple[TrainState[Actor], TrainState[ValueNetwork] | None]:
        """The networks, with the same values in the units of `new` returns (PopArt, arXiv:1602.07714)."""
        old = self._returns
        if not old.count:  # an untrained critic has nothing to preserve
            return self._actor_state, self._critic_state
        scale, shift = old.std / new.std, (old.mean - new.mean) / new.std
        return self._with_value_head(lambda head: head.rescaled(scale, shift))

    def _with_value_head(
        self, change: Callable[[Linear], Linear]
    ) -> tuple[TrainState[Actor], TrainState[ValueNetwork] | None]:
        actor, critic, head = self._actor_state, self._critic_state, change(self._critic.head)
        if critic:
            return actor, critic.with_network(eqx.tree_at(lambda each: each.head, critic.network, head))
        return actor.with_network(replace(actor.network, value=head)), None

    # What the trainer may tell it (see `LearnerCapabilities`), and checkpoints.

    def expect_lag(self) -> None:
        self._has_lag = True

    def explore_again(self) -> None:
        """Softens the policy after the next update. One that is sure of itself would hardly change."""
        self._must_explore = True

    def abandon_episodes(self) -> None:
        self._buffer.abandon_episodes()

    def state(self) -> LearnerState:
        arrays = self._actor_state.arrays("actor") | named_arrays(self._returns, "returns.")
        if self._critic_state:
            arrays |= self._critic_state.arrays("critic")
        arrays |= self._signals.arrays() | self._cloning.arrays()
        control = self._control.rate_factor, self._control.extra_beta, self._novelty.spent
        return self._state_with(arrays, steps=self._steps, control=list(control))

    def restore(self, state: LearnerState, *, weights_only: bool = False) -> None:
        actor, critic, arrays = self._restore_policy(state, weights_only), self._critic_state, state.arrays
        if weights_only:
            self._actor_state = self._actor_state.restarted(actor)
            # A model file holds the policy alone, and another's critic may not fit. Ours then stays fresh.
            if has_all(arrays, critic=critic and critic.network, actor=actor, returns=self._returns):
                if critic:
                    self._critic_state = critic.restarted(with_arrays(critic.network, arrays, "critic."))
                self._returns = with_arrays(self._returns, arrays, "returns.")
        else:
            self._actor_state = self._actor_state.restored(arrays, "actor")
            self._critic_state = critic and critic.restored(arrays, "critic")
            self._returns, self._steps = with_arrays(self._returns, arrays, "returns."), state.values["steps"]
            if control := state.values.get("control"):
                self._control.rate_factor, self._control.extra_beta, spent = control
                self._novelty.spent = spent if self.settings.searches_for_rewards else 1.0
            self._signals.restore(arrays)
            self._cloning.restore(arrays)
        self._buffer = RolloutBuffer(self.spec, self.settings.buffer_size, with_groups=self._sees_groups)
        self._training_brain.follow(self._policy(), self._recurrent_critic_body())


def _value_metrics(
    names: list[str], values: PerSignal, returns: PerSignal, errors: PerSignal
) -> dict[str, float]:
    """Each signal's mean value, and how much of the environment's returns the critic explains."""
    keys = [f"{name}_value_estimate".removeprefix("extrinsic_") for name in names]
    variance = returns[:, 0].var()
    explained = float(1 - errors[:, 0].var() / variance) if variance > 0 else 0.0
    return dict(zip(keys, values.mean(axis=0).tolist(), strict=True), explained_variance=explained)
