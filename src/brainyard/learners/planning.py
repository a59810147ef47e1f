"""MuZero (arXiv:1911.08265), and AlphaZero, which is the same with the real rules for its dynamics."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from brainyard.brains.joint_actions import count_joint_actions
from brainyard.brains.search_brain import SearchBrain
from brainyard.brains.search_info import SearchInfo
from brainyard.brains.search_networks import SearchNetworks
from brainyard.core.errors import InputError
from brainyard.core.protocols import Brain
from brainyard.core.specs import BehaviorSpec
from brainyard.core.steps import Actions, Steps
from brainyard.games.rules import Rules
from brainyard.games.symmetries import Symmetries
from brainyard.learners.descent import Schedule, Trainable
from brainyard.learners.explorer import Explorer
from brainyard.learners.planning_losses import unrolled_loss
from brainyard.learners.planning_settings import MuZeroSettings, PlanningSettings
from brainyard.learners.protocol import LearnerState
from brainyard.learners.replay import Replay, Targets
from brainyard.learners.settings import require_same, scheduled
from brainyard.nets.normalizer import Inputs, Moments
from brainyard.nets.planner import Planner
from brainyard.nets.planner_export import PlannerExport
from brainyard.nets.runtime import configure_jax
from brainyard.nets.settings import NetworkSettings
from brainyard.nets.support import Support
from brainyard.nets.weights import named_arrays, with_arrays
from brainyard.search.settings import SearchSettings

log = logging.getLogger("brainyard")

# Sequences are unrolled in pieces of this size, which bounds an update's memory.
_PIECE_BYTES = 2**23
_WARM_UP_BATCHES = 200


class PlanningLearner:
    """One optimisation step follows every `steps_per_update` decisions. The settings must be fitted."""

    def __init__(
        self,
        spec: BehaviorSpec,
        settings: PlanningSettings,
        network: NetworkSettings,
        *,
        rules: Rules | None = None,
        seed: int = 0,
    ) -> None:
        configure_jax()
        self.spec, self.settings, self.network, self._rules = spec, settings, network, rules
        self._rng = np.random.default_rng(seed)
        n_features, n_actions = sum(each.size for each in spec.observations), count_joint_actions(spec.actions)
        self._sizes = n_features, n_actions, (n_players := rules.n_players if rules else 1)
        steps, self._consistency = (
            (settings.unroll_steps, settings.consistency_weight) if isinstance(settings, MuZeroSettings) else (0, 0.0)
        )
        self._targets = Targets(settings.gamma, settings.lambd, settings.td_steps, steps, self._consistency > 0)
        self._support = Support(settings.support_size, settings.value_bound)
        self._planner = Trainable.start(
            Planner.create(self._sizes, self._support, network, self._rng, learns_rules=steps > 0)
        )
        self._observed = Moments.unit((n_features,)) if network.normalize else None
        symmetries = rules.symmetries if rules and settings.symmetries else Symmetries.identity(n_features, n_actions)
        self._replay = Replay(
            settings.buffer_size, symmetries, n_players, keeps_states=not steps and settings.reanalyse > 0
        )
        self._fresh_rows = 0
        self._has_warned = False
        self._explorer = Explorer(self._exploring_brain(), n_players, settings.random_moves, self._rng)

    def brain(self, training: bool) -> Brain:
        if training:
            return self._explorer
        return self._search_brain(SearchSettings(**self.settings.playing_search()), np.random.default_rng(0))

    def observe(self, steps: Steps, actions: Actions, progress: float) -> Mapping[str, float] | None:
        self._replay.add(self._explorer.visits(steps, actions))
        self._fresh_rows += steps.n_decisions
        if self._fresh_rows < self.settings.steps_per_update:
            return None
        # Early play is soon outgrown, so only the newer half of it is learned from until the ring is full.
        slots = self._replay.decisions(max(self._replay.total // 2, 4 * self._fresh_rows))
        if not len(slots):
            return None
        if self._observed:
            self._observed = self._observed.updated(self._replay.positions(slots[-self._fresh_rows :]).features)
        self._reanalyse(slots)
        metrics = self._update(slots, progress)
        self._fresh_rows = 0
        self._explorer.brain = self._exploring_brain()
        return metrics

    def _reanalyse(self, slots: NDArray[np.int64]) -> None:
        """Search old positions again with today's networks, which renews their policies and values."""
        if count := min(len(slots), round(self.settings.reanalyse * self.settings.steps_per_update)):
            chosen = self._rng.choice(slots, count, replace=False)
            found = self._explorer.brain.search(self._replay.positions(chosen), self._rules)
            self._replay.refresh(chosen, found.policy, found.best_values)

    def _update(self, slots: NDArray[np.int64], progress: float) -> dict[str, float]:
        settings, size = self.settings, self.settings.batch_size
        n_batches = max(1, round(settings.replay_ratio * self._fresh_rows / size))
        drawn, weights = self._replay.draw(slots, n_batches * size, settings.priority_exponent, self._targets, self._rng)
        states = self._targets.unroll_steps + 1
        sample_bytes = 4 * (self._sizes[0] * (states if self._consistency else 1) + states * self._sizes[1])
        usual = max(1, round(settings.replay_ratio * settings.steps_per_update / size))
        per_piece = min(usual, max(1, _PIECE_BYTES // (sample_bytes * size)))
        minibatches = np.arange(per_piece * size, dtype=np.int32).reshape(per_piece, size)
        planner, totals = self._planner, dict[str, float]()
        rate = scheduled(settings.learning_rate, settings.learning_rate_schedule, progress)
        for first in range(0, n_batches, per_piece):
            count = min(per_piece, n_batches - first)
            rows = (first * size + minibatches.ravel()) % len(drawn)  # a short last piece is padded
            features, batch = self._replay.unrolled(drawn[rows], weights[rows], self._targets, self._rng)
            self._warn_if_out_of_range(batch.values)
            warmth = min(1.0, (int(planner.adam.count) + count) / _WARM_UP_BATCHES)
            schedule = Schedule(minibatches, count, rate * warmth, settings.max_grad_norm, settings.weight_decay)
            inputs, coefficients = Inputs.of([self._observed] * len(features)), (settings.value_weight, self._consistency)
            planner, metrics = planner.descended(unrolled_loss, inputs, [*features], batch, coefficients, schedule)
            for name, value in {**metrics, "value_estimate": float(batch.values[:, 0, 0].mean())}.items():
                totals[name] = totals.get(name, 0.0) + value * count / n_batches
        self._planner = planner
        return {**totals, "learning_rate": rate}

    def _warn_if_out_of_range(self, values: NDArray[np.float32]) -> None:
        support = self._support
        is_capped = support.size > 1 or not support.is_squashed
        if is_capped and not (self._rules or self._has_warned) and np.abs(values).max() > 1.05 * support.bound:
            self._has_warned = True
            log.warning(
                "A return of %.4g lies beyond value_bound (%g), and is learned as that. Raise "
                "hyperparameters.value_bound.", np.abs(values).max(), support.bound,
            )  # fmt: skip

    def _export(self) -> PlannerExport:
        return PlannerExport(self._planner.network, Inputs.of([self._observed]).normalizers[0])

    def _search_info(self) -> SearchInfo:
        networks, is_game = self._export().search_networks(), self._rules is not None
        return SearchInfo(networks, *self._sizes[1:], is_game, self.settings.playing_search())

    def _search_brain(self, settings: SearchSettings, rng: np.random.Generator) -> SearchBrain:
        return SearchBrain(SearchNetworks(self._search_info()).world, self.spec.actions, settings, rng)

    def _exploring_brain(self) -> SearchBrain:
        return self._search_brain(self.settings.exploring_search(), self._rng)

    def export(self) -> onnx.ModelProto:
        return self._export().model(self.spec, self._search_info())

    def state(self) -> LearnerState:
        """Without the replay buffer, which a resumed run fills again."""
        arrays = {**self._planner.arrays("planner"), **named_arrays(self._observed, "observed.")}
        values = {
            "algo": self.settings.algo,
            "network": self.network.model_dump(),
            "support": {"support_size": self._support.size, "value_bound": self._support.bound},
            "rng": self._rng.bit_generator.state,
        }
        return LearnerState(arrays, values)

    def restore(self, state: LearnerState, *, weights_only: bool = False) -> None:
        require_same(state, self.settings.algo, self.network)
        for key, stored in state.values.get("support", {}).items():
            if stored != getattr(self.settings, key):
                raise InputError(f"The stored network has {key}: {stored}. Set hyperparameters.{key} to that.")
        self._planner = self._planner.restored("planner", state.arrays, weights_only=weights_only)
        self._observed = with_arrays(self._observed, _moments_in(state), "observed.")
        if not weights_only:
            self._rng.bit_generator.state = state.values["rng"]
        self._explorer.brain = self._exploring_brain()


def _moments_in(state: LearnerState) -> Mapping[str, NDArray[Any]]:
    """A model file has the normaliser that the moments gave, and a checkpoint the moments themselves."""
    if "normalizer.mean" not in state.arrays:
        return state.arrays
    mean, std = state.arrays["normalizer.mean"], state.arrays["normalizer.std"]
    return named_arrays(Moments(np.array(state.values["step"]), mean, std.astype(np.float64) ** 2), "observed.")
