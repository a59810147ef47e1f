"""The order of Unity's uncompressed images, where a user gave it or version 1 was trained with it."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from brainyard.brains.model_info import METADATA_KEY
from brainyard.brains.onnx_brain import OnnxBrain
from brainyard.envs.targets import is_unity
from brainyard.runs.config_files import Layer, layer_of, read_header
from brainyard.runs.folder import RunFolder

if TYPE_CHECKING:
    from brainyard.unity.float_order import Order

FLOAT_IMAGES = "float_images"
_OF_VERSION_1: "Order" = "channels_last"


def order_of_run(path: Path) -> str | None:
    """The order that a run must keep, if its settings have no key for it."""
    configuration = RunFolder(path).configuration
    header = read_header(configuration) if configuration.is_file() else {}
    return _OF_VERSION_1 if header.get("format_version") == "1" else header.get(FLOAT_IMAGES)


def order_of_model(brain: OnnxBrain) -> str | None:
    metadata = brain.model.session.get_modelmeta().custom_metadata_map.get(METADATA_KEY, "{}")
    return _OF_VERSION_1 if json.loads(metadata).get("format_version") == 1 else None


def order_layer(layer: Layer, order: str | None) -> Layer:
    """`order` for all in `layer` that reads Unity's images."""
    values: dict[str, Any] = {}
    target = layer.values.get("target")
    if order and is_unity(target) and is_unity(layer.values.get("eval_target") or target):
        values["env_args"] = {FLOAT_IMAGES: order}
    return layer_of(values)
