"""What SAC and DQN share: replay, a target network, and many updates in each compiled call."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from statistics import fmean
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import onnx
from numpy.typing import NDArray

from brainyard.brains.sampler import MEMORY
from brainyard.core.protocols import Brain, LearnerState
from brainyard.core.specs import BehaviorSpec
from brainyard.core.steps import Actions, Steps
from brainyard.core.table import NO_ROW
from brainyard.learners.buffers.transition_replay import TransitionReplay
from brainyard.learners.common.exploration import has_locked, unlocked
from brainyard.learners.common.minibatches import sequence_length
from brainyard.learners.common.optim import ADAM, TrainState, clipped, compiled, require_finite, with_moments
from brainyard.learners.common.policy_brain import PolicyBrain
from brainyard.learners.common.stored_policies import has_all, restored_policy
from brainyard.learners.imitation.cloning import CloningAid, Usual
from brainyard.learners.imitation.demonstrations import one_hot
from brainyard.learners.off_policy.settings import OffPolicySettings
from brainyard.learners.rewards.signals import RewardSignals, Transitions
from brainyard.learners.settings import learner_state, require_same, scheduled
from brainyard.nets.devices import spread
from brainyard.nets.lstm import RecurrentState
from brainyard.nets.normalizer import Inputs, initial_moments, updated_moments
from brainyard.nets.onnx.policy import export_policy
from brainyard.nets.policy import Policy
from brainyard.nets.runtime import configure_jax
from brainyard.nets.settings import NetworkSettings
from brainyard.nets.weights import Packing, named_arrays, with_arrays

_FIRST_CORRECTION = 0.4


class Sample(NamedTuple):
    """A row's return is its `rewards` plus `discounts` times the value of its `later` observation.

    Both have a column for each signal. `entropies` is the discounted sum over the decisions between the
    two, as they were made. `noise` is standard normal, for now and for later.
    """

    features: Any
    recall: RecurrentState | None
    legal: Any
    continuous: Any
    chosen: Any  # one-hot
    rewards: Any
    discounts: Any
    entropies: Any
    later_features: Any
    later_legal: Any
    weights: Any
    noise: Any


# (networks, target networks, sample) -> (loss, (each row's error, metrics by name))
Loss = Callable[[Any, Any, Sample], tuple[Any, tuple[Any, dict[str, Any]]]]


def _updates(loss: Loss, state: Any, inputs: Inputs, samples: Sample, rules: Any) -> Any:
    learning_rate, max_grad_norm, tau, interval = rules

    def update(state: Any, sample: Sample) -> tuple[Any, Any]:
        networks, target, adam = state
        sample = spread(sample)
        sample = sample._replace(
            features=inputs(sample.features), later_features=inputs(sample.later_features)
        )
        gradient, results = jax.grad(loss, has_aux=True)(networks, target, sample)
        direction, adam = ADAM.update(
            gradient if max_grad_norm is None else clipped(gradient, max_grad_norm), adam
        )
        networks = jax.tree.map(lambda w, d: w - learning_rate * d, networks, direction)
        share = tau * (adam.count % interval == 0)
        return (networks, jax.tree.map(lambda t, w: t + share * (w - t), target, networks), adam), results

    state, (errors, metrics) = jax.lax.scan(update, state, samples)
    total = sum(each.sum() for each in jax.tree.leaves(state[0]))  # finite only if every weight is
    return state, (total, errors.ravel(), jax.tree.map(jnp.mean, metrics))


class OffPolicy:
    """A subclass gives the networks, which have an `actor`, and their one loss.

    One optimisation step is all the updates of 512 decisions.
    """

    algo: str
    steps_per_opt = 512
    max_grad_norm: float | None = None
    _may_be_locked = True
    _state: Any  # the networks, their target, and Adam's state

    def __init__(
        self, spec: BehaviorSpec, settings: OffPolicySettings, network: NetworkSettings, *, seed: int = 0
    ) -> None:
        configure_jax()
        self.spec, self.settings, self.network = spec, settings, network
        self.reward_strength = settings.reward_strength
        self._rng = rng = np.random.default_rng(seed)
        self._signals = RewardSignals(settings, spec, rng, settings.batch_size, 1)
        networks, self._loss = self._create()
        usual = Usual(
            settings.batch_size, 1, settings.learning_rate, settings.updates_per_call * settings.batch_size
        )
        self._cloning = CloningAid(
            getattr(settings, "behavioral_cloning", None), spec, networks.actor, rng, usual
        )
        self._packing = Packing.of(networks)
        self._take(TrainState.start(networks), networks)
        self._observed = initial_moments(spec.observations, network)
        memory = networks.actor.body.memory_size
        self._replay = TransitionReplay(spec, settings.buffer_size, memory, settings.priority_exponent, rng)
        self._n_weights = len(self._packing.pack(networks))
        self._explorer = PolicyBrain(Policy(Inputs.of(self._observed), networks.actor), spec, rng, live=True)
        self._steps = self._reported_at = self._stored_steps = 0
        self._owed = self._signals_owed = 0.0
        self._metrics: dict[str, list[float]] = defaultdict(list)

    def _create(self) -> tuple[Any, Loss]:
        raise NotImplementedError

    def _clone(self) -> dict[str, float]:
        if not self._cloning.is_active(self._steps):
            return {}
        networks = self._networks()
        actor, metrics = self._cloning.improved(networks.actor, Inputs.of(self._observed), self._steps)
        self._state = (replace(networks, actor=actor), *self._state[1:])
        return metrics

    def brain(self, training: bool) -> Brain:
        return self._explorer if training else PolicyBrain(self._policy(), self.spec)

    def observe(self, steps: Steps, actions: Actions, progress: float) -> Mapping[str, float] | None:
        settings, replay = self.settings, self._replay
        replay.add(steps, actions)
        self._steps += steps.n_decisions
        self._stored_steps += steps.n_decisions
        if self._stored_steps <= settings.buffer_init_steps:
            return None
        self._owed += steps.n_decisions / settings.steps_per_update
        if self._owed >= settings.updates_per_call:
            if len(fresh := replay.link()):
                self._observed = updated_moments(self._observed, replay.observations, fresh)
            while replay.has_transitions and self._owed >= settings.updates_per_call:
                self._owed -= settings.updates_per_call
                self._train(progress)
            self._refresh_explorer()
        if not self._metrics or self._steps - self._reported_at < self.steps_per_opt:
            return None
        metrics = {name: fmean(values) for name, values in self._metrics.items()}
        self._metrics.clear()
        self._reported_at = self._steps
        return metrics

    def _train(self, progress: float) -> None:
        settings, length = self.settings, sequence_length(self.network)
        calls, width = settings.updates_per_call, max(1, settings.batch_size // length)
        drawn, origins = (
            np.asarray(each).reshape(length, calls, width).swapaxes(0, 1).ravel()
            for each in self._replay.draw_sequences(calls * width, length)
        )
        sample, metrics = self._sample(drawn, origins, progress)
        if self._may_be_locked and has_locked((networks := self._networks()).actor):
            actor = unlocked(networks.actor, Inputs.of(self._observed), sample.features)
            self._state = (
                replace(networks, actor=actor),
                replace(self._state[1], actor=actor),
                self._state[2],
            )
        self._may_be_locked = False
        rate = scheduled(settings.learning_rate, settings.learning_rate_schedule, progress)
        rules = (rate, self.max_grad_norm, settings.tau, settings.target_update_interval)
        samples = jax.tree.map(
            lambda column: column.reshape(calls, length * width, *column.shape[1:]), sample
        )
        run = compiled(_updates, 1, self._n_weights * settings.batch_size)
        state, results = run(self._loss, self._state, Inputs.of(self._observed), samples, rules)
        total, errors, losses = jax.tree.map(np.asarray, results)
        require_finite(total, errors)
        self._state = state
        self._replay.set_errors(drawn, errors)
        if self._signals.own:
            self._signals_owed += (
                calls
                * settings.steps_per_update
                / (settings.reward_signal_steps_per_update or settings.steps_per_update)
            )
            while self._signals_owed >= calls:
                self._signals_owed -= calls
                metrics |= self._signals.learn(
                    self._transitions(self._replay.draw(calls * settings.batch_size), copy=True)
                )
        for name, value in {**losses, **metrics, **self._clone(), "learning_rate": rate}.items():
            self._metrics[name].append(float(value))

    def _sample(
        self, rows: NDArray[Any], origins: NDArray[Any], progress: float
    ) -> tuple[Sample, dict[str, float]]:
        columns, signals, observations = self._replay.columns, self._signals, self._replay.observations
        following, later = columns["following"], rows.copy()
        figures: dict[str, float] = {}
        rewards, discounts = (
            np.zeros((len(rows), len(signals)), np.float32),
            np.ones((len(rows), len(signals)), np.float32),
        )
        entropies = np.zeros((len(rows), columns["entropies"].shape[1]), np.float32)
        for step in range(self.settings.n_steps):
            if not len(going := np.flatnonzero(following[later] != NO_ROW)):
                break
            if step:
                entropies[going] += discounts[going, :1] * columns["entropies"][later[going]]
            then = following[later[going]]
            seen = self._transitions(later[going]) if signals.own else None
            earned = signals.rewards(columns["reward"][then], seen)
            figures = figures or signals.figures(earned)
            rewards[going] += discounts[going] * earned
            discounts[going] *= signals.gammas * ~(columns["terminated"][then, None] & signals.are_episodic)
            later[going] = then
        return Sample(
            [each[rows] for each in observations],
            RecurrentState(columns[MEMORY][rows], rows != origins) if self.network.memory else None,
            columns["legal"][rows],
            np.tanh(columns["continuous"][rows]),
            one_hot(columns["choices"][rows], self.spec.actions),
            rewards,
            discounts,
            entropies,
            [each[later] for each in observations],
            columns["legal"][later],
            self._replay.weights(origins, scheduled(_FIRST_CORRECTION, "linear", progress, 1.0)),
            self._rng.standard_normal((len(rows), 2, self.spec.actions.continuous_size), np.float32),
        ), figures

    def _transitions(self, rows: NDArray[np.int64], *, copy: bool = False) -> Transitions:
        """With `copy` it holds only its own observations."""
        columns, observations = self._replay.columns, self._replay.observations
        then = columns["following"][rows]
        parts = [np.tanh(columns["continuous"][rows]), one_hot(columns["choices"][rows], self.spec.actions)]
        seen = Transitions(observations, rows, then, np.hstack(parts), columns["done"][then])
        if not copy:
            return seen
        both, places = np.concatenate([rows, then]), np.arange(len(rows))
        return replace(
            seen, observations=[each[both] for each in observations], now=places, then=places + len(rows)
        )

    def _refresh_explorer(self) -> None:
        self._explorer.follow(Policy(Inputs.of(self._observed), self._state[0].actor))

    def _take(self, trainable: TrainState[Any], target: Any) -> None:
        self._state = (trainable.network, target, with_moments(trainable.adam, self._packing.unpack))

    def _networks(self) -> Any:
        return jax.device_get(self._state[0])

    def _policy(self) -> Policy:
        return Policy(Inputs.of(self._observed), self._networks().actor)

    def export(self) -> onnx.ModelProto:
        return export_policy(self._policy(), self.spec)

    def state(self) -> LearnerState:
        _, target, adam = jax.device_get(self._state)
        named = TrainState(self._networks(), with_moments(adam, self._packing.pack)).arrays("online")
        arrays = {
            **{name.removeprefix("online."): array for name, array in named.items()},
            **named_arrays(target, "target."),
            **named_arrays(self._observed, "observed."),
            **self._signals.arrays(),
            **self._cloning.arrays(),
        }
        return learner_state(arrays, self.algo, self.network, self._rng, steps=self._steps)

    def restore(self, state: LearnerState, *, weights_only: bool = False) -> None:
        require_same(state, self.algo, self.network, weights_only=weights_only)
        networks, arrays = self._networks(), state.arrays
        actor, self._observed = restored_policy(networks.actor, self._observed, state)
        if weights_only:  # a model file holds the actor alone
            whole = has_all(arrays, **vars(networks))
            networks = with_arrays(networks, arrays) if whole else replace(networks, actor=actor)
            self._take(TrainState.start(networks), networks)
        else:
            named = {**arrays, **{f"online.{name}": array for name, array in arrays.items()}}
            trainable = TrainState.start(networks).restored("online", named, weights_only=False)
            self._take(trainable, with_arrays(networks, arrays, "target."))
            self._signals.restore(arrays)
            self._cloning.restore(arrays)
            self._rng.bit_generator.state = state.values["rng"]
            self._steps = self._reported_at = state.values["steps"]
        self._refresh_explorer()

    def replay_arrays(self) -> dict[str, NDArray[Any]] | None:
        return self._replay.arrays() if self.settings.save_replay_buffer else None

    def restore_replay(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self._replay.restore(arrays)
        self._stored_steps = len(arrays["id"])
