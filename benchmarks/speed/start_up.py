"""Seconds from start to exit for the commands that need no JAX, each on the smallest job."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.common.harness import BRAINYARD, print_header, print_machine, print_row, train

ROUNDS = 9
MODEL = "balance/Balance-best.onnx"
COMMANDS = [
    "--help",
    "train --help",
    "tasks",
    f"inspect {MODEL}",
    "report balance",
    f"check {MODEL} balance",
    f"eval {MODEL} balance --episodes=1",
]
FLOOR = "import cyclopts, numpy, onnxruntime"


def seconds(command, folder):
    started = time.perf_counter()
    subprocess.run(command, cwd=folder, capture_output=True, check=True)
    return time.perf_counter() - started


def main():
    print_machine("cyclopts", "onnxruntime")
    commands = {
        f"`brainyard {each.replace(MODEL, 'MODEL')}`": [*BRAINYARD, *each.split()] for each in COMMANDS
    }
    commands[f"For scale: `{FLOOR}`"] = [sys.executable, "-c", FLOOR]
    with tempfile.TemporaryDirectory() as folder:
        train("balance", Path(folder), "--max-opts=2")
        rounds = [[seconds(command, folder) for command in commands.values()] for _ in range(ROUNDS)]
    print_header("Command", f"Seconds, median of {ROUNDS}")
    for name, times in zip(commands, zip(*rounds, strict=True), strict=True):
        print_row(name, f"{median(times):.2f}")


if __name__ == "__main__":
    main()
