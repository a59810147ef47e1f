"""What SAC and DQN share: store each step, draw from the replay buffer, update, and follow with a target."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import ClassVar

import equinox as eqx
import numpy as np

from brainyard.brains.sampler import MEMORY
from brainyard.core.protocols import LearnerState
from brainyard.core.specs import BehaviorSpec
from brainyard.core.steps import Actions, Steps
from brainyard.core.table import NO_ROW
from brainyard.learners.buffers.transition_replay import Rows, TransitionReplay
from brainyard.learners.common.actions import one_hot
from brainyard.learners.common.exploration import has_locked, unlocked
from brainyard.learners.common.minibatches import Dataset, Minibatches, sequence_length
from brainyard.learners.common.optim import History, Optimizer, TrainState, mean_metrics
from brainyard.learners.common.payments import count_payments
from brainyard.learners.common.policy_brain import PolicyBrain
from brainyard.learners.common.policy_learner import PolicyLearner
from brainyard.learners.common.stored import has_all
from brainyard.learners.imitation.cloning import AuxiliaryCloning
from brainyard.learners.off_policy.scaling import ReturnScale
from brainyard.learners.off_policy.settings import OffPolicySettings, SACSettings
from brainyard.learners.off_policy.targets import ReplayBatch, n_step_returns, transitions_at
from brainyard.learners.rewards.signals import RewardSignals
from brainyard.learners.settings import fit_settings, scheduled
from brainyard.nets.lstm import RecurrentState
from brainyard.nets.normalizer import updated_moments
from brainyard.nets.policy import Actor
from brainyard.nets.settings import NetworkSettings
from brainyard.nets.weights import with_arrays

# The search for rewards ends after this many payments, or steps.
_PAYMENTS, _SEARCH_STEPS = 10, 100_000
_ROWS_PER_LOOK = 64
_FIRST_CORRECTION = 0.4  # of the priorities' bias. It grows to 1 (arXiv:1511.05952).


class Networks(eqx.Module):
    """All that one optimiser trains, and the target network copies. SAC adds its critics."""

    actor: Actor


class OffPolicy(PolicyLearner):
    """The base of SAC and DQN. One optimisation step is all the updates of 512 decisions."""

    steps_per_opt = 512
    _settings_class: ClassVar[type[OffPolicySettings]]
    _steps_to_an_end: ClassVar[int]  # the usual `n_steps` in a game whose episodes can be won or lost

    def __init__(
        self,
        spec: BehaviorSpec,
        settings: OffPolicySettings | None = None,
        network: NetworkSettings | None = None,
        *,
        seed: int = 0,
    ) -> None:
        settings, network = fit_settings(self._settings_class, settings, network, spec)
        super().__init__(spec, network, seed)
        self.settings, self.reward_strength = settings, settings.reward_strength
        rng, size = self._rng, settings.batch_size
        self._signals = RewardSignals(settings, spec, rng, size, 1)
        self._state = TrainState.start(self._new_networks(), with_target=True)
        cloning = settings.behavioral_cloning if isinstance(settings, SACSettings) else None
        self._cloning = AuxiliaryCloning(
            cloning, spec, self._actor, rng, size, 1, settings.learning_rate, settings.updates_per_call * size
        )
        memory = self._actor.body.memory_size
        self._replay = TransitionReplay(spec, settings.buffer_size, memory, settings.priority_exponent, rng)
        self._training_brain = PolicyBrain(self._policy(), spec, rng, live=True)
        self._training_brain.is_searching = settings.searches_for_rewards
        self._payments, self._searched_until = 0.0, 0
        self._scale = ReturnScale()
        self._steps = self._reported_at = self._stored_steps = self._n_new_rows = 0
        self._updates_owed = self._signal_updates_owed = 0.0
        self._histories: list[Mapping[str, np.ndarray | float]] = []

    @abstractmethod
    def _new_networks(self) -> Networks: ...

    @abstractmethod
    def _trained(
        self, data: Dataset, minibatches: Minibatches, optimizer: Optimizer
    ) -> tuple[TrainState[Networks], History]:
        """The state after a step down the algorithm's loss for each minibatch."""

    @property
    def _actor(self) -> Actor:
        return self._state.network.actor

    def observe(self, steps: Steps, actions: Actions, progress: float) -> Mapping[str, float] | None:
        """Stores the steps, and makes the updates that they earn, `updates_per_call` at a time."""
        settings, replay = self.settings, self._replay
        replay.add(steps, actions)
        self._n_new_rows += len(steps)
        self._steps += steps.n_decisions
        self._stored_steps += steps.n_decisions
        # Soon, since the search's wild moves can tip a body over, and it then learns to crawl.
        if self._training_brain.is_searching and self._n_new_rows >= _ROWS_PER_LOOK:
            self._take_in_new_rows()
        if self._stored_steps <= settings.buffer_init_steps:
            return None
        self._updates_owed += steps.n_decisions / settings.steps_per_update
        if self._updates_owed >= settings.updates_per_call:
            self._take_in_new_rows()
            while replay.has_transitions and self._updates_owed >= settings.updates_per_call:
                self._updates_owed -= settings.updates_per_call
                self._histories += [self._update(progress), self._train_signals(), self._clone()]
            self._training_brain.follow(self._policy())
        if not self._histories or self._steps - self._reported_at < self.steps_per_opt:
            return None
        histories, self._histories, self._reported_at = self._histories, [], self._steps
        return mean_metrics(*histories)

    def _take_in_new_rows(self) -> None:
        self._replay.link()
        if self._n_new_rows:
            rows = np.r_[self._replay.ring.newest(self._n_new_rows)]
            self._observed = updated_moments(self._observed, self._replay.observations, rows)
            if self._training_brain.is_searching:
                self._follow_search()
        self._n_new_rows = 0

    def _follow_search(self) -> None:
        """Ends the search for rewards once there have been enough, or it has gone on for too long."""
        replay, following = self._replay, self._replay.columns["following"]
        rows = np.r_[replay.ring.newest(max(self._n_new_rows, self.steps_per_opt))]
        latest = transitions_at(replay, rows[following[rows] != NO_ROW], self.spec.actions)
        rewards, terminates = (replay.columns[key][latest.next_rows] for key in ("reward", "terminated"))
        # A row is among the latest for several calls, and counts for its share in each.
        self._payments += count_payments(rewards, terminates, latest.actions) * self._n_new_rows / len(rows)
        self._searched_until = self._steps
        self._training_brain.is_searching = self._payments < _PAYMENTS and self._steps < _SEARCH_STEPS

    def _update(self, progress: float) -> dict[str, np.ndarray | float]:
        """Draws `updates_per_call` minibatches, and takes a gradient step for each in one compiled call."""
        settings, length = self.settings, sequence_length(self.network)
        count, width = settings.updates_per_call, max(1, settings.batch_size // length)
        sequences = self._replay.draw_sequences(count * width, length).reshape(2, length, count, width)
        rows, origins = sequences.swapaxes(1, 2).reshape(2, -1)
        data, metrics = self._dataset(rows, origins, progress)
        if not self._state.n_steps and has_locked(self._actor):  # a warm start has added choices
            actor = unlocked(self._actor, data.inputs, [each[::2] for each in data.observations])
            self._state = self._state.restarted(replace(self._state.network, actor=actor))

        rate = scheduled(settings.learning_rate, settings.learning_rate_schedule, progress)
        optimizer = Optimizer(rate, tau=settings.tau, target_update_interval=settings.target_update_interval)
        if settings.normalize_returns:  # values that are a few units large have small gradients
            optimizer = optimizer._replace(epsilon=1e-8)
        self._state, history = self._trained(data, Minibatches.in_order(count, length * width), optimizer)
        self._replay.set_errors(rows, history.pop("td_errors").ravel())
        history["value_estimate"] = history["value_estimate"] * self._scale.unit
        return {**history, **metrics, "learning_rate": rate}

    def _dataset(self, rows: Rows, origins: Rows, progress: float) -> tuple[Dataset, dict[str, float]]:
        """The drawn rows, each with a pair of observations: its own, and the one that its return ends at."""
        replay, columns, actions = self._replay, self._replay.columns, self.spec.actions
        # More steps carry a win or a loss back sooner. With neither, they only add an older policy's faults.
        n_steps = self.settings.n_steps or (self._steps_to_an_end if replay.has_terminations else 1)
        returns, first = n_step_returns(replay, rows, n_steps, self._signals, actions)
        if self.settings.normalize_returns:
            self._scale = self._scale.updated(first.rewards.sum(axis=1), first.discounts)
            returns = replace(returns, rewards=returns.rewards / np.float32(self._scale.unit))
        batch = ReplayBatch(
            memory=RecurrentState(columns[MEMORY][rows], rows != origins) if self.network.memory else None,
            legal=columns["legal"][rows],
            continuous=np.tanh(columns["continuous"][rows]),
            chosen=one_hot(columns["choices"][rows], actions),
            returns=returns,
            later_legal=columns["legal"][returns.later_rows],
            weights=replay.weights(origins, scheduled(_FIRST_CORRECTION, "linear", progress, 1.0)),
            noise=self._rng.standard_normal((len(rows), 2, actions.continuous_size), np.float32),
        )
        pairs = np.column_stack([rows, returns.later_rows]).ravel()
        observations = [each[pairs] for each in replay.observations]
        data = Dataset(self._inputs(), observations, np.arange(len(pairs)).reshape(-1, 2), batch)
        return data, self._signals.mean_rewards(first.rewards)

    def _train_signals(self) -> dict[str, float]:
        settings, count, metrics = self.settings, self.settings.updates_per_call, {}
        if self._signals.own:
            interval = settings.reward_signal_steps_per_update or settings.steps_per_update
            self._signal_updates_owed += count * settings.steps_per_update / interval
        while self._signal_updates_owed >= count:
            self._signal_updates_owed -= count
            rows = self._replay.draw(count * settings.batch_size)
            metrics = self._signals.learn(transitions_at(self._replay, rows, self.spec.actions).compacted())
        return metrics

    def _clone(self) -> dict[str, float]:
        actor, metrics = self._cloning.applied(self._actor, self._inputs(), self._steps)
        if actor is not self._actor:
            self._state = self._state.with_network(replace(self._state.network, actor=actor))
        return metrics

    # Checkpoints.

    def state(self) -> LearnerState:
        arrays = self._state.arrays("online", prefix="") | self._signals.arrays() | self._cloning.arrays()
        search = [self._training_brain.is_searching, self._searched_until]
        return self._state_with(arrays, steps=self._steps, return_scale=asdict(self._scale), search=search)

    def restore(self, state: LearnerState, *, weights_only: bool = False) -> None:
        actor, networks, arrays = self._restore_policy(state, weights_only), self._state.network, state.arrays
        if self.settings.normalize_returns:
            self._scale = ReturnScale(**state.values.get("return_scale", {}))
        if weights_only:  # a model file holds the actor alone
            is_whole = has_all(arrays, **vars(networks))
            networks = with_arrays(networks, arrays) if is_whole else replace(networks, actor=actor)
            self._state = self._state.restarted(networks)
        else:
            self._state = self._state.restored(arrays, "online", prefix="")
            self._signals.restore(arrays)
            self._cloning.restore(arrays)
            self._steps = self._reported_at = state.values["steps"]
            is_searching, self._searched_until = state.values.get("search", (False, 0))
            self._training_brain.is_searching &= is_searching
        self._training_brain.follow(self._policy())

    def replay_arrays(self) -> dict[str, np.ndarray] | None:
        return self._replay.arrays() if self.settings.save_replay_buffer else None

    def restore_replay(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._replay.restore(arrays)
        self._stored_steps = len(arrays["id"])
