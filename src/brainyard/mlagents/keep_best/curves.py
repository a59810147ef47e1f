"""The scalars in one behaviour's event files, read a little at a time."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from brainyard.runs.folder import EVENT_FILES, start_time
from brainyard.runs.history.events import read_events
from brainyard.runs.history.lineage import EventFiles


@dataclass
class Curves(EventFiles):
    """One behaviour's `points`, by tag and then by step. Of a step that a resume repeats, the last holds."""

    points: dict[str, dict[int, float]] = field(default_factory=dict)

    def is_replaced(self, folder: Path) -> bool:
        """Whether the files that were read are gone, and others have taken their place."""
        present = {path.name for path in folder.glob(EVENT_FILES)}
        return bool(self.files and present) and not present & self.files.keys()

    def read(self, folder: Path, is_wanted: Callable[[str], bool]) -> None:
        for path in sorted(folder.glob(EVENT_FILES), key=lambda path: (start_time(path), path.name)):
            file = self.of(path)
            with suppress(FileNotFoundError):
                for event, offset in read_events(path, file.offset):
                    file.move_past(event, offset)
                    for value in event.summary.values:
                        if value.HasField("scalar"):
                            points = self.points.setdefault(value.tag, {})
                            if is_wanted(value.tag):
                                points[event.step] = value.scalar
