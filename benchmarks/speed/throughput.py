"""Steady-state PPO steps per second at identical hyperparameters, against SB3 and SBX."""

import json
import os
import tempfile
from itertools import pairwise
from pathlib import Path
from statistics import geometric_mean, median

from benchmarks.common.harness import PEER, print_header, print_machine, print_row, run_json, train

TASKS = ("CartPole-v1", "LunarLander-v3")
UPDATES = 10
ROUNDS = 3  # the contenders take turns, so that a slow minute on the machine hits all of them
SETTINGS = {
    "num_envs": 8,
    "eval_interval": 1000,  # like the peers, no evaluating and no saving of models while timed
    "hyperparameters.buffer_size": 2048,
    "hyperparameters.batch_size": 64,
    "hyperparameters.num_epoch": 10,
    "hyperparameters.learning_rate": 3e-4,
    "hyperparameters.learning_rate_schedule": "constant",
    "hyperparameters.gamma": 0.99,
    "hyperparameters.lambd": 0.95,
    "hyperparameters.epsilon": 0.2,
    "hyperparameters.beta": 0,
    "hyperparameters.normalize_returns": False,
    "network_settings.hidden_units": 64,
    "network_settings.num_layers": 2,
    "network_settings.activation": "tanh",
    "network_settings.normalize": False,
}


def our_rates(task, seed):
    """From the wall clock between updates, as for the peers, so writing the records counts too."""
    flags = [f"--set={key}={value}" for key, value in SETTINGS.items()]
    with tempfile.TemporaryDirectory() as results:
        result, _ = train(task, results, "--seed", seed, "--max-opts", UPDATES + 1, *flags)
        lines = Path(result["run_dir"], "run_logs", "metrics.jsonl").read_text().splitlines()
    records = [record for record in map(json.loads, lines) if "policy_loss" in record][:-1]
    return [(b["n_steps"] - a["n_steps"]) / (b["seconds"] - a["seconds"]) for a, b in pairwise(records)]


def peer_rates(library, threads, task, seed):
    return run_json([*PEER, library, task, "--threads", threads, "--seed", seed, "--updates", UPDATES])[0][
        "rates"
    ]


def main():
    print_machine("stable-baselines3", "torch", "sbx-rl")
    print_header("Task", "Brainyard", "SB3 (threads)", "SBX (threads)", "Against SB3", "Against SBX")
    thread_counts = sorted({1, os.cpu_count()})
    ratios = {"sb3": [], "sbx": []}
    for task in TASKS:
        ours, peers = [], {(library, threads): [] for library in ratios for threads in thread_counts}
        for seed in range(ROUNDS):
            ours += our_rates(task, seed)[1:]  # the second update may still compile
            for (library, threads), rates in peers.items():
                rates += peer_rates(library, threads, task, seed)[1:]
        cells = []
        for library in ratios:
            rate, threads = max((median(peers[library, threads]), threads) for threads in thread_counts)
            ratios[library].append(median(ours) / rate)
            cells.append(f"{rate:,.0f} ({threads})")
        print_row(task, f"{median(ours):,.0f}", *cells, *(f"{each[-1]:.1f}x" for each in ratios.values()))
    print_row("Geometric mean", "", "", "", *(f"{geometric_mean(each):.1f}x" for each in ratios.values()))


if __name__ == "__main__":
    main()
