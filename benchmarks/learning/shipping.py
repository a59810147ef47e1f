"""What a shipped brain is worth: at int8, at each level, and with its search in a browser.

Each game is trained first. With --results-dir, a run that is already there is used as it is.
"""

import argparse
import csv
import statistics
import tempfile
from pathlib import Path

import write_examples
from browser import chromium

from benchmarks import ROOT
from benchmarks.common.harness import BRAINYARD, print_header, print_machine, print_row, run_json, train
from benchmarks.learning.connect_four import POSITIONS, accuracy

DUEL = ROOT.parent / "shared" / "cases" / "duel.py"
ALONE = {name: [name, "--max-time", 60] for name in ("balance", "forager", "gridworld", "hallway", "push")}
ALONE["soccer"] = ["soccer", "--max-time", 150]
RIVALS = {
    "connect-four": ["connect-four", "--max-time", 300],
    "soccer-teams": [
        "soccer",
        "--set=env_args.opponent=agents",
        "--algo=ppo",
        "--num-envs=256",
        "--max-steps=16e6",
    ],
    "duel": [f"{DUEL}:Duel", "--max-time", 150],
}
GAMES, SIMULATIONS = 1000, 600
# The page's own rules and brain choose a move in each position.
CHOOSE = """(lines) => lines.map((moves) => {
    const state = moves.reduce(rules.play, rules.start()), started = performance.now();
    brain.level = "hard";
    return [brain.search(rules, state, {simulations: SIMULATIONS}).finish(), performance.now() - started];
})""".replace("SIMULATIONS", str(SIMULATIONS))


def run_of(name, results):
    if not (results / name).exists():
        target, *flags = (ALONE | RIVALS)[name]
        train(target, results, "--run-id", name, *flags)
    return results / name


def command(*words):
    return run_json([*BRAINYARD, *words, "--json"])[0]


def int8(results, scratch):
    print_header("Task", "float32", "int8")
    for name in ALONE:
        found = command(
            "export", run_of(name, results), "--to=c", "--precision=int8", "--out", scratch / name
        )
        (scores,) = found["scores"].values()
        cells = [f"{x['mean']:.4g} ({x['ci95'][0]:.4g} to {x['ci95'][1]:.4g})" for x in scores.values()]
        print_row(f"`{name}`", *cells)


def levels(results, _scratch):
    print_header("Game", "hard against medium", "medium against easy", "easy against random")
    for name in RIVALS:
        found = command("levels", run := run_of(name, results))
        (model,) = (each["model"] for each in found["behaviors"].values())
        shares = []
        for other, *pair in (
            (model, "hard", "medium"),
            (model, "medium", "easy"),
            ("random", "easy", "hard"),
        ):
            flags = ["--levels", *pair, "--games", GAMES, "--seed=1"]
            shares.append(command("arena", run / "configuration.yaml", model, other, *flags)["score"])
        print_row(name, *(f"{share:.1%}" for share in shares))


def search(results, scratch):
    model = run_of("connect-four", results) / "connect-four-best.onnx"
    with POSITIONS.open(newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))[1::2]
    lines = [[int(move) for move in row["moves"] if move.isdigit()] for row in rows]
    print_header("Player", "Perfect moves", "Median ms", "Longest ms")
    print_row("Python", f"{accuracy(model, rows, SIMULATIONS, scratch).mean():.1%}", "", "")
    with chromium() as browser:
        for label, rounds in (("Chromium", False), ("Chromium, int8", True)):
            source = write_examples.brain_source(model, "js", rounds=rounds)
            (file := scratch / "game.html").write_text(write_examples.page_with(source), "utf-8")
            (page := browser.new_page()).goto(file.as_uri())
            moves, times = zip(*page.evaluate(CHOOSE, lines), strict=True)
            good = statistics.fmean(
                str(x) in row["good_moves"].split(",") for x, row in zip(moves, rows, strict=True)
            )
            print_row(label, f"{good:.1%}", f"{statistics.median(times):.0f}", f"{max(times):.0f}")


def main():
    parts = {each.__name__: each for each in (int8, levels, search)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=list(parts))
    parser.add_argument("--results-dir", type=Path, help="keep the runs here")
    options = parser.parse_args()
    print_machine()
    with tempfile.TemporaryDirectory() as folder:
        parts[options.part](options.results_dir or Path(folder), Path(folder))


if __name__ == "__main__":
    main()
