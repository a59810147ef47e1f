"""Steady PPO steps per second with worker processes and with a JAX environment, against SB3.

    python -m benchmarks.speed.scale [burn] [wait] [jax]

Both sides have the same hyperparameters, and neither is evaluated while it is timed.
"""

import json
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks.common import environments
from benchmarks.common.harness import print_header, print_machine, print_row, run_json, train

SLOW = f"{environments.__file__}:Slow"
WARM_UP = 2  # updates that start processes and compile
# Copies, steps per update, minibatch, epochs.
USUAL = (16, 1024, 256, 10)
LARGE = [(64, 4096, 512, 4), (256, 8192, 2048, 4), (1024, 32_768, 2048, 4), (1024, 32_768, 8192, 4)]


def flags(sizes):
    keys = ("num_envs", *(f"hyperparameters.{key}" for key in ("buffer_size", "batch_size", "num_epoch")))
    return [f"--set={key}={value}" for key, value in zip(keys, sizes, strict=True)]


def ours(target, sizes, updates, *more):
    with tempfile.TemporaryDirectory() as results:
        # One more, since the last record also covers the final comparison.
        limits = ("--max-opts", WARM_UP + updates + 1, "--set=checkpoint_interval=1e9")
        unevaluated = ("--set=eval_interval=0", "--set=eval_share=0", "--set=eval_max_steps=1")
        result, _ = train(target, results, *limits, *unevaluated, *flags(sizes), *more)
        lines = Path(result["run_dir"], "run_logs", "metrics.jsonl").read_text().splitlines()
    records = [record for record in map(json.loads, lines) if "policy_loss" in record]
    first, last = records[WARM_UP - 1], records[-2]
    return (last["n_steps"] - first["n_steps"]) / (last["seconds"] - first["seconds"])


def peer(sizes, updates, threads=1, burn=None):
    return run_json(
        [sys.executable, "-m", __spec__.name, "peer", json.dumps([sizes, updates, threads, burn])]
    )[0]


def run_peer(sizes, updates, threads, burn):
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import SubprocVecEnv

    from benchmarks.common.peer_ppo import after_each_update, load_ppo

    copies, steps, batch, epochs = sizes
    slow = [partial(environments.Slow, burn)] * copies
    env = SubprocVecEnv(slow, "fork") if burn else make_vec_env("CartPole-v1", copies)
    model = load_ppo("sb3", threads)(
        "MlpPolicy", env, n_steps=steps // copies, batch_size=batch, n_epochs=epochs
    )
    marks = []
    model.learn(10**9, after_each_update(lambda _: marks.append(time.perf_counter()) or len(marks) > updates))
    env.close()
    print(steps * updates / (marks[-1] - marks[0]))


def burn():
    one, two = (ours(SLOW, USUAL, 8, "--set=env_args.burn=0.001", f"--workers={n}") for n in (1, 2))
    theirs, copies = max((peer((n, *USUAL[1:]), 5, burn=0.001), n) for n in (2, 4, 16))
    print_row(
        "A step computes for 1 ms: 2 workers against 1", f"{two:,.0f}", f"{one:,.0f}", f"{two / one:.2f}x"
    )
    against = f"The same: 2 workers against SB3's `SubprocVecEnv` with {copies} processes"
    print_row(against, f"{two:,.0f}", f"{theirs:,.0f}", f"{two / theirs:.2f}x")


def wait():
    sizes, waiting = (32, *USUAL[1:]), "--set=env_args.wait=0.01"
    one, many = (ours(SLOW, sizes, updates, waiting, f"--workers={n}") for n, updates in ((1, 2), (32, 30)))
    print_row("A step waits 10 ms: 32 workers against 1", f"{many:,.0f}", f"{one:,.0f}", f"{many / one:.1f}x")


def jax():
    import brainyard

    rate, best = max((ours("gymnax:CartPole-v1", sizes, 2**21 // sizes[1]), sizes) for sizes in LARGE)
    tried = ((sizes, threads) for sizes in LARGE for threads in (1, 2))
    theirs, their_sizes = max((peer(sizes, 2**16 // sizes[1], n), sizes) for sizes, n in tried)
    label = f"gymnax ({best[0]} copies) against SB3 on Gymnasium ({their_sizes[0]} copies)"
    print_row(label, f"{rate:,.0f}", f"{theirs:,.0f}", f"{rate / theirs:.1f}x")
    for seed in range(3):
        with tempfile.TemporaryDirectory() as results:
            result, seconds = train("gymnax:CartPole-v1", results, *flags(best), "--seed", seed)
            score = brainyard.evaluate(result["behaviors"]["CartPole-v1"]["best_model"], "CartPole-v1")
        print(
            f"Trained on gymnax with seed {seed} ({result['steps']:,} steps, {seconds:.0f} s), "
            f"the model scores {score.mean:.1f} on Gymnasium's CartPole."
        )


if __name__ == "__main__":
    if sys.argv[1:2] == ["peer"]:
        run_peer(*json.loads(sys.argv[2]))
    else:
        print_machine("stable-baselines3", "gymnax")
        print_header("Case", "Steps per second", "Against", "Ratio")
        for name in sys.argv[1:] or ("burn", "wait", "jax"):
            {"burn": burn, "wait": wait, "jax": jax}[name]()
