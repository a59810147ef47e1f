"""What a running game prints."""

import os
import re
from contextlib import suppress
from pathlib import Path

_SCRIPT_ERROR = re.compile(rb"^(?:USER )?SCRIPT ERROR: .*(?:\n[ \t]+.*){0,6}", re.MULTILINE)
_MOST_BYTES, _ENDING_BYTES, _LINES_SHOWN, _WIDTH = 2**20, 2**13, 12, 300


class GameLog:
    def __init__(self, path: Path) -> None:
        self.path, self._read = path, 0

    def new_script_error(self) -> str | None:
        """The first that has come since the last call, with where it happened."""
        text = self._from(self._read)
        self._read += text.rfind(b"\n") + 1
        found = _SCRIPT_ERROR.search(text)
        return _shown(found[0].splitlines()) if found else None

    def ending(self) -> str:
        """A paragraph with its last lines, for an error."""
        lines = [line for line in self._from(-_ENDING_BYTES).splitlines() if line.strip()]
        return f"\nThe game's log ends:\n{_shown(lines[-_LINES_SHOWN:])}" if lines else ""

    def _from(self, place: int) -> bytes:
        """A negative place counts from the end. A log that was deleted counts as empty."""
        with suppress(OSError), self.path.open("rb") as file:
            file.seek(place if place >= 0 else max(0, file.seek(0, os.SEEK_END) + place))
            return file.read(_MOST_BYTES)
        return b""


def _shown(lines: list[bytes]) -> str:
    texts = (line.decode(errors="replace").expandtabs(4)[:_WIDTH] for line in lines)
    return "\n".join("  " + "".join(filter(str.isprintable, text)) for text in texts)
