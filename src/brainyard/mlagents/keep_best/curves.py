"""The scalars in one behaviour's event files, read a little at a time."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from brainyard.runs.events import read_events
from brainyard.runs.folder import EVENT_FILES, start_time


@dataclass
class EventFile:
    started: float
    last_written: float
    offset: int = 0


@dataclass
class Curves:
    """`points` is by tag, then by step. After a resume a step can come twice, and the later one counts."""

    files: dict[str, EventFile] = field(default_factory=dict)
    points: dict[str, dict[int, float]] = field(default_factory=dict)

    @property
    def started(self) -> float:
        return min((file.started for file in self.files.values()), default=math.inf)

    @property
    def last_written(self) -> float:
        return max((file.last_written for file in self.files.values()), default=-math.inf)

    @property
    def writers(self) -> set[str]:
        """The host and process of each file, from its name."""
        return {name.split(".", 4)[-1].rpartition(".")[0] for name in self.files}

    def is_replaced(self, folder: Path) -> bool:
        """Whether the files that were read are gone, and others have taken their place."""
        present = {path.name for path in folder.glob(EVENT_FILES)}
        return bool(self.files and present) and not present & self.files.keys()

    def read(self, folder: Path, is_wanted: Callable[[str], bool]) -> None:
        for path in sorted(folder.glob(EVENT_FILES), key=lambda path: (start_time(path), path.name)):
            file = self.files.setdefault(path.name, EventFile(start_time(path), start_time(path)))
            with suppress(FileNotFoundError):
                for event, offset in read_events(path, file.offset):
                    if not file.offset:
                        file.started = event.wall_time
                    file.offset, file.last_written = offset, event.wall_time
                    for value in event.summary.values:
                        if value.HasField("scalar"):
                            points = self.points.setdefault(value.tag, {})
                            if is_wanted(value.tag):
                                points[event.step] = value.scalar
