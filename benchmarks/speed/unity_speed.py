"""`brainyard learn` against `mlagents-learn`: the same player, the same config, one after the other.

    python -m benchmarks.speed.unity_speed [--seeds 5] [--case ball wide]

Speed is taken from each trainer's own TensorBoard events, first summary to last, so it leaves start-up out.
Memory is the peak of the proportional set size of the trainer's processes, without the player.
"""

import argparse
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue

import numpy as np
import psutil
from mlagents_peer import peer_python
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import brainyard
from benchmarks.common.harness import BRAINYARD, print_header, print_machine, print_row
from brainyard.engines.unity import wire
from brainyard.engines.unity.encoding import ActionEncoder
from brainyard.engines.unity.port import Port

PORT = 5405
CONFIG = """
behaviors:
  Balance:
    trainer_type: ppo
    hyperparameters:
      {{batch_size: {batch}, buffer_size: {buffer}, learning_rate: 0.0003, beta: {beta}, epsilon: 0.2,
       lambd: {lambd}, num_epoch: 3, learning_rate_schedule: linear}}
    network_settings: {{normalize: true, hidden_units: {width}, num_layers: 2}}
    reward_signals: {{extrinsic: {{gamma: {gamma}, strength: 1.0}}}}
    max_steps: {steps}
    time_horizon: 1000
    summary_freq: {buffer}
"""
# The first has the values of ML-Agents' 3DBall.yaml, and the second those of its Crawler.yaml.
CASES = {
    "ball": {
        "agents": 12,
        "batch": 64,
        "buffer": 12000,
        "beta": 0.001,
        "lambd": 0.99,
        "width": 128,
        "gamma": 0.99,
        "steps": 120_000,
    },
    "wide": {
        "agents": 100,
        "batch": 2048,
        "buffer": 20480,
        "beta": 0.005,
        "lambd": 0.95,
        "width": 512,
        "gamma": 0.995,
        "steps": 204_800,
    },
}


def make_build(folder, agents):
    path = Path(folder) / f"balance-{agents}"
    command = [*BRAINYARD, "player", "balance", f"--num-envs={agents}", f"--make-build={path}"]
    subprocess.run(command, check=True, capture_output=True)
    return path


def rewards_in(folder):
    events = EventAccumulator(str(folder), {"scalars": 0}).Reload()
    return events.Scalars("Environment/Cumulative Reward")


def peak_memory(process):
    peak = 0
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            own = [each for each in family if "player" not in each.cmdline()]
            peak = max(peak, sum(each.memory_full_info().pss for each in own))
        with suppress(psutil.TimeoutExpired):
            psutil.Process.wait(process, 2)
    return peak


def run_trainer(command, folder, build, seed):
    """Steps per second, whole seconds, megabytes, the reward curve's mean, and the last model's score."""
    flags = [
        "config.yaml",
        f"--env={build}",
        f"--seed={seed}",
        f"--base-port={PORT}",
        "--force",
        "--no-graphics",
    ]
    started, run = time.perf_counter(), Path(folder, "results/ppo")
    with Path(folder, "log").open("w") as log:
        memory = peak_memory(psutil.Popen([*command, *flags], cwd=folder, stdout=log, stderr=log))
    seconds = time.perf_counter() - started
    if not (run / "Balance.onnx").exists():
        raise SystemExit(Path(folder, "log").read_text())
    first, *_, last = events = rewards_in(run / "Balance")
    speed = (last.step - first.step) / (last.wall_time - first.wall_time)
    score = brainyard.evaluate(run / "Balance.onnx", "balance", episodes=256).mean
    return speed, seconds, memory / 1e6, np.mean([event.value for event in events]), score


def ceiling(build, agents, exchanges=3000):
    """The player's steps per second against a server that reads nothing, and always gives one answer."""
    actions = ActionEncoder(brainyard.ActionSpec(2)).encode(np.zeros((agents, 2)), np.zeros((agents, 0)))
    answers = [{"welcome": {"api_version": wire.API_VERSION}}, {"orders": {"command": wire.RESET}}]
    answers.append({"orders": {"actions": {"Balance?team=0": actions}}})
    welcome, reset, step = (
        wire.messages.Envelope(header={"status": wire.OK}, from_trainer=each).SerializeToString()
        for each in answers
    )
    calls = SimpleQueue()
    port = Port(PORT, None, calls)
    with subprocess.Popen([build, wire.PORT_FLAG, str(PORT)]):
        for answer in (welcome, reset, step):
            calls.get().answers.put(answer)
        started = time.perf_counter()
        for _ in range(exchanges):
            calls.get().answers.put(step)
        seconds = time.perf_counter() - started
        port.close()
    return agents * exchanges / seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--case", nargs="+", choices=CASES, default=list(CASES))
    options = parser.parse_args()
    trainers = {
        "mlagents-learn": [peer_python(trainer=True).with_name("mlagents-learn")],
        "brainyard learn": [*BRAINYARD, "learn"],
    }
    print_machine("grpcio")
    for case in options.case:
        settings, results, ceilings = CASES[case], {name: [] for name in trainers}, []
        print_header(
            f"Case `{case}`",
            "Steps/s",
            "Seconds, start to exit",
            "Memory in MB",
            "Mean of the curve",
            "Last model",
        )
        for seed in range(options.seeds):
            for name, command in trainers.items():
                with tempfile.TemporaryDirectory() as folder:
                    Path(folder, "config.yaml").write_text(CONFIG.format(**settings))
                    build = make_build(folder, settings["agents"])
                    results[name].append(run_trainer(command, folder, build, seed))
                    if command is trainers["brainyard learn"]:
                        ceilings.append(ceiling(build, settings["agents"]))
        for name, rows in results.items():
            spreads = zip(np.mean(rows, axis=0), np.std(rows, axis=0), strict=True)
            print_row(f"`{name}`", *(f"{mean:,.1f} ± {spread:,.1f}" for mean, spread in spreads))
        theirs, ours = (np.array(rows) for rows in results.values())
        ratios = ours[:, 0] / theirs[:, 0]
        print(
            f"\nSteps per second: {np.median(ratios):.1f}x, from {ratios.min():.1f}x to {ratios.max():.1f}x."
        )
        print(f"Start to exit: {np.median(theirs[:, 1] / ours[:, 1]):.1f}x.")
        print(f"The player's ceiling: {np.median(ceilings):,.0f} steps/s.\n", flush=True)


if __name__ == "__main__":
    main()
