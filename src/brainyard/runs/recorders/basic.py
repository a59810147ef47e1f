"""What a recorder is, and the two simplest ones."""

import json
import math
import os
from pathlib import Path
from typing import BinaryIO, Protocol

from brainyard.runs.records import Record

RECORD_FORMAT_VERSION = 1


class Recorder(Protocol):
    """Takes a run's records."""

    def write(self, record: Record) -> None:
        """Called after each optimisation step and each evaluation, once per behaviour."""


class MemoryRecorder:
    """Keeps every record in `records`."""

    def __init__(self) -> None:
        self.records: list[Record] = []

    def write(self, record: Record) -> None:
        self.records.append(dict(record))


class JsonLinesRecorder:
    """Appends one JSON object per record."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = Path(path)

    def write(self, record: Record) -> None:
        plain = {key: None if _is_nan_or_infinite(value) else value for key, value in record.items()}
        line = json.dumps({"format_version": RECORD_FORMAT_VERSION, **plain}) + "\n"
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._path.open("a+b") as file:
            _drop_torn_line(file)
            file.write(line.encode())


def _is_nan_or_infinite(value: object) -> bool:
    return isinstance(value, float) and not math.isfinite(value)


def _drop_torn_line(file: BinaryIO) -> None:
    """Removes the half line that a crash or a full disk can leave, which would spoil the next one too."""
    if end := file.seek(0, os.SEEK_END):
        file.seek(end - 1)
        if file.read(1) != b"\n":
            file.seek(0)
            file.truncate(file.read().rfind(b"\n") + 1)
