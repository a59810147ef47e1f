"""Learning from pixels: how long `brainyard train ALE/Pong-v5` takes to win more points than it loses."""

from benchmarks.common.harness import print_header, print_machine, print_row, until_score

TASK, SECONDS = "ALE/Pong-v5", 3600


def main():
    print_machine("ale-py")
    print_header("Task", "Goal", "Score", "Minutes", "Steps", "Memory")
    run = until_score(TASK, 0, SECONDS)
    figures = (
        f"{run['score']:.1f}",
        f"{run['seconds'] / 60:.1f}",
        f"{run['steps']:,}",
        f"{run['megabytes']:,.0f} MB",
    )
    print_row(TASK, 0, *figures)


if __name__ == "__main__":
    main()
