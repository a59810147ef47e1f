"""How a finished run is shown."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from brainyard.cli.commands.report import show_report
from brainyard.cli.output import EXIT_INTERRUPTED, show
from brainyard.runs.endings import REASONS

if TYPE_CHECKING:
    from brainyard.training.results import TrainResult


def show_result(result: "TrainResult", *, as_json: bool) -> int:
    """Gives the exit status. Leaving Play mode is an ordinary way to end."""
    can_resume = result.stopped_by == "interrupt" and result.behaviors
    reason = "The player closed. Stopped" if result.env_closed else REASONS[result.stopped_by]
    saved = " and saved" if can_resume else ""
    lines = [f"{reason}{saved} after {result.steps:,} steps and {result.seconds:.1f} s."]
    for behavior in result.behaviors.values():
        lines.append(f"Best model: {behavior.best_model}")
        lines += [f"  {line}" for line in (behavior, behavior.verdict) if line]
    if result.behaviors and not result.opts:
        lines.append("The run ended before its first update, so nothing was learned.")
    lines += [f"Diagnosis: {finding.heading}." for finding in result.findings]
    if result.behaviors and (report := result.run_dir / "report.html").exists():
        lines.append(f"Report: {report}")
    if can_resume:
        lines.append("Add --resume to the same command to go on.")
    show(asdict(result), lines, as_json=as_json)
    return EXIT_INTERRUPTED if result.stopped_by == "interrupt" and not result.env_closed else 0


def show_seeds(runs: Mapping[Path, "TrainResult | None"], *, as_json: bool) -> int:
    from brainyard.diagnostics.diagnosis import diagnose
    from brainyard.runs.report.comparison import compared
    from brainyard.runs.report.html import write_report
    from brainyard.runs.stored import StoredRun

    view = compared([StoredRun(each).refresh() for each in runs], diagnose)
    results = [each for each in runs.values() if each]
    write_report(path := results[0].run_dir.parent / "report.html", view)
    lines = [f"{own.best_model}: {own}" for each in results for own in each.behaviors.values()]
    if is_interrupted := results[-1].stopped_by == "interrupt":
        lines.append("Interrupted and saved. Add --resume to the same command to go on.")
    show_report(view, path, lines, as_json=as_json, results=[asdict(each) for each in results])
    return EXIT_INTERRUPTED if is_interrupted else 0
