"""Safe file names, text as people save it, and writes that a crash cannot leave half done."""

import codecs
import os
import re
import time
from contextlib import suppress
from pathlib import Path

from brainyard.core.errors import InputError, did_you_mean

PARTIAL_SUFFIX = ".partial"
_UNSAFE_CHARACTERS = re.compile(r'[<>:"/\\|?*\x00-\x1f]')
_DEVICE_NAME = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(?= *(\.|$))", re.IGNORECASE)
_MAX_NAME_LENGTH = 100
_PAUSES_FOR_READERS = (0.01, 0.05, 0.2, 0.5)


def write_atomically(path: Path, data: bytes) -> None:
    """Readers see the old file or the whole new one, even after a power cut."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}{PARTIAL_SUFFIX}")
    try:
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        _replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def _replace(new: Path, path: Path) -> None:
    """Windows refuses while another program, such as a game that is loading it, has the file open."""
    for pause in _PAUSES_FOR_READERS:
        with suppress(PermissionError):
            new.replace(path)
            return
        time.sleep(pause)
    new.replace(path)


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


def read_text(path: Path, what: str, max_bytes: int) -> str:
    data = read_bytes(path, what, max_bytes)
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return data.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data[: error.start].count(b"\n") + 1
        raise InputError(f"{path}:{line}: this is not UTF-8 text. Save the file as UTF-8.") from None


def safe_name(text: str) -> str:
    """`text` as one path component that is legal on Windows, macOS and Linux."""
    name = _UNSAFE_CHARACTERS.sub("_", text)[:_MAX_NAME_LENGTH].strip(". ") or "_"
    return safe_name(f"_{name}") if _DEVICE_NAME.match(name) else name
