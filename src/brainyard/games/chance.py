"""What may happen at a chance node."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import accumulate
from numbers import Integral
from typing import NamedTuple, TypeAlias

import numpy as np

CHANCE = -1  # in place of the player to move
MAX_OUTCOME = 10**9 - 1  # so that a positions file can hold it
MAX_BRANCHES = 64  # of one chance node in a search
# The multiples of this number, less their whole part, cover 0 to 1 evenly and never fall into a period.
GOLDEN = (5**0.5 - 1) / 2
# As a game gives them: a probability for each number, in a list or by number, or a count of equal ones.
GivenChances: TypeAlias = Sequence[float] | np.ndarray | Mapping[int, float] | int


class Chances(NamedTuple):
    """The outcomes that are possible. Without `probabilities`, all are equally likely."""

    numbers: Sequence[int]
    probabilities: Sequence[float] | None = None

    @classmethod
    def of(cls, given: GivenChances) -> "Chances":
        if isinstance(given, int | Integral):
            return cls(range(given))
        pairs = given.items() if isinstance(given, Mapping) else enumerate(np.asarray(given).tolist())
        possible = {number: chance for number, chance in pairs if chance}
        return cls([*possible], [*possible.values()])

    def pick(self, uniform: float) -> int:
        """The outcome for a random number from 0 to 1."""
        if self.probabilities is None:
            return self.numbers[int(uniform * len(self.numbers))]
        sums = [*accumulate(self.probabilities)]
        return self.numbers[bisect_right(sums, uniform * sums[-1])]

    def listed(self) -> tuple[Sequence[int], Sequence[float]]:
        return self.numbers, self.probabilities or [1 / len(self.numbers)] * len(self.numbers)

    def branches(self) -> tuple[Sequence[int], Sequence[float]]:
        """Every outcome with its probability or, of more than a search follows, an even sample."""
        if len(self.numbers) <= MAX_BRANCHES:
            return self.listed()
        sample = [self.pick((index + 1) * GOLDEN % 1) for index in range(MAX_BRANCHES)]
        return Chances(sample).listed()
