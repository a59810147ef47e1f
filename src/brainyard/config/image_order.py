"""The order of Unity's uncompressed images, where a user gave it or version 1 was trained with it."""

import json
from pathlib import Path
from typing import Any

from brainyard.brains.model_info import METADATA_KEY
from brainyard.brains.onnx_brain import OnnxBrain
from brainyard.config.layers import Layer, is_bot, layer_of, read_header
from brainyard.config.schema import learner_layer
from brainyard.config.targets import find_target
from brainyard.runs.folder import RunFolder

FLOAT_IMAGES = "float_images"
_OF_VERSION_1 = "channels_last"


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
    if not order:
        return Layer()
    values = _for_demos(layer, None, order)
    named = {name: _for_demos(layer, name, order) for name in layer.section("behaviors").values}
    if behaviors := {name: own for name, own in named.items() if own}:
        values["behaviors"] = behaviors
    target = layer.values.get("target")
    names = target, layer.values.get("eval_target") or target
    if target and all(find_target(str(name)).speaks_mlagents for name in names):
        values["env_args"] = {FLOAT_IMAGES: order}
    return layer_of(values)


def _for_demos(layer: Layer, behavior: str | None, order: str) -> dict[str, Any]:
    own, key = learner_layer(layer, behavior), {FLOAT_IMAGES: order}
    if is_bot(own.values):
        return {}
    given = own.section("hyperparameters").values
    values = key if str(own.values.get("algo")).lower() == "bc" else {}
    groups = {name: key for name in ("gail", "behavioral_cloning") if isinstance(given.get(name), dict)}
    return {"hyperparameters": values | groups} if values or groups else {}
