"""How each language spells numbers, arrays and expressions. Its templates have all the rest."""

import base64
import textwrap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from brainyard.export.program import Apply, Array, Buffer, Call, Constant, Expression, Loop, Read, Step

_PRECEDENCE = {"+": 1, "-": 1, "*": 2, "/": 2}
_TIGHTEST = 3
_FUNCTIONS = ("abs", "cos", "exp", "log", "max", "min", "pow", "sin", "sqrt", "tanh")
_PER_LINE = {"i": 24, "f": 8}


@dataclass(frozen=True)
class Syntax:
    """Each field is a format. In `buffer`, `constant` and `call`, `{own}` is the brain's own prefix."""

    functions: Mapping[str, str]
    loop: str
    call: str = "{kernel}({arguments});"
    buffer: str = "{name}"
    constant: str = "{name}"
    float_suffix: str = ""
    has_slices: bool = False  # it works on whole arrays, in place of a loop

    def number(self, value: float) -> str:
        return f"{np.float32(value)!s}{self.float_suffix}"

    def numbers(self, values: ArrayLike, indent: int = 0) -> str:
        """A list's contents. With an indent, they take as many lines as they need."""
        flat = np.ravel(values)
        words = list(map(self.number if flat.dtype.kind == "f" else str, flat.tolist()))
        width = _PER_LINE[flat.dtype.kind] if indent else max(1, len(words))
        rows = (", ".join(words[start : start + width]) for start in range(0, len(words), width))
        return f",\n{' ' * indent}".join(rows)

    def step(self, step: Step, own: str) -> str:
        if isinstance(step, Call):
            kernel, *arguments = self._call(step, own)
            return self.call.format(
                kernel=kernel, Kernel=kernel.capitalize(), arguments=", ".join(arguments), own=own
            )
        target = self._expression(Read(step.out, step.offset), step, own)
        return self.loop.format(
            size=step.size, target=target, value=self._expression(step.expression, step, own)
        )

    def _call(self, call: Call, own: str) -> list[str]:
        return [
            call.kernel,
            *(str(x) if isinstance(x, int | str) else self._name(x, own) for x in call.arguments),
        ]

    def _name(self, array: Array, own: str) -> str:
        form = self.buffer if isinstance(array, Buffer) else self.constant
        return form.format(name=array.name, NAME=array.name.upper(), own=own)

    def _expression(self, of: Expression, loop: Loop, own: str, binding: int = 0) -> str:
        if isinstance(of, Read):
            return f"{self._name(of.array, own)}[{self._index(of, loop.size)}]"
        if not isinstance(of, Apply):
            return self.number(of)
        if rank := _PRECEDENCE.get(of.function):
            # Floats are not associative, so the right operand keeps its brackets.
            left, right = (self._expression(x, loop, own, rank + side) for side, x in enumerate(of.operands))
            return f"({left} {of.function} {right})" if rank < binding else f"{left} {of.function} {right}"
        if of.function == "negative":
            text = self._expression(of.operands[0], loop, own, _TIGHTEST)
            return f"-({text})" if text.startswith("-") else f"-{text}"
        return self.functions[of.function].format(
            *(self._expression(x, loop, own) for x in of.operands), own=own
        )

    def _index(self, read: Read, size: int) -> str:
        if not read.moves:
            return str(read.offset)
        if self.has_slices:
            return ":" if size == read.array.size else f"{read.offset}:{read.offset + size}"
        return f"{read.offset} + i" if read.offset else "i"


class CSyntax(Syntax):
    """C's kernels are handed the brain for their noise. They read bytes as they are, which stay in ROM."""

    def _call(self, call: Call, own: str) -> list[str]:
        kernel, *arguments = super()._call(call, own)
        if kernel in ("normal", "gumbel"):
            return [kernel, "b", *arguments]
        if isinstance(matrix := call.arguments[2], Constant) and matrix.as_bytes:
            return ["dense_bytes", *arguments[:3], f"{arguments[2]}_scales", *arguments[3:]]
        return [kernel, *arguments]


def base64_lines(values: np.ndarray) -> Iterable[str]:
    """An array's little-endian bytes."""
    text = base64.b64encode(values.astype(values.dtype.newbyteorder("<")).tobytes()).decode()
    return (text[start : start + 100] for start in range(0, len(text), 100))


def comment(lines: Iterable[str], marker: str) -> str:
    return textwrap.indent("\n".join(lines), f"{marker} ", lambda _: True).replace(
        f"{marker} \n", f"{marker}\n"
    )


def _functions(form: str, **special: str) -> dict[str, str]:
    """Each function's call, with `special` ones in place of the usual form."""
    calls = {}
    for name in _FUNCTIONS:
        operands = "({}, {})" if name in ("max", "min", "pow") else "({})"
        calls[name] = (special.pop(name, None) or form.format(name=name, Name=name.capitalize())) + operands
    return calls | special


_C_LOOP = "for (int i = 0; i < {size}; i++) {target} = {value};"
_OWN = {name: f"{{own}}_{name}" for name in ("max", "min", "tanh")}

C = CSyntax(
    _functions("{name}f", abs="fabsf", greater="({} > {} ? 1.0f : 0.0f)", **_OWN),
    _C_LOOP,
    call="{own}_{kernel}({arguments});",
    buffer="b->{name}",
    constant="w->{name}",
    float_suffix="f",
)
CSHARP = Syntax(
    _functions("MathF.{Name}", max="Max", min="Min", tanh="Tanh", greater="({} > {} ? 1f : 0f)"),
    _C_LOOP,
    call="{Kernel}({arguments});",
    buffer="_{name}",
    float_suffix="f",
)
JAVASCRIPT = Syntax(
    _functions("Math.{name}", tanh="tanh", greater="({} > {} ? 1 : 0)"), _C_LOOP.replace("int", "let")
)
GDSCRIPT = Syntax(
    _functions("{name}", abs="absf", max="maxf", min="minf", greater="float({} > {})"),
    "for i in {size}: {target} = {value}",
    call="_{kernel}({arguments})",
    buffer="_{name}",
    constant="_{name}",
)
PYTHON = Syntax(
    _functions(
        "np.{name}", max="np.maximum", min="np.minimum", pow="np.power", greater="np.float32({} > {})"
    ),
    "{target} = {value}",
    call="self._{kernel}({arguments})",
    buffer="b.{name}",
    constant="{NAME}",
    has_slices=True,
)
