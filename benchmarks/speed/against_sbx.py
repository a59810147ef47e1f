"""Whole-process seconds until ten evaluation episodes reach a score: our defaults against SBX.

A short probe times SBX's SAC and CrossQ on one thread and on all. CrossQ races only if it is within
`CROSSQ_ALLOWANCE` of SAC's speed, which is more than it is published to save in steps.
The peer is stopped at `PATIENCE` times our seconds.
"""

import json
import os
import subprocess
import sys
import tempfile
import time

from benchmarks.common.harness import print_header, print_machine, print_row, run_json, train

SCORES = {"HalfCheetah-v5": 5000, "BipedalWalker-v3": 280}
PATIENCE, CROSSQ_ALLOWANCE = 5, 3
STEPS_BETWEEN_EVALUATIONS, PROBE_SECONDS = 10_000, 3
# RL Baselines3 Zoo 2.9.2, hyperparams/sac.yml. CrossQ has SBX's defaults, after the same random steps.
ZOO = {
    "HalfCheetah-v5": {"learning_starts": 10_000},
    "BipedalWalker-v3": {
        "learning_starts": 10_000,
        "learning_rate": 7.3e-4,
        "buffer_size": 300_000,
        "gamma": 0.98,
        "tau": 0.02,
        "train_freq": 64,
        "gradient_steps": 64,
        "policy_kwargs": {"net_arch": [400, 300]},
    },
}
PEER = [sys.executable, "-m", "benchmarks.speed.against_sbx"]


def peer_model(algo, task, threads, **changes):
    if int(threads) == 1:
        os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"
    import sbx

    settings = ZOO[task] if algo == "SAC" else {"learning_starts": 10_000}
    return getattr(sbx, algo)("MlpPolicy", task, seed=0, **settings | changes)


def probe(algo, task, threads):
    """Steps per second, once it has compiled."""
    model = peer_model(algo, task, threads, learning_starts=0)
    chunk = max(8, model.train_freq.frequency)
    model.learn(chunk)
    started, first = time.perf_counter(), model.num_timesteps
    while time.perf_counter() - started < PROBE_SECONDS:
        model.learn(chunk, reset_num_timesteps=False)
    print(json.dumps((model.num_timesteps - first) / (time.perf_counter() - started)))


def race(algo, task, threads):
    """Prints each evaluation, until one reaches the score."""
    model = peer_model(algo, task, threads)
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy

    env, mean = make_vec_env(task, 10, seed=1000), -float("inf")
    while mean < SCORES[task]:
        model.learn(STEPS_BETWEEN_EVALUATIONS, reset_num_timesteps=False)
        mean = float(evaluate_policy(model, env, 10, deterministic=True)[0])
        print(json.dumps([model.num_timesteps, mean]), flush=True)


def peer_result(algo, task, threads, limit):
    """Its seconds, or None if it was stopped; and its evaluations."""
    started, command = time.perf_counter(), [*PEER, "race", algo, task, str(threads)]
    try:
        output = subprocess.run(command, capture_output=True, timeout=limit, check=True).stdout
        seconds = time.perf_counter() - started
    except subprocess.TimeoutExpired as stopped:
        output, seconds = stopped.stdout or b"", None
    return seconds, [json.loads(line) for line in output.splitlines() if line.startswith(b"[")]


def main(tasks):
    print_machine("sbx-rl", "mujoco")
    print_header("Task, score", "Brainyard", "SBX's steps/s in the probe", "SBX", "Sooner")
    for task in tasks or SCORES:
        score, counts = SCORES[task], sorted({1, os.cpu_count()})
        with tempfile.TemporaryDirectory() as results:
            result, ours = train(task, results, f"--eval-threshold={score}", "--max-time=600")
        if result["stopped_by"] != "threshold":
            raise SystemExit(f"Brainyard did not reach {score} on {task}.")
        best = {
            algo: max((run_json([*PEER, "probe", algo, task, count])[0], count) for count in counts)
            for algo in ("SAC", "CrossQ")
        }
        algo = "CrossQ" if CROSSQ_ALLOWANCE * best["CrossQ"][0] > best["SAC"][0] else "SAC"
        theirs, evaluations = peer_result(algo, task, best[algo][1], PATIENCE * ours)
        steps, most = evaluations[-1][0] if evaluations else 0, max((x for _, x in evaluations), default=0)
        ending = (
            f"{theirs:.0f} s" if theirs else f"stopped at {PATIENCE * ours:.0f} s with at most {most:,.0f}"
        )
        print_row(
            f"{task}, {score:,}",
            f"{ours:.0f} s, {result['steps']:,} steps",
            ", ".join(f"{name} {rate:.0f}" for name, (rate, _) in best.items()),
            f"{algo}: {ending}, {steps:,} steps",
            f"{theirs / ours:.1f}x" if theirs else f"over {PATIENCE}x",
        )


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["probe", *arguments]:
            probe(*arguments)
        case ["race", *arguments]:
            race(*arguments)
        case names:
            main(names)
