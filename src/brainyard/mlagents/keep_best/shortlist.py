"""One behaviour of an `mlagents-learn` run: its curves, copies of its checkpoints, and the best of them."""

import shutil
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from brainyard.core.system.files import require_closed, write_atomically
from brainyard.core.system.log import log
from brainyard.evaluation.from_summaries import Ranking, Rule
from brainyard.runs.folder import EVENT_FILES, RunFolder, oldest_first
from brainyard.runs.history.events import events_in
from brainyard.runs.history.lineage import EventFiles, Lineage
from brainyard.runs.previous import free_previous_name

# A resume can rewrite events, and another rule can be asked for, so the runners-up stay too.
_RUNNERS_UP = 2


@dataclass
class Curves(EventFiles):
    """One behaviour's `points`, by tag and then by step. Of a step that a resume repeats, the last holds."""

    points: dict[str, dict[int, float]] = field(default_factory=dict)

    def is_replaced(self, folder: Path) -> bool:
        """Whether the files that were read are gone, and others have taken their place."""
        present = {path.name for path in folder.glob(EVENT_FILES)}
        return bool(self.files and present) and not present & self.files.keys()

    def read(self, folder: Path, is_wanted: Callable[[str], bool]) -> None:
        for path in oldest_first(folder.glob(EVENT_FILES)):
            place = self.of(path)
            with suppress(FileNotFoundError), path.open("rb") as file:
                for event, offset in events_in(file, place.offset):
                    place.move_past(event, offset)
                    for value in event.summary.values:
                        if value.HasField("scalar"):
                            points = self.points.setdefault(value.tag, {})
                            if is_wanted(value.tag):
                                points[event.step] = value.scalar


@dataclass
class Shortlist:
    """One behaviour's candidates for best model. `best` is the step of the one on disk."""

    curves: Curves = field(default_factory=Curves)
    seen: dict[int, tuple[int, int]] = field(default_factory=dict)  # each copied checkpoint's time and size
    best: int | None = None
    score: float | None = None
    checksum: int | None = None  # of the best model as last written, to tell it from a user's file

    def take_copies(self, folder: RunFolder, behavior: str, lineage: Lineage) -> None:
        for step in folder.model_steps(behavior):
            model = folder.checkpoint(behavior, step, ".onnx")
            with suppress(FileNotFoundError):  # keep_checkpoints was quicker
                stat = model.stat()
                is_new = self.seen.get(step) != (stat.st_mtime_ns, stat.st_size)
                if is_new and lineage.owns(behavior, step, model) and _is_whole(data := model.read_bytes()):
                    write_atomically(_copy_of(folder, behavior, step), data)
                    self.seen[step] = stat.st_mtime_ns, stat.st_size

    def choose(self, folder: RunFolder, behavior: str, rule: Rule) -> None:
        """Picks the best of all the copies anew, since a new summary may have changed their scores."""
        ranking = Ranking(self.curves.points, rule)
        copies = {step: path for step in self.seen if (path := _copy_of(folder, behavior, step)).is_file()}
        if ranked := ranking.best_first(copies):
            self._write_best(folder, behavior, ranked[0], ranking.score(ranked[0]), rule)
        elif self.best is not None:  # its score is now a NaN
            _set_aside(folder, behavior)
            self.best = self.score = None
        last = max(ranking.curve.steps, default=0) + rule.is_plain  # a checkpoint from here on may yet move
        settled = [step for step in copies if step < last and step != max(copies)]
        for step in set(settled) - set([step for step in ranked if step in settled][: 1 + _RUNNERS_UP]):
            with suppress(PermissionError):  # on Windows, while it is read; the next choice tries again
                copies[step].unlink()

    def measure(self, rule: Rule) -> str:
        return " + ".join(tag.rpartition("/")[2] for tag in rule.tags_in(self.curves.points))

    def _write_best(self, folder: RunFolder, behavior: str, step: int, score: float, rule: Rule) -> None:
        path, data = folder.best_model(behavior), _copy_of(folder, behavior, step).read_bytes()
        if (present := path.read_bytes() if path.is_file() else None) != data:
            if present is None or zlib.crc32(present) != self.checksum:  # not one that we wrote
                _set_aside(folder, behavior)
            write_atomically(path, data)
        if (self.best, self.score) != (step, score):
            log.info("%s: best model at step %d, %s %.6g", behavior, step, self.measure(rule), score)
        self.best, self.score, self.checksum = step, score, zlib.crc32(data)


def start_anew(folder: RunFolder, behavior: str) -> None:
    _set_aside(folder, behavior)
    shutil.rmtree(_copy_of(folder, behavior, 0).parent, ignore_errors=True)


def _copy_of(folder: RunFolder, behavior: str, step: int) -> Path:
    return RunFolder(folder.logs / "keep_best", verbatim=True).checkpoint(behavior, step, ".onnx")


def _set_aside(folder: RunFolder, behavior: str) -> None:
    if (path := folder.best_model(behavior)).exists():
        require_closed([path])
        aside = path.replace(free_previous_name(folder.logs / path.name))
        log.warning("The earlier %s is now %s.", path.name, aside)


def _is_whole(data: bytes) -> bool:
    """Whether a model is written to its end. The operator set comes after the graph."""
    try:
        model = onnx.load_model_from_string(data)
    except DecodeError:
        return False
    return bool(model.graph.output and model.opset_import)
