"""Checks against the real `mlagents-learn`, which trains `balance` through our player.

    python -m benchmarks.checks.unity_oracle

`keep-best --watch` runs beside it. Then ML-Agents' exports are compared with ours, and taken over.
"""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import onnx
from mlagents_checks import independent_choice, interface, same_actions, taken_over
from mlagents_peer import peer_python

import brainyard
from benchmarks.common.harness import BRAINYARD, print_machine

CONFIG = """
behaviors:
  Balance:
    trainer_type: ppo
    hyperparameters: {batch_size: 256, buffer_size: 8192, learning_rate: 0.001, beta: 0.001, num_epoch: 5}
    network_settings: {normalize: true}
    max_steps: 400000
    summary_freq: 10000
    checkpoint_interval: 25000
    keep_checkpoints: 2
"""
EXPORT = """
from mlagents_envs.base_env import *
from mlagents.trainers.policy.torch_policy import TorchPolicy
from mlagents.trainers.settings import NetworkSettings
from mlagents.trainers.torch_entities.model_serialization import ModelSerializer
from mlagents.trainers.torch_entities.networks import SimpleActor
seen = [ObservationSpec((n,), (DimensionProperty.NONE,), ObservationType.DEFAULT, str(n)) for n in (5, 8)]
for name, actions in dict(continuous=(3, ()), discrete=(0, (2, 4)), hybrid=(2, (3, 2))).items():
    spec = BehaviorSpec(seen, ActionSpec(*actions))
    policy = TorchPolicy(0, spec, NetworkSettings(normalize=True), SimpleActor, {})
    ModelSerializer(policy).export_policy_model(name)
"""


def train_and_watch(python):
    Path("config.yaml").write_text(CONFIG)
    subprocess.run([*BRAINYARD, "player", "balance", "--make-build=balance"], check=True, capture_output=True)
    watcher = subprocess.Popen(
        [*BRAINYARD, "keep-best", "results/ppo", "--watch", "--rule=nearest", "--json"],
        stdout=subprocess.PIPE,
    )
    learn = [
        python.with_name("mlagents-learn"),
        "config.yaml",
        "--env=./balance",
        "--seed=0",
        "--base-port=5415",
    ]
    models = {}  # the trainer deletes them as it goes
    with Path("log").open("w") as log, subprocess.Popen(learn, stdout=log, stderr=log) as trainer:
        while True:
            has_ended = trainer.poll() is not None
            for path in Path("results/ppo/Balance").glob("Balance-*.onnx"):
                if has_ended or time.time() - path.stat().st_mtime > 1:
                    models[int(path.stem.split("-")[1])] = path.read_bytes()
            if has_ended:
                break
            time.sleep(0.5)
    watcher.terminate()
    kept = json.loads(watcher.communicate()[0])["behaviors"]["Balance"]
    step, reward = independent_choice("results/ppo/Balance", models)
    print(f"Of {len(models)} checkpoints, the events pick step {step}, reward {reward:.2f}.")
    yield "keep-best --watch kept that file", Path(kept["best_model"]).read_bytes() == models[step]
    score, threshold = (
        brainyard.evaluate(kept["best_model"], "balance", episodes=512),
        brainyard.make_env("balance").reward_threshold,
    )
    yield f"it scores {score}, against the threshold of {threshold}", score.mean >= threshold


def compare_exports(python):
    subprocess.run([python, "-c", EXPORT], check=True, capture_output=True)
    for path in ("continuous.onnx", "discrete.onnx", "hybrid.onnx", "results/ppo/Balance.onnx"):
        theirs = brainyard.load(path)
        learner = taken_over(path, theirs.spec)
        yield (
            f"{path}: the same inputs, outputs and constants",
            interface(learner.export()) == interface(onnx.load(path)),
        )
        yield f"{path}: the same actions once taken over", same_actions(theirs, learner)


def main():
    print_machine("grpcio")
    python, passed = peer_python(trainer=True), True
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for checks in (train_and_watch, compare_exports):
            for claim, holds in checks(python):
                print("ok  " if holds else "FAIL", claim, flush=True)
                passed &= bool(holds)
    sys.exit(not passed)


if __name__ == "__main__":
    main()
