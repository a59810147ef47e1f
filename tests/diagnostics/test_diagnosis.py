import json
from pathlib import Path

import ailments
import pytest

import brainyard
from brainyard.diagnostics import curve_checks, run_monitor
from brainyard.play import checkup
from brainyard.tasks import TASKS

QUICK = {"eval_interval": 0, "max_steps": 12_000, "progress": False}


def codes(target, **settings):
    result = brainyard.train(target, **QUICK | {"hyperparameters": {"buffer_size": 256}} | settings)
    return [finding.code for finding in result.findings]


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        (ailments.Healthy, []),
        (ailments.Unpaid, ["no_reward"]),
        (ailments.Endless, ["endless_episodes"]),
        (ailments.Frozen, ["constant_observation"]),
        (ailments.Huge, ["observation_scale"]),
        (ailments.Trap, ["collapsed_entropy"]),
        (ailments.Lottery, ["blind_critic"]),
        (ailments.Spoiling, ["collapse"]),
    ],
)
def test_each_fault_gets_its_own_diagnosis_and_no_other(target, expected):
    assert codes(target) == expected


@pytest.mark.long
def test_saturated_actions():
    assert codes(ailments.FullThrottle, max_steps=24_000) == ["saturated_actions"]


@pytest.mark.parametrize(("target", "expected"), [(ailments.Duel, False), (ailments.NobodyLoses, True)])
def test_self_play_must_be_zero_sum(target, expected):
    found = codes(target, self_play=True, max_steps=1000, hyperparameters={"buffer_size": 4096})
    assert ("not_zero_sum" in found) == expected


@pytest.mark.long
def test_a_slow_environment_is_named_once_while_the_run_goes_on(monkeypatch, command):
    monkeypatch.setattr(curve_checks, "_MIN_SECONDS", 0.2)
    monkeypatch.setattr(run_monitor, "SECONDS_BETWEEN_CHECKS", 0.1)
    outcome = command("train", "ailments:Slow", "--max-steps=160", "--set", "eval_interval=0")
    assert outcome.err.count("takes nearly all the time. It took ") == 1
    assert "Try: " in outcome.err
    assert "Diagnosis: The environment takes nearly all the time." in outcome.out


@pytest.mark.parametrize(("algo", "expected"), [("ppo", ["slow_environment"]), ("alphazero", [])])
def test_a_search_in_workers_is_not_taken_for_a_slow_environment(algo, expected, monkeypatch):
    monkeypatch.setattr("brainyard.runs.stored.StoredRun.seconds", lambda _: {"environment": 60.0})
    assert codes("tic-tac-toe", algo=algo, max_steps=1, num_envs=4, hyperparameters={}) == expected


def test_findings_reach_the_report_with_their_evidence(command):
    command("train", "ailments:Frozen", "--max-steps=6000", "--set", "hyperparameters.buffer_size=256")
    (finding,) = command("report", "Frozen", "--json").json["findings"]
    assert finding["evidence"].startswith("Number 1 of observation 0 ('senses') was 0.25")
    assert json.dumps(finding["evidence"]) in Path("results/Frozen/report.html").read_text()


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("Unpaid", "No reward"),
        ("Endless", "never end"),
        ("Frozen", "never changes"),
        ("Huge", "scale of observation 0"),
        ("NobodyLoses", "do not cancel"),
        ("Slow", "nearly all the time"),
        ("Unseeded", "same seed gives different"),
        ("Misshapen", "shape (32, 2), not (32, 3)"),
    ],
)
def test_check_finds_the_fault_before_training(name, words, command, monkeypatch):
    if name == "Slow":
        monkeypatch.setattr(checkup, "_EXCHANGES", 110)
        monkeypatch.setattr(checkup, "_MIN_STEPS", 0)
        monkeypatch.setattr(checkup, "_SEEDED_EXCHANGES", 2)
    outcome = command("check", f"ailments:{name}", "--json")
    (problem,) = json.loads(outcome.out)["problems"]
    assert outcome.status == 1
    assert words in problem


@pytest.mark.parametrize("target", [*TASKS, "CartPole-v1", "ailments:Duel"])
def test_check_passes_healthy_targets(target, command):
    assert command("check", target, "--json").json == {"ok": True, "problems": []}
