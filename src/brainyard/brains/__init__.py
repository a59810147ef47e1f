"""Brains that run without JAX."""

import os

# onnxruntime's official builds report on their use, unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
