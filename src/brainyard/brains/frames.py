"""Stacking each agent's latest observations, oldest first, with zeros before its episode began."""

from collections.abc import Sequence
from copy import copy

import numpy as np
from numpy.typing import NDArray

from brainyard.brains.memory import AgentMemory
from brainyard.core.specs import BehaviorSpec
from brainyard.core.steps import Steps

Observation = NDArray[np.float32]


class FrameStacker:
    """Turns steps with single frames into steps of `spec`, whose frames are stacked."""

    def __init__(self, spec: BehaviorSpec) -> None:
        self._specs = spec.observations
        self.single_shapes = [each.shape for each in spec.with_frames(1).observations]
        self._stacks = [AgentMemory(each.size) for each in spec.observations]

    def stacked(self, steps: Steps) -> Steps:
        stacked = copy(steps)
        stacked.observations = []
        for spec, stacks, newest in zip(self._specs, self._stacks, steps.observations, strict=True):
            axis, before = 1 + spec.frame_axis, stacks.recall(steps).reshape(-1, *spec.shape)
            kept = np.split(before, [newest.shape[axis]], axis)[1]
            stacked.observations.append(now := np.concatenate([kept, newest], axis))
            stacks.remember(steps, now.reshape(-1, spec.size))
        return stacked


def stacked_episodes(
    observations: Sequence[Observation], done: NDArray[np.bool_], spec: BehaviorSpec
) -> list[Observation]:
    """The same for whole episodes that lie end to end. `done` marks the last row of each."""
    rows = np.arange(len(done))
    ages = rows - np.maximum.accumulate(rows * np.roll(done, 1))

    def earlier(values: Observation, back: int) -> Observation:
        shifted = np.roll(values, back, axis=0)
        shifted[ages < back] = 0
        return shifted

    return [
        np.concatenate([earlier(values, back) for back in reversed(range(spec.frames))], 1 + each.frame_axis)
        for each, values in zip(spec.observations, observations, strict=True)
    ]
