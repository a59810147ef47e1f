"""Opening model files with onnxruntime."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from brainyard.brains.model_info import ACTION_MASKS, observation_name
from brainyard.core.errors import InputError
from brainyard.core.files import read_bytes
from brainyard.core.specs import BehaviorSpec
from brainyard.core.steps import Steps

MAX_MODEL_BYTES = 2**30
# The key under which a tensor names another file, after the last byte of its length, however that is padded.
_EXTERNAL_DATA = re.compile(rb"[\x08\x00]location")
_CPU = "CPUExecutionProvider"
_GPUS = (
    "CUDAExecutionProvider",
    "MIGraphXExecutionProvider",
    "DmlExecutionProvider",
    "CoreMLExecutionProvider",
)
_NO_GPU = "Install onnxruntime-gpu (onnxruntime-directml on Windows) and its driver, or use device='cpu'."


def read_model(path: Path) -> bytes:
    if path.is_dir():
        inside = ", ".join(str(each) for each in sorted(path.glob("*.onnx"))[:4])
        raise InputError(f"{path} is a folder. Name a model file{f', such as {inside}' if inside else ''}.")
    return read_bytes(path, "model", MAX_MODEL_BYTES)


def provider_for(device: str) -> str:
    if device.lower() == "cpu":
        return _CPU
    if device.lower() not in ("gpu", "auto"):
        raise InputError(f"The device must be 'cpu' or 'gpu', or 'auto' for either, not {device!r}.")
    for provider in _GPUS:
        if provider in onnxruntime.get_available_providers():
            return provider
    if device.lower() == "auto":
        return _CPU
    raise InputError(f"This onnxruntime cannot use a GPU. {_NO_GPU}")


def open_session(
    model: bytes, source: str, seed: int | None = None, provider: str = _CPU
) -> onnxruntime.InferenceSession:
    if b"location" in model and _EXTERNAL_DATA.search(model):
        raise InputError(
            f"{source} keeps its weights in other files. Only a self-contained model can be used."
        )
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.load_model_format", "ONNX")
    # A policy is small: a thread pool costs more than it saves, and would spin on the game's cores.
    options.intra_op_num_threads = 1
    options.log_severity_level = 4  # errors arrive as exceptions
    if seed is not None:
        onnxruntime.set_seed(seed)
    try:
        session = onnxruntime.InferenceSession(model, options, providers=[provider])
    except Exception as error:  # onnxruntime's errors share no base class
        raise InputError(f"{source} is not a whole ONNX model: {error}") from error
    if provider not in session.get_providers():  # onnxruntime falls back to the CPU by itself
        raise InputError(f"No GPU was found for {provider}. {_NO_GPU}")
    return session


def session_inputs(steps: Steps, spec: BehaviorSpec) -> dict[str, Any]:
    feed: dict[str, Any] = {
        observation_name(index): values for index, values in enumerate(steps.observations)
    }
    if steps.action_masks is not None and spec.actions.mask_size:
        feed[ACTION_MASKS] = steps.action_masks.astype(np.float32)
    elif spec.actions.mask_size:
        feed[ACTION_MASKS] = np.ones((len(steps), spec.actions.mask_size), np.float32)
    return feed
