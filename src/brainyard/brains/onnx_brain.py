"""A brain that runs an exported model through onnxruntime."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from brainyard.brains.model_info import (
    ACTION_MASKS,
    CONTINUOUS_ACTIONS,
    DETERMINISTIC,
    DISCRETE_ACTIONS,
    ModelInfo,
    observation_name,
)
from brainyard.core import spaces
from brainyard.core.errors import InputError, did_you_mean
from brainyard.core.specs import BehaviorSpec
from brainyard.core.steps import Actions, Steps

MAX_MODEL_BYTES = 2**30
_TYPES = {"tensor(float)": "float32", "tensor(int64)": "int64"}


class OnnxBrain:
    """A trained model, ready to decide. `brainyard.load` makes one."""

    def __init__(
        self, model: bytes, *, source: str = "The model", deterministic: bool = True, seed: int | None = None
    ) -> None:
        self.model = model
        self._session = open_session(model, source, seed)
        self.info = ModelInfo.from_metadata(self._session.get_modelmeta().custom_metadata_map, source)
        self.spec = self.info.spec
        present = {
            CONTINUOUS_ACTIONS: self.spec.actions.continuous_size,
            DISCRETE_ACTIONS: self.spec.actions.mask_size,
        }
        self._kinds = [kind for kind, size in present.items() if size]
        self._outputs = [DETERMINISTIC + kind if deterministic else kind for kind in self._kinds]

    def decide(self, steps: Steps) -> Actions:
        """Actions for a whole batch."""
        feed = session_inputs(steps, self.spec)
        results = dict(zip(self._kinds, self._session.run(self._outputs, feed), strict=True))
        return Actions(results.get(CONTINUOUS_ACTIONS), results.get(DISCRETE_ACTIONS))

    def act(self, observation: Any, action_mask: Any = None) -> Any:
        """The action for one observation, both in the form that the Gymnasium environment uses."""
        observation_space, action_space = self.spec.observation_space, self.spec.action_space
        if observation_space is None or action_space is None:
            raise InputError("This model was not trained on Gymnasium spaces. Call decide(steps) instead.")
        if action_mask is None:
            action_mask = spaces.find_mask(observation, {})
        try:
            observations = spaces.encode_each(observation_space, [observation])
            masks = None if action_mask is None else [spaces.encode_mask(action_space, action_mask)]
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(f"This does not fit the model's spaces: {error}") from error
        actions = self.decide(Steps([0], observations, action_masks=masks))
        return spaces.decode_each(action_space, actions.continuous, actions.discrete)[0]

    def tensors(self) -> dict[str, list[dict[str, Any]]]:
        """The name, type and shape of the graph's `inputs` and `outputs`."""
        sides = {"inputs": self._session.get_inputs(), "outputs": self._session.get_outputs()}
        return {
            side: [
                {"name": each.name, "type": _TYPES.get(each.type, each.type), "shape": each.shape}
                for each in listed
            ]
            for side, listed in sides.items()
        }


def load(model: str | os.PathLike[str], *, deterministic: bool = True, seed: int | None = None) -> OnnxBrain:
    """Open a model file. With `deterministic=False` actions are sampled, repeatably if `seed` is given."""
    return OnnxBrain(read_model(Path(model)), source=str(model), deterministic=deterministic, seed=seed)


def read_model(path: Path) -> bytes:
    if path.is_dir():
        inside = ", ".join(str(each) for each in sorted(path.glob("*.onnx"))[:4])
        raise InputError(f"{path} is a folder. Name a model file{f', such as {inside}' if inside else ''}.")
    try:
        if path.stat().st_size > MAX_MODEL_BYTES:
            raise InputError(f"{path} is larger than the 1 GiB limit for a model.")
        return path.read_bytes()
    except FileNotFoundError:
        hint = did_you_mean(path.name, (each.name for each in path.parent.glob("*.onnx")))
        raise InputError(f"There is no model at {path}.{hint}") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def session_inputs(steps: Steps, spec: BehaviorSpec) -> dict[str, Any]:
    feed: dict[str, Any] = {
        observation_name(index): values for index, values in enumerate(steps.observations)
    }
    if steps.action_masks is not None and spec.actions.mask_size:
        feed[ACTION_MASKS] = steps.action_masks.astype(np.float32)
    elif spec.actions.mask_size:
        feed[ACTION_MASKS] = np.ones((len(steps), spec.actions.mask_size), np.float32)
    return feed


def open_session(model: bytes, source: str, seed: int | None = None) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    # A policy is small: a thread pool costs more than it saves, and would spin on the game's cores.
    options.intra_op_num_threads = 1
    options.log_severity_level = 4  # errors arrive as exceptions
    if seed is not None:
        onnxruntime.set_seed(seed)
    try:
        return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors share no base class
        raise InputError(f"{source} is not a whole ONNX model: {error}") from error
