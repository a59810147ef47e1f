"""A run as the page gets it."""

from collections.abc import Sequence
from dataclasses import asdict

from brainyard.runs.findings import Finding
from brainyard.runs.history.reward_parts import reward_shares
from brainyard.runs.history.series import EVALUATION, Series
from brainyard.runs.stored import MODELS, StoredRun

_INTERVAL = ("eval_ci95_low", "eval_ci95_high")


def summary_of(run: StoredRun) -> dict[str, object]:
    """A run in the board's list."""
    return {
        "name": run.name,
        "trainer": run.trainer,
        "is_live": run.is_live,
        "written": run.written,  # when this changes, the page tries a failed move again
        "failure": failure.reason if (failure := run.failure()) else None,
        "behaviors": {name: _progress(series) for name, series in run.behaviors.items()},
    }


def details_of(
    run: StoredRun, findings: Sequence[Finding] = (), evaluations: Sequence[object] = ()
) -> dict[str, object]:
    """A run that is being looked at. Its behaviours also have their curves and models."""
    behaviors = {
        name: {
            **_progress(series),
            "curves": _thinned(series),
            "reward_shares": _shares(series),
            "against": series.against,
            "lessons": series.lesson_changes(),
            "models": [which for which in MODELS if run.model(name, which)],
        }
        for name, series in run.behaviors.items()
    }
    return summary_of(run) | {
        "behaviors": behaviors,
        "birth": run.birth,
        "ending": {"reason": ending.reason, "text": str(ending)} if (ending := run.ending()) else None,
        "config": run.settings(),
        "origin": run.origin(),
        "evaluations": evaluations,
        "seconds": run.seconds(),
        "findings": [*map(asdict, findings)],
    }


def _progress(series: Series) -> dict[str, object]:
    return {"steps": series.steps, "best": series.best, "best_key": series.best_key}


def _shares(series: Series) -> tuple[list[int], list[tuple[str, list[float]]]]:
    steps, shares = reward_shares(series)
    return steps, [(name, (100 * each).round(2).tolist()) for name, each in shares.items()]


def _thinned(series: Series) -> dict[str, tuple[list[int], list[float]]]:
    """The steps and values to draw of each curve. The evaluation's interval has the steps of its mean."""
    curves = {key: curve for key, curve in series.curves.items() if curve}
    kept = {key: curve.outline() for key, curve in curves.items()}
    for key in _INTERVAL:
        if key in curves and len(curves[key]) == len(curves.get(EVALUATION, ())):
            kept[key] = kept[EVALUATION]
    return {
        key: ([curve.steps[at] for at in kept[key]], [float(f"{curve.values[at]:.7g}") for at in kept[key]])
        for key, curve in curves.items()
    }
