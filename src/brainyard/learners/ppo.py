"""Proximal policy optimisation (arXiv:1707.06347)."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
import onnx
import optax
from numpy.typing import ArrayLike, NDArray

from brainyard.core.errors import BrainyardError, InputError
from brainyard.core.protocols import Brain
from brainyard.core.specs import BehaviorSpec
from brainyard.core.steps import Actions, Steps
from brainyard.learners.experience import Experience, Rollout
from brainyard.learners.policy_brain import PolicyBrain
from brainyard.learners.ppo_settings import PPOSettings, scheduled
from brainyard.learners.ppo_update import (
    LOSS_METRICS,
    Batch,
    Coefficients,
    Networks,
    critic_outputs,
    optimise,
)
from brainyard.learners.protocol import LearnerState
from brainyard.learners.returns import generalized_advantages
from brainyard.nets.export import export_policy
from brainyard.nets.normalizer import Inputs, Moments, initial_moments
from brainyard.nets.policy import Actor, Critic, Policy
from brainyard.nets.runtime import bucket_size, configure_jax
from brainyard.nets.settings import NetworkSettings
from brainyard.nets.weights import Packing, named_arrays, with_arrays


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
        self.network = (network or NetworkSettings()).completed()
        self._rng = np.random.default_rng(seed)
        self._networks = Networks(*(kind.create(spec, self.network, self._rng) for kind in (Actor, Critic)))  # type: ignore[arg-type]
        self._packing = Packing.of(self._networks)
        zeros = np.zeros_like(self._packing.pack(self._networks))
        self._adam = optax.ScaleByAdamState(np.zeros((), np.int32), zeros, zeros)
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
        outputs = critic_outputs(self._networks.critic, Inputs.of(self._observed), self._padded(arrays))
        return np.asarray(outputs)[: len(arrays[0])] * self._returns.std + self._returns.mean

    def _update(self, rollout: Rollout, progress: float) -> dict[str, float]:
        settings, columns, rows = self.settings, rollout.columns, rollout.transitions
        values = self.values(rollout.observations)
        advantages = generalized_advantages(
            columns["reward"], values, columns["terminated"], rollout.following,
            gamma=settings.gamma, lambd=settings.lambd,
        )[rows]  # fmt: skip
        targets = values[rows] + advantages

        observations = [observation[rows] for observation in rollout.observations]
        observed = tuple(
            moments and moments.updated(observation.reshape(len(rows), -1))
            for moments, observation in zip(self._observed, observations, strict=True)
        )
        returns = self._returns.updated(targets) if settings.normalize_returns else self._returns
        batch = Batch(
            *(columns[name][rows] for name in ("legal", "continuous", "choices", "log_prob")),
            # Standardised over the whole rollout, so that a minibatch of one keeps its signal.
            advantage=((advantages - advantages.mean()) / (advantages.std() + 1e-8)).astype(np.float32),
            target=((targets - returns.mean) / returns.std).astype(np.float32),
        )
        coefficients = self._coefficients(progress)
        weights, adam, losses = jax.device_get(
            optimise(
                self._packing,
                self._packing.pack(Networks(self._networks.actor, self._critic_for(returns))),
                self._adam,
                Inputs.of(observed),
                *self._padded((observations, batch)),
                *self._minibatches(len(rows)),
                coefficients,
            )
        )
        if not (np.isfinite(weights).all() and np.isfinite(losses).all()):
            raise BrainyardError(
                "The update diverged and was dropped. Lower learning_rate, or turn normalisation on."
            )
        self._networks, self._adam = self._packing.unpack(weights), adam
        self._observed, self._returns = observed, returns
        self._explorer.follow(self._policy())
        return {
            **dict(zip(LOSS_METRICS, losses.tolist(), strict=True)),
            "explained_variance": float(1 - advantages.var() / targets.var()) if targets.var() > 0 else 0.0,
            "value_estimate": float(values[rows].mean()),
            **{name: getattr(coefficients, name) for name in ("learning_rate", "epsilon", "beta")},
        }

    def _critic_for(self, returns: Moments) -> Critic:
        """The same values in the new units (PopArt, arXiv:1602.07714)."""
        old = self._returns
        if not old.count:  # an untrained critic has nothing to preserve
            return self._networks.critic
        # After constant returns the old spread is tiny, but the new one is never much smaller than the old.
        return self._networks.critic.rescaled(
            float(old.std / returns.std), float((old.mean - returns.mean) / returns.std)
        )

    def _coefficients(self, progress: float) -> Coefficients:
        settings = self.settings
        return Coefficients(
            scheduled(settings.learning_rate, settings.learning_rate_schedule, progress),
            scheduled(settings.epsilon, settings.epsilon_schedule, progress),
            scheduled(settings.beta, settings.beta_schedule, progress),
            settings.value_weight,
            settings.max_grad_norm,
        )

    def _minibatches(self, n_rows: int) -> tuple[NDArray[np.int32], int]:
        """Row numbers for every epoch, padded, and how many minibatches are real."""
        size, epochs = self.settings.batch_size, self.settings.num_epoch
        per_epoch = n_rows // size
        shuffles = [self._rng.permutation(n_rows)[: per_epoch * size] for _ in range(epochs)]
        minibatches = np.zeros((epochs * (self._padded_rows // size), size), np.int32)
        minibatches[: epochs * per_epoch] = np.reshape(shuffles, (-1, size))
        return minibatches, epochs * per_epoch

    def _padded(self, columns: Any) -> Any:
        def pad(column: NDArray[Any]) -> NDArray[Any]:
            self._padded_rows = max(self._padded_rows, bucket_size(len(column)))
            padded = np.zeros((self._padded_rows, *column.shape[1:]), column.dtype)
            padded[: len(column)] = column
            return padded

        return jax.tree.map(pad, columns)

    def _policy(self) -> Policy:
        return Policy(Inputs.of(self._observed), self._networks.actor)

    def export(self) -> onnx.ModelProto:
        return export_policy(self._policy(), self.spec)

    def state(self) -> LearnerState:
        arrays = {
            **named_arrays(self._networks),
            **named_arrays(self._observed, "observed."),
            **named_arrays(self._returns, "returns."),
            **named_arrays(self._packing.unpack(self._adam.mu), "adam.mean."),
            **named_arrays(self._packing.unpack(self._adam.nu), "adam.square."),
            "adam.count": np.asarray(self._adam.count),
        }
        values = {"algo": "ppo", "network": self.network.model_dump(), "rng": self._rng.bit_generator.state}
        return LearnerState(arrays, values)

    def restore(self, state: LearnerState, *, weights_only: bool = False) -> None:
        self._require_same_network(state.values["network"])
        arrays = state.arrays
        if weights_only and "critic.head.bias" not in arrays:
            self._restore_exported(state)
        else:
            self._networks = with_arrays(self._networks, arrays)
            self._observed = with_arrays(self._observed, arrays, "observed.")
            self._returns = with_arrays(self._returns, arrays, "returns.")
        if not weights_only:
            mean, square = (
                with_arrays(self._networks, arrays, f"adam.{part}.") for part in ("mean", "square")
            )
            self._adam = optax.ScaleByAdamState(
                arrays["adam.count"], self._packing.pack(mean), self._packing.pack(square)
            )
            self._rng.bit_generator.state = state.values["rng"]
        self._experience = Experience(self.spec, self.settings.buffer_size)
        self._explorer.follow(self._policy())

    def _restore_exported(self, state: LearnerState) -> None:
        """An ONNX file holds the policy alone, so the critic stays fresh."""
        unused = {} if self.spec.actions.continuous_size else {"actor.log_std": self._networks.actor.log_std}
        policy = with_arrays(self._policy(), {**unused, **state.arrays})
        count = np.array(state.values["step"], np.float64)
        self._networks = Networks(policy.actor, self._networks.critic)
        self._observed = tuple(
            each and Moments(count, each.mean.astype(np.float64), each.std.astype(np.float64) ** 2)
            for each in policy.inputs.normalizers
        )

    def _require_same_network(self, stored: Mapping[str, Any]) -> None:
        for key, value in self.network.model_dump().items():
            if stored.get(key, value) != value:
                raise InputError(
                    f"The stored network has {key}: {stored[key]}, but this run asks for {value}. "
                    f"Leave network_settings.{key} out, or start a new run."
                )
