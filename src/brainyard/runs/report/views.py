"""A run as the page gets it."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from brainyard.runs.findings import Finding
from brainyard.runs.history.series import BEST, EVALUATION, Series
from brainyard.runs.stored import MODELS, StoredRun

_INTERVAL = ("eval_ci95_low", "eval_ci95_high")


def summary_of(run: StoredRun) -> dict[str, Any]:
    """For the list."""
    behaviors = {
        name: {
            "steps": series.steps,
            "best": best[-1] if (best := series.curves.get(BEST)) else None,
            "best_key": series.best_key,
        }
        for name, series in run.behaviors.items()
    }
    return {
        "name": run.name,
        "trainer": run.trainer,
        "is_live": run.is_live,
        "failure": failure.reason if (failure := run.failure()) else None,
        "behaviors": behaviors,
    }


def details_of(run: StoredRun, findings: Sequence[Finding] = ()) -> dict[str, Any]:
    details, ending = summary_of(run), run.ending()
    for name, series in run.behaviors.items():
        details["behaviors"][name] |= {
            "curves": _thinned(series),
            "against": series.against,
            "lessons": series.lesson_changes(),
            "models": [which for which in MODELS if run.model(name, which)],
        }
    return details | {
        "birth": run.birth,
        "ending": ending and {"reason": ending.reason, "text": str(ending)},
        "config": run.settings(),
        "seconds": run.seconds(),
        "findings": [*map(asdict, findings)],
    }


def _thinned(series: Series) -> dict[str, tuple[list[int], list[float]]]:
    """Steps and values. The evaluation's interval keeps the same steps as its mean."""
    curves = {key: curve for key, curve in series.curves.items() if curve}
    kept = {key: curve.outline() for key, curve in curves.items()}
    for key in _INTERVAL:
        if key in curves and len(curves[key]) == len(curves.get(EVALUATION, ())):
            kept[key] = kept[EVALUATION]
    return {
        key: ([curve.steps[at] for at in kept[key]], [float(f"{curve.values[at]:.7g}") for at in kept[key]])
        for key, curve in curves.items()
    }
