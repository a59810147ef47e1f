"""Proximal policy optimisation (arXiv:1707.06347)."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import jax
import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray

from brainyard.core.protocols import Brain
from brainyard.core.specs import BehaviorSpec
from brainyard.core.steps import Actions, Steps
from brainyard.learners.descent import Schedule, Trainable
from brainyard.learners.experience import Experience, Rollout
from brainyard.learners.policy_brain import PolicyBrain
from brainyard.learners.ppo_losses import Decisions, actor_loss, actor_loss_by_action, critic_loss
from brainyard.learners.ppo_settings import PPOSettings
from brainyard.learners.protocol import LearnerState
from brainyard.learners.returns import generalized_advantages
from brainyard.learners.settings import require_same, scheduled
from brainyard.nets.export import export_policy
from brainyard.nets.normalizer import Inputs, Moments, initial_moments
from brainyard.nets.policy import Actor, Critic, Policy
from brainyard.nets.runtime import bucket_size, configure_jax
from brainyard.nets.settings import NetworkSettings
from brainyard.nets.weights import named_arrays, with_arrays


@jax.jit
def _critic_outputs(critic: Critic, inputs: Inputs, observations: Sequence[Any]) -> jax.Array:
    return critic(inputs(observations))


def _column(rollout: Rollout, name: str) -> NDArray[Any]:
    """A kind of action that the behaviour lacks has no column."""
    rows = rollout.transitions
    return rollout.columns[name][rows] if name in rollout.columns else np.empty((len(rows), 0), np.float32)


class PPO:
    """One optimisation step is a whole update: `num_epoch` passes over `buffer_size` transitions."""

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
        self.settings = (settings or PPOSettings()).completed(spec)
        self.reward_strength = self.settings.reward_strength
        self.network = (network or NetworkSettings()).completed()
        self._rng = np.random.default_rng(seed)
        self._actor = Trainable.start(Actor.create(spec, self.network, self._rng))
        self._critic = Trainable.start(Critic.create(spec, self.network, self._rng))
        self._observed = initial_moments(spec.observations, self.network)
        self._returns = Moments.unit(())
        self._experience = Experience(spec, self.settings.buffer_size)
        self._padded_rows = bucket_size(self.settings.buffer_size + 1)
        self._explorer = PolicyBrain(self._policy(), spec, self._rng)

    def brain(self, training: bool) -> Brain:
        return self._explorer if training else PolicyBrain(self._policy(), self.spec)

    def observe(self, steps: Steps, actions: Actions, progress: float) -> Mapping[str, float] | None:
        self._experience.add(steps, actions)
        rollout = self._experience.full_rollout()
        if rollout is None:
            return None
        metrics = self._update(rollout, progress)
        self._experience.discard(rollout)
        return metrics

    def values(self, observations: Sequence[ArrayLike]) -> NDArray[np.float64]:
        """The critic's estimate of the discounted return from each row, in units of reward."""
        arrays = [np.asarray(observation, np.float32) for observation in observations]
        outputs = _critic_outputs(self._critic.network, Inputs.of(self._observed), self._padded(arrays))
        return np.array(np.asarray(outputs)[: len(arrays[0])] * self._returns.std + self._returns.mean)

    def _update(self, rollout: Rollout, progress: float) -> dict[str, float]:
        settings, columns, rows = self.settings, rollout.columns, rollout.transitions
        values = self.values(rollout.observations)
        outcomes = (
            settings.reward_strength * columns["reward"],
            values,
            columns["terminated"],
            rollout.following,
        )
        advantages = generalized_advantages(
            *outcomes, gamma=settings.gamma, lambd=settings.lambd, horizon=settings.time_horizon
        )[rows]
        targets = values[rows] + advantages

        observations = [observation[rows] for observation in rollout.observations]
        observed = tuple(
            moments and moments.updated(observation.reshape(len(rows), -1))
            for moments, observation in zip(self._observed, observations, strict=True)
        )
        returns = self._returns.updated(targets) if settings.normalize_returns else self._returns
        legal, continuous, choices, log_probs = (_column(rollout, name) for name in Decisions._fields[:4])
        # Standardised over the whole rollout, so that a minibatch of one keeps its signal.
        standardised = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        decisions = Decisions(legal, continuous, choices, log_probs, standardised)

        seen = (Inputs.of(observed), self._padded(observations))
        epsilon = scheduled(settings.epsilon, settings.epsilon_schedule, progress, settings.final_epsilon)
        beta = scheduled(settings.beta, settings.beta_schedule, progress, settings.final_beta)
        schedule = self._schedule(len(rows), progress)
        # The two networks share nothing, so each takes a core.
        with ThreadPoolExecutor(1) as other_core:
            scaled_targets = self._padded((targets - returns.mean) / returns.std)
            job = other_core.submit(
                self._critic_for(returns).descended, critic_loss, *seen, scaled_targets, None, schedule
            )
            actor, actor_metrics = self._actor.descended(
                actor_loss_by_action if settings.clip_each_action else actor_loss,
                *seen,
                self._padded(decisions),
                (epsilon, beta),
                schedule,
            )
            critic, critic_metrics = job.result()

        self._actor, self._critic, self._observed, self._returns = actor, critic, observed, returns
        self._explorer.follow(self._policy())
        return {
            **actor_metrics,
            **critic_metrics,
            "explained_variance": float(1 - advantages.var() / targets.var()) if targets.var() > 0 else 0.0,
            "value_estimate": float(values[rows].mean()),
            "learning_rate": schedule.learning_rate,
            "epsilon": epsilon,
            "beta": beta,
        }

    def _critic_for(self, returns: Moments) -> Trainable[Critic]:
        """The same values in the new units (PopArt, arXiv:1602.07714)."""
        old = self._returns
        if not old.count:  # an untrained critic has nothing to preserve
            return self._critic
        scale, shift = old.std / returns.std, (old.mean - returns.mean) / returns.std
        return replace(self._critic, network=self._critic.network.rescaled(float(scale), float(shift)))

    def _schedule(self, n_rows: int, progress: float) -> Schedule:
        settings = self.settings
        size, epochs = settings.batch_size, settings.num_epoch
        per_epoch = n_rows // size
        shuffles = [self._rng.permutation(n_rows)[: per_epoch * size] for _ in range(epochs)]
        minibatches = np.zeros((epochs * (self._padded_rows // size), size), np.int32)
        minibatches[: epochs * per_epoch] = np.reshape(shuffles, (-1, size))
        learning_rate = scheduled(settings.learning_rate, settings.learning_rate_schedule, progress)
        return Schedule(minibatches, epochs * per_epoch, learning_rate, settings.max_grad_norm)

    def _padded(self, columns: Any) -> Any:
        def pad(column: NDArray[Any]) -> NDArray[Any]:
            self._padded_rows = max(self._padded_rows, bucket_size(len(column)))
            padded = np.zeros((self._padded_rows, *column.shape[1:]), column.dtype)
            padded[: len(column)] = column
            return padded

        return jax.tree.map(pad, columns)

    def _policy(self) -> Policy:
        return Policy(Inputs.of(self._observed), self._actor.network)

    def export(self) -> onnx.ModelProto:
        return export_policy(self._policy(), self.spec)

    def state(self) -> LearnerState:
        arrays = {
            **self._actor.arrays("actor"),
            **self._critic.arrays("critic"),
            **named_arrays(self._observed, "observed."),
            **named_arrays(self._returns, "returns."),
        }
        values = {"algo": "ppo", "network": self.network.model_dump(), "rng": self._rng.bit_generator.state}
        return LearnerState(arrays, values)

    def restore(self, state: LearnerState, *, weights_only: bool = False) -> None:
        require_same(state, "ppo", self.network)
        arrays = state.arrays
        if weights_only and "critic.head.bias" not in arrays:
            self._restore_exported(state)
        else:
            self._actor = self._actor.restored("actor", arrays, weights_only=weights_only)
            self._critic = self._critic.restored("critic", arrays, weights_only=weights_only)
            self._observed = with_arrays(self._observed, arrays, "observed.")
            self._returns = with_arrays(self._returns, arrays, "returns.")
        if not weights_only:
            self._rng.bit_generator.state = state.values["rng"]
        self._experience = Experience(self.spec, self.settings.buffer_size)
        self._explorer.follow(self._policy())

    def _restore_exported(self, state: LearnerState) -> None:
        """An ONNX file holds the policy alone, so the critic stays fresh."""
        unused = {} if self.spec.actions.continuous_size else {"actor.log_std": self._actor.network.log_std}
        policy = with_arrays(self._policy(), {**unused, **state.arrays})
        count = np.array(state.values["step"], np.float64)
        self._actor = Trainable.start(policy.actor)
        self._observed = tuple(
            Moments(count, each.mean.astype(np.float64), each.std.astype(np.float64) ** 2) if each else None
            for each in policy.inputs.normalizers
        )
