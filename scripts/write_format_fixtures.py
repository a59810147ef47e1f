"""Writes a small file of each stored format into a new folder of tests/formats, which must then always open.

    python scripts/write_format_fixtures.py NAME

Run it when a format gets a new version. Never rewrite an older folder.
"""

import json
import os
import sys
from pathlib import Path

import numpy as np

import brainyard
from brainyard import cli

SHARED = {"progress": False, "num_envs": 4, "results_dir": ".", "network_settings": {"hidden_units": 4}}
BATCHES = {"buffer_size": 128, "batch_size": 64}
REPLAY = {**BATCHES, "buffer_init_steps": 64, "steps_per_update": 16, "save_replay_buffer": True}
SEARCH = {"steps_per_update": 64, "batch_size": 32, "simulations": 2}
RUNS = {
    "ppo": ("CartPole-v1", {"hyperparameters": BATCHES, "n_episodes_per_eval": 2}),
    "poca": ("soccer", {"hyperparameters": BATCHES, "self_play": True, "env_args": {"opponent": "agents"}}),
    "sac": ("Pendulum-v1", {"hyperparameters": REPLAY, "eval_interval": 0}),
    "dqn": ("CartPole-v1", {"hyperparameters": REPLAY, "eval_interval": 0}),
    "muzero": ("tic-tac-toe", {"hyperparameters": SEARCH, "eval_interval": 0}),
}


def decisions(model):
    """What a model does with fixed observations."""
    brain = brainyard.load(model, simulations=0, deterministic=True)
    seen = [np.sin(np.arange(5 * each.size)).reshape(5, *each.shape) for each in brain.spec.observations]
    actions = brain.decide(brainyard.Steps(range(5), seen))
    return np.hstack([actions.continuous, actions.discrete]).ravel().tolist()


def main(name):
    (folder := Path(__file__).parents[1] / "tests" / "formats" / name).mkdir(parents=True)
    os.chdir(folder)
    expected = {}
    for algo, (target, settings) in RUNS.items():
        result = brainyard.train(target, algo=algo, run_id=algo, max_opts=1, **SHARED, **settings)
        expected[algo] = {"steps": result.steps, "decisions": decisions(result.best_model)}
    Path("expected.json").write_text(json.dumps(expected, indent=1))
    assert not cli.run(["record", "hallway", "--episodes=2", "--output=hallway.demo"])
    assert not cli.run(["arena", "tic-tac-toe", "random", "random", "--games=2", "--save=positions.txt"])
    tuning = [
        "CartPole-v1",
        "--trials=2",
        "--max-steps=64",
        "--results-dir=.",
        "--run-id=tuning",
        "--parallel=1",
    ]
    assert not cli.run(["tune", *tuning])
    assert not cli.run(["eval", "ppo", "CartPole-v1", "--episodes=2"])
    Path("ppo/run_logs/evaluations/1").rename("evaluation")
    # A report is large, and nothing reads it. A search goes on without its trials' folders.
    for path in sorted(Path().rglob("*"), reverse=True):
        if (
            path.match("report.html")
            or path.match("episode-*.json")
            or path.name.endswith(".lock")
            or "trial-" in str(path)
        ):
            path.rmdir() if path.is_dir() else path.unlink()


if __name__ == "__main__":
    main(*sys.argv[1:])
