"""Checks against the real `mlagents-learn`, which trains `balance` through our player.

    python benchmarks/unity_oracle.py

`keep-best --watch` runs beside it. Then ML-Agents' exports are compared with ours, and taken over.
"""

import json
import math
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import numpy as np
import onnx
from harness import BRAINYARD, print_machine
from mlagents_peer import peer_python
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import brainyard
from brainyard.brains.sessions import open_session
from brainyard.training.warm_start.sources import WarmStart

REWARD = "Environment/Cumulative Reward"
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


def independent_choice(folder, steps, tag=REWARD):
    """The step and score that the rule picks, by TensorBoard's own reader."""
    events = EventAccumulator(str(folder), {"scalars": 0}, purge_orphaned_data=False).Reload()
    points = list(enumerate(events.Scalars(tag))) if tag in events.Tags()["scalars"] else []
    best = None, -math.inf
    for step in sorted(steps) if points else ():
        _, event = min(points, key=lambda point: (abs(point[1].step - step), -point[1].step, -point[0]))
        if event.value > best[1]:
            best = step, event.value
    return best


def interface(model):
    """Inputs, outputs with their types and shapes for five agents, constants, and the operator set."""
    session = open_session(model.SerializeToString(), "The model")
    feed = {each.name: np.ones((5, *each.shape[1:]), np.float32) for each in session.get_inputs()}
    outputs = dict(zip((each.name for each in session.get_outputs()), session.run(None, feed), strict=True))
    return (
        [(each.name, each.type, each.shape) for each in session.get_inputs()],
        [(name, value.dtype, value.shape) for name, value in outputs.items()],
        {name: value.tolist() for name, value in outputs.items() if not name.endswith(("actions", "_out"))},
        [(each.domain, each.version) for each in model.opset_import],
    )


def taken_over(path, spec):
    """A learner that starts from a model, as with --initialize-from."""
    start = WarmStart(str(path), Path("results"))
    start.match(["B"], may_add=False)
    weights = start.weights_for("B")
    learner = brainyard.PPO(spec, None, brainyard.NetworkSettings(**weights.state.values["network"]))
    weights.load_into(learner, spec)
    return learner


def same_actions(theirs, learner):
    rng = np.random.default_rng(0)
    steps = brainyard.Steps(
        range(50), [rng.normal(size=(50, *each.shape)) for each in theirs.spec.observations]
    )
    wanted, got = theirs.decide(steps), learner.brain(training=False).decide(steps)
    return (
        np.allclose(got.continuous, wanted.continuous, atol=1e-5) and (got.discrete == wanted.discrete).all()
    )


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
