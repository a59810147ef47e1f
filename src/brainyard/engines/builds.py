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
from typing import IO, Annotated

from pydantic import BeforeValidator, Field

from brainyard.core.errors import InputError, did_you_mean
from brainyard.core.settings import Settings
from brainyard.core.system.log import log

_SUFFIXES = {"win32": (".exe", ".cmd"), "darwin": (".app",)}.get(sys.platform, (".x86_64", ".x86"))
_ALL_SUFFIXES = (".exe", ".app", ".x86_64", ".x86")
_CONTENT = (
    "*.pck",
    "GameAssembly.*",
    "*_Data/level*",
    "*_Data/Managed/Assembly-CSharp*.dll",
    "Resources/*.pck",
    "Resources/Data/level*",
    "Resources/Data/Managed/Assembly-CSharp*.dll",
)


def _as_text(value: object) -> object:
    return str(value) if isinstance(value, int | float) else value


Argument = Annotated[str, BeforeValidator(_as_text)]


class RestartSettings(Settings):
    """How long a build may be silent, and how often it is restarted. The names are `mlagents-learn`'s."""

    timeout_wait: int = Field(default=60, ge=1)
    max_lifetime_restarts: int = Field(default=10, ge=-1)
    restarts_rate_limit_n: int = Field(default=1, ge=-1)
    restarts_rate_limit_period_s: int = Field(default=60, ge=0)

    def restart_limits(self) -> "RestartLimits":
        return RestartLimits(
            self.max_lifetime_restarts, self.restarts_rate_limit_n, self.restarts_rate_limit_period_s
        )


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
    hint = did_you_mean(given.name, (each.name for each in given.parent.glob("*") if each != given))
    raise InputError(f"There is no build at {path}.{hint or ' Name its executable.'}")


def files_of_build(path: str | os.PathLike[str]) -> list[Path]:
    """A build's program, and the files beside it in which Unity and Godot keep scripts and scenes."""
    program = Path(find_build(path)[-1])
    folder = program.parents[1] if program.parent.name == "MacOS" else program.parent
    return [program, *(file for pattern in _CONTENT for file in folder.glob(pattern) if file.is_file())]


class BuildProcess:
    """A running build. It is started by `supervisor.py`, so that it cannot outlive this process.

    What it prints goes to `log_file`.
    """

    def __init__(self, command: Sequence[str], log_file: Path | None = None) -> None:
        if log_file:
            log_file.parent.mkdir(parents=True, exist_ok=True)
            with log_file.open("wb") as output:
                self._start(command, output)
        else:
            self._start(command, None if log.isEnabledFor(logging.DEBUG) else subprocess.DEVNULL)

    def _start(self, command: Sequence[str], output: IO[bytes] | int | None) -> None:
        self._supervisor = subprocess.Popen(
            [sys.executable, "-I", "-S", "-Xutf8", str(Path(__file__).with_name("supervisor.py")), *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=output,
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
