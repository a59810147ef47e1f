"""File names that are safe everywhere, and writes that a crash cannot leave half done."""

import os
import re
from pathlib import Path

PARTIAL_SUFFIX = ".partial"
_UNSAFE_CHARACTERS = re.compile(r'[<>:"/\\|?*\x00-\x1f]')
_MAX_NAME_LENGTH = 100


def write_atomically(path: Path, data: bytes) -> None:
    """Readers see the old file or the whole new one, even after a power cut."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}{PARTIAL_SUFFIX}")
    try:
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def safe_name(text: str) -> str:
    """`text` as one path component that is legal on Windows, macOS and Linux."""
    return _UNSAFE_CHARACTERS.sub("_", text)[:_MAX_NAME_LENGTH].strip(". ") or "_"
