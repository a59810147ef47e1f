"""Opening model files with onnxruntime."""

import re
import secrets
import threading
from collections.abc import Iterable
from pathlib import Path

import onnxruntime

from brainyard.core.errors import InputError
from brainyard.core.system.files import read_bytes
from brainyard.core.system.machine import parse_device

MAX_MODEL_BYTES = 2**30
# The key under which a tensor names another file, after the last byte of its length, however that is padded.
_EXTERNAL_DATA = re.compile(rb"[\x08\x00]location")
_MODEL_GRAPH, _GRAPH_OUTPUT, _NAME = 7, 12, 1  # fields of onnx.proto
Provider = tuple[str, dict[str, str]]
_CPU: Provider = "CPUExecutionProvider", {}
_seeding = threading.Lock()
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


def with_outputs(model: bytes, tensors: Iterable[str]) -> bytes:
    """The model, with these tensors as further outputs.

    Protobuf merges messages that are laid end to end, so a game needs no ONNX library for this.
    """
    outputs = b"".join(_field(_GRAPH_OUTPUT, _field(_NAME, name.encode())) for name in tensors)
    return model + _field(_MODEL_GRAPH, outputs)


def _field(number: int, payload: bytes) -> bytes:
    size, head = len(payload), [number << 3 | 2]
    while size > 127:
        head.append(size & 127 | 128)
        size >>= 7
    return bytes([*head, size]) + payload


def provider_for(device: str) -> Provider:
    kind, number = parse_device(device)
    for name in () if kind == "cpu" else _GPUS:
        if name in onnxruntime.get_available_providers():
            getattr(onnxruntime, "preload_dlls", lambda: None)()  # CUDA's libraries, if pip installed them
            return name, {"device_id": number} if number else {}
    if kind == "gpu":
        raise InputError(f"This onnxruntime cannot use a GPU. {_NO_GPU}")
    return _CPU


def open_session(
    model: bytes, source: str, seed: int | None = None, provider: Provider = _CPU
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
    try:
        with _seeding:  # every new session draws from the one seed that was set last
            onnxruntime.set_seed(secrets.randbits(31) if seed is None else seed % 2**31)
            session = onnxruntime.InferenceSession(model, options, providers=[provider])
    except Exception as error:  # onnxruntime's errors share no base class
        raise InputError(f"{source} is not a whole ONNX model: {error}") from error
    if provider[0] not in session.get_providers():  # onnxruntime falls back to the CPU by itself
        raise InputError(f"No GPU was found for {provider[0]}. {_NO_GPU}")
    return session
