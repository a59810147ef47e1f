"""Checking that the model of a user's learner decides as the learner itself does."""

import numpy as np

from brainyard.brains.model_info import ModelInfo
from brainyard.brains.onnx_brain import OnnxBrain
from brainyard.core.errors import InputError
from brainyard.core.specs import BehaviorSpec
from brainyard.core.steps import Actions, Steps
from brainyard.learners.protocol import Learner
from brainyard.runs.best_file import stamped

_ROWS = 200
_TIES = 0.02  # the share of rows that rounding may tip


def check_export(learner: Learner, spec: BehaviorSpec) -> None:
    """For a learner that is not built in. Ours decide through their ONNX form, so they cannot differ."""
    rng = np.random.default_rng(0)
    seen = [rng.uniform(0 if each.is_image else -1, 1, (_ROWS, *each.shape)) for each in spec.observations]
    steps = Steps(np.arange(_ROWS), seen)
    model = OnnxBrain(stamped(learner.export(), ModelInfo("", spec, 0)))
    own, exported = learner.brain(training=False).decide(steps), model.decide(steps)
    model.clear_memory()
    if _share_that_differs(exported, model.decide(steps)):  # it can only sample
        return
    if (share := _share_that_differs(own, exported)) > _TIES:
        raise InputError(
            f"{type(learner).__name__}.export() is not the trained policy: for {share:.0%} of random "
            "observations its deterministic actions differ from those of brain(training=False). "
            "Make the two compute the same."
        )


def _share_that_differs(first: Actions, second: Actions) -> float:
    is_same = (first.discrete == second.discrete).all(axis=1)
    is_same &= np.isclose(first.continuous, second.continuous, rtol=1e-3, atol=1e-3).all(axis=1)
    return float(1 - is_same.mean())
