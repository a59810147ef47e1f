"""A small builder for ONNX graphs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import TypeAlias

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from brainyard.nets.weights import AnyArray

# What ML-Agents writes, so every version of Unity's importer reads it.
OPSET = 9
IR_VERSION = 4
BATCH = "batch"
# Numbers become a constant, and "" leaves an optional input out.
Operand: TypeAlias = "Tensor | int | float | AnyArray | str"


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value in a graph. Each operation on it adds a node, so `to_onnx` can read like `__call__`."""

    graph: "Graph"
    name: str

    def apply(self, operator: str, *others: Operand, **attributes: object) -> "Tensor":
        return self.graph.node(operator, self, *others, **attributes)

    def __add__(self, other: Operand) -> "Tensor":
        return self.apply("Add", other)

    def __sub__(self, other: Operand) -> "Tensor":
        return self.apply("Sub", other)

    def __rsub__(self, other: Operand) -> "Tensor":
        return self.graph.node("Sub", other, self)

    def __mul__(self, other: Operand) -> "Tensor":
        return self.apply("Mul", other)

    def __truediv__(self, other: Operand) -> "Tensor":
        return self.apply("Div", other)

    def __matmul__(self, other: Operand) -> "Tensor":
        return self.apply("MatMul", other)

    def sum(self, axis: int, **attributes: object) -> "Tensor":
        return self.apply("ReduceSum", axes=[axis], **attributes)

    def transpose(self, *order: int) -> "Tensor":
        return self.apply("Transpose", perm=order)

    def reshape(self, *shape: int) -> "Tensor":
        return self.apply("Reshape", self.graph.constant(shape, np.int64))

    def flatten(self, rank: int) -> "Tensor":
        return self.apply("Flatten", axis=1) if rank > 1 else self

    def split(self, widths: Sequence[int]) -> list["Tensor"]:
        edges = pairwise([0, *accumulate(widths)])
        return [self] if len(widths) == 1 else [self.graph.columns(self, *each) for each in edges]


def join(parts: Sequence[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else parts[0].apply("Concat", *parts[1:], axis=1)


class Graph:
    """An ONNX graph that is being built.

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

    def input(self, name: str, shape: Sequence[int], kind: int = TensorProto.FLOAT) -> Tensor:
        self._inputs.append(helper.make_tensor_value_info(name, kind, [BATCH, *shape]))
        return Tensor(self, name)

    def constant(self, values: object, dtype: type[np.generic] = np.float32) -> Tensor:
        """A tensor of fixed numbers: an array, a list or one number."""
        name = self._weight_names.get(id(values), f"constant_{len(self._constants)}")
        if name in self._names:
            return Tensor(self, name)
        self._names.add(name)
        array = np.asarray(values, dtype)
        if self._is_live and id(values) in self._weight_names:
            self._inputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, array.shape))
        else:
            self._constants.append(numpy_helper.from_array(array, name))
        return Tensor(self, name)

    def node(self, operator: str, *inputs: Operand, **attributes: object) -> Tensor:
        return self.node_with_outputs(1, operator, *inputs, **attributes)[0]

    def node_with_outputs(
        self, count: int, operator: str, *inputs: Operand, **attributes: object
    ) -> list[Tensor]:
        name = f"{operator.lower()}_{len(self._nodes)}"
        outputs = [name, *(f"{name}_{index}" for index in range(1, count))]
        node = helper.make_node(operator, [*map(self._name_of, inputs)], outputs, name)
        node.attribute.extend(helper.make_attribute(*each) for each in sorted(attributes.items()))
        self._nodes.append(node)
        return [Tensor(self, each) for each in outputs]

    def _name_of(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        if not isinstance(operand, Tensor):
            operand = self.constant([operand] if np.ndim(operand) == 0 else operand)
        return operand.name

    def columns(self, value: Tensor, start: int, end: int) -> Tensor:
        return self.node("Slice", value, axes=[1], starts=[start], ends=[end])

    def output(
        self, name: str, value: Tensor, shape: Sequence[int | str], kind: int = TensorProto.FLOAT
    ) -> None:
        self._nodes.append(helper.make_node("Identity", [value.name], [name], name))
        self._outputs.append(helper.make_tensor_value_info(name, kind, shape))

    def constant_output(self, name: str, values: Sequence[int] | Sequence[Sequence[int]]) -> None:
        self.output(name, self.constant(values), np.shape(values))

    def model(self) -> onnx.ModelProto:
        graph = helper.make_graph(self._nodes, "policy", self._inputs, self._outputs, self._constants)
        opsets = [helper.make_opsetid("", OPSET)]
        return helper.make_model(
            graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="brainyard"
        )
