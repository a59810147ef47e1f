"""What the benchmark scripts share: whole-process timing, and a description of the machine."""

import json
import os
import platform
import re
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path

from brainyard.core.system.machine import usable_cores

SCORES = {"CartPole-v1": 475, "Acrobot-v1": -100, "Pendulum-v1": -200, "LunarLander-v3": 200}
BRAINYARD = [sys.executable, "-m", "brainyard"]
PEER = [sys.executable, "-m", "benchmarks.common.peer_ppo"]


def run_json(command, *, timeout=None, **environment):
    """The command's JSON output, and the seconds from its start to its exit."""
    started = time.perf_counter()
    done = subprocess.run(
        [str(part) for part in command],
        capture_output=True,
        text=True,
        timeout=timeout,
        env={**os.environ, **environment},
    )
    seconds = time.perf_counter() - started
    if done.returncode:
        raise SystemExit(f"{command} failed:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1]), seconds


def train(task, results_dir, *flags, **environment):
    return run_json(
        [*BRAINYARD, "train", task, "--results-dir", results_dir, "--json", *flags], **environment
    )


def print_machine(*packages):
    names = dict.fromkeys(("brainyard", "jax", "onnxruntime", "gymnasium", *packages))
    versions = ", ".join(f"{name} {version(name)}" for name in names)
    cores = f"{usable_cores()} core{'s' * (usable_cores() > 1)}"
    print(f"*{cores} of {processor()}; Python {platform.python_version()}, {versions}.*\n")


def processor():
    details = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    named = re.search(r"model name\s*: (.*)", details)
    return named[1] if named else platform.processor() or platform.machine()


def print_header(*cells):
    print_row(*cells)
    print("|" + "---|" * len(cells))


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def until_score(task, score, seconds, seed=0, algo=None):
    """What `watched_run` prints."""
    command = [sys.executable, "-m", "benchmarks.common.watched_run", task, score, seconds, seed]
    return run_json(command + [algo] * bool(algo))[0]
