"""Nested timers that are cheap enough for a hot loop."""

from time import perf_counter

from brainyard.core.errors import JsonObject


class Timer:
    """`with timer["name"]:` times a part of what `timer` times."""

    __slots__ = ("_children", "_started", "count", "total")

    def __init__(self) -> None:
        self.total = 0.0
        self.count = 0
        self._started: float | None = None
        self._children: dict[str, Timer] = {}

    def __getitem__(self, name: str) -> "Timer":
        if name not in self._children:
            self._children[name] = Timer()
        return self._children[name]

    def __enter__(self) -> "Timer":
        self.count += 1
        self._started = perf_counter()
        return self

    def __exit__(self, *_: object) -> None:
        self.total = self.elapsed
        self._started = None

    @property
    def elapsed(self) -> float:
        """The total so far, with the time of a block that is still open."""
        return self.total if self._started is None else self.total + perf_counter() - self._started

    def to_dict(self) -> JsonObject:
        """The times, in the layout of ML-Agents' timers.json."""
        children = {name: child.to_dict() for name, child in self._children.items()}
        parts = sum(child["total"] for child in children.values())
        total = max(self.elapsed, parts)  # a timer that only groups others never runs itself
        times = {"total": total, "count": self.count, "self": total - parts}
        return {**times, "children": children} if children else times
