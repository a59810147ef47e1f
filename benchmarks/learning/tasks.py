"""`brainyard train TASK` with no options, against random play and the task's heuristic."""

import tempfile

import brainyard
from benchmarks.common.harness import BRAINYARD, print_header, print_machine, print_row, run_json, train

# The two slow ones have one seed.
SEEDS = {**dict.fromkeys(("balance", "gridworld", "forager", "hallway"), 3), "push": 1, "soccer": 1}
PETTINGZOO_TASK, PETTINGZOO_STEPS = "pettingzoo:mpe2.simple_spread_v4", 150_000


def score(player, task):
    return run_json([*BRAINYARD, "eval", player, task, "--episodes", 1000, "--json"])[0]


def trained(task, *flags):
    with tempfile.TemporaryDirectory() as results:
        result, seconds = train(task, results, *flags)
        (behavior,) = result["behaviors"].values()
        return result["stopped_by"], seconds, score(behavior["best_model"], task)


def main():
    print_machine("pettingzoo", "mpe2")
    print_header(
        "Task",
        "Random",
        "Heuristic",
        "Threshold",
        "Trained, by seed",
        "Seconds, by seed",
        "Confirmed",
    )
    for task, seeds in SEEDS.items():
        baselines = (f"{score(player, task)['mean']:.4g}" for player in ("random", "heuristic"))
        runs = [trained(task, "--seed", seed) for seed in range(seeds)]
        means = ", ".join(f"{result['mean']:.4g}" for *_, result in runs)
        times = ", ".join(f"{seconds:.0f}" for _, seconds, _ in runs)
        solved = sum(reason == "threshold" for reason, *_ in runs)
        print_row(
            task,
            *baselines,
            brainyard.make_env(task).reward_threshold,
            means,
            times,
            f"{solved} of {len(runs)}",
        )
    _, seconds, result = trained(PETTINGZOO_TASK, "--max-steps", PETTINGZOO_STEPS)
    print(f"\n{PETTINGZOO_TASK}, {PETTINGZOO_STEPS:,} steps, {seconds:.0f} s")
    for name, each in (("trained", result), ("random", score("random", PETTINGZOO_TASK))):
        print(f"  {name}: {each['mean']:.1f} ± {each['ci95'][1] - each['mean']:.1f}")


if __name__ == "__main__":
    main()
