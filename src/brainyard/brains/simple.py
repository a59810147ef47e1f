"""Brains that need no model."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from brainyard.core.specs import ActionSpec
from brainyard.core.steps import Actions, Steps


def idle_actions(spec: ActionSpec, rows: int) -> Actions:
    """Valid actions for rows whose action does not matter."""
    return Actions(idle_continuous(spec, rows), np.tile(np.array(spec.starts, np.int64), (rows, 1)))


def idle_continuous(spec: ActionSpec, rows: int) -> NDArray[np.float32]:
    """Zeros, or the bound that is nearest to zero."""
    return np.asarray(np.clip(np.zeros((rows, spec.continuous_size)), spec.low, spec.high), np.float32)


def best_choices(spec: ActionSpec, scores: np.ndarray, steps: Steps) -> NDArray[np.int64]:
    """Each branch's legal choice with the highest score. `scores` lie side by side, as the masks do.

    It is how NumPy samples: log probabilities plus Gumbel noise give a draw from those probabilities.
    """
    if spec.mask_size and steps.action_masks is not None:
        scores = np.where(steps.action_masks, scores, -np.inf)
    choices = np.empty((len(steps), len(spec.starts)), np.int64)
    for branch, part in enumerate(spec.branch_slices):
        choices[:, branch] = spec.starts[branch] + scores[..., part].argmax(axis=-1)
    return choices


class HeuristicBrain:
    """A brain made of any function from `Steps` to `Actions`."""

    def __init__(self, choose: Callable[[Steps], Actions]) -> None:
        self._choose = choose

    def decide(self, steps: Steps) -> Actions:
        return self._choose(steps)


class RepeatingBrain:
    """Always the same action, as far as it is legal. `number` picks a choice, and a bound or the centre."""

    def __init__(self, spec: ActionSpec, number: int) -> None:
        self._spec, self._number = spec, number

    def decide(self, steps: Steps) -> Actions:
        spec, (centre, half) = self._spec, self._spec.unit_scale
        continuous = np.clip(centre + half * (-1, 1, 0)[self._number % 3], spec.low, spec.high)
        liking = [
            -((choice - self._number) % size) for size in spec.discrete_branches for choice in range(size)
        ]
        return Actions(np.tile(continuous, (len(steps), 1)), best_choices(spec, np.array(liking), steps))


class RandomBrain:
    """Uniform over the legal actions; a standard normal where a continuous action lacks a bound."""

    def __init__(self, spec: ActionSpec, seed: int | None = None) -> None:
        self._spec = spec
        self._rng = np.random.default_rng(seed)

    def decide(self, steps: Steps) -> Actions:
        spec, rng = self._spec, self._rng
        continuous = idle_continuous(spec, len(steps))
        for index, (low, high) in enumerate(zip(spec.low, spec.high, strict=True)):
            if np.isfinite(high - low):
                continuous[:, index] = rng.uniform(low, high, len(steps))
            else:
                continuous[:, index] = np.clip(continuous[:, index] + rng.normal(size=len(steps)), low, high)
        return Actions(continuous, best_choices(spec, rng.random((len(steps), spec.mask_size)), steps))
