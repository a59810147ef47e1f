"""Rounding a model's weights, so that each can be written as one byte."""

from dataclasses import replace

import onnx

from brainyard.brains.model import Model
from brainyard.brains.search_info import SEARCH_KEY
from brainyard.export.network import Network
from brainyard.export.program import MIN_BYTE_WEIGHTS, split_weights
from brainyard.runs.stamping import with_entry

# For each operator: which inputs are weights, and their axis of outputs.
_WEIGHTS = {"Gemm": {1: 1}, "MatMul": {1: 1}, "Conv": {1: 0}, "LSTM": {1: 1, 2: 1}}


def rounded_model(model: Model) -> bytes:
    """The model with its weights rounded. They are still floats, so it can be scored like any other."""
    rounded = _rounded(Network(model.data, model.source))
    if search := model.search:
        networks = {name: _rounded(Network(data, model.source)) for name, data in search.networks.items()}
        search = replace(search, networks={name: each.SerializeToString() for name, each in networks.items()})
        return with_entry(rounded, SEARCH_KEY, search.to_json())
    data: bytes = rounded.SerializeToString()
    return data


def _rounded(network: Network) -> onnx.ModelProto:
    graph = network.model.graph
    for number, node in enumerate(graph.node):
        is_transposed = any(each.name == "transB" and each.i for each in node.attribute)
        for index, axis in _WEIGHTS.get(node.op_type, {}).items():
            weights = network.tensors[node.input[index]]
            is_matrix = weights.ndim == 2 or node.op_type != "MatMul"
            if network.is_fixed(node.input[index]) and is_matrix and weights.size >= MIN_BYTE_WEIGHTS:
                numbers, scales = split_weights(weights, 0 if is_transposed else axis)
                node.input[index] = name = f"rounded_{number}_{index}"
                graph.initializer.append(onnx.numpy_helper.from_array(numbers * scales, name))
    return network.model
