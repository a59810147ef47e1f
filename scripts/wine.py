"""Runs the tests on Linux with Windows' own Python and wheels, under Wine.

    python scripts/wine.py                      the quick tests
    python scripts/wine.py -m long tests/runs   any arguments of pytest
    python scripts/wine.py --tools -m ""        every test, with Windows' Node.js, .NET and ML-Agents,
                                                and with Linux' Godot and MinGW
    python scripts/wine.py --python -m brainyard train balance

The first run installs Python, the newest dependencies and a Wine prefix into the user's cache. Delete the
folder `wine` there to get newer ones. It needs micromamba, and uv from the `test` extra. Wine itself is
installed with apt-get if there is none, which takes root.
"""

import hashlib
import os
import runpy
import select
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

ROOT = Path(__file__).resolve().parents[1]
PYTHON_VERSION = "3.14"  # the newest for which every dependency has a wheel
HOME = user_cache_path("brainyard") / "wine"
PYTHON, PREFIX = HOME / f"python-{PYTHON_VERSION}", HOME / "prefix"
TOOLS = HOME / "tools"
PACKAGES = PYTHON / "Lib/site-packages"
SUPPORT = ROOT / "tests/support"
MINGW = "x86_64-w64-mingw32-"
MICROSOFTS_RUNTIME = "ucrtbase,vcruntime140,vcruntime140_1,msvcp140,msvcp140_1,msvcp140_2"


def run(*command, **options):
    words = list(map(str, command))
    # A file and not a pipe, which Wine's background programs would hold open.
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        if subprocess.run(words, stdout=output, stderr=output, **options).returncode:
            output.seek(0)
            raise SystemExit(f"{' '.join(words)} failed:\n{output.read()[-3000:]}")


def require(program, *packages):
    """Installs the Debian packages that have a program, if it is missing."""
    if shutil.which(program):
        return
    if not shutil.which("apt-get") or os.geteuid():
        raise SystemExit(
            f"{program} is not on the PATH. Install it: sudo apt-get install {' '.join(packages)}"
        )
    for words in (["update"], ["install", "-y", "--no-install-recommends", *packages]):
        run("apt-get", "-qq", *words, env=os.environ | {"DEBIAN_FRONTEND": "noninteractive"})


def windows_path(path):
    return "Z:" + str(path).replace("/", "\\")


def environment():
    foreign = ("PYTHONPATH", "PYTHONHOME", "PYTHONDONTWRITEBYTECODE", "VIRTUAL_ENV", "DISPLAY")
    kept = {key: value for key, value in os.environ.items() if key not in foreign}
    kept |= {key: windows_path(kept[key]) for key in ("PIP_CERT", "SSL_CERT_FILE") if key in kept}
    return kept | {
        "WINEPREFIX": str(PREFIX),
        "WINEDEBUG": "-all",
        "WINEPATH": ";".join(map(windows_path, (PYTHON, PYTHON / "Library/bin", TOOLS, TOOLS / "dotnet"))),
        "MLAGENTS_PYTHON": windows_path(TOOLS / "python.exe"),
        "WINEDLLOVERRIDES": f"mshtml,winedbg.exe,winemenubuilder.exe=;{MICROSOFTS_RUNTIME}=n,b",
        # Wine spells file names in this encoding. Windows' code page stays the Western one, as most users'.
        "LC_ALL": "C.UTF-8",
    }


def from_conda(folder, *packages):
    if not shutil.which("micromamba"):
        raise SystemExit("micromamba is not on the PATH. Install it: it fetches Python for Windows.")
    shutil.rmtree(folder, ignore_errors=True)
    place = ["--prefix", folder, "--platform", "win-64", "--channel", "conda-forge"]
    variables = os.environ | {"CONDA_OVERRIDE_WIN": "10"}
    run("micromamba", "create", "-qy", *place, *packages, env=variables)


def from_pypi(folder, version, *wanted):
    place = ["--target", folder / "Lib/site-packages", "--python-platform", "x86_64-pc-windows-msvc"]
    place += ["--python", sys.executable, "--python-version", version]
    run(sys.executable, "-m", "uv", "pip", "install", "--upgrade", "--only-binary", ":all:", *place, *wanted)


def install_python():
    from_conda(PYTHON, f"python={PYTHON_VERSION}")
    # It calls a function that Wine 8 lacks. Python's `platform` module does without it.
    (PYTHON / "DLLs/_wmi.pyd").unlink()


def install_packages():
    from_pypi(PYTHON, PYTHON_VERSION, "--requirements", ROOT / "pyproject.toml", "--extra", "test")


def install_tools():
    peer = runpy.run_path(str(SUPPORT / "unity/mlagents_peer.py"))
    from_conda(TOOLS, "nodejs", "dotnet-sdk=8", "python=3.10.12")
    shutil.rmtree(TOOLS / "lib")  # it holds only pip, and Python would take it for `Lib`
    from_pypi(TOOLS, "3.10.12", *peer["LIGHT"])
    from_pypi(TOOLS, "3.10.12", "--no-deps", *peer["MLAGENTS"])


def make_prefix():
    shutil.rmtree(PREFIX, ignore_errors=True)
    # Wine would offer to download its own .NET.
    run(
        "wine",
        "wineboot",
        "--init",
        env=environment() | {"WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe="},
    )
    run("wine", "winecfg", "-v", "win10", env=environment())
    # Wheels written in Rust take their random numbers from this library, which came with Wine 9.
    if not (library := PREFIX / "drive_c/windows/system32/bcryptprimitives.dll").exists():
        require("x86_64-w64-mingw32-ld", "binutils-mingw-w64-x86-64")
        with tempfile.TemporaryDirectory() as folder:
            exports = f"LIBRARY {library.name}\nEXPORTS\nProcessPrng = advapi32.SystemFunction036\n"
            Path(folder, "random.def").write_text(exports)
            run("x86_64-w64-mingw32-as", "-o", "empty.o", os.devnull, cwd=folder)
            run(
                "x86_64-w64-mingw32-ld", "--shared", "-e0", "-o", library, "empty.o", "random.def", cwd=folder
            )


def once(step, mark):
    if not mark.exists():
        print(f"Wine: {step.__name__.replace('_', ' ')}", file=sys.stderr)
        step()
        mark.touch()


def set_up(with_tools):
    require("wine", "wine", "wine64")
    HOME.mkdir(parents=True, exist_ok=True)
    project = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()[:16]
    with FileLock(HOME / "lock"):
        once(install_python, PYTHON / "ready")
        once(install_packages, PYTHON / f"ready-{project}")
        once(make_prefix, PREFIX / "ready")
        if with_tools:
            once(install_tools, TOOLS / "ready")
        # Wine 8 lacks CopyFile2 too. Without it, shutil copies by reading and writing.
        # The library itself is changed, since pip builds in a Python that runs no start-up file of ours.
        for file in (PYTHON / "Lib/shutil.py", PYTHON / "Lib/pathlib/_os.py"):
            if b'"CopyFile2"' in (code := file.read_bytes().replace(b"'CopyFile2'", b'"CopyFile2"')):
                file.write_bytes(code.replace(b'"CopyFile2"', b'"NotInWine"'))
        # A frozen game expects Microsoft's C runtime in the system, and Wine's own lacks complex numbers.
        system = PREFIX / "drive_c/windows/system32"
        Path(shutil.copy(PYTHON / "ucrtbase.dll", system / "ucrtbase.new")).replace(system / "ucrtbase.dll")
        (PACKAGES / "brainyard.pth").write_text(windows_path(ROOT / "src"), encoding="utf-8")


def linux_tools():
    """The variables that name Linux' own Godot and its compiler for Windows."""
    require(f"{MINGW}g++", "g++-mingw-w64-x86-64-win32")
    godot = runpy.run_path(str(SUPPORT / "tools/toolchains.py"))["godot"]()
    return {"LINUX_GODOT": windows_path(godot), "LINUX_MINGW": MINGW}


def python(arguments, variables):
    """Runs Windows' Python, and gives its exit status."""
    # Under Wine it cannot start with a file as its output, so all goes through a pipe.
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(["wine", PYTHON / "python.exe", *arguments], env=variables, **pipes) as process:
        # A process that a failed test leaves behind holds the pipe open, so its end is not waited for.
        while (is_ready := select.select([process.stdout], [], [], 1)[0]) or process.poll() is None:
            if is_ready:
                if not (data := os.read(process.stdout.fileno(), 2**16)):
                    break
                sys.stdout.buffer.write(data)
                sys.stdout.buffer.flush()
    return process.returncode


if __name__ == "__main__":
    set_up(with_tools="--tools" in sys.argv)
    words = [word for word in sys.argv[1:] if word != "--tools"]
    words = words[1:] if words[:1] == ["--python"] else ["-m", "pytest", *words]
    with runpy.run_path(str(SUPPORT / "tools/linux_programs.py"))["serving"](PREFIX / "drive_c") as address:
        sys.exit(python(words, environment() | address | (linux_tools() if "--tools" in sys.argv else {})))
