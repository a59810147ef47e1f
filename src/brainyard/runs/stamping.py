"""Writing an entry into a model's metadata."""

import onnx


def with_entry(model: onnx.ModelProto, key: str, text: str) -> bytes:
    """The model's file, with this entry in place of any that has the same key."""
    others = {entry.key: entry.value for entry in model.metadata_props}
    onnx.helper.set_model_props(model, {**others, key: text})
    data: bytes = model.SerializeToString()
    return data
