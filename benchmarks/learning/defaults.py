"""`brainyard train TASK` with no option: when it stops by itself, and how its best model then scores.

    python -m benchmarks.learning.defaults [TASK ...] [--seeds 3] [--against SRC]

With `--against`, the `src` folder of another checkout takes turns with this one.
"""

import argparse
import tempfile
from statistics import median

import brainyard
from benchmarks.common.harness import SCORES, print_header, print_machine, print_row, train

TASKS = ("balance", "gridworld", "forager", "hallway", *SCORES)
EPISODES = 100


def one_run(task, seed, **environment):
    with tempfile.TemporaryDirectory() as results:
        result, seconds = train(task, results, "--seed", seed, **environment)
        (behavior,) = result["behaviors"].values()
        score = brainyard.evaluate(behavior["best_model"], task, episodes=EPISODES).mean
    return score, result["steps"], seconds


def cells(runs):
    scores, steps, seconds = zip(*runs, strict=True)
    return ", ".join(f"{each:.3g}" for each in scores), f"{median(steps):,.0f}", f"{median(seconds):.0f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", metavar="TASK", default=TASKS)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--against")
    options = parser.parse_args()
    sides = [{}, *([{"PYTHONPATH": options.against}] if options.against else [])]
    print_machine()
    others = ("The other's scores", "Its steps", "Its seconds") if options.against else ()
    print_header("Task", "Goal", "Scores by seed", "Median steps", "Median seconds", *others)
    for task in options.tasks:
        runs = [[one_run(task, seed, **side) for side in sides] for seed in range(options.seeds)]
        goal = SCORES.get(task) or brainyard.make_env(task).reward_threshold
        print_row(task, goal, *(cell for side in zip(*runs, strict=True) for cell in cells(side)))


if __name__ == "__main__":
    main()
