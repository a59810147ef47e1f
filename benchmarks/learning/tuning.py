"""`brainyard tune` on a poor LunarLander config, killed once and resumed. Scores are of 100 fresh episodes.

python -m benchmarks.learning.tuning [--trials 16] [--parallel 2]
"""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path

import brainyard
from benchmarks.common.harness import BRAINYARD, print_header, print_machine, print_row, run_json

POOR = """
target: LunarLander-v3
max_steps: 400000
hyperparameters: {learning_rate: 2e-5, gamma: 0.9, lambd: 0.5, beta: 0.1, num_epoch: 1}
"""


def ended(ledger):
    trials = json.loads(ledger.read_text())["trials"] if ledger.exists() else []
    return [trial for trial in trials if trial["state"] != "unfinished"]


def score(run):
    return brainyard.evaluate(next(run.glob("*-best.onnx")), "LunarLander-v3", seed=1).mean


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=16)
    parser.add_argument("--parallel", type=int, default=2)
    options = parser.parse_args()
    print_machine("optuna")
    with tempfile.TemporaryDirectory() as folder:
        config, search = Path(folder, "poor.yaml"), Path(folder, "search")
        config.write_text(POOR)
        command = [*BRAINYARD, "tune", config, "--results-dir", folder, "--run-id=search", "--json"]
        command += [f"--trials={options.trials}", f"--parallel={options.parallel}"]
        started = time.perf_counter()
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as first:
            while len(ended(search / "tuning.json")) < 4 and first.poll() is None:
                time.sleep(1)
            time.sleep(10)
            first.kill()
        before = ended(search / "tuning.json")
        result, _ = run_json([*command, "--resume"])
        seconds = time.perf_counter() - started
        kept = sum(trial in ended(search / "tuning.json") for trial in before)
        print(f"Killed after {len(before)} trials, of which the resume kept {kept}. In all {seconds:.0f} s.")
        print("Trials: " + ", ".join(f"{count} {state}" for state, count in result["trials"].items()) + ".\n")
        print_header("Config", "Score by seed (200 solves it)")
        print_row("As given", f"{score(search / 'trial-0'):.0f}")
        print_row(
            "Tuned, fresh seeds", ", ".join(f"{score(run):.0f}" for run in sorted(search.glob("*-seed-*")))
        )


if __name__ == "__main__":
    main()
