"""The compilers and engines that run exported brains. Each is installed, once, if the system has none.

python tests/support/tools/toolchains.py     installs them all
"""

import os
import shlex
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

INSTALL_SECONDS = 900


class MissingToolchainError(Exception):
    pass


def run(*command, with_errors=False, **options):
    """What a command prints. If it fails, so does the test."""
    words = list(map(str, command))
    done = subprocess.run(words, capture_output=True, encoding="utf-8", timeout=INSTALL_SECONDS, **options)
    assert not done.returncode, f"{shlex.join(words)} failed:\n{done.stdout[-3000:]}{done.stderr[-3000:]}"
    return done.stdout + done.stderr * with_errors


def installed(name, install):
    """A folder in the user's cache, which `install` fills the first time."""
    folder = user_cache_path("brainyard", ensure_exists=True) / name
    with FileLock(f"{folder}.lock", timeout=INSTALL_SECONDS):
        if not (folder / "ready").exists():
            shutil.rmtree(folder, ignore_errors=True)
            install(folder)
            (folder / "ready").touch()
    return folder


def _from_conda(name, *packages):
    if not shutil.which("micromamba"):
        raise MissingToolchainError(f"{name} is not on the PATH, nor is micromamba, which would install it")
    return installed(
        name, lambda at: run("micromamba", "create", "-qy", "-p", at, "-c", "conda-forge", *packages)
    )


def _through_wine(name, *command):
    from linux_programs import stand_in

    return stand_in(Path(tempfile.mkdtemp(), name), *command)


@cache
def node():
    return shutil.which("node") or _from_conda("node", "nodejs") / "bin/node"


@cache
def gcc(name="gcc"):
    if mingw := os.environ.get("LINUX_MINGW"):
        return _through_wine("compiler", mingw + name, "-static")
    if found := shutil.which(name):
        return found
    return _from_conda("gcc", "gcc", "gxx") / "bin" / name


@cache
def dotnet():
    """The folder of a .NET SDK."""
    if (found := shutil.which("dotnet")) and (folder := Path(found).resolve().parent).joinpath(
        "sdk"
    ).is_dir():
        return folder
    return _from_conda("dotnet", "dotnet-sdk=8") / "lib/dotnet"


@cache
def godot():
    """Godot 4. Debian has it only in sid, so that is unpacked with its own libraries into a folder."""
    if linux := os.environ.get("LINUX_GODOT"):
        return _through_wine("godot", linux)
    for found in filter(None, map(shutil.which, ("godot", "godot4"))):
        if run(found, "--headless", "--version").startswith("4."):
            return Path(found)
    if not shutil.which("apt-get"):
        raise MissingToolchainError("Godot 4 is not on the PATH, nor is apt-get, which would fetch it")
    return installed("godot", _unpack_godot) / "godot"


def _unpack_godot(folder):
    for name in ("lists/partial", "cache/archives/partial", "parts", "root"):
        (folder / name).mkdir(parents=True)
    (folder / "status").touch()
    keys = next(Path("/usr/share/keyrings").glob("debian-archive-keyring.*"), None)
    if keys is None:
        raise MissingToolchainError("Godot 4 is not on the PATH, and fetching it needs Debian's keyring")
    places = {"State::lists": "lists", "State::status": "status", "Cache": "cache"}
    apt = ["apt-get", "-qq", *(f"-oDir::{key}={folder / name}" for key, name in places.items())]
    # The system's own mirror, whichever that is.
    mirror = run(*apt, "indextargets", "--no-release-info", "--format", "$(REPO_URI)").split()
    mirror = next((each for each in mirror if each.rstrip("/").endswith("/debian")), None)
    if mirror is None:
        raise MissingToolchainError("Godot 4 is not on the PATH, and apt knows no Debian mirror")
    (folder / "sid.list").write_text(f"deb [signed-by={keys}] {mirror} sid main\n")
    apt += [f"-oDir::Etc::sourcelist={folder / 'sid.list'}", f"-oDir::Etc::sourceparts={folder / 'parts'}"]
    run(*apt, "update")
    run(
        *apt, "install", "-y", "--download-only", "--no-install-recommends", "godot", "godot-template-release"
    )
    for package in (folder / "cache/archives").glob("*.deb"):
        run("dpkg-deb", "-x", package, folder / "root")
        package.unlink()
    libraries = next((folder / "root/usr/lib").glob("*-linux-gnu"))
    loader, paths = (
        next(libraries.glob("ld-linux*")),
        os.pathsep.join(map(str, [libraries, libraries / "pulseaudio"])),
    )
    command = shlex.join(map(str, [loader, "--library-path", paths, folder / "root/usr/bin/godot"]))
    (folder / "godot").write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    (folder / "godot").chmod(0o755)


if __name__ == "__main__":
    for toolchain in (node, gcc, dotnet, godot):
        print(toolchain())
