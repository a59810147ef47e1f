"""Brains that need no model."""

from collections.abc import Callable

import numpy as np

from brainyard.core.specs import ActionSpec
from brainyard.core.steps import Actions, Steps


def idle_actions(spec: ActionSpec, rows: int) -> Actions:
    """Valid actions for rows whose action does not matter."""
    continuous = np.clip(np.zeros((rows, spec.continuous_size)), spec.low, spec.high)
    return Actions(continuous, np.tile(np.array(spec.starts, np.int64), (rows, 1)))


class HeuristicBrain:
    """Any function from `Steps` to `Actions`."""

    def __init__(self, choose: Callable[[Steps], Actions]) -> None:
        self._choose = choose

    def decide(self, steps: Steps) -> Actions:
        return self._choose(steps)


class RepeatingBrain:
    """Always the same action, as far as it is legal. `number` picks a choice, and a bound or the centre."""

    def __init__(self, spec: ActionSpec, number: int) -> None:
        self._spec, self._number = spec, number

    def decide(self, steps: Steps) -> Actions:
        spec, actions = self._spec, idle_actions(self._spec, len(steps))
        centre, half = spec.unit_scale
        actions.continuous[:] = np.clip(centre + half * (-1, 1, 0)[self._number % 3], spec.low, spec.high)
        for branch, (size, part) in enumerate(zip(spec.discrete_branches, spec.branch_slices, strict=True)):
            liking = size - (np.arange(size) - self._number) % size
            legal = np.ones((len(steps), size)) if steps.action_masks is None else steps.action_masks[:, part]
            actions.discrete[:, branch] += (liking * legal).argmax(axis=1)
        return actions


class RandomBrain:
    """Uniform over the legal actions; a standard normal where a continuous action lacks a bound."""

    def __init__(self, spec: ActionSpec, seed: int | None = None) -> None:
        self._spec = spec
        self._rng = np.random.default_rng(seed)

    def decide(self, steps: Steps) -> Actions:
        spec, rng = self._spec, self._rng
        actions = idle_actions(spec, len(steps))
        for index, (low, high) in enumerate(zip(spec.low, spec.high, strict=True)):
            if np.isfinite(high - low):
                actions.continuous[:, index] = rng.uniform(low, high, len(steps))
            else:
                actions.continuous[:, index] = np.clip(
                    actions.continuous[:, index] + rng.normal(size=len(steps)), low, high
                )
        draws = rng.random((len(steps), spec.mask_size))
        if steps.action_masks is not None:
            draws += steps.action_masks
        for branch, part in enumerate(spec.branch_slices):
            actions.discrete[:, branch] += draws[:, part].argmax(axis=1)
        return actions
