"""`brainyard report`."""

from collections.abc import Mapping, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

from brainyard.cli.output import show
from brainyard.core.errors import InputError, did_you_mean

_MAX_RUNS = 100


def report_command(*runs: Path, output: Path | None = None, json: bool = False) -> None:
    """Write one self-contained HTML file about some runs. Seeds of one config are summed up together.

    Parameters
    ----------
    runs
        Run folders, ours or ML-Agents'; folders of them; or run ids in results/.
    output
        By default report.html: in the run's folder, or for several runs, here.
    json
        Print the result as one JSON object.
    """
    from brainyard.diagnostics.diagnosis import diagnose
    from brainyard.runs.report.comparison import compared
    from brainyard.runs.report.html import write_report
    from brainyard.runs.stored import StoredRun

    paths = _run_folders(runs)
    if output and output.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--output {output}: the name must end in .html.")
    output = output or (paths[0] if len(paths) == 1 else Path()) / "report.html"
    levels = zip(*(path.resolve().parent.parts for path in paths), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    view = compared(
        [StoredRun(path, "/".join(path.resolve().parts[shared:])).refresh() for path in paths], diagnose
    )
    write_report(output, view)
    show_report(view, output, as_json=json)


def show_report(
    view: Mapping[str, Any], path: Path, above: Sequence[str] = (), *, as_json: bool, **more: Any
) -> None:
    from brainyard.runs.findings import Finding

    findings = [{"run": run["name"], **finding} for run in view["runs"] for finding in run["findings"]]
    lines = [f"{run['name']}: {run['ending']['text']}" for run in view["runs"] if run["failure"]]
    lines += [f"{run['name']}: {Finding(**finding)}" for run in view["runs"] for finding in run["findings"]]
    seeds = [
        {"behavior": each["behavior"], "runs": each["runs"], "iqm": each["best"][0], "ci95": each["best"][1:]}
        for each in view["seeds"]
        if each["best"]
    ]
    lines += [
        f"{each['behavior']}, best models of {len(each['runs'])} seeds: interquartile mean {each['iqm']:.5g}"
        f" (95 %: {each['ci95'][0]:.5g} to {each['ci95'][1]:.5g})"
        for each in seeds
    ]
    data = {
        "report": path,
        "runs": [run["name"] for run in view["runs"]],
        "endings": {run["name"]: run["ending"] for run in view["runs"]},
        "seeds": seeds,
        "findings": findings,
    }
    show(data | more, [*above, *lines, f"Report: {path}"], as_json=as_json)


def _run_folders(given: Sequence[Path]) -> list[Path]:
    from brainyard.runs.discovery import find_runs

    if not given:
        raise InputError("Name at least one run, such as: brainyard report results/balance")
    paths: dict[Path, Path] = {}
    for each in given:
        path = each.expanduser()
        if len(path.parts) == 1 and not path.exists():
            path = "results" / path
        if not (found := find_runs(path)):
            hint = did_you_mean(each.name, (other.name for other in path.parent.glob("*/") if other != path))
            raise InputError(f"There is no run in {each}.{hint or ' Name results/<run-id>.'}")
        paths |= {run.resolve(): run for run in found}
    if len(paths) > _MAX_RUNS:
        raise InputError(f"A report holds at most {_MAX_RUNS} runs, not {len(paths)}. Name fewer.")
    return list(paths.values())
