"""How finished runs are shown."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING

from brainyard.cli.output import EXIT_INTERRUPTED, Output
from brainyard.runs.endings import REASONS

if TYPE_CHECKING:
    from brainyard.training.results import TrainResult


def run_output(result: "TrainResult") -> Output:
    """What is said of one run. Leaving Play mode is an ordinary way to end."""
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
    is_interrupted = result.stopped_by == "interrupt" and not result.env_closed
    return Output(asdict(result), lines, EXIT_INTERRUPTED if is_interrupted else 0)


def seeds_output(runs: Mapping[Path, "TrainResult | None"]) -> Output:
    """What is said of several seeds' runs, and of their report."""
    results = [each for each in runs.values() if each]
    lines = [f"{own.best_model}: {own}" for each in results for own in each.behaviors.values()]
    if is_interrupted := results[-1].stopped_by == "interrupt":
        lines.append("Interrupted and saved. Add --resume to the same command to go on.")
    data, summary = report_on([*runs], results[0].run_dir.parent / "report.html")
    data["results"] = [*map(asdict, results)]
    return Output(data, lines + summary, EXIT_INTERRUPTED if is_interrupted else 0)


def report_on(paths: Sequence[Path], output: Path) -> tuple[dict[str, object], list[str]]:
    """Writes the report on some run folders, and gives the data and the lines of its `Output`."""
    from brainyard.diagnostics.diagnosis import diagnose
    from brainyard.runs.report.comparison import compared
    from brainyard.runs.report.html import write_report
    from brainyard.runs.stored import StoredRun

    # Each is named by its path from the folder that holds them all.
    levels = zip(*(path.resolve().parent.parts for path in paths), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    runs = [StoredRun(path, "/".join(path.resolve().parts[shared:])).refresh() for path in paths]
    findings = {run: diagnose(run) for run in runs}
    write_report(output, view := compared(findings))
    lines = [f"{run.name}: {failure}" for run in runs if (failure := run.failure())]
    lines += [f"{run.name}: {finding}" for run in runs for finding in findings[run]]
    for label in view["unlike"]:
        each_one = ", ".join(f"{run.name} has {run.origin().get(label, 'none')}" for run in runs)
        lines.append(f"{label} differs: {each_one}.")
    seeds = []
    for each in view["seeds"]:
        if each["best"]:
            (mean, low, high), behavior = each["best"], each["behavior"]
            seeds.append({"behavior": behavior, "runs": each["runs"], "iqm": mean, "ci95": [low, high]})
            lines.append(
                f"{behavior}, best models of {len(each['runs'])} seeds: interquartile mean {mean:.5g}"
                f" (95 %: {low:.5g} to {high:.5g})"
            )
    data: dict[str, object] = {
        "report": output,
        "runs": [run.name for run in runs],
        "endings": {each["name"]: each["ending"] for each in view["runs"]},
        "seeds": seeds,
        "unlike": view["unlike"],
        "findings": [{"run": run.name, **asdict(finding)} for run in runs for finding in findings[run]],
    }
    return data, [*lines, f"Report: {output}"]
