"""A few decisions of the model in onnxruntime, which an exported brain must repeat."""

from typing import NamedTuple

import numpy as np
import onnx

from brainyard.brains.frames import FrameStacker
from brainyard.brains.model import Model
from brainyard.brains.model_info import CONTINUOUS_ACTIONS, DETERMINISTIC, RECURRENT_IN, RECURRENT_OUT
from brainyard.brains.sessions import open_session, with_outputs
from brainyard.brains.simple import best_choices
from brainyard.brains.weakening import scores_by_branch
from brainyard.core.specs import BehaviorSpec
from brainyard.core.steps import Steps

# A result may be off by this much, times 1 plus its own size.
TOLERANCE = 1e-3
_DECISIONS, _TRIES = 4, 20
# A larger observation repeats this many numbers. It is prime, so the rows of an image still differ.
_PATTERN = 61
_TIE = 1e-4


class Vector(NamedTuple):
    """One decision of an episode. `expected` has the continuous actions, the scores and the choices."""

    patterns: list[list[float]]
    mask: list[bool]
    expected: list[float]


class Reference:
    """The model's deterministic decisions for one agent, with each choice's score."""

    def __init__(self, model: Model, spec: BehaviorSpec, logits: list[str]) -> None:
        self._model, self._spec, self._logits = model, spec, logits
        self._continuous, data = DETERMINISTIC + CONTINUOUS_ACTIONS, model.data
        if self._continuous not in model.outputs:  # as in ML-Agents' older models
            self._continuous, data = CONTINUOUS_ACTIONS, _without_noise(data)
        self._session = open_session(with_outputs(data, logits), model.source)
        self.reset()

    def reset(self) -> None:
        self._frames = FrameStacker(self._spec)
        self._memory = np.zeros((1, 1, self._model.memory_size), np.float32)

    def decide(self, steps: Steps) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The continuous actions, the scores and the choices."""
        model, actions = self._model, self._spec.actions
        feed = model.feed(self._frames.stacked(steps))
        if model.memory_size:
            feed[RECURRENT_IN] = self._memory
        names = [each.name for each in self._session.get_outputs()]
        outputs = dict(zip(names, self._session.run(names, feed), strict=True))
        self._memory = outputs.get(RECURRENT_OUT, self._memory)
        scores = np.hstack([np.empty((1, 0)), *(outputs[name] for name in self._logits)])
        scores = scores_by_branch(scores, actions) if model.search else scores
        continuous = outputs[self._continuous][0] if actions.continuous_size else np.empty(0)
        return continuous, scores[0], best_choices(actions, scores, steps)[0]


def record_vectors(model: Model, spec: BehaviorSpec, logits: list[str]) -> list[Vector]:
    """An episode in which rounding cannot change a choice, if one is found."""
    reference, rng = Reference(model, spec, logits), np.random.default_rng(0)
    for _ in range(_TRIES):
        reference.reset()
        vectors, ties = zip(*(_record(reference, spec, rng) for _ in range(_DECISIONS)), strict=True)
        if not any(ties):
            break
    return list(vectors)


def _record(reference: Reference, spec: BehaviorSpec, rng: np.random.Generator) -> tuple[Vector, bool]:
    singles, actions = spec.with_frames(1).observations, spec.actions
    patterns = [rng.uniform(each.is_image - 1, 1, min(each.size, _PATTERN)).round(2) for each in singles]
    seen = [np.resize(pattern, (1, *each.shape)) for pattern, each in zip(patterns, singles, strict=True)]
    mask = actions.with_a_choice(rng.random(actions.mask_size) < 0.75, True)
    continuous, scores, choices = reference.decide(Steps([0], seen, action_masks=[mask]))
    ranked = [np.sort(scores[part])[-2:] for part in actions.branch_slices]
    has_tie = any(len(top) > 1 and top[1] - top[0] < _TIE * (1 + abs(top[1])) for top in ranked)
    expected = [*continuous, *scores, *choices]
    return Vector([each.tolist() for each in patterns], mask.tolist(), list(map(float, expected))), has_tie


def _without_noise(data: bytes) -> bytes:
    model = onnx.load_model_from_string(data)
    for node in model.graph.node:
        if node.op_type == "RandomNormalLike":
            node.CopyFrom(onnx.helper.make_node("Sub", [node.input[0]] * 2, node.output))
    silent: bytes = model.SerializeToString()
    return silent
