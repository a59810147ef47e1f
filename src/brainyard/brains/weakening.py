"""A policy's decisions at a lower level: slower to react, and less exact."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from brainyard.brains.levels import Handicap, Levels
from brainyard.brains.model import Model
from brainyard.brains.model_info import CONTINUOUS_ACTIONS
from brainyard.brains.simple import best_choices
from brainyard.core.specs import ActionSpec
from brainyard.core.steps import Actions, Steps


def intention_size(actions: ActionSpec) -> int:
    """How much an agent keeps between looks: its wait, its continuous actions and each choice's score."""
    return 1 + actions.continuous_size + actions.mask_size


class Weakening:
    """Turns a model's outputs into a weaker player's actions.

    An agent looks only now and then, and misjudges a little when it does. Until its next look it keeps to
    what it meant to do, as far as the masks allow. So its mistakes are near misses, and do not flicker.
    """

    def __init__(
        self, model: Model, levels: Levels, handicap: Handicap, rng: np.random.Generator, *, samples: bool
    ) -> None:
        self.handicap, self.logits, self._rng = handicap, levels.logits, rng
        self._temperature = handicap.temperature + (samples and not levels.is_greedy)
        self._is_joint = model.search is not None

    def decide(
        self, outputs: Mapping[str, np.ndarray], steps: Steps, actions: ActionSpec, kept: NDArray[np.float32]
    ) -> tuple[Actions, NDArray[np.bool_]]:
        """The actions, and who looked. `kept` has each agent's intention, and is brought up to date."""
        looks, size = kept[:, 0] < 1, actions.continuous_size
        kept[:, 0] += np.where(looks, self.handicap.delay, -1)
        continuous, scores = kept[:, 1 : 1 + size], kept[:, 1 + size :]
        if size:
            errors = self._rng.normal(0, self.handicap.aim_error * actions.unit_scale[1], continuous.shape)
            continuous[looks] = np.clip(outputs[CONTINUOUS_ACTIONS] + errors, actions.low, actions.high)[
                looks
            ]
        if actions.mask_size:
            scores[looks] = self._scores(outputs, actions)[looks]
        return Actions(continuous.copy(), best_choices(actions, scores, steps)), looks

    def _scores(self, outputs: Mapping[str, np.ndarray], actions: ActionSpec) -> np.ndarray:
        logits = np.hstack([outputs[name] for name in self.logits])
        noisy = logits + self._temperature * self._rng.gumbel(size=logits.shape)
        return scores_by_branch(noisy, actions) if self._is_joint else noisy


def scores_by_branch(joint: np.ndarray, actions: ActionSpec) -> np.ndarray:
    """From a score for each combination of choices to one for each choice: that of its best combination."""
    table = joint.reshape(len(joint), *actions.discrete_branches)
    axes = set(range(1, table.ndim))
    return np.hstack([table.max(axis=tuple(axes - {axis})) for axis in sorted(axes)])
