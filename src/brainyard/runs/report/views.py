"""A run as the page gets it."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import TypedDict

from brainyard.runs.findings import Finding
from brainyard.runs.history.series import EVALUATION, Series
from brainyard.runs.stored import MODELS, StoredRun

_INTERVAL = ("eval_ci95_low", "eval_ci95_high")


class RunSummary(TypedDict):
    """A run in the board's list."""

    name: str
    trainer: str
    is_live: bool
    written: float  # when this changes, the page tries a failed move again
    failure: str | None
    behaviors: dict[str, dict[str, object]]


class RunDetails(RunSummary):
    """A run that is being looked at. Its behaviours also have their curves and models."""

    birth: str
    ending: dict[str, str] | None
    config: dict[str, str]
    seconds: dict[str, float]
    findings: list[dict[str, str]]


def summary_of(run: StoredRun) -> RunSummary:
    return RunSummary(
        name=run.name,
        trainer=run.trainer,
        is_live=run.is_live,
        written=run.written,
        failure=failure.reason if (failure := run.failure()) else None,
        behaviors={
            name: {"steps": series.steps, "best": series.best, "best_key": series.best_key}
            for name, series in run.behaviors.items()
        },
    )


def details_of(run: StoredRun, findings: Sequence[Finding] = ()) -> RunDetails:
    summary, ending = summary_of(run), run.ending()
    for name, series in run.behaviors.items():
        summary["behaviors"][name] |= {
            "curves": _thinned(series),
            "against": series.against,
            "lessons": series.lesson_changes(),
            "models": [which for which in MODELS if run.model(name, which)],
        }
    return RunDetails(
        **summary,
        birth=run.birth,
        ending={"reason": ending.reason, "text": str(ending)} if ending else None,
        config=run.settings(),
        seconds=run.seconds(),
        findings=[*map(asdict, findings)],
    )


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
