"""The script that `player --make-build` writes, which a trainer starts as it would a game's build."""

import ctypes
import re
import shlex
import sys
from pathlib import Path

from brainyard.core.errors import InputError


def write_build(path: Path, arguments: list[str]) -> Path:
    """Writes a script that starts the player in this folder, so that relative names in the target hold."""
    if sys.platform == "win32":
        path, script = path.with_suffix(".cmd"), _batch_file(arguments)
    else:
        command = shlex.join([sys.executable, "-m", "brainyard", "player", *arguments])
        script = f'#!/bin/sh\n# brainyard player\ncd {shlex.quote(str(Path.cwd()))} && exec {command} "$@"\n'
    if path.exists():
        with path.open("rb") as file:
            if b"brainyard player\n" not in file.read(40).replace(b"\r", b""):
                raise InputError(f"{path} already exists. Choose another name for --make-build.")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(script, encoding="utf-8")
    path.chmod(0o755)
    return path


def _batch_file(arguments: list[str]) -> str:
    """cmd reads a script in the console's code page. So the names are escaped, and Python reads them."""
    words = ", ".join(map(_literal, ["player", *arguments]))
    code = f"import os, sys; os.chdir({_literal(str(Path.cwd()))}); sys.argv[1:1] = [{words}]; "
    code += "from brainyard.cli import main; main()"
    python = sys.executable if sys.executable.isascii() else _short_name(sys.executable)
    code_page = "" if python.isascii() else "@chcp 65001 >nul\n"
    return f'@rem brainyard player\n{code_page}@"{python.replace("%", "%%")}" -c "{code}" %*\n'


def _literal(text: str) -> str:
    """`text` as Python source, in characters that mean nothing to cmd."""
    doubled = text.replace("\\", "\\\\")
    escaped = re.sub(r"[^A-Za-z0-9 .:=/_\\-]", lambda match: f"\\U{ord(match[0]):08x}", doubled)
    return f"'{escaped}'"


def _short_name(path: str) -> str:
    """The path in DOS names, which are ASCII, if its drive keeps those."""
    buffer = ctypes.create_unicode_buffer(2**15)
    if sys.platform == "win32":
        ctypes.windll.kernel32.GetShortPathNameW(path, buffer, len(buffer))
    return str(buffer.value) or path
