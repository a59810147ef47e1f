"""A curve with all its points, and ways to take fewer of them."""

from array import array
from bisect import bisect_left
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

MAX_POINTS = 1000


class Curve:
    """Values by rising step."""

    def __init__(self) -> None:
        self.steps, self.values = array("q"), array("d")

    def __len__(self) -> int:
        return len(self.steps)

    def __iter__(self) -> Iterator[tuple[int, float]]:
        return zip(self.steps, self.values, strict=True)

    def __getitem__(self, index: int) -> tuple[int, float]:
        return self.steps[index], self.values[index]

    def add(self, step: int, value: float) -> None:
        """Adds a point in place of those at or after its step, since a resume goes back to its checkpoint."""
        if self.steps and self.steps[-1] >= step:
            kept = bisect_left(self.steps, step)
            del self.steps[kept:], self.values[kept:]
        self.steps.append(step)
        self.values.append(value)

    def sample(self, since: int = 0) -> NDArray[np.float64]:
        """Evenly spaced values from a step on, with both ends. They are as noisy as the curve is."""
        first = bisect_left(self.steps, since)
        indices = np.linspace(first, len(self) - 1, min(len(self) - first, MAX_POINTS)).round().astype(int)
        return np.array([self.values[index] for index in indices.tolist()], np.float64)

    def outline(self) -> list[int]:
        """The indices of the points to draw: both ends, and the lowest and highest of each equal stretch."""
        if len(self) <= MAX_POINTS:
            return list(range(len(self)))
        starts = np.linspace(self.steps[0], self.steps[-1], MAX_POINTS // 2 - 1, endpoint=False)
        edges = sorted({0, len(self), *(bisect_left(self.steps, step) for step in starts.tolist())})
        values, kept = np.array(self.values), {0, len(self) - 1}
        for start, end in pairwise(edges):
            kept |= {start + int(values[start:end].argmin()), start + int(values[start:end].argmax())}
        return sorted(kept)

    def changes(self) -> list[int]:
        """The steps at which the value is not the one before."""
        return [self.steps[index + 1] for index in np.flatnonzero(np.diff(self.values)).tolist()]
