"""How finished runs are shown."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING

from brainyard.cli.output import EXIT_INTERRUPTED, show
from brainyard.runs.endings import REASONS

if TYPE_CHECKING:
    from brainyard.training.results import TrainResult


def show_result(result: "TrainResult", *, as_json: bool) -> int:
    """Shows one run, and gives the exit status. Leaving Play mode is an ordinary way to end."""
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
    """Shows several seeds' runs and their report, and gives the exit status."""
    results = [each for each in runs.values() if each]
    lines = [f"{own.best_model}: {own}" for each in results for own in each.behaviors.values()]
    if is_interrupted := results[-1].stopped_by == "interrupt":
        lines.append("Interrupted and saved. Add --resume to the same command to go on.")
    data, summary = report_on([*runs], results[0].run_dir.parent / "report.html")
    show({**data, "results": [*map(asdict, results)]}, lines + summary, as_json=as_json)
    return EXIT_INTERRUPTED if is_interrupted else 0


def report_on(paths: Sequence[Path], output: Path) -> tuple[dict[str, object], list[str]]:
    """Writes the report on some run folders, and gives what to `show` of it."""
    from brainyard.diagnostics.diagnosis import diagnose
    from brainyard.runs.findings import Finding
    from brainyard.runs.report.comparison import compared
    from brainyard.runs.report.html import write_report
    from brainyard.runs.stored import StoredRun

    # Each is named by its path from the folder that holds them all.
    levels = zip(*(path.resolve().parent.parts for path in paths), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    stored = [StoredRun(path, "/".join(path.resolve().parts[shared:])).refresh() for path in paths]
    write_report(output, view := compared(stored, diagnose))
    runs, seeds = view["runs"], []
    lines = [f"{run['name']}: {run['ending']['text']}" for run in runs if run["failure"] and run["ending"]]
    lines += [f"{run['name']}: {Finding(**finding)}" for run in runs for finding in run["findings"]]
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
        "runs": [run["name"] for run in runs],
        "endings": {run["name"]: run["ending"] for run in runs},
        "seeds": seeds,
        "findings": [{"run": run["name"], **finding} for run in runs for finding in run["findings"]],
    }
    return data, [*lines, f"Report: {output}"]
