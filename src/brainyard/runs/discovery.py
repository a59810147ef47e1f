"""Which folders are runs."""

from contextlib import suppress
from pathlib import Path

from brainyard.runs.folder import EVENT_FILES, RunFolder

_MAX_DEPTH = 3


def find_runs(path: Path, depth: int = _MAX_DEPTH) -> list[Path]:
    """The run folders at or below `path`. Links are not followed.

    A folder with event files directly in it is one behaviour of a run. But beside a run it is another
    trainer's, and a run of its own.
    """
    below: list[Path] = []
    with suppress(OSError):
        if RunFolder(path).logs.is_dir():
            return [path]
        folders = [each for each in sorted(path.iterdir()) if each.is_dir() and not each.is_symlink()]
        below = [run for each in (folders if depth else ()) for run in find_runs(each, depth - 1)]
        if not all(run.parent == path and _is_bare(run) for run in below):
            return below
        if RunFolder(path).configuration.is_file() or event_files(path):
            return [path]
    return below


def event_files(run: Path) -> list[Path]:
    """The event files of a run's behaviours, or else those directly in its folder."""
    return [*run.glob(f"*/{EVENT_FILES}")] or [*run.glob(EVENT_FILES)]


def _is_bare(run: Path) -> bool:
    return not RunFolder(run).logs.is_dir() and any(run.glob(EVENT_FILES))
