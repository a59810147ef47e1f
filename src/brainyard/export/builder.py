"""Tensors whose operations write the steps of a routine."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from brainyard.export.program import Apply, Array, Buffer, Call, Constant, Expression, Loop, Read, Step

Shape: TypeAlias = tuple[int, ...]
Operand: TypeAlias = "Value | float"
View: TypeAlias = Callable[[np.ndarray], np.ndarray]  # must give a NumPy view, not a copy
LARGEST = float(np.finfo(np.float32).max)
# The right operand with which each does nothing.
_NEUTRAL = {"+": 0.0, "-": 0.0, "*": 1.0, "/": 1.0, "min": LARGEST, "max": -LARGEST}


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor. Work on its elements gathers in `expression`, so a chain of it becomes one loop."""

    builder: "Builder"
    shape: Shape
    expression: Expression
    fixed: np.ndarray | None = None  # its numbers, if they are known at export

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def apply(self, function: str, *others: Operand) -> "Value":
        operands = [self, *(x if isinstance(x, Value) else self.builder.fixed(x) for x in others)]
        shape = np.broadcast_shapes(*(each.shape for each in operands))
        parts = tuple(each.broadcast(shape).expression for each in operands)
        is_idle = isinstance(parts[-1], float) and parts[-1] == _NEUTRAL.get(function)
        return Value(self.builder, shape, parts[0] if is_idle else Apply(function, parts))

    def __add__(self, other: Operand) -> "Value":
        return self.apply("+", other)

    def __sub__(self, other: Operand) -> "Value":
        return self.apply("-", other)

    def __mul__(self, other: Operand) -> "Value":
        return self.apply("*", other)

    def __truediv__(self, other: Operand) -> "Value":
        return self.apply("/", other)

    def __rsub__(self, other: float) -> "Value":
        return self.builder.fixed(other) - self

    def __rtruediv__(self, other: float) -> "Value":
        return self.builder.fixed(other) / self

    def __neg__(self) -> "Value":
        return self.apply("negative")

    def reshape(self, *shape: int) -> "Value":
        return Value(self.builder, shape, self.expression)

    def stored(self) -> "Value":
        """The same, computed now, so that it can be read many times or out of order."""
        if isinstance(self.expression, Read) and self.expression.moves:
            return self
        return self.into(Buffer(self.size))

    def into(self, buffer: Buffer, offset: int = 0) -> "Value":
        self.builder.steps.append(Loop(buffer, offset, self.size, self.expression))
        return Value(self.builder, self.shape, Read(buffer, offset))

    def array(self) -> Array:
        """An array that starts with it, as kernels need."""
        read = self._read()
        return self.into(Buffer(self.size)).array() if read.offset else read.array

    def broadcast(self, shape: Shape) -> "Value":
        if isinstance(self.expression, float) or self.size == math.prod(shape):
            return self.reshape(*shape)
        if self.size == 1:
            return Value(self.builder, shape, self._read()._replace(moves=False))
        return self.view(lambda places: np.broadcast_to(places, shape))

    def view(self, view: View) -> "Value":
        """What NumPy's `view` would show of it: a slice, a transposition or windows."""
        places = view(_places(self.shape))
        if places.flags.c_contiguous and places.size == self.size:
            return self.reshape(*places.shape)
        read = self._read()
        if places.flags.c_contiguous:
            return Value(self.builder, places.shape, Read(read.array, read.offset + int(places.flat[0])))
        out = Buffer(places.size)
        self.builder.copy(out, _places(places.shape), read, places)
        return Value(self.builder, places.shape, Read(out))

    def part(self, axis: int, start: int, end: int) -> "Value":
        return self.view(lambda places: places[_along(axis, start, end)])

    def write_into(self, buffer: Buffer, places: np.ndarray) -> None:
        if places.flags.c_contiguous:
            self.into(buffer, int(places.flat[0]))
        else:
            self.builder.copy(buffer, places, self._read(), _places(self.shape))

    def padded(self, before: Sequence[int], after: Sequence[int], filling: float) -> "Value":
        if not any([*before, *after]):
            return self
        shape = tuple(map(sum, zip(before, self.shape, after, strict=True)))
        out = Buffer(math.prod(shape))
        whole = self.builder.fixed(filling).broadcast(shape).into(out)
        inside = tuple(slice(start, start + size) for start, size in zip(before, self.shape, strict=True))
        self.write_into(out, _places(shape)[inside])
        return whole

    def reduce(self, kernel: str, axes: Sequence[int]) -> "Value":
        """Its "sums" or "maxima" over these axes, which stay with a size of 1."""
        value = self
        for axis in sorted(each % len(self.shape) for each in axes):
            outer, count, inner = value.shape[:axis], value.shape[axis], value.shape[axis + 1 :]
            if count > 1:
                sizes = math.prod(outer), count, math.prod(inner)
                value = self.builder.call(kernel, (*outer, 1, *inner), value.array(), *sizes)
        return value

    def _read(self) -> Read:
        read = self.stored().expression
        assert isinstance(read, Read)
        return read


class Builder:
    """Gathers a routine's `steps`. Equal constants are kept once, also across routines."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self._constants: dict[tuple[Shape, bytes], Constant] = {}

    def finish(self) -> list[Step]:
        steps, self.steps = self.steps, []
        return steps

    def read(self, buffer: Buffer, shape: Shape) -> Value:
        return Value(self, shape, Read(buffer))

    def constant(self, values: ArrayLike, role: str) -> Constant:
        # No language spells infinity as the others do.
        numbers = np.ascontiguousarray(np.clip(values, -LARGEST, LARGEST), np.float32)
        return self._constants.setdefault((numbers.shape, numbers.tobytes()), Constant(numbers, role))

    def fixed(self, values: ArrayLike, role: str = "constant") -> Value:
        array = np.asarray(values)
        flat = array.astype(np.float64).ravel()
        if len(flat) and (flat == flat[0]).all():
            return Value(self, array.shape, float(np.clip(flat[0], -LARGEST, LARGEST)), array)
        return Value(self, array.shape, Read(self.constant(flat, role)), array)

    def call(self, kernel: str, shape: Shape, *arguments: Array | int | str) -> Value:
        out = Buffer(math.prod(shape))
        self.steps.append(Call(kernel, (out, *arguments)))
        return self.read(out, shape)

    def dense(self, x: Value, matrix: np.ndarray, bias: ArrayLike = 0.0) -> Value:
        inputs, outputs = matrix.shape
        weights = self.constant(matrix, "weight"), self.constant(np.broadcast_to(bias, outputs), "bias")
        return self.call(
            "dense", (*x.shape[:-1], outputs), x.array(), *weights, x.size // inputs, inputs, outputs
        )

    def noise(self, kernel: str, shape: Shape, dial: str) -> Value:
        return self.call(kernel, shape, math.prod(shape), dial)

    def join(self, parts: Sequence[Value], axis: int) -> Value:
        if len(parts := [each for each in parts if each.size]) == 1:
            return parts[0]
        axis %= len(like := parts[0].shape)
        shape = (*like[:axis], sum(each.shape[axis] for each in parts), *like[axis + 1 :])
        out, start = Buffer(math.prod(shape)), 0
        for each in parts:
            each.write_into(out, _places(shape)[_along(axis, start, start := start + each.shape[axis])])
        return self.read(out, shape)

    def copy(self, out: Buffer, targets: np.ndarray, source: Read, places: np.ndarray) -> None:
        """Copies between two views of `_places`. The kernel has three axes, so any more become more calls."""
        axes: list[tuple[int, int, int]] = []  # the size, and both strides
        for size, to, step in zip(places.shape, targets.strides, places.strides, strict=True):
            to, step = to // targets.itemsize, step // places.itemsize
            if size > 1 and axes and axes[-1][1:] == (size * to, size * step):
                axes[-1] = (axes[-1][0] * size, to, step)
            elif size > 1:
                axes.append((size, to, step))
        if not axes or axes[-1][1] != 1:
            axes.append((1, 1, 0))
        *outer, plane, row, column = [(1, 0, 0)] * (3 - len(axes)) + axes
        sizes, to_strides, strides = zip(plane, row, column, strict=True)
        for index in np.ndindex(*(size for size, _, _ in outer)):
            to = int(targets.flat[0]) + sum(i * axis[1] for i, axis in zip(index, outer, strict=True))
            start = int(places.flat[0]) + sum(i * axis[2] for i, axis in zip(index, outer, strict=True))
            arguments = out, to, *to_strides[:2], source.array, source.offset + start, *strides, *sizes
            self.steps.append(Call("copy", arguments))


def _places(shape: Shape) -> np.ndarray:
    """Where each element of a tensor lies in its flat array."""
    return np.arange(math.prod(shape)).reshape(shape)


def _along(axis: int, start: int, end: int) -> tuple[slice, ...]:
    return (*[slice(None)] * axis, slice(start, end))
