"""The policy in a model that ML-Agents exported, under our weights' names."""

from collections.abc import Callable

import numpy as np
import onnx

from brainyard.core.errors import InputError
from brainyard.core.specs import BehaviorSpec

Arrays = dict[str, np.ndarray]
_FOLDS: dict[str, Callable[..., np.ndarray]] = {
    "Identity": np.asarray,
    "Cast": np.asarray,
    "Sqrt": np.sqrt,
    "Div": np.divide,
}
_OTHER_NETWORKS = {
    "Conv": "an image encoder",
    "LeakyRelu": "an image encoder",
    "Tanh": "a SAC policy",
    "MatMul": "attention or goal conditioning",
}


def read_policy(graph: onnx.GraphProto, spec: BehaviorSpec, source: str) -> tuple[Arrays, dict[str, object]]:
    """The policy's arrays and network settings. The graph is walked, as names differ between releases."""
    for node in graph.node:
        if what := _OTHER_NETWORKS.get(node.op_type):
            raise InputError(
                f"{source} has {what}. Only ML-Agents' vector PPO and POCA models can be trained on."
            )
    try:
        return _read(graph, spec)
    except (KeyError, StopIteration, ValueError) as error:
        raise InputError(f"{source} does not have the layers of an ML-Agents policy ({error!r}).") from error


def _read(graph: onnx.GraphProto, spec: BehaviorSpec) -> tuple[Arrays, dict[str, object]]:
    constants = _constants(graph)
    activated = {node.input[0] for node in graph.node if node.op_type == "Sigmoid"}
    products = [node for node in graph.node if node.op_type == "Gemm"]
    layers = {node.output[0]: (constants[node.input[1]].T, constants[node.input[2]]) for node in products}
    body = [layer for name, layer in layers.items() if name in activated]
    # The means come first, and then each branch.
    weights, biases = zip(*(layer for name, layer in layers.items() if name not in activated), strict=True)
    actions = spec.actions
    sizes = [size for size in (actions.continuous_size, *actions.discrete_branches) if size]
    if [len(bias) for bias in biases] != sizes:
        raise ValueError("its outputs do not match its actions")
    arrays = {"actor.head.weight": np.hstack(weights), "actor.head.bias": np.hstack(biases)}
    for index, (weight, bias) in enumerate(body):
        arrays |= {f"actor.body.layers.{index}.weight": weight, f"actor.body.layers.{index}.bias": bias}
    if actions.continuous_size:
        log_std = next(values for name, values in constants.items() if name.endswith("log_sigma"))
        arrays["actor.log_std"] = log_std.ravel()
    inputs = [each.name for each in graph.input if each.name.startswith(("obs_", "vector_observation"))]
    centred = {
        node.output[0]: node for node in graph.node if node.op_type == "Sub" and node.input[0] in inputs
    }
    for node in graph.node:
        if node.op_type == "Div" and (before := centred.get(node.input[0])):
            name = f"inputs.normalizers.{inputs.index(before.input[0])}"
            arrays |= {f"{name}.mean": constants[before.input[1]], f"{name}.std": constants[node.input[1]]}
    memory = None
    for node in graph.node:
        if node.op_type == "LSTM":
            names = (f"actor.body.memory.{name}" for name in ("input_weight", "state_weight", "bias"))
            arrays |= {name: constants[value] for name, value in zip(names, node.input[1:4], strict=True)}
            memory = {"memory_size": 2 * constants[node.input[2]].shape[2]}
    shape = {"hidden_units": len(body[0][1]), "num_layers": len(body), "normalize": bool(centred)}
    return arrays, {**shape, "style": "ml-agents", "activation": "swish", "memory": memory}


def _constants(graph: onnx.GraphProto) -> Arrays:
    values: Arrays = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type in _FOLDS and all(name in values for name in node.input):
            values[node.output[0]] = _FOLDS[node.op_type](*(values[name] for name in node.input))
    return values
