"""Connect Four from nothing: strength against training time.

The solved positions are Pascal Pons'. Settings were tuned on the even rows (counted from 0, after the
heading), so the odd rows are reported.
"""

import argparse
import csv
import json
import resource
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import ROOT
from benchmarks.common.harness import BRAINYARD, print_header, print_machine, print_row, run_json, train

POSITIONS = ROOT.parent / "shared" / "data" / "connect4" / "positions.tsv"
MINUTES, SIMULATIONS = {"alphazero": 20, "muzero": 40}, {"alphazero": 600, "muzero": 200}
# Start-up and the last evaluation come on top of --max-time, and count against the minutes too.
MARGIN_SECONDS = 12
CHECKPOINT_STEPS = 250_000


def accuracy(model, rows, simulations, folder):
    file = folder / "positions.txt"
    file.write_text("".join(row["moves"] + "\n" for row in rows))
    flags = ["--positions", file, "--simulations", simulations, "--json"]
    found = run_json([*BRAINYARD, "analyse", "connect-four", model, *flags])[0]["positions"]
    return np.array(
        [str(a["action"]) in b["good_moves"].split(",") for a, b in zip(found, rows, strict=True)]
    )


def against_uct(model, simulations, games):
    flags = ["--games", games, "--simulations", simulations, "--json"]
    return run_json([*BRAINYARD, "arena", "connect-four", model, "uct:1000", *flags])[0]


def checkpoints_near(run, minutes):
    """For each time, the last periodic model before it."""
    records = [json.loads(line) for line in (run / "run_logs" / "metrics.jsonl").read_text().splitlines()]
    seconds = {record["n_steps"]: record["seconds"] for record in records}
    models = {int(path.stem.rpartition("-")[2]): path for path in run.glob("connect-four/*.onnx")}
    timed = sorted((seconds[step], path) for step, path in models.items() if step in seconds)
    return dict.fromkeys(max([each for each in timed if each[0] <= 60 * m] or timed[:1]) for m in minutes)


def report(run, algo, rows, folder):
    sets, simulations = np.array([row["set"] for row in rows]), SIMULATIONS[algo]
    names = list(dict.fromkeys(sets.tolist()))
    print_header("Model", "All", *names, "Against uct:1000")
    minutes = [MINUTES[algo] * share for share in (0.05, 0.1, 0.25, 0.5)]
    models = [(f"{seconds / 60:.1f} min", path, 100) for seconds, path in checkpoints_near(run, minutes)]
    for label, model, games in [*models, ("Best", run / "connect-four-best.onnx", 400)]:
        is_good, match = accuracy(model, rows, simulations, folder), against_uct(model, simulations, games)
        shares = [
            f"{100 * each.mean():.1f}" for each in (is_good, *(is_good[sets == name] for name in names))
        ]
        print_row(
            label, *shares, f"{100 * match['score']:.1f} ({match['wins']}-{match['draws']}-{match['losses']})"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("algo", choices=list(MINUTES))
    parser.add_argument("--results-dir", type=Path, help="keep the run here")
    options = parser.parse_args()
    with POSITIONS.open(newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))[1::2]
    print_machine("numba", "onnxruntime")
    with tempfile.TemporaryDirectory() as folder:
        result, seconds = train(
            "connect-four", options.results_dir or folder, "--algo", options.algo,
            "--max-time", 60 * MINUTES[options.algo] - MARGIN_SECONDS,
            "--set", f"checkpoint_interval={CHECKPOINT_STEPS}", "--set", "keep_checkpoints=1000",
        )  # fmt: skip
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (
            1 if sys.platform == "darwin" else 1024
        )
        best = result["behaviors"]["connect-four"]
        print(f"It played {result['steps']:,} moves in {seconds:.0f} s, with at most {peak / 1e6:,.0f} MB.")
        print(f"The best model is from move {best['best_step']:,}, with Elo {best['elo']:.0f}.\n", flush=True)
        report(Path(result["run_dir"]), options.algo, rows, Path(folder))


if __name__ == "__main__":
    main()
