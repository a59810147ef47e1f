"""Peak resident memory of a run, and of one ten times as long. Linux only."""

import os
import subprocess
import tempfile

from benchmarks.common.harness import BRAINYARD, print_header, print_machine, print_row

TASKS = ("CartPole-v1", "LunarLander-v3")
STEPS = 100_000


def peak_megabytes(task, steps):
    with tempfile.TemporaryDirectory() as results:
        command = [*BRAINYARD, "train", task, "--results-dir", results, "--max-steps", str(steps)]
        # An empty compile cache, since compiling is when memory peaks.
        environment = {**os.environ, "XDG_CACHE_HOME": results}
        child = subprocess.Popen(
            command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{command} failed")
    return usage.ru_maxrss / 1024


def main():
    print_machine()
    print_header("Task", f"{STEPS:,} steps", f"{10 * STEPS:,} steps")
    for task in TASKS:
        print_row(task, *(f"{peak_megabytes(task, steps):.0f} MB" for steps in (STEPS, 10 * STEPS)))


if __name__ == "__main__":
    main()
