"""One update of a planner's networks, on sequences drawn from its replay buffer."""

import logging
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from brainyard.learners.buffers.sequence_replay import Replay, Targets
from brainyard.learners.common.optim import Schedule, TrainState
from brainyard.learners.muzero.losses import unrolled_loss
from brainyard.learners.muzero.settings import PlanningSettings
from brainyard.learners.settings import scheduled
from brainyard.nets.normalizer import Inputs, Moments
from brainyard.nets.planner import Planner

log = logging.getLogger("brainyard")

# Sequences are unrolled in pieces of this size, which bounds an update's memory.
_PIECE_BYTES = 2**23
_WARM_UP_BATCHES = 100


@dataclass(frozen=True)
class Networks:
    """A planner with the statistics of the features that it was trained on."""

    planner: TrainState[Planner]
    observed: Moments | None


class ReplayDescent:
    def __init__(self, replay: Replay, settings: PlanningSettings, *, is_game: bool) -> None:
        self._replay, self._settings = replay, settings
        self._checks_range = not is_game and (settings.support_size > 1 or settings.value_bound == 1)
        steps, consistency = settings.unrolling
        self._targets = Targets(
            settings.gamma,
            settings.lambd,
            settings.td_steps,
            steps,
            consistency > 0,
            is_game,
        )
        self._loss_weights = settings.value_weight, consistency
        numbers = replay.n_features * (steps + 1 if consistency else 1) + replay.n_actions * (steps + 1)
        usual = self._batches_for(settings.steps_per_update)
        per_piece = min(usual, max(1, _PIECE_BYTES // (4 * numbers * settings.batch_size)))
        self._minibatches = np.arange(per_piece * settings.batch_size, dtype=np.int32).reshape(per_piece, -1)

    def updated(
        self,
        networks: Networks,
        slots: NDArray[np.int64],
        n_fresh: int,
        progress: float,
        rng: np.random.Generator,
    ) -> tuple[Networks, dict[str, float]]:
        """The networks after learning from `slots`, of which the last `n_fresh` are new, and mean metrics."""
        settings, replay, minibatches = self._settings, self._replay, self._minibatches
        planner, observed = networks.planner, networks.observed
        observed = observed and observed.updated(replay.positions(slots[-n_fresh:]).features)
        n_batches, size = self._batches_for(n_fresh), settings.batch_size
        drawn, weights = replay.draw(slots, n_batches * size, settings.priority_exponent, self._targets, rng)
        rate = scheduled(settings.learning_rate, settings.learning_rate_schedule, progress)
        totals: dict[str, float] = {}
        for first in range(0, n_batches, len(minibatches)):
            count = min(len(minibatches), n_batches - first)
            rows = (first * size + minibatches.ravel()) % len(drawn)  # a short last piece is padded
            features, batch = replay.unrolled(drawn[rows], weights[rows], self._targets, rng)
            self._warn_if_out_of_range(batch.values)
            warmth = min(1.0, (int(planner.adam.count) + count) / _WARM_UP_BATCHES)
            schedule = Schedule(
                minibatches, count, rate * warmth, settings.max_grad_norm, settings.weight_decay
            )
            planner, metrics = planner.descended(
                unrolled_loss, Inputs.of([observed] * len(features)), [*features], batch, self._loss_weights,
                schedule, orthogonalize=settings.optimizer == "muon",
            )  # fmt: skip
            for name, value in {**metrics, "value_estimate": float(batch.values[:, 0, 0].mean())}.items():
                totals[name] = totals.get(name, 0.0) + value * count / n_batches
        return Networks(planner, observed), {**totals, "learning_rate": rate}

    def _batches_for(self, decisions: int) -> int:
        return max(1, round(self._settings.replay_ratio * decisions / self._settings.batch_size))

    def _warn_if_out_of_range(self, values: NDArray[np.float32]) -> None:
        bound = self._settings.value_bound
        if self._checks_range and (largest := np.abs(values).max()) > 1.05 * bound:
            self._checks_range = False
            log.warning(
                "A return of %.4g is learned as value_bound (%g). Raise hyperparameters.value_bound.",
                largest,
                bound,
            )
