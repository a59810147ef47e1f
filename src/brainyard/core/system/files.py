"""Safe file names, reads with a limit, and writes that a crash cannot leave half done."""

import os
import re
import sys
import time
import zlib
from collections.abc import Iterable
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

from brainyard.core.errors import InputError, did_you_mean

PARTIAL_SUFFIX = ".partial"
_UNSAFE_CHARACTERS = re.compile(r'[<>:"/\\|?*\x00-\x1f]')
_DEVICE_NAME = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(?= *(\.|$))", re.IGNORECASE)
_MAX_NAME_LENGTH = 100
# Windows and macOS allow 255 characters in a file's name. Others allow 255 bytes, of which a checkpoint
# needs 25 for its step and suffix.
_MAX_NAME_BYTES = 4 * _MAX_NAME_LENGTH if sys.platform in ("win32", "darwin") else 230
_PAUSES_FOR_READERS = (0.01, 0.05, 0.2, 0.5)


class FileInUseError(PermissionError):
    """Windows does not let a file be replaced or deleted while a program, such as a game, has it open."""

    def __str__(self) -> str:
        return f"{self.args[0]} is open in another program, or is read-only. Close it there, and try again."


def write_atomically(path: Path, data: bytes, *, is_patient: bool = True) -> None:
    """Writes a file so that readers see the old file or the whole new one, even after a power cut.

    `is_patient` waits most of a second for a program that is only reading the old one.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{_digest(path.name)}.{os.getpid()}{PARTIAL_SUFFIX}")
    try:
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        _replace(partial, path, _PAUSES_FOR_READERS if is_patient else ())
    finally:
        partial.unlink(missing_ok=True)


def _replace(new: Path, path: Path, pauses: tuple[float, ...]) -> None:
    for pause in pauses:
        with suppress(PermissionError):
            new.replace(path)
            return
        time.sleep(pause)
    try:
        new.replace(path)
    except PermissionError as error:
        if not path.is_file():
            raise
        raise FileInUseError(path) from error


def move_or_copy(path: Path, new: Path) -> None:
    """Moves a file that is about to be written anew. One that another program has open is copied."""
    try:
        path.replace(new)
    except PermissionError:
        write_atomically(new, path.read_bytes())


def require_closed(paths: Iterable[Path]) -> None:
    """Refuses files that could not be deleted now, so that none goes unless all can."""
    for path in filter(Path.is_file, paths):
        _replace(path, path, _PAUSES_FOR_READERS)


def read_bytes(path: Path, what: str, max_bytes: int) -> bytes:
    try:
        with path.open("rb") as file:
            is_too_large = (size := os.fstat(file.fileno()).st_size) > max_bytes
            # A read reserves all that it asks for. Only a pipe has no size to go by.
            data = b"" if is_too_large else file.read(size or max_bytes + 1)
    except FileNotFoundError:
        hint = did_you_mean(path.name, (each.name for each in path.parent.glob("*.*")))
        raise InputError(f"There is no {what} {path}.{hint}") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    if is_too_large or len(data) > max_bytes:
        units = {"GiB": max_bytes >> 30, "MiB": max_bytes >> 20, "KiB": max_bytes >> 10}
        limit = next(f"{count} {unit}" for unit, count in units.items() if count)
        raise InputError(f"{path} is larger than the {limit} limit for a {what}.")
    return data


def is_installed(file: Path) -> bool:
    """Whether a source file is a library's, such as Brainyard itself."""
    is_ours = file.is_relative_to(Path(__file__).resolve().parents[2])
    return is_ours or bool({"site-packages", "dist-packages"}.intersection(file.parts))


def plain_name(text: str) -> str:
    """`text` as one path component, of only what Windows, macOS and Linux all allow."""
    name = _UNSAFE_CHARACTERS.sub("_", text)[:_MAX_NAME_LENGTH].strip(". ") or "_"
    return plain_name(f"_{name}") if _DEVICE_NAME.match(name) else name


def safe_name(text: str) -> str:
    """A plain name that leaves room for a suffix."""
    if len(os.fsencode(name := plain_name(text))) <= _MAX_NAME_BYTES:
        return name
    ending = f"~{_digest(name)}"  # keeps apart names that start alike
    return shortened(name[: _MAX_NAME_LENGTH - len(ending)], _MAX_NAME_BYTES - len(ending)) + ending


def shortened(text: str, max_bytes: int) -> str:
    """As many whole characters as fit."""
    ends = accumulate(len(os.fsencode(character)) for character in text)
    return text[: sum(end <= max_bytes for end in ends)]


def _digest(name: str) -> str:
    return f"{zlib.crc32(os.fsencode(name)):08x}"
