import io
import json
import time
from datetime import datetime
from functools import partial

import gymnasium
import numpy as np
import pytest
from rich.console import Console
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from worlds import QUICK, SMALL, Crowd, Forbidden, Match

import brainyard
from brainyard import (
    PPO,
    EnvError,
    InputError,
    JsonLinesRecorder,
    MemoryRecorder,
    PPOSettings,
    TerminalRecorder,
    Trainer,
    TrainerConfig,
    make_env,
)


def test_a_trainer_built_by_hand():
    env, eval_env, recorder = make_env(Match, 8), make_env(Match, 4), MemoryRecorder()
    learner = PPO(env.specs["Match"], PPOSettings(**SMALL))
    trainer = Trainer(
        env, eval_env, learner, [recorder], TrainerConfig(max_opts=7, eval_interval=3), run_dir="run"
    )
    result = trainer.train()
    assert (trainer.env, trainer.eval_env, trainer.learner) == (env, eval_env, learner)
    assert (trainer.opts, trainer.steps) == (result.opts, result.steps) == (7, 7 * 128 + 8)
    assert result.stopped_by == "max_opts"
    evaluations = [record for record in recorder.records if "mean_cum_eval_reward" in record]
    assert [record["n_opts"] for record in evaluations] == [3, 6, 7]  # the last weights get their chance too
    record = evaluations[0]
    assert record["min_cum_eval_reward"] <= record["mean_cum_eval_reward"] <= record["max_cum_eval_reward"]
    assert {"policy_loss", "value_loss", "entropy", "steps_per_second", "eval_seconds"} <= record.keys()
    assert (record["n_steps"], record["episode_length"]) == (3 * 128 + 8, 4)
    assert datetime.fromisoformat(record["datetime"]).tzinfo


def test_a_trainer_refuses_parts_that_do_not_fit():
    env = make_env(Match, 1)
    learner = PPO(env.specs["Match"])
    for parts, message in [
        ((env, env, learner), "its own"),
        ((env, make_env(Forbidden, 1), learner), "same behaviours"),
        ((Crowd(), None, learner), "one learner for each"),
        ((Match(), None, learner), "make_env"),
    ]:
        with pytest.raises(InputError, match=message):
            Trainer(*parts, run_dir="run")


def latest_weights(result):
    return (result.run_dir / "Match.onnx").read_bytes()


def test_the_same_seed_gives_the_same_model_and_the_configuration_repeats_it():
    first, again, other = (brainyard.train(Match, max_opts=4, seed=seed, **QUICK) for seed in (3, 3, 4))
    repeated = brainyard.train(first.run_dir / "configuration.yaml", progress=False)
    assert first.best_model.read_bytes() == again.best_model.read_bytes() == repeated.best_model.read_bytes()
    assert first.best_model.read_bytes() != other.best_model.read_bytes()
    assert [each.run_dir.name for each in (first, again, other, repeated)] == [
        "Match",
        "Match-2",
        "Match-3",
        "Match-4",
    ]


def test_evaluation_leaves_no_trace_in_training():
    often, never = (
        brainyard.train(Match, max_opts=4, eval_interval=interval, **QUICK) for interval in (1, 0)
    )
    assert latest_weights(often) == latest_weights(never)


@pytest.mark.long
def test_evaluation_time_is_not_training_time():
    class SlowToJudge(Match):
        def reset(self, *, seed=None, options=None):
            time.sleep(0 if seed is None else 0.05)  # in training, only the first reset has a seed
            return super().reset(seed=seed)

    recorder = MemoryRecorder()
    result = brainyard.train(SlowToJudge, max_opts=3, eval_interval=1, recorders=[recorder], **QUICK)
    timers = json.loads((result.run_dir / "run_logs" / "timers.json").read_text())["children"]
    assert min(record["eval_seconds"] for record in recorder.records) >= 0.5
    steps = np.diff([0, *(record["n_steps"] for record in recorder.records)])
    training_seconds = sum(steps / [record["steps_per_second"] for record in recorder.records])
    assert training_seconds == pytest.approx(timers["training"]["total"])
    assert training_seconds + timers["evaluating"]["total"] <= result.seconds
    assert timers["training"]["children"].keys() == {"environment", "deciding", "learning"}


def test_limits():
    by_steps = brainyard.train(Match, max_steps=200, **QUICK)
    assert (by_steps.stopped_by, by_steps.steps, by_steps.opts) == ("max_steps", 200, 1)
    by_time = brainyard.train(Match, max_time=0.3, **QUICK)
    assert by_time.stopped_by == "max_time" and by_time.seconds >= 0.3


@pytest.mark.parametrize("eval_interval", [1, 0])
def test_training_stops_at_a_threshold_that_is_only_just_met(eval_interval):
    threshold = 4 if eval_interval else 3.5
    result = brainyard.train(
        Match, max_opts=50, eval_threshold=threshold, eval_interval=eval_interval, **QUICK
    )
    assert result.stopped_by == "threshold" and result.opts < 20


@pytest.mark.parametrize("rule", ["duel", "mean"])
@pytest.mark.parametrize(("threshold", "stopped_by"), [(3.0, "threshold"), (4.3, "plateau")])
@pytest.mark.long
def test_the_environments_own_threshold_must_be_confirmed(threshold, stopped_by, rule, monkeypatch):
    monkeypatch.setattr("brainyard.training.plateau.DEFAULT_MAX_STEPS", 5000)
    monkeypatch.setattr("brainyard.training.plateau._LEAST_OPTS", 10)
    spec = gymnasium.envs.registration.EnvSpec(
        "Noisy-v0", partial(Match, noise=1), reward_threshold=threshold
    )
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    recorder = MemoryRecorder()
    result = brainyard.train(spec.id, eval_interval=1, best_rule=rule, recorders=[recorder], **QUICK)
    assert result.stopped_by == stopped_by
    # No policy is worth more than 4, so at 4.3 this was luck.
    assert max(record.get("mean_cum_eval_reward", 0) for record in recorder.records) > threshold
    assert brainyard.train(spec.id, max_opts=12, eval_interval=1, **QUICK).stopped_by == "max_opts"


class Faulty(Match):
    """Its fourth training copy goes wrong on its hundredth step."""

    made = 0

    def __init__(self, fault):
        super().__init__()
        self.fault, self.fuse = fault, 100 if Faulty.made == 3 else np.inf
        Faulty.made += 1

    def step(self, action):
        observation, reward, *flags, info = super().step(action)
        self.fuse -= 1
        if self.fuse == 0:
            observation, reward, flags, info = self.fault(observation), reward, [False, False], info
            if isinstance(observation, tuple):
                observation, reward, info = observation
        return observation, reward, *flags, info


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (
            lambda seen: seen * [1, np.nan, 1],
            "step 800, behaviour 'Faulty': agent 3 has NaN in its observation 0 at index 1",
        ),
        (lambda seen: seen + np.inf, "agent 3 has infinity in its observation 0 at index 0"),
        (lambda seen: (seen, np.nan, {}), "agent 3 has NaN in its reward"),
        (lambda seen: (seen, 0, {"action_mask": [0, 0]}), "agent 3 has no legal action in branch 0"),
        (lambda seen: (seen, 0, {"action_mask": [1]}), "mask has 1 entries, but there are 2"),
        (lambda seen: seen[:2], r"shape \(2,\), but its space says \(3,\)"),
        (lambda seen: {}["lives"], r"KeyError: 'lives' \(test_trainer.py, line"),
    ],
)
def test_a_faulty_environment_stops_the_run_and_loses_nothing(fault, message):
    Faulty.made = 0
    with pytest.raises(EnvError, match=message):
        brainyard.train(lambda: Faulty(fault), run_id="run", max_opts=50, eval_interval=2, **QUICK)
    for model in ("Faulty-best.onnx", "Faulty.onnx", "Faulty/Faulty-800.onnx"):
        assert brainyard.evaluate(f"results/run/{model}", Match).mean == 4


def test_a_live_instance_is_scored_in_training():
    result = brainyard.train(Match(), max_opts=2, **{**QUICK, "num_envs": None})
    assert brainyard.load(result.best_model).info.score_source == "training"


def renamed_crowd(*names):
    class Renamed(Crowd):
        def __init__(self):
            super().__init__()
            self.names = dict(zip(self.specs, names, strict=True))
            self.specs = {self.names[name]: spec for name, spec in self.specs.items()}

        def batches(self):
            return {self.names[name]: steps for name, steps in super().batches().items()}

        def step(self, actions):
            return super().step({old: actions[new] for old, new in self.names.items() if new in actions})

    return Renamed


def test_behaviour_names_stay_inside_the_run_folder(tmp_path):
    settings = {**QUICK, "num_envs": None, "run_id": "run", "max_opts": 2}
    brainyard.train(renamed_crowd("../../x", "a [b]*.1"), **settings)
    assert all(
        path.is_relative_to(tmp_path / "results" / "run") for path in tmp_path.rglob("*") if path.is_file()
    )
    assert (
        brainyard.train(renamed_crowd("../../x", "a [b]*.1"), resume=True, **{**settings, "max_opts": 3}).opts
        == 3
    )
    with pytest.raises(InputError, match="would share"):
        brainyard.train(renamed_crowd("bot", "Bot-best"), force=True, **settings)


def test_the_run_folder_and_its_records():
    recorder = MemoryRecorder()
    result = brainyard.train(Match, max_opts=4, eval_interval=2, recorders=[recorder], **QUICK)
    logs = result.run_dir / "run_logs"
    lines = [json.loads(line) for line in (logs / "metrics.jsonl").read_text().splitlines()]
    assert lines == [{"format_version": 1, **record} for record in recorder.records]

    events = EventAccumulator(str(result.run_dir / "Match")).Reload()
    for tag, key in [("Environment/Cumulative Reward", "mean_reward"), ("Losses/Value Loss", "value_loss")]:
        expected = [(record["n_steps"], np.float32(record[key])) for record in recorder.records]
        assert [(event.step, event.value) for event in events.Scalars(tag)] == expected

    status = json.loads((logs / "training_status.json").read_text())["Match"]
    assert status["checkpoints"][-1]["file_path"] == str(
        result.run_dir / "Match" / f"Match-{result.steps}.onnx"
    )
    assert status["best_checkpoint"]["steps"] == result.behaviors["Match"].best_step
    assert brainyard.load(status["final_checkpoint"]["file_path"]).info.step == result.steps


def test_a_torn_line_does_not_spoil_the_next(tmp_path):
    (tmp_path / "log").write_text('{"n_steps": 1}\n{"n_st')
    JsonLinesRecorder("log").write({"n_steps": 2, "loss": float("nan")})
    first, second = map(json.loads, (tmp_path / "log").read_text().splitlines())
    assert (first["n_steps"], second["n_steps"], second["loss"]) == (1, 2, None)


@pytest.mark.parametrize("is_terminal", [True, False])
def test_the_terminal_view(is_terminal):
    screen = io.StringIO()
    with TerminalRecorder(Console(file=screen, force_terminal=is_terminal, _environ={})) as recorder:
        for step in range(1, 5):
            figures = {
                "n_steps": 1000 * step,
                "mean_reward": 1.5 * step,
                "seconds": step,
                "progress": step / 10,
            }
            recorder.write(
                {"behavior": "[red]Bot", **figures, "eval_seconds": 1.0, "mean_cum_eval_reward": 7.0}
            )
    text = screen.getvalue()
    assert "[red]Bot" in text and "step 4,000  reward 6  evaluation 7" in text
    assert [mark in text for mark in ("\x1b", "█", "40%")] == [is_terminal] * 3
