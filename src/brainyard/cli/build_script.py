"""The executable that `player --make-build` writes, which a trainer starts as it would a game's build."""

import shlex
import sys
import tempfile
from pathlib import Path

from brainyard.core.errors import InputError

_MARK = "# brainyard player\n"
_MOST_BYTES = 2**20  # of one of ours


def write_build(path: Path, arguments: list[str]) -> Path:
    """Writes one that starts the player in this folder, so that relative names in the target hold."""
    if sys.platform == "win32":
        path, content = path.with_suffix(".exe"), _launcher(arguments)
    else:
        command = shlex.join([sys.executable, "-m", "brainyard", "player", *arguments])
        content = f'#!/bin/sh\n{_MARK}cd {shlex.quote(str(Path.cwd()))} && exec {command} "$@"\n'.encode()
    if path.exists():
        with path.open("rb") as file:
            if _MARK.encode() not in file.read(_MOST_BYTES):
                raise InputError(f"{path} already exists. Choose another name for --make-build.")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    path.chmod(0o755)
    return path


def _launcher(arguments: list[str]) -> bytes:
    """An .exe as pip makes for a package's commands, since on Windows ML-Agents starts nothing else."""
    from distlib.scripts import ScriptMaker

    code = f"{_MARK}import os, sys\nos.chdir({str(Path.cwd())!a})\n"
    code += f"sys.argv[1:1] = {['player', *arguments]!a}\n"
    with tempfile.TemporaryDirectory() as folder:
        maker = ScriptMaker(None, folder)
        maker.script_template = code.replace("%", "%%") + "from %(module)s import %(func)s\n%(func)s()\n"
        return Path(maker.make("player = brainyard.cli:main")[0]).read_bytes()
