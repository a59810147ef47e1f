import os
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from worlds import QUICK, Crowd, Match

import brainyard
from brainyard import ActionSpec, Actuator, AgentBatch, BrainyardError, MemoryRecorder, Scene, VectorSensor
from brainyard.runs.checkpoints import Checkpoint


class Turncoat(Match):
    """Once `turned`, the training copies (made first) pay for the wrong answer."""

    made, turned = 0, False

    def __init__(self):
        super().__init__()
        self.is_training = Turncoat.made < QUICK["num_envs"]
        Turncoat.made += 1

    def step(self, action):
        return super().step(1 - action if self.is_training and Turncoat.turned else action)

    @staticmethod
    def write(record):
        Turncoat.turned = record["n_opts"] >= 4


@pytest.mark.parametrize("rule", ["duel", "mean"])
def test_the_best_model_outlives_a_collapse_pruning_and_a_resume(rule):
    Turncoat.made, Turncoat.turned = 0, False
    settings = {"eval_interval": 2, "checkpoint_interval": 128, "keep_checkpoints": 2, "best_rule": rule}
    result = brainyard.train(Turncoat, max_opts=30, recorders=[Turncoat], **settings, **QUICK)
    best, content = result.behaviors["Turncoat"], result.best_model.read_bytes()
    assert brainyard.evaluate(result.run_dir / "Turncoat.onnx", Match).mean < 1
    assert brainyard.evaluate(result.best_model, Match).mean == best.best_reward == 4
    steps = sorted(Checkpoint.read(path).steps for path in result.run_dir.glob("*/*.safetensors"))
    assert (len(steps), steps[0], steps[-1]) == (3, best.best_step, result.steps)

    Turncoat.made = 0
    assert brainyard.train(Turncoat, max_opts=34, resume=True, progress=False).behaviors["Turncoat"] == best
    assert result.best_model.read_bytes() == content
    brainyard.train(Turncoat, max_steps=1, force=True, **QUICK)
    assert brainyard.load(result.best_model).info.step == 8


def test_the_plain_rule_reports_the_highest_evaluation():
    recorder = MemoryRecorder()
    settings = {"max_opts": 12, "eval_interval": 1, "best_rule": "mean", "recorders": [recorder]}
    best = brainyard.train(partial(Match, noise=2), **settings, **QUICK).behaviors["Match"]
    top = max(recorder.records, key=lambda record: record["mean_cum_eval_reward"])
    assert (best.best_step, best.best_reward) == (top["n_steps"], top["mean_cum_eval_reward"])


def test_each_behaviour_has_its_own_best_model():
    settings = {
        **QUICK,
        "num_envs": None,
        "behaviors": {"tortoises": {"hyperparameters": {"learning_rate": 0}}},
    }
    result = brainyard.train(Crowd, max_opts=40, n_episodes_per_eval=40, **settings)
    hares, tortoises = (brainyard.evaluate(each.best_model, Crowd).mean for each in result.behaviors.values())
    assert tortoises < hares == 1


@pytest.fixture
def refuse_best(monkeypatch):
    """While `refusing` is not empty, a best model cannot be moved into place."""
    refusing, replace = [], os.replace

    def guarded(source, target):
        if refusing and str(target).endswith("-best.onnx"):
            raise OSError("no space left on device")
        replace(source, target)

    monkeypatch.setattr(os, "replace", guarded)
    return refusing


@pytest.mark.parametrize("recovers", [True, False])
def test_a_failed_save_is_reported_retried_and_not_counted(recovers, refuse_best, caplog):
    class Saboteur(MemoryRecorder):
        def write(self, record):
            super().write(record)
            refuse_best[:] = [] if recovers and record["n_opts"] >= 6 else [True]

    recorder = Saboteur()
    run = partial(brainyard.train, Match, max_opts=8, eval_interval=4, recorders=[recorder], **QUICK)
    if recovers:
        assert run().behaviors["Match"].best_step == recorder.records[3]["n_steps"]
    else:
        with pytest.raises(BrainyardError, match="Could not save the best model"):
            run()
        assert brainyard.load("results/Match/Match-best.onnx").info.step == 0
    assert "no space left on device" in caplog.text
    assert [record["n_opts"] for record in recorder.records if record.get("new_best")] == [7] * recovers


def test_model_dir_gets_all_networks_and_loses_no_earlier_model():
    first = brainyard.train(Match, max_opts=4, model_dir=Path("models"), **QUICK)
    assert Path("models/Match-best.onnx").read_bytes() == first.best_model.read_bytes()
    assert "critic.head.weight" in Checkpoint.read(Path("models/Match-best.safetensors")).learner.arrays
    second = brainyard.train(Match, max_opts=1, model_dir="models", **QUICK)
    brainyard.train(Match, max_opts=8, resume=True, progress=False)
    assert Path("models/Match-best.onnx").read_bytes() == second.best_model.read_bytes()
    assert [path.read_bytes() for path in Path("models").glob("*previous*.onnx")] == [
        first.best_model.read_bytes()
    ]


class Sprint(Scene):
    """Half of the first episodes pay 1 at once. All others pay nothing, and take ten steps."""

    def __init__(self, num_envs=200):
        super().__init__()
        self.num_envs, self.is_lucky = num_envs, np.arange(num_envs) % 2 == 0
        sensors = [VectorSensor("luck", 1, lambda: self.is_lucky)]
        actuators = [Actuator("idle", ActionSpec(1), lambda _: None)]
        self.runners = self.add(
            AgentBatch("Sprint", num_envs, sensors=sensors, actuators=actuators, max_steps=10)
        )

    def update(self):
        self.runners.add_reward(self.is_lucky)
        self.runners.end_episode(self.is_lucky)
        self.is_lucky[:] = False


def test_the_episodes_that_end_first_win_no_title():
    settings = {"eval_interval": 0, "hyperparameters": {"buffer_size": 10**4}, "progress": False}
    assert (
        brainyard.train(Sprint, max_steps=800, summary_freq=400, **settings).behaviors["Sprint"].best_reward
        == 0
    )
