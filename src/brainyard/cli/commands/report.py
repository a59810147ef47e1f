"""`brainyard report`."""

from collections.abc import Sequence
from pathlib import Path

from brainyard.cli.flags import check_page_name
from brainyard.cli.output import Output
from brainyard.cli.results import report_on
from brainyard.core.errors import InputError

_MAX_RUNS = 100


def report_command(*runs: Path, output: Path | None = None) -> Output:
    """Write one self-contained HTML file about some runs. Seeds of one config are summed up together.

    Args:
        runs: Run folders, ours or ML-Agents'; folders of them; or run ids in results/.
        output: By default report.html: in the run's folder, or for several runs, here.
    """
    paths = _run_folders(runs)
    check_page_name(output)
    output = output or (paths[0] if len(paths) == 1 else Path()) / "report.html"
    return Output(*report_on(paths, output))


def _run_folders(given: Sequence[Path]) -> list[Path]:
    from brainyard.runs.discovery import find_runs
    from brainyard.runs.folder import similar_folder

    if not given:
        raise InputError("Name at least one run, such as: brainyard report results/balance")
    paths: dict[Path, Path] = {}
    for each in given:
        path = each.expanduser()
        if len(path.parts) == 1 and not path.exists():
            path = "results" / path
        if not (found := find_runs(path)):
            hint = similar_folder(path)
            raise InputError(f"There is no run in {each}.{hint or ' Name results/<run-id>.'}")
        paths |= {run.resolve(): run for run in found}
    if len(paths) > _MAX_RUNS:
        raise InputError(f"A report holds at most {_MAX_RUNS} runs, not {len(paths)}. Name fewer.")
    return list(paths.values())
