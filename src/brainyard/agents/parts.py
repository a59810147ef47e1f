"""A list of named parts whose order is fixed by their names."""

from collections import Counter
from collections.abc import Iterable, MutableSequence
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from brainyard.core.errors import InputError

# Some of a batch's agents: their slot numbers, or a slice for all of them.
Rows = slice | NDArray[np.intp]
ALL = slice(None)


class Named(Protocol):
    name: str


Part = TypeVar("Part", bound=Named)


class Parts(MutableSequence[Part]):
    """Free to change until its first use sorts it, so a layout never depends on insertion order."""

    def __init__(self, kind: type[Part], parts: Iterable[Part] = ()) -> None:
        self._kind = kind
        self._parts: list[Part] = []
        self.is_frozen = False
        self.extend(parts)

    def freeze(self) -> None:
        if self.is_frozen:
            return
        for name, count in Counter(part.name for part in self._parts).items():
            if count > 1:
                raise InputError(f"{count} {self._noun} are named {name!r}. Give each its own name.")
        self._parts.sort(key=lambda part: part.name)  # by code point, whatever the locale
        self.is_frozen = True

    @property
    def _noun(self) -> str:
        return f"{self._kind.__name__.lower()}s"

    def _check_change(self, *new: object) -> None:
        if self.is_frozen:
            raise InputError(
                f"The {self._noun} cannot change after their first use, as a model depends on their "
                "layout. Make every change before the scene starts."
            )
        for part in new:
            if not isinstance(part, self._kind):
                raise InputError(f"Expected {self._noun}, but got {type(part).__name__}.")

    def __len__(self) -> int:
        return len(self._parts)

    def __iter__(self) -> Any:
        return iter(self._parts)

    def __getitem__(self, index: Any) -> Any:
        return self._parts[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        new = list(value) if isinstance(index, slice) else [value]
        self._check_change(*new)
        self._parts[index] = new if isinstance(index, slice) else value

    def __delitem__(self, index: int | slice) -> None:
        self._check_change()
        del self._parts[index]

    def insert(self, index: int, value: Part) -> None:
        self._check_change(value)
        self._parts.insert(index, value)
