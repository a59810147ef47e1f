"""Installs ML-Agents 1.1.0 into a Python 3.10 environment of its own, once, in the user's cache.

    python tests/support/unity/mlagents_peer.py [--trainer]     prints that environment's Python

Without the trainer it has `mlagents_envs` and the trainer's source, but no PyTorch. If such a Python
exists already, MLAGENTS_PYTHON may name it.
"""

import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

MLAGENTS = ["mlagents==1.1.0", "mlagents-envs==1.1.0"]
# What the wire protocol and the config parser import, within ML-Agents' own pins.
LIGHT = ["grpcio==1.48.2", "protobuf==3.20.3", "numpy==1.23.5", "pillow", "pyyaml", "attrs", "cattrs<1.7"]
INSTALL_SECONDS = 1200


def peer_python(*, trainer=False):
    if not trainer and (given := os.environ.get("MLAGENTS_PYTHON")):
        return Path(given)
    folder = user_cache_path("brainyard") / ("mlagents-trainer" if trainer else "mlagents-envs")
    python = folder / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock", timeout=INSTALL_SECONDS):
        if not (folder / "ready").exists():
            shutil.rmtree(folder, ignore_errors=True)
            pip = [python, "-m", "pip", "install", "--quiet"]
            if trainer:  # conda-forge has PyTorch built for the CPU alone
                _micromamba(folder, "pytorch=2.1.2=cpu*", "numpy=1.23.5")
                _run(*pip, *MLAGENTS, "setuptools<80")
            else:
                _plain_environment(folder)
                _run(*pip, *LIGHT)
                _run(*pip, "--no-deps", "--ignore-requires-python", *MLAGENTS)
            (folder / "ready").touch()
    return python


def _plain_environment(folder):
    pyenv = Path(os.environ.get("PYENV_ROOT", "~/.pyenv")).expanduser()
    for python in filter(None, [*pyenv.glob("versions/3.10.*/bin/python"), shutil.which("python3.10")]):
        with suppress(RuntimeError):  # a shim, or a Python without venv
            _run(python, "-m", "venv", folder)
            return
    shutil.rmtree(folder, ignore_errors=True)
    if shutil.which("micromamba"):
        _micromamba(folder)
    else:  # uv downloads a Python
        _run(sys.executable, "-m", "uv", "venv", "--seed", "--python=3.10", folder)


def _micromamba(folder, *packages):
    if not shutil.which("micromamba"):
        raise SystemExit("ML-Agents' trainer is installed with micromamba. Put that on the PATH.")
    _run("micromamba", "create", "-qy", "-p", folder, "-c", "conda-forge", "python=3.10.12", "pip", *packages)


def _run(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=INSTALL_SECONDS)
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stdout}{done.stderr}")


if __name__ == "__main__":
    print(peer_python(trainer="--trainer" in sys.argv))
