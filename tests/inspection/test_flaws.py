"""Each planted flaw stands out in what the tools report, and nothing does in the same game without it."""

import math

import pytest
from flawed import FLAWED_FILE, Farm, Guess, Throw
from paths import ROOT

import brainyard
from brainyard.runs.history.reward_parts import reward_shares
from brainyard.runs.stored import StoredRun

pytestmark = pytest.mark.long
BRIEF = {"eval_interval": 0, "progress": False, "run_id": "run", "algo": "ppo"}


def codes(found):
    return [each["code"] for each in found["findings"]]


@pytest.mark.parametrize("is_flawed", [True, False])
def test_a_blind_spot_in_the_rays(is_flawed, command):
    view = {"field_of_view": math.pi * (1 if is_flawed else 2)}
    brainyard.train(f"{ROOT / 'examples/turret.py'}:Turret", max_steps=12_000, env_args=view, **BRIEF)
    found = command("eval", "run", "--json").json
    assert codes(found) == ["blind_spot"] * is_flawed
    assert all("'eyes' saw tag 0 in 100%" in each["evidence"] for each in found["findings"])
    assert (found["statistics"]["success"] < 0.9) == is_flawed


@pytest.mark.parametrize("is_flawed", [True, False])
def test_a_side_reward_that_can_be_farmed(is_flawed):
    result = brainyard.train(Farm, max_steps=40_000, env_args={"is_flawed": is_flawed}, **BRIEF)
    assert [each.code for each in result.findings] == ["reward_without_success"] * is_flawed
    assert all("'coin' is now 100%" in each.evidence for each in result.findings)
    shares = reward_shares(StoredRun(result.run_dir).refresh().behaviors["Farm"])[1]
    assert shares["coin"][-1] == pytest.approx(1 if is_flawed else 0.3 / 1.3, abs=0.03)


@pytest.mark.parametrize("is_flawed", [True, False])
def test_an_action_that_is_always_masked(is_flawed, command):
    found = command(
        "eval", "random", f"{FLAWED_FILE}:Guess", f"--set=env_args.masks={is_flawed}", "--json"
    ).json
    assert codes(found) == ["always_masked"] * is_flawed
    assert all("action 1 of branch 0" in each["evidence"] for each in found["findings"])


@pytest.mark.parametrize("is_flawed", [True, False])
def test_an_input_that_leaks_the_answer(is_flawed, command):
    brainyard.train(Guess, max_steps=30_000, env_args={"leaks": is_flawed}, **BRIEF)
    found = command("eval", "run", "--json").json
    assert codes(found) == ["lone_input"] * is_flawed
    ranked = list(found["inputs"])
    if is_flawed:
        assert found["findings"][0]["evidence"].startswith("observation[3]")
    else:  # the strongest clue comes first, and the noise last
        assert (ranked[0], ranked[-1]) == ("observation[0]", "observation[4]")


@pytest.mark.parametrize("is_flawed", [True, False])
def test_a_policy_that_fails_at_one_end_of_a_parameter(is_flawed, command):
    met = {"min_value": 3, "max_value": 5 if is_flawed else 15}
    gravity = {"gravity": {"sampler_type": "uniform", "sampler_parameters": met}}
    brainyard.train(Throw, max_steps=60_000, environment_parameters=gravity, **BRIEF)
    outcome = command("eval", "run", "--sweep=gravity=3:15", "--episodes=10", "--at-least=0.85")
    assert outcome.status == is_flawed
    assert ("It does worse where gravity is 1" in outcome.out) == is_flawed
