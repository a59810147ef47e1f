"""What a scene adds to a bare onnxruntime call, and how fast `balance` steps."""

import tempfile
import time
from pathlib import Path
from statistics import median

import gymnasium
import numpy as np

import brainyard
from benchmarks.common.harness import print_header, print_machine, print_row
from brainyard.brains.sessions import open_session

ROUNDS = 15  # the contenders take turns, so that a slow moment on the machine hits all of them
OUTPUTS = ["deterministic_continuous_actions"]


def microseconds(calls):
    """The median time of each call, over rounds of about a tenth of a second."""
    times = {name: [] for name in calls}
    for _ in range(ROUNDS):
        for name, call in calls.items():
            call()
            count, started = 0, time.perf_counter()
            while (spent := time.perf_counter() - started) < 0.1:
                call()
                count += 1
            times[name].append(1e6 * spent / count)
    return {name: median(each) for name, each in times.items()}


def decision_calls(model, agents):
    scene = brainyard.make_env("balance", agents)
    scene.update = lambda: None  # the physics are no part of a decision
    scene.set_brain("Balance", brainyard.load(model))
    seen = scene.step()["Balance"].observations[0].copy()
    bare = open_session(model.read_bytes(), "the model")
    rows = [{"obs_0": row[None]} for row in seen]

    def one_call_per_agent():
        for row in rows:
            bare.run(OUTPUTS, row)

    return {
        (agents, "whole"): scene.step,
        (agents, "bare"): lambda: bare.run(OUTPUTS, {"obs_0": seen}),
        (agents, "each"): one_call_per_agent,
    }


def stepping_calls(agents):
    """Both sides get random actions, drawn beforehand, and restart their own episodes."""
    rng = np.random.default_rng(0)
    scene, tilts = (
        brainyard.make_env("balance", agents),
        rng.uniform(-1, 1, (64, 2 * agents, 2)).astype(np.float32),
    )
    carts, pushes = gymnasium.make_vec("CartPole-v1", agents, "sync"), rng.integers(0, 2, (64, agents))
    batches = [scene.reset(0)]
    carts.reset(seed=0)

    def step_scene():
        actions = brainyard.Actions(tilts[rng.integers(64), : len(batches[0]["Balance"])])
        batches[0] = scene.step({"Balance": actions})

    return {"balance": step_scene, "carts": lambda: carts.step(pushes[rng.integers(64)])}


def main():
    print_machine("onnxruntime")
    with tempfile.TemporaryDirectory() as results:
        network = {"hidden_units": 128, "num_layers": 2}
        run = brainyard.train(
            "balance", results_dir=results, max_opts=5, network_settings=network, progress=False
        )
        model = Path(run.best_model)
        cost = microseconds(decision_calls(model, 1000) | decision_calls(model, 10_000))
    print_header(
        "Agents",
        "Whole decision",
        "Per agent",
        "Bare call",
        "Whole ÷ bare",
        "One bare call per agent",
        "That ÷ whole",
    )
    for agents in (1000, 10_000):
        whole, bare, each = (cost[agents, kind] for kind in ("whole", "bare", "each"))
        cells = (f"{whole:,.0f} µs", f"{whole / agents:.2f} µs", f"{bare:,.0f} µs", f"{whole / bare:.2f}x")
        print_row(f"{agents:,}", *cells, f"{each:,.0f} µs", f"{each / whole:.1f}x")
    print()
    print_header("Agents", "`balance`, agent-steps/s", "`SyncVectorEnv` CartPole", "Ratio")
    for agents in (64, 1000, 10_000):
        ours, theirs = (1e6 * agents / cost for cost in microseconds(stepping_calls(agents)).values())
        print_row(f"{agents:,}", f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.0f}x")


if __name__ == "__main__":
    main()
