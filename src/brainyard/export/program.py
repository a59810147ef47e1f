"""The intermediate form: straight-line routines over flat arrays of floats, for one agent.

A step is a loop that computes an expression for each element, or a call of one of these kernels, which
each language's template has. Sizes and offsets are whole numbers, known at export.

    dense(out, x, matrix, bias, rows, inputs, outputs)
    matmul(out, a, b, batches, rows, inner, columns)
    patches(out, x, channels, height, width, tall, wide, down, across)   a row for each window of an image
    copy(out, to, to_plane, to_row, x, start, plane, row, column, planes, rows, columns)   with strides
    sums, maxima(out, x, outer, count, inner)   over the middle axis
    take(out, table, indices, count, width)
    normal, gumbel(out, count, scale)   noise, whose scale is an argument of the routine
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

# The arguments of the policy's routine. They are all 0 for a deterministic brain at full strength.
SPREAD, TEMPERATURE, AIM_ERROR = "spread", "temperature", "aim_error"
MIN_BYTE_WEIGHTS = 256  # a smaller matrix saves too little to be worth the error

ByteWeights: TypeAlias = tuple[NDArray[np.int8], NDArray[np.float32]]


@dataclass(eq=False)
class Buffer:
    """An array of each brain's own. One that has no name yet lasts only within a routine."""

    size: int
    name: str = ""


@dataclass(eq=False)
class Constant:
    """An array that all brains share. `dense` takes one with two axes: inputs and outputs."""

    values: NDArray[np.float32]
    name: str

    @property
    def size(self) -> int:
        return self.values.size

    @cached_property
    def as_bytes(self) -> "ByteWeights | None":
        """Its shorter form, if it is a matrix whose weights were rounded."""
        if self.values.ndim != 2 or self.size < MIN_BYTE_WEIGHTS:
            return None
        numbers, scales = split_weights(self.values, 1)
        return (numbers, scales.ravel()) if np.allclose(numbers * scales, self.values, 1e-6, 0) else None


def split_weights(weights: np.ndarray, axis: int) -> ByteWeights:
    """The nearest whole numbers from -127 to 127, times a scale for each output along `axis`."""
    others = tuple(each for each in range(weights.ndim) if each != axis)
    scales = np.abs(weights).max(axis=others, keepdims=True) / np.float32(127)
    return np.round(weights / np.where(scales > 0, scales, 1)).astype(np.int8), scales


Array: TypeAlias = Buffer | Constant


class Read(NamedTuple):
    """The element at `offset`, plus the loop's index if it `moves`."""

    array: Array
    offset: int = 0
    moves: bool = True


class Apply(NamedTuple):
    """An arithmetic operator, or a function that each language spells in its own way."""

    function: str
    operands: tuple["Expression", ...]


Expression: TypeAlias = float | Read | Apply


class Loop(NamedTuple):
    out: Buffer
    offset: int
    size: int
    expression: Expression


class Call(NamedTuple):
    kernel: str
    arguments: tuple[Array | int | str, ...]


Step: TypeAlias = Loop | Call


@dataclass(frozen=True)
class Program:
    """Routines by name. `states` are the buffers that an episode begins with as zeros."""

    routines: dict[str, list[Step]]
    buffers: dict[str, int]  # the size of each
    named: list[str]  # those that are not temporary
    states: list[str]
    constants: list[Constant]
    uses: frozenset[str]  # the kernels and functions

    @classmethod
    def of(
        cls, routines: dict[str, list[Step]], named: Sequence[Buffer], states: Sequence[Buffer]
    ) -> "Program":
        steps = [step for routine in routines.values() for step in routine]
        parts = [part for step in steps for part in _parts(step)]
        buffers = {each.name: each.size for each in named} | _share_buffers(steps)
        constants = list(dict.fromkeys(part for part in parts if isinstance(part, Constant)))
        for number, constant in enumerate(constants):
            constant.name += f"_{number}"
        uses = frozenset(part for part in parts if isinstance(part, str))
        return cls(
            routines, buffers, [each.name for each in named], [each.name for each in states], constants, uses
        )


def _parts(of: Step | Expression) -> Iterator[Array | int | str]:
    if isinstance(of, Loop):
        yield from (of.out, *_parts(of.expression))
    elif isinstance(of, Call):
        yield from (of.kernel, *of.arguments)
    elif isinstance(of, Apply):
        yield from (of.function, *(part for operand in of.operands for part in _parts(operand)))
    elif isinstance(of, Read):
        yield of.array


def _share_buffers(steps: Sequence[Step]) -> dict[str, int]:
    """Names the temporary buffers. One that is no longer needed passes its name to the next of its size."""
    used = [
        [x for x in dict.fromkeys(_parts(step)) if isinstance(x, Buffer) and not x.name] for step in steps
    ]
    last = {buffer: index for index, buffers in enumerate(used) for buffer in buffers}
    sizes: dict[str, int] = {}
    free: dict[int, list[str]] = defaultdict(list)
    for index, buffers in enumerate(used):
        for buffer in buffers:
            if not buffer.name:
                buffer.name = free[buffer.size].pop() if free[buffer.size] else f"t{len(sizes)}"
                sizes[buffer.name] = buffer.size
        for buffer in buffers:
            if last[buffer] == index:
                free[buffer.size].append(buffer.name)
    return sizes
