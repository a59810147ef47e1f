"""Whether the defaults reach each task's score within ten minutes. It also draws docs/images/suite.png.

    python -m benchmarks.learning.suite [TASK ...] [--store FILE]

Each finished run is added to the store, and is not run again. Delete that file to measure afresh.
"""

import argparse
import json
from pathlib import Path

from benchmarks import ROOT
from benchmarks.common.harness import print_header, print_machine, print_row, until_score

SECONDS = 600
# Most scores are those of RL Zoo's tuned PPO.
TUNED_ON = {
    "MountainCarContinuous-v0": 90,
    "CliffWalking-v1": -13,
    "LunarLander-v3": 240,
    "Swimmer-v5": 280,
    "HalfCheetah-v5": 5800,
    "BipedalWalker-v3": 288,
    "MiniGrid-DoorKey-5x5-v0": 0.96,
    "Breakout-MinAtar": 20,
    "push": 0.6,
}
# Run these seldom, so that they show how the defaults do on games that they were not fitted to.
HELD_OUT = {
    "Taxi-v4": 7.5,
    "MountainCar-v0": -110,
    "Hopper-v5": 2400,
    "Walker2d-v5": 3500,
    "MiniGrid-DoorKey-8x8-v0": 0.9,
    "MiniGrid-FourRooms-v0": 0.57,
    "SpaceInvaders-MinAtar": 45,
}
SCORES = TUNED_ON | HELD_OUT
ON_EVERY_SEED = {"push"}


def runs_of(task, store, seeds):
    """One seed, and after a miss more, until the verdict is settled."""
    lines = store.read_text(encoding="utf-8").splitlines() if store.exists() else []
    runs = [each for each in map(json.loads, lines) if each["task"] == task]
    while len(runs) < seeds and verdict(task, runs) is None:
        runs.append({"task": task, **until_score(task, SCORES[task], SECONDS, len(runs))})
        store.parent.mkdir(parents=True, exist_ok=True)
        with store.open("a", encoding="utf-8") as file:
            file.write(json.dumps(runs[-1]) + "\n")
    return runs


def verdict(task, runs):
    """Whether the task counts as reached, or None if more seeds must tell."""
    hits = [each["reached"] for each in runs]
    if task in ON_EVERY_SEED:
        return all(hits) if len(hits) == 3 or not all(hits) else None
    if hits[:1] == [True] or hits.count(True) == 2:
        return True
    return False if hits.count(False) == 2 else None


def draw(results, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8.6, 5.6), dpi=110, layout="constrained")
    panels = figure.subplots(2, sharex=True, height_ratios=[len(TUNED_ON), len(HELD_OUT)])
    for axes, title, tasks in zip(panels, ("Tuned on", "Held out"), (TUNED_ON, HELD_OUT), strict=True):
        for row, task in enumerate(tasks):
            runs, is_reached = results[task], verdict(task, results[task])
            seconds = max(each["seconds"] for each in runs if each["reached"]) if is_reached else SECONDS
            misses = sum(not each["reached"] for each in runs)
            axes.barh(row, seconds, color="#2f7d6b" if is_reached else "#d9a5a0")
            label = f"{seconds:.0f} s" + f", after {misses} seed that missed" * bool(misses)
            if is_reached:
                axes.text(seconds + 6, row, label, va="center")
            else:
                axes.text(
                    6, row, f"fails: {', '.join(f'{x:.3g}' for x in (y['score'] for y in runs))}", va="center"
                )
        axes.set_yticks(range(len(tasks)), [f"{task}, {score:,}" for task, score in tasks.items()])
        axes.set(xlim=(0, SECONDS), ylim=(len(tasks) - 0.4, -0.6))
        axes.set_title(title, loc="left", fontweight="bold")
        axes.spines[["top", "right"]].set_visible(False)
    panels[1].set_xlabel("Seconds to the score, with no config")
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", metavar="TASK", help=", ".join(SCORES))
    parser.add_argument("--store", type=Path, default=ROOT / "results" / "suite.jsonl")
    parser.add_argument("--seeds", type=int, choices=(1, 2, 3), default=3, help="the most to run of a task")
    options = parser.parse_args()
    if unknown := set(options.tasks) - SCORES.keys():
        parser.error(f"the suite has no {', '.join(unknown)}")
    print_machine("mujoco", "minigrid", "gymnax")
    print_header("Task", "Goal", "Learner", "Reached", "Score", "Seconds", "Steps", "Memory")
    results = {}
    for task in options.tasks or SCORES:
        runs = results[task] = runs_of(task, options.store, options.seeds)
        layouts = {"score": "{:.4g}", "seconds": "{:.0f}", "steps": "{:,}"}
        columns = ("; ".join(layout.format(each[key]) for each in runs) for key, layout in layouts.items())
        reached = f"{sum(each['reached'] for each in runs)} of {len(runs)}"
        name = f"{task} (held out)" if task in HELD_OUT else task
        memory = f"{max(each['megabytes'] for each in runs):,.0f} MB"
        print_row(name, SCORES[task], runs[0]["algo"], reached, *columns, memory)
    if not options.tasks:
        draw(results, ROOT / "docs" / "images" / "suite.png")


if __name__ == "__main__":
    main()
