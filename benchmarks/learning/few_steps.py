"""What SAC and DQN learn from few steps, with no option but the algorithm and the limit."""

import tempfile

import brainyard
from benchmarks.common.harness import print_header, print_machine, print_row, train

STEPS = 100_000
CASES = [("sac", "HalfCheetah-v5", 7000), ("sac", "Walker2d-v5", 2500), ("dqn", "MountainCar-v0", -110)]


def main():
    print_machine("mujoco")
    print_header("Learner", "Task", "Goal", f"After {STEPS:,} steps", "Whole process")
    for algo, task, goal in CASES:
        with tempfile.TemporaryDirectory() as results:
            result, seconds = train(task, results, "--algo", algo, "--max-steps", STEPS)
            score = brainyard.evaluate(result["behaviors"][task]["best_model"], task, episodes=50)
        print_row(
            algo,
            task,
            f"{goal:,}",
            f"{score.mean:,.0f} ± {score.ci95[1] - score.mean:,.0f}",
            f"{seconds:.0f} s",
        )


if __name__ == "__main__":
    main()
