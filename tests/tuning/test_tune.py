import json
import sys
from pathlib import Path

import pytest
from deadlines import running, wait_until
from worlds import FILE, QUICK_FLAGS, Forbidden

import brainyard
from brainyard.config.layers import layer_of
from brainyard.learners.registry import BUILT_IN
from brainyard.tuning.space import Range, check_space, default_space, read_space
from brainyard.tuning.state import Trial, TuningState
from brainyard.tuning.study import propose, should_prune

POOR = f"""
target: {FILE}:Forbidden
num_envs: 8
max_steps: 1500
hyperparameters: {{buffer_size: 128, batch_size: 64, num_epoch: 4, learning_rate: 0}}
"""


@pytest.mark.long
def test_a_killed_search_resumes_and_mends_a_poor_config(command):
    Path("poor.yaml").write_text(POOR)
    Path("space.yaml").write_text("hyperparameters.learning_rate: {low: 2e-3, high: 1e-2, log: true}")
    arguments = ["tune", "poor.yaml", "--space=space.yaml", "--run-id=search", "--parallel=1"]
    path = Path("results/search/tuning.json")
    with running([sys.executable, "-m", "brainyard", *arguments, "--trials=500"]) as first:
        wait_until(
            lambda: first.poll() is not None or (path.exists() and len(TuningState.read(path).trials) > 2)
        )
    before = TuningState.read(path).trials
    assert "other settings" in command(*arguments, "--resume", "--max-steps=9").err
    assert "Add --resume" in command(*arguments).err
    result = command(*arguments, "--resume", f"--trials={len(before) + 1}", "--json").json
    after = TuningState.read(path)
    assert after.trials[:2] == before[:2] and after.trials[len(before) - 1].values == before[-1].values
    assert sum(result["trials"].values()) == len(before) + 1
    assert result["start"] < 3.5 and result["confirmed"] == [4, 4, 4]
    assert len({each.seed for each in (*after.trials, *after.confirmations)}) == len(before) + 4
    assert (
        brainyard.evaluate(brainyard.train(result["config"], progress=False).best_model, Forbidden).mean == 4
    )


def test_proposals_close_in_on_a_peak_and_laggards_are_pruned():
    state = TuningState(settings={}, space={"x": Range(low=0.0, high=1.0)}, n_trials=50)
    for number in range(50):
        values = propose(state)
        scores = [-abs(values["x"] - 0.7)] * 4
        state.trials.append(Trial(name=str(number), seed=0, values=values, state="complete", scores=scores))
    assert sorted(abs(each.values["x"] - 0.7) for each in state.trials[-20:])[10] < 0.12  # at random, 0.25
    verdicts = [
        should_prune(state, Trial(name="new", seed=0, values={"x": 0.5}, scores=scores))
        for scores in ([-9], [-9, -9], [-9, 0])
    ]
    assert verdicts == [False, True, False]


@pytest.mark.parametrize("algo", BUILT_IN)
def test_every_learner_has_a_valid_default_space(algo):
    assert check_space(default_space(algo), layer_of({"algo": algo})).algo == algo


def test_a_space_may_be_nested_or_dotted():
    Path("a.yaml").write_text("hyperparameters:\n  Gamma: [0.9, 0.99]\n  num-epoch: {low: 1, high: 9}\n")
    Path("b.yaml").write_bytes(
        b"\xef\xbb\xbfhyperparameters.gamma: [9e-1, .99]\r\nhyperparameters.num_epoch: {LOW: 1, high: 9}"
    )
    assert read_space(Path("a.yaml")) == read_space(Path("b.yaml"))


@pytest.mark.parametrize(
    ("space", "words"),
    [
        ("hyperparameters: {gama: [0.9]}", "Did you mean 'gamma'"),
        ("hyperparameters: {gamma: {low: 0.9, high: 2}}", "hyperparameters.gamma"),
        ("hyperparameters: {gamma: {low: 0.9, high: 0.1}}", "low below its high"),
        ("hyperparameters: {gamma: 0.9}", "space.yaml:1: hyperparameters.gamma: write a list"),
        ("seed: [1, 2]", "only keys under"),
        ("", "nothing to search"),
    ],
)
def test_a_bad_space_is_refused_before_anything_is_written(space, words, command):
    Path("space.yaml").write_text(space)
    outcome = command("tune", "CartPole-v1", "--space=space.yaml")
    assert outcome.status == 2 and words in outcome.err
    assert not Path("results").exists()


def test_seeds_are_trained_and_reported_together(command):
    arguments = ["train", f"{FILE}:Match", *QUICK_FLAGS, "--seeds=2", "--set=seed=7", "--json"]
    first = command(*arguments, "--max-opts=2").json
    assert first["runs"] == ["seed-7", "seed-8"] and Path(first["report"]).is_file()
    rewards = [each["behaviors"]["Match"]["best_reward"] for each in first["results"]]
    assert first["seeds"][0]["iqm"] == pytest.approx(sum(rewards) / 2)
    again = json.loads(command(*arguments, "--max-opts=3", "--resume").out)
    assert [each["opts"] for each in again["results"]] == [3, 3] and again["report"] == first["report"]
    assert [each["opts"] for each in command(*arguments, "--resume").json["results"]] == [3]
