"""Several runs side by side. Seeds of one config are summed up by their interquartile mean."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TypedDict

import numpy as np
from numpy.typing import NDArray

from brainyard.core.scores import t_quantile
from brainyard.runs.findings import Finding
from brainyard.runs.history.series import BEST, EVALUATION, Series
from brainyard.runs.origin import GAME_SOURCE
from brainyard.runs.report.views import details_of
from brainyard.runs.stored import StoredRun

_CURVE_POINTS = 100
_SEED_KEYS = ("seed", "env_settings.seed")
# Keys in which repeats of one experiment differ.
_INCIDENTAL = (*_SEED_KEYS, "env_settings.base_port", "checkpoint_settings.")


class SeedSummary(TypedDict):
    """One behaviour over several seeds. `best` is the mean, low and high; a curve has steps before those."""

    behavior: str
    runs: list[str]
    best: list[float] | None
    curves: dict[str, list[list[float]]]


class Comparison(TypedDict):
    runs: list[dict[str, object]]
    differences: list[str]  # the config keys in which they differ
    unlike: list[str]  # the parts of their origins that differ
    seeds: list[SeedSummary]


def interquartile_mean(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """The mean over the last axis, without the lowest and the highest quarter, rounded down."""
    cut = values.shape[-1] // 4
    return np.asarray(np.sort(values)[..., cut : values.shape[-1] - cut].mean(axis=-1))


def with_interval(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """The interquartile mean, and the ends of Tukey and McLaughlin's 95 % interval for it.

    A bootstrap's would be far too narrow for the few seeds that people run.
    """
    count, ordered = values.shape[-1], np.sort(values)
    cut = count // 4
    kept, winsorised = count - 2 * cut, ordered.clip(ordered[..., cut, None], ordered[..., -1 - cut, None])
    error = np.sqrt(count * winsorised.var(axis=-1) / (kept * (kept - 1)))
    mean, margin = interquartile_mean(values), t_quantile(kept - 1) * error
    return np.array([mean, mean - margin, mean + margin])


def compared(runs: Mapping[StoredRun, Sequence[Finding]], *, is_served: bool = False) -> Comparison:
    """All that a page shows of these runs, each of which comes with its diagnosis.

    A page that `is_served` asks for episodes later, and a file must hold them.
    """
    configs = [run.settings() for run in runs]
    keys = dict.fromkeys(key for config in configs for key in config)
    origins = [run.origin() for run in runs]
    labels = dict.fromkeys(label for origin in origins for label in origin)
    groups: dict[tuple[object, str], dict[object, StoredRun]] = defaultdict(dict)
    for run, config in zip(runs, configs, strict=True):
        shared = frozenset(item for item in config.items() if not item[0].startswith(_INCIDENTAL))
        for behavior in run.behaviors if shared else ():
            # A repeat of a seed adds no evidence.
            groups[(shared, run.origin().get(GAME_SOURCE)), behavior].setdefault(
                _seed_of(config) or run.path, run
            )
    return {
        "runs": [
            details_of(run, findings, run.evaluations(with_details=not is_served) if len(runs) == 1 else ())
            for run, findings in runs.items()
        ],
        "unlike": [x for x in labels if len({origin[x] for origin in origins if x in origin}) > 1],
        "differences": [key for key in keys if len({config.get(key) for config in configs}) > 1],
        "seeds": [
            _over_seeds(behavior, [*own.values()]) for (_, behavior), own in groups.items() if len(own) > 1
        ],
    }


def _seed_of(config: Mapping[str, str]) -> str | None:
    """The run's seed, if it is known: ML-Agents stores -1 for one that it drew itself."""
    return next((config[key] for key in _SEED_KEYS if config.get(key, "-1") != "-1"), None)


def _over_seeds(behavior: str, runs: Sequence[StoredRun]) -> SeedSummary:
    series = [run.behaviors[behavior] for run in runs]
    best = [each.last(BEST) if each.best_key == series[0].best_key else None for each in series]
    return {
        "behavior": behavior,
        "runs": [run.name for run in runs],
        "best": None if None in best else with_interval(np.array(best, np.float64)).tolist(),
        "curves": {key: band for key in ("elo", "mean_reward", EVALUATION) if (band := _band(series, key))},
    }


def _band(series: Sequence[Series], key: str) -> list[list[float]] | None:
    """Steps, mean, low and high, over the steps that every seed reached."""
    if not all(each.curves.get(key) for each in series):
        return None
    curves = [(each.curves[key].steps, each.curves[key].values) for each in series]
    first, last = max(steps[0] for steps, _ in curves), min(steps[-1] for steps, _ in curves)
    if first >= last:
        return None
    grid = np.linspace(first, last, _CURVE_POINTS)
    values = np.column_stack([np.interp(grid, *curve) for curve in curves])
    return [grid.tolist(), *with_interval(values).tolist()]
