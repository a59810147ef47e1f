"""Finding a game's build, running it, and deciding whether it may be restarted."""

import logging
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from brainyard.core.errors import InputError, did_you_mean
from brainyard.core.system.log import log

_SUFFIXES = {"win32": (".exe", ".cmd"), "darwin": (".app",)}.get(sys.platform, (".x86_64", ".x86"))
_ALL_SUFFIXES = (".exe", ".app", ".x86_64", ".x86")


def find_build(path: str | os.PathLike[str]) -> list[str]:
    """The command that starts a build, named with or without its extension, or by its folder."""
    given = Path(path).expanduser().absolute()
    if given.suffix.lower() == ".py" and given.is_file():
        return [sys.executable, str(given)]
    stem = given.with_suffix("") if given.suffix.lower() in _ALL_SUFFIXES else given
    candidates = [Path(f"{stem}{suffix}") for suffix in _SUFFIXES] + [given]
    candidates += sorted(each for suffix in _SUFFIXES for each in given.glob(f"*{suffix}"))
    for candidate in candidates:
        for file in sorted(candidate.glob("Contents/MacOS/*")) or [candidate]:
            if file.is_file() and not file.name.startswith("UnityCrashHandler"):
                if not os.access(file, os.X_OK):
                    raise InputError(f"{file} is not executable. Run chmod +x on it.")
                return [str(file)]
    hint = did_you_mean(given.name, (each.name for each in given.parent.glob("*")))
    raise InputError(f"There is no build at {path}.{hint or ' Name its executable.'}")


class BuildProcess:
    """A running build. It is started by `supervisor.py`, so that it cannot outlive this process."""

    def __init__(self, command: Sequence[str]) -> None:
        is_debugging = log.isEnabledFor(logging.DEBUG)
        self._supervisor = subprocess.Popen(
            [sys.executable, "-I", "-S", str(Path(__file__).with_name("supervisor.py")), *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=None if is_debugging else subprocess.DEVNULL,
            # Ctrl-C is for the trainer, which saves before it closes its builds.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )

    @property
    def has_ended(self) -> bool:
        return self._supervisor.poll() is not None

    def stop(self, patience: float = 0.0) -> str:
        """Kills it, if it does not end by itself in `patience` seconds. Says how it ended."""
        with suppress(subprocess.TimeoutExpired):
            self._supervisor.wait(max(patience, 0.0))
        return self._supervisor.communicate()[0].decode(errors="backslashreplace").strip() or "was killed"


@dataclass
class RestartLimits:
    """At most `lifetime` restarts, and `burst` of them in any `period` seconds. -1 is no limit."""

    lifetime: int
    burst: int
    period: float
    _times: list[float] = field(default_factory=list, init=False)

    def refusal(self) -> str | None:
        """Why there may be no further restart. If there may, it is counted."""
        now = time.monotonic()
        if 0 <= self.lifetime <= len(self._times):
            return f"--max-lifetime-restarts allows {self.lifetime}"
        if 0 <= self.burst <= sum(now - each < self.period for each in self._times):
            return f"--restarts-rate-limit-n allows {self.burst} in {self.period:g} s"
        self._times.append(now)
        return None
