"""Several runs side by side. Seeds of one config are summed up by their interquartile mean."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from brainyard.core.scores import t_quantile
from brainyard.runs.findings import Finding
from brainyard.runs.history.series import BEST, EVALUATION, Series
from brainyard.runs.report.views import details_of
from brainyard.runs.stored import StoredRun

_CURVE_POINTS = 100
_SEED_KEYS = ("seed", "env_settings.seed")
# Keys in which repeats of one experiment differ.
_INCIDENTAL = (*_SEED_KEYS, "env_settings.base_port", "checkpoint_settings.")


def interquartile_mean(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Over the last axis: the mean without the lowest and the highest quarter, rounded down."""
    cut = values.shape[-1] // 4
    return np.asarray(np.sort(values)[..., cut : values.shape[-1] - cut].mean(axis=-1))


def with_interval(values: NDArray[np.float64]) -> list[Any]:
    """The interquartile mean, and the ends of Tukey and McLaughlin's 95 % interval for it.

    A bootstrap's would be far too narrow for the few seeds that people run.
    """
    count, ordered = values.shape[-1], np.sort(values)
    cut = count // 4
    kept, winsorised = count - 2 * cut, ordered.clip(ordered[..., cut, None], ordered[..., -1 - cut, None])
    error = np.sqrt(count * winsorised.var(axis=-1) / (kept * (kept - 1)))
    mean, margin = interquartile_mean(values), t_quantile(kept - 1) * error
    return [each.tolist() for each in (mean, mean - margin, mean + margin)]


def compared(runs: Sequence[StoredRun], diagnose: Callable[[StoredRun], Sequence[Finding]]) -> dict[str, Any]:
    """All that a page shows of these runs."""
    details = [details_of(run, diagnose(run)) for run in runs]
    configs = [each["config"] for each in details]
    keys = dict.fromkeys(key for config in configs for key in config)
    groups: dict[Any, dict[object, StoredRun]] = defaultdict(dict)
    for run, config in zip(runs, configs, strict=True):
        shared = frozenset(item for item in config.items() if not item[0].startswith(_INCIDENTAL))
        for behavior in run.behaviors if shared else ():
            groups[shared, behavior].setdefault(
                _seed_of(config) or run.path, run
            )  # a repeat adds no evidence
    return {
        "runs": details,
        "differences": [key for key in keys if len({config.get(key) for config in configs}) > 1],
        "seeds": [
            _over_seeds(behavior, [*own.values()]) for (_, behavior), own in groups.items() if len(own) > 1
        ],
    }


def _seed_of(config: Mapping[str, str]) -> str | None:
    """ML-Agents stores -1 for a seed that it drew itself."""
    return next((config[key] for key in _SEED_KEYS if config.get(key, "-1") != "-1"), None)


def _over_seeds(behavior: str, runs: Sequence[StoredRun]) -> dict[str, Any]:
    series = [run.behaviors[behavior] for run in runs]
    best = [each.last(BEST) if each.best_key == series[0].best_key else None for each in series]
    return {
        "behavior": behavior,
        "runs": [run.name for run in runs],
        "best": None if None in best else with_interval(np.array(best, np.float64)),
        "curves": {key: band for key in ("elo", "mean_reward", EVALUATION) if (band := _band(series, key))},
    }


def _band(series: Sequence[Series], key: str) -> list[Any] | None:
    """Steps, mean, low and high, over the steps that every seed reached."""
    if not all(each.curves.get(key) for each in series):
        return None
    curves = [(each.curves[key].steps, each.curves[key].values) for each in series]
    first, last = max(steps[0] for steps, _ in curves), min(steps[-1] for steps, _ in curves)
    if first >= last:
        return None
    grid = np.linspace(first, last, _CURVE_POINTS)
    values = np.column_stack([np.interp(grid, *curve) for curve in curves])
    return [grid.tolist(), *with_interval(values)]
