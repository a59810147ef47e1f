"""Taking a run folder to train in, and clearing it for --force."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from brainyard.brains.onnx_brain import load
from brainyard.core.errors import InputError
from brainyard.core.system.files import PARTIAL_SUFFIX, move_or_copy, require_closed
from brainyard.core.system.log import log
from brainyard.runs.folder import EVENT_FILES, RunFolder, locked
from brainyard.runs.previous import PreviousModels


@contextmanager
def claimed(run: RunFolder, *, resume: bool, force: bool, is_own_source: bool = False) -> Iterator[None]:
    """Holds the folder for one trainer. `is_own_source`: the run starts from the models that it replaces."""
    run.check(resume=resume, force=force)
    with locked(run.path, "training"):
        run.check(resume=resume, force=force)
        if force:
            # ML-Agents' own --force deletes no models, so its users expect to find them.
            _clear(run, keeps_models=is_own_source or not run.stored_behaviors())
        for pattern in (f".*{PARTIAL_SUFFIX}", f"*/.*{PARTIAL_SUFFIX}"):
            for leftover in run.path.glob(pattern):
                with suppress(PermissionError):  # on Windows, while a virus scanner reads it
                    leftover.unlink()
        yield


def _clear(run: RunFolder, *, keeps_models: bool) -> None:
    """Removes what a run wrote, and nothing that its user put beside it."""
    written_in = {folder: _written_in(folder) for folder in run.path.glob("*/")}
    records = (
        run.report,
        run.metrics,
        run.status,
        run.timers,
        run.diagnosis,
        run.ending,
        run.kept,
        run.origin,
    )
    replays = [run.replay(folder.name) for folder in written_in]
    require_closed([*records, *replays, *(path for paths in written_in.values() for path in paths)])
    previous = PreviousModels(run)
    aside = previous.path
    for name in () if keeps_models else run.stored_behaviors():
        _keep_best(run, name, previous)
    for folder, written in written_in.items():
        name = folder.name
        models = (run.best_model(name), run.latest_model(name))
        # The best model goes first, so that a crash here never leaves it without its checkpoint.
        for path in (*models, *written):
            if keeps_models and path.exists() and not path.match(EVENT_FILES):
                moved = aside / path.relative_to(run.path)
                moved.parent.mkdir(parents=True, exist_ok=True)
                move_or_copy(path, moved)
            # A game may have one of these two open. The new run replaces it once that is closed.
            with suppress(PermissionError) if path in models else nullcontext():
                path.unlink(missing_ok=True)
        if written:
            run.replay(name).unlink(missing_ok=True)
            shutil.rmtree(run.opponents(name), ignore_errors=True)
            if not any(folder.iterdir()):
                folder.rmdir()
    if keeps_models and aside.exists():
        log.warning("The models of the run that is replaced are now in %s.", aside)
    for name in ("first", "keep_best", run.evaluations.name):
        shutil.rmtree(run.logs / name, ignore_errors=True)
    for path in records:
        path.unlink(missing_ok=True)


def _written_in(folder: Path) -> list[Path]:
    """A behaviour's checkpoints, models and event files."""
    saved = rf"{re.escape(folder.name)}-(best\.onnx|\d+\.(onnx|safetensors))(\.damaged)?"
    own = re.compile(rf"{saved}|events\.out\.tfevents\..*")
    return [path for path in folder.iterdir() if own.fullmatch(path.name)]


def _keep_best(run: RunFolder, behavior: str, previous: PreviousModels) -> None:
    path, step = run.newest_best_model(behavior), run.best_step(behavior)
    with suppress(InputError):
        step = load(path).info.step
    if step != 0:  # an untrained model must not push out a trained one
        previous.keep(behavior, path.read_bytes() if path.is_file() else None, step)
