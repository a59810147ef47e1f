"""How few steps `brainyard learn --auto` needs for the final score of `mlagents-learn`, on one player.

    python -m benchmarks.learning.auto [TASK ...]

Both get the same config. Brainyard's copy has a third of the `max_steps`.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from mlagents_peer import peer_python

import brainyard
from benchmarks.common.harness import BRAINYARD, print_header, print_machine, print_row

CONFIG = """
behaviors:
  {behavior}:
    trainer_type: ppo
    hyperparameters:
      {{batch_size: {batch}, buffer_size: {buffer}, learning_rate: 0.0003, beta: {beta}, epsilon: 0.2,
       lambd: {lambd}, num_epoch: 3, learning_rate_schedule: linear}}
    network_settings: {{normalize: true, hidden_units: 128, num_layers: 2}}
    reward_signals: {{extrinsic: {{gamma: 0.99, strength: 1.0}}}}
    max_steps: {steps}
    time_horizon: {horizon}
    summary_freq: 12000
"""
STEPS, EPISODES = 500_000, 512
# The first has the values of ML-Agents' 3DBall.yaml, and the second ML-Agents' defaults, with normalisation.
CASES = {
    "balance": (12, {"batch": 64, "buffer": 12000, "beta": 0.001, "lambd": 0.99, "horizon": 1000}),
    "forager": (8, {"batch": 1024, "buffer": 10240, "beta": 0.005, "lambd": 0.95, "horizon": 64}),
}


def final_score(command, task, steps, port):
    """The last model's mean, with sampled actions as in Unity."""
    (arenas, settings), behavior = CASES[task], task.title()
    with tempfile.TemporaryDirectory() as folder:
        build = Path(folder, "build")
        player = [*BRAINYARD, "player", task, f"--num-envs={arenas}", f"--make-build={build}"]
        subprocess.run(player, check=True, capture_output=True)
        Path(folder, "config.yaml").write_text(CONFIG.format(behavior=behavior, steps=steps, **settings))
        flags = ["config.yaml", f"--env={build}", "--seed=0", f"--base-port={port}", "--no-graphics"]
        done = subprocess.run([*command, *flags], cwd=folder, capture_output=True, text=True)
        if done.returncode:
            raise SystemExit(done.stdout + done.stderr)
        model = brainyard.load(
            Path(folder, "results", "ppo", f"{behavior}.onnx"), deterministic=False, seed=0
        )
        return brainyard.evaluate(model, task, episodes=EPISODES)


def main(tasks):
    print_machine("grpcio")
    print_header("Task", f"`mlagents-learn`, {STEPS:,} steps", f"`learn --auto`, {STEPS // 3:,} steps")
    peer = [peer_python(trainer=True).with_name("mlagents-learn")]
    for task in tasks or CASES:
        port = 5415 + list(CASES).index(task)
        ours = final_score([*BRAINYARD, "learn", "--auto"], task, STEPS // 3, port)
        scores = final_score(peer, task, STEPS, port), ours
        print_row(f"`{task}`", *(f"{each.mean:.4g} ± {each.ci95[1] - each.mean:.2g}" for each in scores))


if __name__ == "__main__":
    main(sys.argv[1:])
