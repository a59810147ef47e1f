"""What a running game prints."""

import re
from pathlib import Path

_SCRIPT_ERROR = re.compile(rb"^(?:USER )?SCRIPT ERROR: .*(?:\n[ \t]+.*){0,6}", re.MULTILINE)
_MOST_BYTES, _LINES_SHOWN, _WIDTH = 2**20, 12, 300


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
        lines = [line for line in self._from(self.path.stat().st_size - 2**13).splitlines() if line.strip()]
        return f"\nThe game's log ends:\n{_shown(lines[-_LINES_SHOWN:])}" if lines else ""

    def _from(self, place: int) -> bytes:
        with self.path.open("rb") as file:
            file.seek(max(0, place))
            return file.read(_MOST_BYTES)


def _shown(lines: list[bytes]) -> str:
    texts = (line.decode(errors="replace").expandtabs(4)[:_WIDTH] for line in lines)
    return "\n".join("  " + "".join(filter(str.isprintable, text)) for text in texts)
