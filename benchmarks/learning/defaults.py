"""With default settings and three seeds: the best model's mean over 100 fresh episodes."""

import tempfile
from statistics import median

from benchmarks.common.harness import (
    BRAINYARD,
    SCORES,
    print_header,
    print_machine,
    print_row,
    run_json,
    train,
)

SEEDS = range(3)


def main():
    print_machine()
    print_header("Task", "Goal", "Scores by seed", "Reached", "Median steps")
    for task, goal in SCORES.items():
        means, steps = [], []
        for seed in SEEDS:
            with tempfile.TemporaryDirectory() as results:
                result, _ = train(task, results, "--seed", seed)
                model = result["behaviors"][task]["best_model"]
                score, _ = run_json([*BRAINYARD, "eval", model, task, "--episodes", 100, "--json"])
            means.append(score["mean"])
            steps.append(result["steps"])
        reached = f"{sum(mean >= goal for mean in means)} of {len(means)}"
        scores = ", ".join(f"{mean:.0f}" for mean in means)
        print_row(task, goal, scores, reached, f"{median(steps):,}")


if __name__ == "__main__":
    main()
