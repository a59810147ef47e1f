"""An ONNX graph, with what a trial run shows of it."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import onnx

from brainyard.brains.model_info import DISCRETE_ACTIONS
from brainyard.brains.sessions import open_session, with_outputs
from brainyard.core.errors import InputError, refusal_listing
from brainyard.export.builder import Builder, Value
from brainyard.export.operators import OPERATORS, Node, UnsupportedError
from brainyard.export.program import Apply

_ROLES = ("mean", "std", "bias")


class Network:
    """One agent's way through a graph. onnxruntime runs it once, which gives every shape and constant."""

    def __init__(self, data: bytes, source: str) -> None:
        self.model, self.source = onnx.load_model_from_string(data), source
        graph = self.model.graph
        self._makers = {name: node for node in graph.node for name in node.output if name}
        self._fixed = {each.name for each in graph.initializer}
        names = [*self._fixed, *self._makers]
        unseen = set(names) - {each.name for each in graph.output}
        session = open_session(with_outputs(data, sorted(unseen)), source)
        feed = {
            each.name: np.zeros((1, *each.shape[1:]), np.int64 if "int64" in each.type else np.float32)
            for each in session.get_inputs()
        }
        self.tensors: dict[str, np.ndarray] = feed | dict(zip(names, session.run(names, feed), strict=True))
        for node in graph.node:
            is_pure = "Random" not in node.op_type and not any(each.HasField("g") for each in node.attribute)
            if node.op_type == "Shape" or (is_pure and self._fixed.issuperset(filter(None, node.input))):
                self._fixed.update(node.output)

    def is_fixed(self, tensor: str) -> bool:
        return tensor in self._fixed

    def logits(self) -> tuple[list[str], bool]:
        """The tensors from which discrete actions are chosen, and whether the highest is always taken."""
        choosers: dict[str, str] = {}
        waiting = [DISCRETE_ACTIONS]
        while waiting:
            if (node := self._makers.get(name := waiting.pop())) and name not in self._fixed:
                if node.op_type in ("Softmax", "ArgMax"):
                    choosers[node.input[0]] = node.op_type
                else:
                    waiting += reversed(node.input)
        return list(choosers), set(choosers.values()) == {"ArgMax"}

    def lower(self, builder: Builder, inputs: Mapping[str, Value], outputs: Sequence[str]) -> list[Value]:
        """Adds the steps that compute `outputs` from `inputs`."""
        nodes = self.needed_for(outputs)
        if unknown := sorted({node.op_type for node in nodes if node.op_type not in OPERATORS}):
            raise self._refusal(f"export lacks the operator {name}" for name in unknown)
        uses = Counter([*outputs, *(name for node in nodes for name in node.input)])
        values = {name: each.reshape(*self.tensors[name].shape) for name, each in inputs.items()}

        def value_of(name: str) -> Value:
            if name in self._fixed:
                if np.isnan(self.tensors[name]).any():
                    raise InputError(f"{self.source} has weights that are NaN. Export another model.")
                return builder.fixed(self.tensors[name], next(filter(name.endswith, _ROLES), "constant"))
            return values[name]

        opset = next(each.version for each in self.model.opset_import if each.domain in ("", "ai.onnx"))
        for node in nodes:
            attributes = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
            operands = [value_of(name) if name else None for name in node.input]
            results = [self.tensors[name] for name in node.output if name]
            try:
                made = OPERATORS[node.op_type](Node(operands, attributes, results, opset))
            except UnsupportedError as error:
                raise self._refusal([f"export lacks the operator {node.op_type} with {error}"]) from None
            for name, value in zip(node.output, made if isinstance(made, list) else [made], strict=False):
                is_shared = uses[name] > 1 and isinstance(value.expression, Apply)
                values[name] = value.stored() if is_shared else value
        return [value_of(name) for name in outputs]

    def needed_for(self, outputs: Sequence[str], *, with_constants: bool = False) -> list[onnx.NodeProto]:
        known = set() if with_constants else self._fixed
        needed, nodes = set(outputs) - known, []
        for node in reversed(self.model.graph.node):
            if needed.intersection(node.output):
                nodes.append(node)
                needed.update(name for name in node.input if name and name not in known)
        return nodes[::-1]

    def _refusal(self, problems: Iterable[str]) -> InputError:
        return refusal_listing(f"{self.source} cannot become source code, so ship its ONNX file", problems)
