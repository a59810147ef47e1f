"""Whole-process seconds until ten evaluation episodes reach a score: our defaults against the Zoo's SB3."""

import os
import subprocess
import tempfile
from statistics import geometric_mean, median

from benchmarks.common.harness import PEER, SCORES, print_header, print_machine, print_row, run_json, train

SEEDS = (0, 1, 2)
CAP_SECONDS = 600
TASKS = ("CartPole-v1", "Acrobot-v1", "Pendulum-v1")


def our_seconds(task, seed, cache):
    with tempfile.TemporaryDirectory() as results:
        flags = ("--seed", seed, f"--eval-threshold={SCORES[task]}")
        result, seconds = train(task, results, *flags, XDG_CACHE_HOME=cache)
    return seconds if result["stopped_by"] == "threshold" else CAP_SECONDS


def sb3_seconds(task, seed, threads):
    command = [*PEER, "sb3", task, "--seed", seed, "--threads", threads, f"--score={SCORES[task]}"]
    try:
        result, seconds = run_json(command, timeout=CAP_SECONDS)
    except subprocess.TimeoutExpired:
        return CAP_SECONDS
    return seconds if result["solved"] else CAP_SECONDS


def best_sb3_threads():
    def rate(threads):
        return median(
            run_json([*PEER, "sb3", "CartPole-v1", "--threads", threads, "--updates", 6])[0]["rates"]
        )

    return max({1, os.cpu_count()}, key=rate)


def main():
    print_machine("stable-baselines3", "torch")
    threads = best_sb3_threads()
    print(
        f"SB3 runs with {threads} thread(s). A run that does not reach the score counts as {CAP_SECONDS} s.\n"
    )
    print_header("Task, score", "Brainyard, cold", "Brainyard, warm", "SB3", "Sooner, cold", "Sooner, warm")
    cold_ratios, warm_ratios = [], []
    for task in TASKS:
        score, cold, warm, peer = SCORES[task], [], [], []
        for seed in SEEDS:
            with tempfile.TemporaryDirectory() as cache:  # empty for the first run, full for the second
                cold.append(our_seconds(task, seed, cache))
                warm.append(our_seconds(task, seed, cache))
            peer.append(sb3_seconds(task, seed, threads))
        cold_ratios.append(median(peer) / median(cold))
        warm_ratios.append(median(peer) / median(warm))
        cells = [
            f"{median(each):.1f} s ({', '.join(f'{s:.1f}' for s in each)})" for each in (cold, warm, peer)
        ]
        print_row(f"{task}, {score}", *cells, f"{cold_ratios[-1]:.1f}x", f"{warm_ratios[-1]:.1f}x")
    print_row(
        "Geometric mean", "", "", "", *(f"{geometric_mean(each):.1f}x" for each in (cold_ratios, warm_ratios))
    )


if __name__ == "__main__":
    main()
