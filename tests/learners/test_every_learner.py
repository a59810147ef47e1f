"""Every built-in learner on every built-in task."""

from pathlib import Path

import pytest

import brainyard
from brainyard.config.layers import read_layer
from brainyard.learners.registry import BUILT_IN
from brainyard.tasks import TASKS
from brainyard.tasks.forager import Forager

CONTINUOUS = ("balance", "forager", "soccer")
ON_POLICY = {"buffer_size": 64, "batch_size": 64, "num_epoch": 1}
OFF_POLICY = {"buffer_size": 2048, "buffer_init_steps": 64, "batch_size": 8, "steps_per_update": 256}
SMALL = {
    "ppo": ON_POLICY,
    "poca": ON_POLICY,
    "sac": OFF_POLICY,
    "dqn": OFF_POLICY,
    "bc": {"demo_path": "demos", "batch_size": 8, "num_epoch": 1},
    "alphazero": {},
    "mmd": {},
    "muzero": {
        "simulations": 2,
        "steps_per_update": 64,
        "batch_size": 8,
        "replay_ratio": 1,
        "unroll_steps": 1,
    },
}


@pytest.mark.long
@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("algo", BUILT_IN)
def test_every_learner_trains_on_every_task_or_says_why_it_cannot(algo, task, command):
    if algo == "bc":
        assert command("record", task, "--episodes=2").status == 0
    settings = {"hyperparameters": SMALL[algo], "network_settings": {"hidden_units": 4, "num_layers": 1}}
    settings |= {"max_opts": 1, "num_envs": 2, "n_episodes_per_eval": 1, "eval_max_steps": 4}
    needs_rules = algo in ("alphazero", "mmd")
    if needs_rules or (algo in ("dqn", "muzero") and task in CONTINUOUS):
        with pytest.raises(brainyard.InputError, match="game's rules" if needs_rules else "discrete"):
            brainyard.train(task, algo=algo, progress=False, **settings)
        return
    result = brainyard.train(task, algo=algo, progress=False, **settings)
    assert result.opts == 1
    assert all(brainyard.load(each.best_model).info.algo == algo for each in result.behaviors.values())
    if task == "forager" and algo != "bc":
        stored = read_layer(result.run_dir / "configuration.yaml").values
        assert stored["hyperparameters"]["gamma"] == Forager.discount


@pytest.mark.long
def test_a_task_that_suggests_a_discount_can_be_cloned(command):
    assert command("record", "forager", "--episodes=2").status == 0
    done = command("train", "forager", "--demos=demos", "--max-opts=1", "--set", "n_episodes_per_eval=1")
    assert done.status == 0, done.err
    assert "gamma" not in read_layer(Path("results/forager/configuration.yaml")).values["hyperparameters"]
