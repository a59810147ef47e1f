"""How a run ended, and whether it gained anything."""

import shutil
import threading
from pathlib import Path

import ailments
import numpy as np
import pytest
from endings import QUICK, Breaking, Constant
from event_files import ELO, LOSS, Behavior, age
from paths import FORMATS
from written_runs import record, write_run

import brainyard
from brainyard import JsonLinesRecorder
from brainyard.core.errors import EnvClosedError
from brainyard.diagnostics.curve_checks import findings_in_curves
from brainyard.diagnostics.diagnosis import diagnose
from brainyard.runs import endings
from brainyard.runs.history.series import Series
from brainyard.runs.stored import StoredRun
from brainyard.web.board.run_index import RunIndex


def raising(error):
    def trouble():
        raise error

    return trouble


def stored(path="results/run"):
    return StoredRun(Path(path)).refresh()


def codes(run):
    return [finding.code for finding in diagnose(run)]


@pytest.mark.parametrize(
    ("trouble", "reason", "words"),
    [
        (lambda: 0, "max_steps", "Reached the step limit."),
        (lambda: np.nan, "error", "has NaN in its reward"),
        (raising(KeyError("door")), "error", "KeyError: 'door'"),
        (raising(KeyboardInterrupt()), "interrupt", "Interrupted."),
        (raising(EnvClosedError("gone")), "env_closed", "player closed"),
    ],
)
def test_a_run_says_how_it_ended(trouble, reason, words, command):
    if reason == "error":
        with pytest.raises(brainyard.BrainyardError):
            brainyard.train(Breaking(trouble), max_steps=200, **QUICK)
    else:
        brainyard.train(Breaking(trouble), max_steps=200, **QUICK)
    assert words in Path("results/run/report.html").read_text()
    ending = command("report", "run", "--json").json["endings"]["run"]
    assert (ending["reason"], words in ending["text"]) == (reason, True)
    assert (words in command("report", "run").out) == (reason == "error")
    assert not stored().is_live
    assert "heartbeat" not in [thread.name for thread in threading.enumerate()]


@pytest.mark.long
def test_a_failure_outside_the_environment_is_recorded_until_a_resume():
    class Failing:
        def write(self, record):
            raise ZeroDivisionError("in a recorder")

    with pytest.raises(ZeroDivisionError):
        brainyard.train(ailments.Healthy, max_steps=600, recorders=[Failing()], **QUICK)
    assert "Failed: ZeroDivisionError: in a recorder" in str(stored().ending())
    brainyard.train(ailments.Healthy, max_steps=600, resume=True, **QUICK)
    assert stored().ending().reason == "max_steps"


def test_a_new_run_is_first_and_live_and_one_that_falls_silent_was_killed():
    seen = []

    def look():
        seen.extend(RunIndex(Path("results")).summaries())
        shutil.copytree("results/run", "killed")

    age(write_run("results/older"))
    brainyard.train(Breaking(look), max_steps=200, **QUICK)
    assert [(run["name"], run["is_live"]) for run in seen] == [("run", True), ("older", False)]
    assert not Path("killed/run_logs/metrics.jsonl").exists()
    age("killed")
    assert (stored("killed").is_live, stored("killed").ending().reason) == (False, "killed")


def test_a_run_that_writes_no_record_for_long_stays_live(monkeypatch):
    monkeypatch.setattr(endings, "_HEARTBEAT_SECONDS", 0.01)
    with endings.EndingFile(write_run("run") / "run_logs/ending.json"):
        age("run")
        for _ in range(3000):
            if stored("run").is_live:
                break
            threading.Event().wait(0.01)
        assert (stored("run").is_live, stored("run").ending()) == (True, None)


def test_an_ml_agents_run_is_live_before_its_first_summary():
    age(write_run("results/older"))
    Path("results/new/run_logs").mkdir(parents=True)
    assert [(x["name"], x["is_live"]) for x in RunIndex(Path("results")).summaries()] == [
        ("new", True),
        ("older", False),
    ]


@pytest.mark.parametrize(
    ("loss", "last_step", "reason"),
    [
        (1, 500, "limit"),
        (1, 499, "early"),
        (1, None, "unknown"),
        (np.nan, 500, "error"),
        (np.inf, None, "error"),
    ],
)
def test_how_an_ml_agents_run_ended(loss, last_step, reason):
    behavior = Behavior("run").log({100: np.nan, 200: 1, 300: loss}, LOSS)
    if last_step:
        behavior.end(last_step, 500)
    age("run")
    assert stored("run").ending().reason == reason


def test_the_endings_of_stored_runs():
    for version, reason in ((1, "limit"), (2, "max_opts")):
        age(shutil.copytree(FORMATS / f"version-{version}/ppo", str(version)))
        assert stored(str(version)).ending().reason == reason


def test_a_constant_reward_is_no_gain():
    (finding,) = brainyard.train(Constant, max_steps=3000, **QUICK).findings
    assert finding.title == "It does no better than its untrained model"
    assert finding.evidence.startswith("The reward was 1 at first, and is 1 after")


@pytest.mark.parametrize("tag", ["Environment/Cumulative Reward", ELO])
def test_a_flat_run_is_given_time_while_it_goes_on(tag):
    behavior = Behavior("run").log(dict.fromkeys(range(50_000, 1_000_000, 50_000), 1), tag)
    age("run")  # its summaries can be minutes apart
    assert codes(stored("run")) == []
    behavior.log({1_000_000: 1}, tag)
    assert codes(stored("run")) == ["no_gain"]


@pytest.mark.parametrize(
    ("config", "figures", "expected"),
    [
        ("seed: 0", {}, ["no_gain"]),
        ("initialize_from: other", {}, []),
        ("seed: 0", {"mean_cum_eval_reward": 3.0, "eval_ci95_low": 2.5}, []),
        ("seed: 0", {"mean_cum_eval_reward": 0.0, "elo": 10.0}, ["no_gain"]),
        ("seed: 0", {"mean_cum_eval_reward": 0.0, "elo": 300.0}, []),
        ("baselines: [heuristic]", {"mean_cum_eval_reward": 0.0, "elo": 10.0}, []),
    ],
)
def test_no_gain_is_claimed_only_against_an_untrained_model(config, figures, expected):
    age(write_run("run", range(1, 21), config, mean_reward=1.0, steps_per_second=1.0, **figures))
    assert codes(stored("run")) == expected


@pytest.mark.parametrize(
    ("trend", "least", "most"),
    [
        (np.zeros(60), 0.9, 1),
        (np.linspace(0, 3, 60), 0, 0),
        (np.minimum(np.arange(60), 1) * 8.0, 0, 0),
    ],
    ids=["noise", "a slow rise", "learned at once"],
)
def test_noise_is_told_from_gain(trend, least, most):
    found = []
    for values in trend + np.random.default_rng(0).normal(size=(100, len(trend))):
        series = Series()
        for step, value in enumerate(values.tolist()):
            series.add_record(record(step, mean_reward=value))
        found.append("no_gain" in [x.code for x in findings_in_curves("A", series, None, expects_gain=True)])
    assert least <= np.mean(found) <= most


@pytest.mark.parametrize("value", [0, pytest.param(1, marks=pytest.mark.long)])
def test_a_flag_that_has_not_changed_yet_is_not_to_be_removed(value, command, monkeypatch):
    class Gated(ailments.Healthy):
        def observe(self):
            return super().observe() * [1, 0, 1] + [0, value, 0]

    assert brainyard.train(Gated, max_steps=6000, **QUICK).findings == []
    monkeypatch.setattr(ailments, "Gated", Gated, raising=False)
    assert "If it does, keep it" in command("check", "ailments:Gated").out


@pytest.mark.long
def test_push_is_not_told_to_leave_out_its_gate():
    findings = brainyard.train("push", max_steps=24_000, progress=False).findings
    assert "constant_observation" not in [finding.code for finding in findings]


def test_stored_runs_get_advice_that_fits():
    slow = '{"children": {"env_step": {"total": 99}, "trainer_advance": {"total": 1}}}'
    Behavior("unity").log({1: 1}).end(1, 1)
    Path("unity/run_logs/timers.json").write_text(slow)
    (finding,) = diagnose(stored("unity"))
    assert ("--num-envs" in finding.advice, "--workers" in finding.advice) == (True, False)

    JsonLinesRecorder("old/run_logs/metrics.jsonl").write(record(1))
    Path("old/run_logs/diagnosis.json").write_text(
        '{"findings": [{"code": "constant_observation", "behavior": "A", "title": "", "evidence": "", '
        '"advice": "leave it out."}]}'
    )
    assert "keep it" in diagnose(stored("old"))[0].advice


def test_a_config_edited_by_hand_is_shown_as_the_trainer_reads_it():
    Path("run").mkdir()
    text = "Target: Balance\nMax-Steps: 5\nBehaviors: {My-Agent: {Algo: sac}}\nenv_args: {Big-Map: true}\n"
    Path("run/configuration.yaml").write_text(text)
    assert StoredRun(Path("run")).refresh().settings() == {
        "target": "Balance",
        "max_steps": "5",
        "behaviors.My-Agent.algo": "sac",
        "env_args.Big-Map": "true",
    }
