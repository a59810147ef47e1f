"""Environment parameters that take a new value each time they are drawn."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

SamplerKind = Literal["uniform", "gaussian", "multirangeuniform"]


@dataclass(frozen=True)
class Sampler:
    """A parameter's distribution. `values` are a Gaussian's mean and deviation, or each interval's ends."""

    kind: SamplerKind
    values: tuple[float, ...]
    seed: int = 0

    def draw(self, rng: np.random.Generator, count: int) -> NDArray[np.float64]:
        if self.kind == "gaussian":
            return rng.normal(self.values[0], self.values[1], count)
        low, high = np.reshape(self.values, (-1, 2)).T
        widths = high - low
        chosen = rng.choice(len(low), count, p=widths / widths.sum() if widths.any() else None)
        return np.asarray(rng.uniform(low[chosen], high[chosen]))


Parameter = float | Sampler
