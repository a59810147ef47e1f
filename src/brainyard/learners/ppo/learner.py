"""Proximal policy optimisation (arXiv:1707.06347)."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray

from brainyard.brains.sampler import MEMORY
from brainyard.core.protocols import Brain, LearnerState
from brainyard.core.specs import BehaviorSpec
from brainyard.core.steps import Actions, Steps
from brainyard.core.table import continuations
from brainyard.learners.buffers.on_policy import Experience, Rollout
from brainyard.learners.common.exploration import has_locked, softened, unlocked
from brainyard.learners.common.minibatches import Minibatches, outputs_of, sequence_length
from brainyard.learners.common.optim import Loss, TrainState
from brainyard.learners.common.policy_brain import PolicyBrain
from brainyard.learners.common.stored_policies import has_all, restored_policy
from brainyard.learners.imitation.cloning import CloningAid, Usual
from brainyard.learners.imitation.demonstrations import one_hot
from brainyard.learners.ppo.advantages import generalized_advantages
from brainyard.learners.ppo.losses import Decisions, actor_loss, critic_loss, log_probs_of
from brainyard.learners.ppo.settings import PPOSettings
from brainyard.learners.rewards.signals import RewardSignals, Transitions
from brainyard.learners.settings import learner_state, require_same, scheduled
from brainyard.nets.body import Body
from brainyard.nets.lstm import RecurrentState
from brainyard.nets.normalizer import Inputs, Moments, initial_moments, updated_moments
from brainyard.nets.onnx.policy import export_policy
from brainyard.nets.policy import Actor, Critic, Policy
from brainyard.nets.runtime import configure_jax
from brainyard.nets.settings import NetworkSettings
from brainyard.nets.weights import named_arrays, with_arrays

Floats = NDArray[np.float64]
# Up to this size, passing the weights in at each decision costs less than a new session at each update.
_MAX_LIVE_WEIGHTS = 2**13


@dataclass(frozen=True)
class ValueEstimates:
    """A critic's view of every row of a rollout. Values and baselines have a column for each signal.

    `rewards` and `terminates` are what each row led to. The critic learns from `sources` and `context`.
    """

    values: Floats
    baselines: Floats
    rewards: Floats
    terminates: NDArray[np.bool_]
    following: NDArray[np.intp]
    loss: Loss
    sources: NDArray[np.intp]
    context: Any


class PPO:
    """One optimisation step is a whole update: `num_epoch` passes over `buffer_size` transitions."""

    algo = "ppo"
    sees_groups = False
    _must_explore = False

    def __init__(
        self,
        spec: BehaviorSpec,
        settings: PPOSettings | None = None,
        network: NetworkSettings | None = None,
        *,
        seed: int = 0,
    ) -> None:
        configure_jax()
        self.spec = spec
        self.settings = settings = (settings or PPOSettings()).completed(spec)
        self.network = network = (network or NetworkSettings()).completed()
        self.reward_strength, self._steps = settings.reward_strength, 0
        self._rng = rng = np.random.default_rng(seed)
        size, epochs = settings.batch_size, settings.num_epoch
        self._signals = RewardSignals(settings, spec, rng, size, epochs)
        actor = Actor.create(
            spec, network, rng, signals=len(self._signals), with_value=settings.shared_critic
        )
        self._actor = TrainState.start(actor)
        self._critic = None if settings.shared_critic else TrainState.start(self._new_critic())
        if settings.blank_critic:  # or, while rewards are rare, the policy follows its random values
            (self._critic.network.head if self._critic else actor.value).weight[...] = 0  # type: ignore[union-attr]
        usual = Usual(size, epochs, settings.learning_rate)
        self._cloning = CloningAid(settings.behavioral_cloning, spec, actor, rng, usual)
        self._observed = initial_moments(spec.observations, network)
        self._returns = Moments.unit((len(self._signals),))
        self._experience = Experience(spec, settings.buffer_size, with_groups=self.sees_groups)
        self._batches = Minibatches(
            size, epochs, rng, spec, sequence_length(network), settings.buffer_size + 1
        )
        policy, companion = self._policy(), self._companion()
        is_small = sum(each.size for each in jax.tree.leaves(policy)) <= _MAX_LIVE_WEIGHTS
        self._explorer = PolicyBrain(policy, spec, rng, companion=companion, live=is_small and not companion)
        self.steps_per_opt, self._has_lag = settings.buffer_size, False

    def expect_lag(self) -> None:
        self._has_lag = True

    def explore_again(self) -> None:
        """After the next update. A policy that is sure of itself would hardly move towards a new goal."""
        self._must_explore = True

    def abandon_episodes(self) -> None:
        self._experience.abandon_episodes()

    def brain(self, training: bool) -> Brain:
        return self._explorer if training else PolicyBrain(self._policy(), self.spec)

    def observe(self, steps: Steps, actions: Actions, progress: float) -> Mapping[str, float] | None:
        self._experience.add(steps, actions)
        self._steps += steps.n_decisions
        rollout = self._experience.full_rollout()
        if rollout is None:
            return None
        metrics = self._update(rollout, progress)
        self._experience.discard(rollout)
        return metrics

    def values(self, observations: Sequence[ArrayLike]) -> Floats:
        """The critic's estimate of the discounted reward from each row, with an empty memory."""
        arrays = [np.asarray(observation, np.float32) for observation in observations]
        return self._values(
            arrays, np.zeros((len(arrays[0]), self._actor.network.body.memory_size), np.float32)
        )[:, 0]

    def _update(self, rollout: Rollout, progress: float) -> dict[str, float]:
        settings, signals, rows = self.settings, self._signals, rollout.transitions
        legal, continuous, choices, log_probs = (rollout.column(name)[rows] for name in Decisions._fields[:4])
        seen = Transitions(
            rollout.observations, rows, rollout.following[rows], self._encoded(continuous, choices),
            rollout.columns["done"][rollout.following[rows]],
        )  # fmt: skip
        appraisal = self._appraise(rollout)
        rewards = np.zeros_like(appraisal.values)
        rewards[rows] = signals.rewards(appraisal.rewards[rows], seen)
        trust = np.ones(len(rewards))
        if self._has_lag:  # the clipping range then lies around today's policy (arXiv:2110.00641)
            then, log_probs = log_probs, self._log_probs(rollout, legal, continuous, choices)
            trust[rows] = np.exp(np.minimum(0.0, (log_probs - then).sum(axis=1)))
        targets = self._targets(appraisal, rewards, trust)[rows]
        errors = targets - appraisal.baselines[rows]
        advantages = errors.sum(axis=1)
        # Standardised over the whole rollout, so that a minibatch of one keeps its signal.
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)

        # The epochs use the new statistics, as the next decisions will. So a ratio compares the policy that
        # will play with the one that did, and clipping also bounds what the statistics have changed.
        observed = updated_moments(self._observed, rollout.observations, rows)
        returns = self._returns.updated(targets) if settings.normalize_returns else self._returns
        scaled = (targets - returns.mean) / returns.std
        actor, critic = self._rescaled_for(returns)
        recall = self._recall(rollout, slice(actor.network.body.memory_size))
        decisions = Decisions(
            legal, continuous, choices, log_probs, advantages, recall, None if critic else scaled
        )
        epsilon = scheduled(settings.epsilon, settings.epsilon_schedule, progress, settings.final_epsilon)
        beta = scheduled(settings.beta, settings.beta_schedule, progress, settings.final_beta)
        rate = scheduled(settings.learning_rate, settings.learning_rate_schedule, progress)

        pad = self._batches.padded
        shared = (Inputs.of(observed), pad(rollout.observations))
        schedule = self._batches.schedule(len(rows), rate, settings.max_grad_norm)
        with ThreadPoolExecutor(1) as other_core:  # two networks share nothing, so each takes a core
            job = critic and other_core.submit(
                critic.descended, appraisal.loss, *shared, pad((scaled, appraisal.context)), None, schedule,
                sources=pad(appraisal.sources),
            )  # fmt: skip
            loss = actor_loss(each_action=settings.clip_each_action)
            actor, metrics = actor.descended(
                loss, *shared, pad(decisions), (epsilon, beta), schedule, sources=pad(rows)
            )
            critic, critic_metrics = job.result() if job else (None, {})
        if has_locked(actor.network):
            actor = replace(actor, network=unlocked(actor.network, shared[0], rollout.observations))
        if self._must_explore:
            actor = replace(actor, network=softened(actor.network, shared[0], rollout.observations))
            self._must_explore = False
        if self._cloning.is_active(self._steps):
            network, cloning_metrics = self._cloning.improved(actor.network, shared[0], self._steps)
            actor, metrics = replace(actor, network=network), metrics | cloning_metrics

        self._actor, self._critic, self._observed, self._returns = actor, critic, observed, returns
        self._explorer.follow(self._policy(), self._companion())
        spread, values = targets[:, 0].var(), appraisal.values[rows].mean(axis=0)
        return {
            **metrics,
            **critic_metrics,
            **signals.learn(seen),
            **signals.figures(rewards[rows]),
            **{
                f"{name}_value_estimate".removeprefix("extrinsic_"): float(x)
                for name, x in zip(signals.names, values, strict=True)
            },
            "explained_variance": float(1 - errors[:, 0].var() / spread) if spread > 0 else 0.0,
            "learning_rate": rate,
            "epsilon": epsilon,
            "beta": beta,
        }

    def _log_probs(self, rollout: Rollout, *taken: NDArray[Any]) -> NDArray[np.float32]:
        actor, rows = self._actor.network, rollout.transitions
        recall = RecurrentState(rollout.column(MEMORY)[rows, : actor.body.memory_size])
        inputs = Inputs.of(self._observed)
        found = outputs_of(log_probs_of, actor, inputs, rollout.observations, rows, (*taken, recall))
        return found.astype(np.float32)

    def _targets(self, appraisal: ValueEstimates, rewards: Floats, trust: Floats) -> Floats:
        """Each signal's lambda-return."""
        signals, settings = self._signals, self.settings
        estimate = partial(
            generalized_advantages, lambd=settings.lambd, horizon=settings.time_horizon, trust=trust
        )
        columns = zip(rewards.T, appraisal.values.T, signals.are_episodic, signals.gammas, strict=True)
        advantages = [
            estimate(earned, values, appraisal.terminates & is_episodic, appraisal.following, gamma=gamma)
            for earned, values, is_episodic, gamma in columns
        ]
        return appraisal.values + np.column_stack(advantages)

    def _encoded(self, continuous: NDArray[Any], choices: NDArray[Any]) -> NDArray[np.float32]:
        """Actions as a network's input."""
        unit = np.clip(continuous / self._actor.network.reach, -1, 1)
        return np.hstack([unit, one_hot(choices, self.spec.actions)], dtype=np.float32)

    # The critic. POCA replaces these.

    def _new_critic(self) -> Any:
        return Critic.create(self.spec, self.network, self._rng, len(self._signals))

    def _appraise(self, rollout: Rollout) -> ValueEstimates:
        columns, following = rollout.columns, rollout.following
        own = slice(self._actor.network.body.memory_size if self._critic else 0, None)
        values = self._values(rollout.observations, rollout.column(MEMORY)[:, own])
        outcomes = (columns["reward"][following], columns["terminated"][following], following)
        return ValueEstimates(
            values, values, *outcomes, critic_loss, rollout.transitions, self._recall(rollout, own)
        )

    def _values(self, observations: Sequence[NDArray[Any]], memory: NDArray[Any]) -> Floats:
        actor = self._actor.network
        critic = self._critic.network if self._critic else Critic(actor.body, actor.value)  # type: ignore[arg-type]
        outputs = outputs_of(
            Critic.__call__,
            critic,
            Inputs.of(self._observed),
            observations,
            np.arange(len(memory)),
            RecurrentState(memory),
        )
        return outputs * self._returns.std + self._returns.mean

    def _recall(self, rollout: Rollout, part: slice) -> RecurrentState | None:
        rows = rollout.transitions
        if not self.network.memory:
            return None
        return RecurrentState(rollout.column(MEMORY)[rows, part], continuations(rows, rollout.following))

    def _companion(self) -> Body | None:
        """A critic with memory must follow the episodes as they are played."""
        return self._critic.network.body if self._critic and self._critic.network.body.memory else None

    def _rescaled_for(self, returns: Moments) -> tuple[TrainState[Actor], TrainState[Any] | None]:
        """The networks, with the same values in the new units (PopArt, arXiv:1602.07714)."""
        actor, critic, old = self._actor, self._critic, self._returns
        if not old.count:  # an untrained critic has nothing to preserve
            return actor, critic
        change = old.std / returns.std, (old.mean - returns.mean) / returns.std
        if critic:
            return actor, replace(
                critic, network=replace(critic.network, head=critic.network.head.rescaled(*change))
            )
        assert actor.network.value
        return replace(
            actor, network=replace(actor.network, value=actor.network.value.rescaled(*change))
        ), None

    def _policy(self) -> Policy:
        return Policy(Inputs.of(self._observed), self._actor.network)

    def export(self) -> onnx.ModelProto:
        return export_policy(self._policy(), self.spec)

    def state(self) -> LearnerState:
        arrays = {
            **self._actor.arrays("actor"),
            **(self._critic.arrays("critic") if self._critic else {}),
            **named_arrays(self._observed, "observed."),
            **named_arrays(self._returns, "returns."),
            **self._signals.arrays(),
            **self._cloning.arrays(),
        }
        return learner_state(arrays, self.algo, self.network, self._rng, steps=self._steps)

    def restore(self, state: LearnerState, *, weights_only: bool = False) -> None:
        require_same(state, self.algo, self.network, weights_only=weights_only)
        arrays, critic = state.arrays, self._critic
        actor, self._observed = restored_policy(self._actor.network, self._observed, state)
        self._actor = (
            TrainState.start(actor)
            if weights_only
            else self._actor.restored("actor", arrays, weights_only=False)
        )
        # A model file holds the policy alone, and another's critic may not fit. Ours then stays fresh.
        if not weights_only or has_all(
            arrays, critic=critic and critic.network, actor=actor, returns=self._returns
        ):
            self._critic = critic and critic.restored("critic", arrays, weights_only=weights_only)
            self._returns = with_arrays(self._returns, arrays, "returns.")
        if not weights_only:
            self._signals.restore(arrays)
            self._cloning.restore(arrays)
            self._rng.bit_generator.state, self._steps = state.values["rng"], state.values["steps"]
        self._experience = Experience(self.spec, self.settings.buffer_size, with_groups=self.sees_groups)
        self._explorer.follow(self._policy(), self._companion())
