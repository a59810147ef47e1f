"""Drawing rows in proportion to their priorities (arXiv:1511.05952), many at a time."""

import numpy as np
from numpy.typing import NDArray


class SumTree:
    """A tree of sums of priorities. Node 1 is the root, and node n has the children 2n and 2n + 1."""

    def __init__(self, size: int) -> None:
        self._depth = max(1, (size - 1).bit_length())
        self._leaves = 1 << self._depth
        self._sums = np.zeros(2 * self._leaves)

    def __getitem__(self, rows: NDArray[np.integer]) -> NDArray[np.float64]:
        return self._sums[self._leaves + rows]

    def __setitem__(self, rows: NDArray[np.integer], priorities: np.ndarray | list[float]) -> None:
        nodes = self._leaves + rows
        self._sums[nodes] = priorities
        for _ in range(self._depth):
            nodes = nodes >> 1
            self._sums[nodes] = self._sums[2 * nodes] + self._sums[2 * nodes + 1]

    def draw(self, count: int, rng: np.random.Generator) -> NDArray[np.int64]:
        nodes, marks = np.ones(count, np.int64), rng.random(count) * self._sums[1]
        for _ in range(self._depth):
            left = self._sums[2 * nodes]
            goes_right = (marks >= left) & (self._sums[2 * nodes + 1] > 0)
            nodes, marks = 2 * nodes + goes_right, marks - left * goes_right
        return nodes - self._leaves
