"""ONNX's operators, in terms of the intermediate form."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from onnx import TensorProto

from brainyard.export.builder import LARGEST, Builder, Shape, Value
from brainyard.export.program import SPREAD


class UnsupportedError(Exception):
    """An operator is used in a way that has no form here. The message completes "Conv with ..."."""


@dataclass(frozen=True)
class Node:
    """One use of an operator. `results` are the outputs of a trial run, for their shapes."""

    inputs: Sequence[Value | None]
    attributes: Mapping[str, Any]
    results: Sequence[np.ndarray]
    opset: int

    @property
    def shape(self) -> Shape:
        return self.results[0].shape

    @property
    def x(self) -> Value:
        return self.operands[0]

    @property
    def operands(self) -> list[Value]:
        return [each for each in self.inputs if each]

    @property
    def builder(self) -> Builder:
        return self.x.builder

    def optional(self, index: int) -> Value | None:
        return self.inputs[index] if index < len(self.inputs) else None

    def fixed(self, index: int, default: Any = None) -> Any:
        """The numbers of an input that must be known at export."""
        if (value := self.optional(index)) and value.fixed is None:
            raise UnsupportedError(f"an input {index} that is not constant")
        return value.fixed if value else default

    def setting(self, name: str, index: int, default: Any = None) -> Any:
        """An attribute, which later opsets made an input."""
        return self.attributes[name] if name in self.attributes else self.fixed(index, default)

    def require(self, **usual: object) -> None:
        for name, value in usual.items():
            if (given := self.attributes.get(name, value)) != value:
                raise UnsupportedError(f"{name}={given}")


def _sigmoid(x: Value) -> Value:
    return x.builder.fixed(1) / ((-x).apply("exp") + 1)


def _softplus(x: Value) -> Value:
    x = x.stored()
    return x.apply("max", 0) + ((-x.apply("abs")).apply("exp") + 1).apply("log")


def _leaky_relu(node: Node) -> Value:
    x, slope = node.x.stored(), node.attributes.get("alpha", 0.01)
    return x.apply("max" if slope <= 1 else "min", x * slope)


def _elu(node: Node) -> Value:
    x, floor = node.x.stored(), float(node.attributes.get("alpha", 1.0))
    return x.apply("max", 0) + (x.apply("min", 0).apply("exp") - 1) * floor


def _sign(x: Value) -> Value:
    x = x.stored()
    return x.apply("greater", 0) - (-x).apply("greater", 0)


def _power(node: Node) -> Value:
    x, exponent = node.operands
    return (x := x.stored()) * x if exponent.expression == 2.0 else x.apply("pow", exponent)


def _clip(node: Node) -> Value:
    return node.x.apply("max", node.setting("min", 1, -LARGEST)).apply("min", node.setting("max", 2, LARGEST))


def _cast(node: Node) -> Value:
    node.require(to=TensorProto.FLOAT)
    return node.x


def _folding(function: str) -> Callable[[Node], Value]:
    return lambda node: reduce(lambda a, b: a.apply(function, b), node.operands)


def _reduce(kernel: str, node: Node, *, averages: bool = False) -> Value:
    axes = list(node.setting("axes", 1, range(len(node.x.shape))))
    total = node.x.reduce(kernel, axes)
    return (total / (node.x.size // total.size) if averages else total).reshape(*node.shape)


def _softmax(node: Node) -> Value:
    x, axis = node.x.stored(), node.attributes.get("axis", 1 if node.opset < 13 else -1)
    if node.opset < 13:  # all the axes from that one on count as one
        x, axis = x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:])), 1
    powers = (x - x.reduce("maxima", [axis])).apply("exp").stored()
    return (powers / powers.reduce("sums", [axis])).reshape(*node.shape)


def _arg_max(node: Node) -> Value:
    node.require(select_last_index=0)
    x = node.x.stored()
    count = x.shape[axis := int(node.attributes.get("axis", 0)) % len(x.shape)]
    from_the_end = node.builder.fixed(np.arange(count, 0, -1).reshape(-1, *[1] * (len(x.shape) - 1 - axis)))
    is_top = 1 - x.reduce("maxima", [axis]).apply("greater", x)
    return (count - (is_top * from_the_end).reduce("maxima", [axis])).reshape(*node.shape)


def _unit_length(node: Node) -> Value:
    node.require(p=2)
    x = node.x.stored()
    length = (x * x).reduce("sums", [node.attributes.get("axis", -1)]).apply("sqrt")
    return x / length.apply("max", 1e-30)


def _slice(node: Node) -> Value:
    starts, ends = node.setting("starts", 1), node.setting("ends", 2)
    axes, steps = node.setting("axes", 3, range(len(starts))), node.fixed(4, [1] * len(starts))
    if min(steps) < 1:
        raise UnsupportedError("a negative step")
    index = [slice(None)] * len(node.x.shape)
    for axis, *bounds in zip(axes, starts, ends, steps, strict=True):
        index[axis] = slice(*map(int, bounds))
    return node.x.view(lambda places: places[tuple(index)])


def _split(node: Node) -> list[Value]:
    x = node.x.stored()
    axis = node.attributes.get("axis", 0) % len(x.shape)
    ends = np.cumsum([each.shape[axis] for each in node.results]).tolist()
    return [x.part(axis, start, end) for start, end in zip([0, *ends], ends, strict=False)]


def _tile(node: Node) -> Value:
    pairs = list(zip(node.fixed(1).tolist(), node.x.shape, strict=True))
    spaced = node.x.reshape(*(each for _, size in pairs for each in (1, size)))
    return spaced.broadcast(tuple(each for pair in pairs for each in pair)).reshape(*node.shape)


def _gather(node: Node) -> Value:
    table, indices = node.operands
    axis = node.attributes.get("axis", 0) % len(table.shape)
    if indices.fixed is not None:
        indices = node.builder.fixed(indices.fixed % table.shape[axis])
    outer, rows, inner = math.prod(table.shape[:axis]), table.shape[axis], math.prod(table.shape[axis + 1 :])
    table = table.reshape(outer, rows, inner).view(lambda places: places.swapaxes(0, 1))
    arguments = table.array(), indices.array(), indices.size, outer * inner
    taken = node.builder.call("take", (indices.size, outer, inner), *arguments)
    return taken.view(lambda places: places.swapaxes(0, 1)).reshape(*node.shape)


def _product(a: Value, b: Value, shape: Shape) -> Value:
    if b.fixed is not None and len(b.shape) == 2:
        return a.builder.dense(a, b.fixed)
    if min(len(a.shape), len(b.shape)) < 2:
        raise UnsupportedError("a vector in place of a matrix")
    arrays = [each.broadcast((*shape[:-2], *each.shape[-2:])).array() for each in (a, b)]
    return a.builder.call("matmul", shape, *arrays, math.prod(shape[:-2]), *a.shape[-2:], shape[-1])


def _gemm(node: Node) -> Value:
    node.require(alpha=1.0, beta=1.0, transA=0)
    (x, weight), bias = node.operands[:2], node.optional(2)
    if node.attributes.get("transB"):
        weight = weight.view(np.transpose) if weight.fixed is None else node.builder.fixed(weight.fixed.T)
    if weight.fixed is not None and bias and bias.fixed is not None and bias.size == node.shape[1]:
        return node.builder.dense(x, weight.fixed, bias.fixed.ravel())
    return _product(x, weight, node.shape) + (bias or 0)


def _padded_image(node: Node, filling: float) -> Value:
    node.require(auto_pad=b"NOTSET", dilations=[1, 1], group=1, ceil_mode=0)
    if len(node.x.shape) != 4 or node.x.shape[0] != 1:
        raise UnsupportedError("an input that is not one image")
    top, left, bottom, right = node.attributes.get("pads", [0] * 4)
    return node.x.padded((0, 0, top, left), (0, 0, bottom, right), filling)


def _convolution(node: Node) -> Value:
    image, filters = _padded_image(node, 0.0), node.fixed(1)
    sizes = *image.shape[1:], *filters.shape[2:], *node.attributes.get("strides", (1, 1))
    patches = node.builder.call(
        "patches", (math.prod(node.shape[2:]), filters[0].size), image.array(), *sizes
    )
    pixels = node.builder.dense(patches, filters.reshape(len(filters), -1).T, node.fixed(2, 0.0))
    return pixels.view(np.transpose).reshape(*node.shape)


def _pool(kernel: str, node: Node) -> Value:
    averages = kernel == "sums"
    if averages and any(node.attributes.get("pads", ())) and not node.attributes.get("count_include_pad"):
        raise UnsupportedError("padding that does not count")
    window, (down, across) = node.attributes["kernel_shape"], node.attributes.get("strides", (1, 1))

    def taps(places: np.ndarray) -> np.ndarray:
        return sliding_window_view(places[0], window, (1, 2))[:, ::down, ::across].transpose(3, 4, 0, 1, 2)

    stacked = _padded_image(node, 0.0 if averages else -LARGEST).view(taps)
    pooled = stacked.reshape(math.prod(window), *node.shape).reduce(kernel, [0]).reshape(*node.shape)
    return pooled / math.prod(window) if averages else pooled


def _lstm(node: Node) -> list[Value]:
    node.require(direction=b"forward", activations=[b"Sigmoid", b"Tanh", b"Tanh"], clip=None, input_forget=0)
    if node.x.shape[:2] != (1, 1) or node.optional(4) or node.optional(7):
        raise UnsupportedError("a sequence or peepholes")
    builder, width = node.builder, node.attributes["hidden_size"]
    hidden, cell = (node.optional(index) or builder.fixed(np.zeros((1, 1, width))) for index in (5, 6))
    bias = node.fixed(3, np.zeros(8 * width)).reshape(2, -1).sum(axis=0)
    gates = builder.dense(node.x, node.fixed(1)[0].T, bias) + builder.dense(hidden, node.fixed(2)[0].T)
    gates = gates.stored()
    let_in, let_out, keep, new = (gates.part(2, gate * width, (gate + 1) * width) for gate in range(4))
    cell = (_sigmoid(keep) * cell + _sigmoid(let_in) * new.apply("tanh")).stored()
    hidden = (_sigmoid(let_out) * cell.apply("tanh")).stored()
    return [hidden.reshape(1, 1, 1, width), hidden, cell]


def _normal(node: Node) -> Value:
    node.require(mean=0.0, scale=1.0)
    return node.builder.noise("normal", node.shape, SPREAD)


def _reshape(node: Node) -> Value:
    return node.x.reshape(*node.shape)


OPERATORS: dict[str, Callable[[Node], Value | list[Value]]] = {
    **dict.fromkeys(("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze"), _reshape),
    **{name: _folding(name.lower()) for name in ("Max", "Min", "Greater")},
    **{name: _folding(sign) for name, sign in zip(("Add", "Sum", "Sub", "Mul", "Div"), "++-*/", strict=True)},
    "Abs": lambda node: node.x.apply("abs"),
    "ArgMax": _arg_max,
    "AveragePool": partial(_pool, "sums"),
    "Cast": _cast,
    "Clip": _clip,
    "Concat": lambda node: node.builder.join(node.operands, node.attributes["axis"]),
    "Conv": _convolution,
    "Cos": lambda node: node.x.apply("cos"),
    "Elu": _elu,
    "Exp": lambda node: node.x.apply("exp"),
    "Expand": lambda node: node.x.broadcast(node.shape),
    "Gather": _gather,
    "Gemm": _gemm,
    "LSTM": _lstm,
    "LeakyRelu": _leaky_relu,
    "Less": lambda node: node.operands[1].apply("greater", node.x),
    "Log": lambda node: node.x.apply("log"),
    "LpNormalization": _unit_length,
    "MatMul": lambda node: _product(node.x, node.operands[1], node.shape),
    "MaxPool": partial(_pool, "maxima"),
    "Neg": lambda node: -node.x,
    "Pow": _power,
    "RandomNormalLike": _normal,
    "Reciprocal": lambda node: 1 / node.x,
    "ReduceMax": partial(_reduce, "maxima"),
    "ReduceMean": partial(_reduce, "sums", averages=True),
    "ReduceSum": partial(_reduce, "sums"),
    "Relu": lambda node: node.x.apply("max", 0),
    "Sigmoid": lambda node: _sigmoid(node.x),
    "Sign": lambda node: _sign(node.x),
    "Sin": lambda node: node.x.apply("sin"),
    "Slice": _slice,
    "Softmax": _softmax,
    "Softplus": lambda node: _softplus(node.x),
    "Split": _split,
    "Sqrt": lambda node: node.x.apply("sqrt"),
    "Tanh": lambda node: node.x.apply("tanh"),
    "Tile": _tile,
    "Transpose": lambda node: node.x.view(lambda places: places.transpose(node.attributes.get("perm"))),
}
