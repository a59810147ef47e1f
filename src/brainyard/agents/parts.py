"""A list of named parts whose order is fixed by their names."""

from collections import Counter
from collections.abc import Iterable, Iterator, MutableSequence, Sequence
from typing import Any, Protocol, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from brainyard.core.errors import InputError

# Some of a batch's agents: their slot numbers, or a slice for all of them.
Rows = slice | NDArray[np.intp]
ALL = slice(None)
# The same as a game gives it: a mask, slot numbers or one slot number.
Where = int | np.integer | slice | Sequence[int] | np.ndarray


class Named(Protocol):
    name: str


Part = TypeVar("Part", bound=Named)


class Parts(MutableSequence[Part]):
    """An agent's sensors or actuators. Their first use sorts and freezes them, which fixes the layout."""

    def __init__(self, kind: type[Part], parts: Iterable[Part] = ()) -> None:
        self._kind, self._noun = kind, f"{kind.__name__.lower()}s"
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

    def __iter__(self) -> Iterator[Part]:
        return iter(self._parts)

    @overload
    def __getitem__(self, index: int) -> Part: ...
    @overload
    def __getitem__(self, index: slice) -> list[Part]: ...
    def __getitem__(self, index: int | slice) -> Part | list[Part]:
        return self._parts[index]

    def __setitem__(self, index: int | slice, value: Any) -> None:  # a user's object, which is checked here
        changed = self._parts.copy()
        changed[index] = value
        self._check_change(*changed)
        self._parts = changed

    def __delitem__(self, index: int | slice) -> None:
        self._check_change()
        del self._parts[index]

    def insert(self, index: int, value: Part) -> None:
        self._check_change(value)
        self._parts.insert(index, value)
