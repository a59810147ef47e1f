"""How the named parts of a reward share the return, over a run."""

import numpy as np
from numpy.typing import NDArray

from brainyard.core.statistics import REWARD_PART
from brainyard.runs.history.series import Series
from brainyard.runs.records import STATISTIC

PART = STATISTIC + REWARD_PART
_POINTS = 200


def reward_shares(series: Series) -> tuple[list[int], dict[str, NDArray[np.float64]]]:
    """Steps, and there each part's share of all that is paid or charged. A penalty's is below 0."""
    parts = {key.removeprefix(PART): x for key, x in series.curves.items() if key.startswith(PART) and x}
    parts = {name: curve for name, curve in parts.items() if any(curve.values)}
    if not parts:
        return [], {}
    steps = np.unique(np.concatenate([np.array(curve.steps) for curve in parts.values()]))
    starts = np.unique(np.linspace(0, len(steps), _POINTS, endpoint=False).astype(int))
    values = np.array([np.interp(steps, curve.steps, curve.values, left=0) for curve in parts.values()])
    sums = np.add.reduceat(values, starts, axis=1)
    shares = sums / np.maximum(np.abs(sums).sum(axis=0), 1e-12)
    return steps[np.append(starts[1:], len(steps)) - 1].tolist(), dict(zip(parts, shares, strict=True))
