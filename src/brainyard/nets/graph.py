"""A small builder for ONNX graphs."""

from collections.abc import Mapping, Sequence
from itertools import accumulate

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from brainyard.nets.weights import AnyArray

# What ML-Agents writes, so every version of Unity's importer reads it.
OPSET = 9
IR_VERSION = 4
BATCH = "batch"
# A tensor's name, or else numbers, which become a constant.
Operand = str | int | float | AnyArray


class Graph:
    """An ONNX graph that is being built. Its methods take and give the names of tensors.

    The arrays in `weights` keep their names in the file. In a graph that `is_live` they are inputs,
    so they can change with no new session.
    """

    def __init__(self, weights: Mapping[str, np.ndarray], *, is_live: bool = False) -> None:
        self._is_live = is_live
        self._names: set[str] = set()
        self._weight_names = {id(array): name for name, array in weights.items()}
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []

    def input(self, name: str, shape: Sequence[int], kind: int = TensorProto.FLOAT) -> str:
        self._inputs.append(helper.make_tensor_value_info(name, kind, [BATCH, *shape]))
        return name

    def constant(self, values: object, dtype: type[np.generic] = np.float32) -> str:
        """A tensor of fixed numbers: an array, a list or one number."""
        name = self._weight_names.get(id(values), f"constant_{len(self._constants)}")
        if name in self._names:
            return name
        self._names.add(name)
        array = np.asarray(values, dtype)
        if self._is_live and id(values) in self._weight_names:
            self._inputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, array.shape))
        else:
            self._constants.append(numpy_helper.from_array(array, name))
        return name

    def node(self, operator: str, *inputs: Operand, **attributes: object) -> str:
        return self.node_with_outputs(1, operator, *inputs, **attributes)[0]

    def node_with_outputs(
        self, count: int, operator: str, *inputs: Operand, **attributes: object
    ) -> list[str]:
        name = f"{operator.lower()}_{len(self._nodes)}"
        outputs = [name, *(f"{name}_{index}" for index in range(1, count))]
        node = helper.make_node(operator, [*map(self._name_of, inputs)], outputs, name)
        node.attribute.extend(helper.make_attribute(*each) for each in sorted(attributes.items()))
        self._nodes.append(node)
        return outputs

    def _name_of(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        return self.constant([operand] if np.ndim(operand) == 0 else operand)

    def reshape(self, value: str, *shape: int) -> str:
        return self.node("Reshape", value, self.constant(shape, np.int64))

    def flatten(self, value: str, rank: int) -> str:
        return self.node("Flatten", value, axis=1) if rank > 1 else value

    def as_float(self, value: str) -> str:
        return self.node("Cast", value, to=TensorProto.FLOAT)

    def columns(self, value: str, start: int, end: int) -> str:
        return self.node("Slice", value, axes=[1], starts=[start], ends=[end])

    def split(self, value: str, widths: Sequence[int]) -> list[str]:
        if len(widths) == 1:
            return [value]
        return [
            self.columns(value, end - width, end)
            for end, width in zip(accumulate(widths), widths, strict=True)
        ]

    def join(self, values: Sequence[str]) -> str:
        return values[0] if len(values) == 1 else self.node("Concat", *values, axis=1)

    def output(
        self, name: str, value: str, shape: Sequence[int | str], kind: int = TensorProto.FLOAT
    ) -> None:
        self._nodes.append(helper.make_node("Identity", [value], [name], name))
        self._outputs.append(helper.make_tensor_value_info(name, kind, shape))

    def constant_output(self, name: str, values: Sequence[int] | Sequence[Sequence[int]]) -> None:
        self.output(name, self.constant(values), np.shape(values))

    def model(self) -> onnx.ModelProto:
        graph = helper.make_graph(self._nodes, "policy", self._inputs, self._outputs, self._constants)
        opsets = [helper.make_opsetid("", OPSET)]
        return helper.make_model(
            graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="brainyard"
        )
