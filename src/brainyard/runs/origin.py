"""What a run was made with: Brainyard's version, and the game's commit and source."""

import hashlib
import json
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from brainyard import __version__
from brainyard.core.errors import WRONG_SHAPE, JsonObject
from brainyard.core.system.files import is_installed, write_atomically

ORIGIN_FORMAT_VERSION = 1
GAME_SOURCE = "Game source"
_LABELS = {"brainyard_version": "Brainyard version", "game_commit": "Game commit", "game_hash": GAME_SOURCE}
_SHOWN_DIGITS = 12
_MAX_TEXT_BYTES = 2**22


def origin_of(files: Sequence[Path], *, can_repeat: bool) -> dict[str, object]:
    """That of a start with a game in these files. `can_repeat` says whether its config names the game."""
    is_own = bool(files) and not is_installed(files[0])
    return {
        "brainyard_version": __version__,
        "game_commit": _commit_at(files[0].parent) if is_own else None,
        "game_hash": source_hash(files),
        "config_repeats_it": can_repeat,
    }


def source_hash(files: Sequence[Path]) -> str | None:
    """It is the same wherever the files lie, and whichever line ends git has given them."""
    digests = []
    for path in files:
        with suppress(OSError), path.open("rb") as file:
            if path.stat().st_size <= _MAX_TEXT_BYTES:
                digests.append(hashlib.sha256(file.read().replace(b"\r\n", b"\n")).digest())
            else:
                digests.append(hashlib.file_digest(file, "sha256").digest())
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest() if digests else None


def add_start(path: Path, origin: JsonObject, *, is_resumed: bool) -> None:
    """Writes origin.json, which has an entry for each start that differs from the one before."""
    starts: list[JsonObject] = []
    with suppress(OSError, *WRONG_SHAPE):
        starts = list(json.loads(path.read_bytes())["starts"]) if is_resumed else []
    content = {
        "format_version": ORIGIN_FORMAT_VERSION,
        "starts": starts + [origin] * (starts[-1:] != [origin]),
    }
    with suppress(OSError):  # the first checkpoint reports a disk that fails
        write_atomically(path, json.dumps(content, indent=2).encode())


def origin_in_words(stored: JsonObject) -> dict[str, str]:
    """What a page shows of origin.json."""
    words = {}
    with suppress(*WRONG_SHAPE):
        for key, label in _LABELS.items():
            if values := dict.fromkeys(
                str(each[key])[:_SHOWN_DIGITS] for each in stored["starts"] if each[key]
            ):
                words[label] = ", then ".join(values)
        if not stored["starts"][-1]["config_repeats_it"]:
            words["Repeatable from its config"] = "no: it was given an object or a lambda, which has no name"
    return words


def _commit_at(folder: Path) -> str | None:
    if git := shutil.which("git"):
        with suppress(OSError, subprocess.SubprocessError):
            command = [git, "-C", str(folder), "rev-parse", "--verify", "--quiet", "HEAD"]
            done = subprocess.run(
                command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=10
            )
            return done.stdout.strip() or None
    return None
