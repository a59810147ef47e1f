"""How a search spends its simulations."""

import math
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any

from brainyard.core.errors import InputError

MAX_SIMULATIONS = 1_000_000
METHODS = ("puct", "gumbel", "uct")
NORMALIZATIONS = ("siblings", "tree")

_RANGES = {
    "simulations": (1, MAX_SIMULATIONS),
    "leaves_per_call": (1, 1024),
    "discount": (0, 1),
    "temperature": (0, 100),
    "c_puct": (0, math.inf),
    "c_base": (1, math.inf),
    "dirichlet_alpha": (1e-3, 1e3),
    "dirichlet_fraction": (0, 1),
    "candidates": (1, 1024),
    "gumbel_scale": (0, math.inf),
    "c_visit": (0, math.inf),
    "c_scale": (0, math.inf),
    "c_uct": (0, math.inf),
}
_ONLY_FOR = {
    "puct": ("c_puct", "c_base", "dirichlet_alpha", "dirichlet_fraction"),
    "gumbel": ("candidates", "gumbel_scale", "c_visit", "c_scale"),
    "uct": ("c_uct",),
}


@dataclass(frozen=True)
class SearchSettings:
    """A search's method and constants. Noise and temperature are off, as for the strongest play."""

    simulations: int = 200
    method: str = "puct"
    # How many leaves a tree gathers for one network call. More is faster, and a little less exact.
    leaves_per_call: int = 1
    discount: float = 1.0
    # Values are scaled to [0, 1] by the extremes among a node and its children, or in the whole tree.
    normalization: str = "siblings"
    # With the real rules, mark nodes whose result is certain (Winands et al., 2008).
    solve: bool = True
    temperature: float = 0.0
    # PUCT: c1 and c2 of arXiv:1911.08265, eq. 2.
    c_puct: float = 1.25
    c_base: float = 19652.0
    dirichlet_alpha: float = 0.3
    dirichlet_fraction: float = 0.0
    # Gumbel: m, and the constants of eq. 8, in Danihelka et al., 2022.
    candidates: int = 16
    gumbel_scale: float = 0.0
    c_visit: float = 50.0
    c_scale: float = 0.1
    # UCT, for outcomes from -1 to 1.
    c_uct: float = 2.0

    def __post_init__(self) -> None:
        for name, choices in (("method", METHODS), ("normalization", NORMALIZATIONS)):
            if getattr(self, name) not in choices:
                raise InputError(f"{name} must be one of {', '.join(choices)}, not {getattr(self, name)!r}.")
        if not isinstance(self.solve, bool):
            raise InputError(f"solve must be True or False, not {self.solve!r}.")
        for field in fields(self):
            value, (low, high) = getattr(self, field.name), _RANGES.get(field.name, (0, 0))
            kind, words = (Integral, "a whole number") if field.type is int else (Real, "a number")
            if high and not (
                isinstance(value, kind) and low <= float(value) <= high and math.isfinite(value)
            ):
                span = f"from {low:,} to {high:,}" if high < math.inf else f"of at least {low}"
                raise InputError(f"{field.name} must be {words} {span}, not {value!r}.")
            if field.name in self._unused() and value != field.default:
                raise InputError(f"{field.name} has no effect on {self.method} search. Leave it out.")

    def _unused(self) -> set[str]:
        return {name for method, names in _ONLY_FOR.items() if method != self.method for name in names}

    def in_use(self) -> dict[str, Any]:
        """The settings, without the constants of the other methods."""
        return {name: value for name, value in vars(self).items() if name not in self._unused()}

    def shared(self) -> dict[str, Any]:
        """The settings, without the constants of any method."""
        return {name: value for name, value in self.in_use().items() if name not in _ONLY_FOR[self.method]}
