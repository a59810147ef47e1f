"""How a search spends its simulations."""

import math
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any, TypeVar

from brainyard.core.errors import InputError

MAX_SIMULATIONS = 1_000_000
METHODS = ("puct", "gumbel", "uct")
NORMALIZATIONS = ("siblings", "tree")

Number = TypeVar("Number", int, float)


def _number(default: Number, low: float, high: float = math.inf, *, method: str | None = None) -> Number:
    """A setting with its range, and the `method` that it belongs to, if only one uses it."""
    return field(default=default, metadata={"range": (low, high), "method": method})


@dataclass(frozen=True)
class SearchSettings:
    """A search's method and constants. Noise and temperature are off, as for the strongest play."""

    simulations: int = _number(200, 1, MAX_SIMULATIONS)
    method: str = "puct"
    # How many leaves a tree gathers for one network call. More is faster, and a little less exact.
    leaves_per_call: int = _number(1, 1, 1024)
    discount: float = _number(1.0, 0, 1)
    # Values are scaled to [0, 1] by the extremes among a node and its children, or in the whole tree.
    normalization: str = "siblings"
    # With the real rules, mark nodes whose result is certain (Winands et al., 2008).
    solve: bool = True
    temperature: float = _number(0.0, 0, 100)
    # c1 and c2 of arXiv:1911.08265, eq. 2.
    c_puct: float = _number(1.25, 0, method="puct")
    c_base: float = _number(19652.0, 1, method="puct")
    dirichlet_alpha: float = _number(0.3, 1e-3, 1e3, method="puct")
    dirichlet_fraction: float = _number(0.0, 0, 1, method="puct")
    # m, and the constants of eq. 8, in Danihelka et al., 2022.
    candidates: int = _number(16, 1, 1024, method="gumbel")
    gumbel_scale: float = _number(0.0, 0, method="gumbel")
    c_visit: float = _number(50.0, 0, method="gumbel")
    c_scale: float = _number(0.1, 0, method="gumbel")
    c_uct: float = _number(2.0, 0, method="uct")  # for outcomes from -1 to 1

    def __post_init__(self) -> None:
        for name, choices in (("method", METHODS), ("normalization", NORMALIZATIONS)):
            if getattr(self, name) not in choices:
                raise InputError(f"{name} must be one of {', '.join(choices)}, not {getattr(self, name)!r}.")
        if not isinstance(self.solve, bool):
            raise InputError(f"solve must be True or False, not {self.solve!r}.")
        for number in (each for each in fields(self) if each.metadata):
            value, (low, high) = getattr(self, number.name), number.metadata["range"]
            kind, words = (Integral, "a whole number") if number.type is int else (Real, "a number")
            if not (isinstance(value, kind) and low <= float(value) <= high and math.isfinite(value)):
                span = f"from {low:,} to {high:,}" if high < math.inf else f"of at least {low}"
                raise InputError(f"{number.name} must be {words} {span}, not {value!r}.")
            if number.metadata["method"] not in (None, self.method) and value != number.default:
                raise InputError(f"{number.name} has no effect on {self.method} search. Leave it out.")

    def in_use(self) -> dict[str, Any]:
        """The settings, without the constants of the other methods."""
        return self._of_methods(None, self.method)

    def shared(self) -> dict[str, Any]:
        """The settings, without the constants of any method."""
        return self._of_methods(None)

    def _of_methods(self, *methods: str | None) -> dict[str, Any]:
        names = [each.name for each in fields(self) if each.metadata.get("method") in methods]
        return {name: getattr(self, name) for name in names}
