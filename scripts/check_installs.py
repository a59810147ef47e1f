"""Installs the last commit as a user would, outside the checkout, and runs the main jobs there.

    python scripts/check_installs.py [3.11 3.12 3.13]

Each Python gets the wheel with the newest dependencies, and the git URL with the lowest that are stated.
Neither the home folder nor the package can be written.
It needs uv, from the `test` extra, and those Pythons.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import tomllib
import urllib.request
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
UV = [sys.executable, "-m", "uv"]


def run(*command, status=0, **options):
    done = subprocess.run([str(part) for part in command], capture_output=True, text=True, **options)
    if done.returncode != status:
        raise SystemExit(f"{command} exited with {done.returncode}:\n{done.stderr}")
    return done


def use(venv, folder):
    program = next(path for path in venv.glob("*/brainyard*") if path.is_file())
    for package in [path.parent for path in venv.glob("**/site-packages/brainyard/**/__init__.py")]:
        (package / "__pycache__").touch()  # a file in the folder's place stops root too
    nowhere = str(program / "home")  # below a file, so that not even root can write there
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    options = {"cwd": folder, "env": environment | {"HOME": nowhere, "XDG_CACHE_HOME": nowhere}}
    result = json.loads(run(program, "train", "CartPole-v1", "--json", **options).stdout)
    model = result["behaviors"]["CartPole-v1"]["best_model"]
    run(program, "train", "balance", "--workers=1", "--max-opts=2", **options)
    run(program, "train", "tic-tac-toe", "--max-opts=1", "--set=eval_interval=0", **options)
    assert "brainyard[tune]" in run(program, "tune", "balance", status=2, **options).stderr
    with subprocess.Popen([program, "serve", model, "--port=0"], stderr=subprocess.PIPE, **options) as server:
        try:
            url = re.search(r"http://\S+", server.stderr.readline().decode())[0]
            question = json.dumps({"agents": [{"observations": [[0, 0, 0.1, 1]]}]}).encode()
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            assert json.load(direct.open(url, question))["actions"][0]["discrete"] == [1]
        finally:
            server.terminate()
    return json.loads(run(program, "eval", model, "CartPole-v1", "--json", **options).stdout)["mean"]


def main(versions):
    # They are named, since uv takes the lowest version only of what it is asked for directly.
    stated = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    with tempfile.TemporaryDirectory() as scratch:
        run("git", "clone", ROOT, clone := Path(scratch, "clone"))
        run(*UV, "build", "--wheel", "--out-dir", scratch, clone)
        ways = {
            "wheel, newest": [next(Path(scratch).glob("*.whl"))],
            "git URL, lowest": [f"brainyard @ git+{clone.as_uri()}", "--resolution=lowest-direct", *stated],
        }
        for version in versions:
            for way, arguments in ways.items():
                with tempfile.TemporaryDirectory() as folder:
                    run(*UV, "venv", "--python", version, venv := Path(folder, "venv"))
                    binaries = ["--only-binary=:all:", "--no-binary=brainyard"] * ("git" in way)
                    run(*UV, "pip", "install", "--python", venv, *binaries, *arguments)
                    frozen = run(*UV, "pip", "freeze", "--python", venv).stdout
                    chosen = ", ".join(re.findall(r"^(?:jax|numpy|onnxruntime)==.*", frozen, re.MULTILINE))
                    print(f"{version}, {way} ({chosen}): CartPole scores {use(venv, folder):.0f}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or ["3.11", "3.12", "3.13"])
