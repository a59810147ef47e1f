"""Godot projects on disk: finding the engine, importing, starting, and adding our addon."""

import os
import re
import shutil
import socket
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack
from importlib import resources
from pathlib import Path

from filelock import FileLock

from brainyard.core.errors import EnvError, InputError
from brainyard.core.system.files import write_atomically
from brainyard.core.system.log import notify
from brainyard.engines.builds import BuildProcess, find_build
from brainyard.engines.godot.settings import GodotSettings

PROJECT_FILE = "project.godot"
ADDON = Path("addons", "brainyard")
_NAMES = ("godot", "godot4", "godot-mono", "Godot")
_SECONDS_TO_IMPORT = 1800


def project_at(path: str | os.PathLike[str]) -> Path | None:
    """The project's folder, if that or its project.godot is named."""
    given = Path(path).expanduser().absolute()
    folder = given.parent if given.name.lower() == PROJECT_FILE else given
    return folder if (folder / PROJECT_FILE).is_file() else None


def command_for(path: str | os.PathLike[str], settings: GodotSettings) -> list[str]:
    """The command that starts a project folder or an exported game, as fast as it can run."""
    if project := project_at(path):
        engine = find_engine(settings.godot)
        _import_assets(engine, project)
        command = [*engine, "--path", str(project), *([settings.scene] if settings.scene else [])]
    elif settings.godot or settings.scene:
        raise InputError(
            f"env_args.godot and scene are for a project folder, and {path} has no {PROJECT_FILE}."
        )
    elif Path(path).is_dir() and (below := sorted(Path(path).glob(f"*/{PROJECT_FILE}"))):
        raise InputError(f"{path} has no {PROJECT_FILE}. Did you mean godot:{below[0].parent}?")
    else:
        command = find_build(path)
    # As two arguments, --fixed-fps unties the game from the clock.
    command += ["--fixed-fps", "60", *(["--disable-vsync"] if settings.show else ["--headless"])]
    return command + ([f"--action_repeat={settings.action_repeat}"] if settings.action_repeat else [])


def find_engine(given: str | None) -> list[str]:
    named = given or os.environ.get("GODOT")
    if not (found := next(filter(None, map(shutil.which, [named] if named else _NAMES)), named)):
        raise InputError(
            "Starting a project needs Godot 4. Set the environment variable GODOT to its executable, or put "
            "it on the PATH as godot. Or name an exported game, or train with `godot` and press Play."
        )
    command = find_build(found)
    version = subprocess.run([*command, "--headless", "--version"], capture_output=True, timeout=60).stdout
    if not re.search(rb"^4\.\d", version, re.MULTILINE):
        raise InputError(f"{found} is not Godot 4. Set the environment variable GODOT to one that is.")
    return command


def install_addon(path: Path) -> list[Path]:
    """Copies the addon into a project. A file that differs is first kept beside it, as NAME.previous."""
    if not (project := project_at(path)):
        raise InputError(f"{path} has no {PROJECT_FILE}. Create the project in Godot, and name its folder.")
    written = []
    for source in sorted((resources.files(__package__) / "addon").iterdir(), key=str):
        target, data = project / ADDON / source.name, source.read_bytes()
        if target.exists() and (before := target.read_bytes()).replace(b"\r\n", b"\n") != data:
            write_atomically(kept := target.with_name(f"{target.name}.previous"), before)
            notify("%s was changed, or is older. It is now %s.", target, kept.name)
        write_atomically(target, data)
        written.append(target)
    return written


def _import_assets(engine: list[str], project: Path) -> None:
    """Godot knows a project's classes and assets only once its editor has seen them."""
    (project / ".godot").mkdir(exist_ok=True)
    stamp = project / ".godot" / "brainyard_imported"
    with FileLock(stamp.with_suffix(".lock")), ExitStack() as ports:
        if stamp.exists() and stamp.stat().st_mtime >= _newest_change(project):
            return
        notify("Godot is importing %s.", project)
        # An editor that is open has the usual ports.
        free = [
            ports.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(2)
        ]
        ports.close()
        flags = ["--headless", "--import", "--lsp-port", str(free[0]), "--dap-port", str(free[1])]
        log_file = stamp.with_suffix(".log")
        ending = BuildProcess([*engine, "--path", str(project), *flags], log_file).stop(_SECONDS_TO_IMPORT)
        if not (project / ".godot" / "global_script_class_cache.cfg").exists():
            raise EnvError(f"Godot could not import {project}: it {ending}. Its log is {log_file}.")
        stamp.touch()


def _newest_change(project: Path) -> float:
    return max(each.lstat().st_mtime for each in files_in(project))


def files_in(project: Path) -> Iterator[Path]:
    for folder, subfolders, files in os.walk(project):
        subfolders[:] = [name for name in subfolders if name[0] != "." and name != "results"]
        yield from (Path(folder, name) for name in files)
