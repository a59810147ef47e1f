"""What `eval` lists of each episode, and its gates."""

import json
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from flawed import FLAWED_FILE, Walk
from scipy import stats

import brainyard
from brainyard.brains.model_info import ModelInfo
from brainyard.inspection.details import Room
from brainyard.inspection.inspector import Inspector
from brainyard.inspection.sweep import Sweep
from brainyard.runs.best_file import stamped
from brainyard.runs.evaluations import KEPT_EVALUATIONS, EvaluationFolder, evaluations_in

WALK = f"{FLAWED_FILE}:Walk"
SMALL = Room(4, 64, 10_000, 1000)


def run_for(target, **more):
    """A run folder with an untrained model and no checkpoint."""
    spec = next(iter(brainyard.make_env(target, **more).specs.values()))
    Path("results/run/run_logs").mkdir(parents=True)
    Path("results/run/configuration.yaml").write_text(json.dumps({"target": target, **more}))
    Path("results/run/B-best.onnx").write_bytes(
        stamped(brainyard.PPO(spec).export(), ModelInfo("B", spec, 1))
    )
    return "results/run/B-best.onnx"


def opened(run="run"):
    folder = evaluations_in(Path("results", run, "run_logs/evaluations"))[0]
    return Inspector(folder, summary := folder.read_summary(), None), summary["worst"]


def test_a_listed_seed_repeats_its_episode_in_plain_gymnasium(command):
    model = run_for("CartPole-v1")
    found = command("eval", "run", "--episodes=40", "--json").json
    brain, env = brainyard.load(model), gymnasium.make("CartPole-v1")
    for each in found["each_episode"]:
        (seen, _), length, is_over = env.reset(seed=each["seed"]), 0, False
        while not is_over:
            (seen, _, is_over, _, _), length = env.step(brain.act(seen)), length + 1
        assert (each["return"], each["length"], each["ending"]) == (length, length, "terminated")
    assert np.mean([each["return"] for each in found["each_episode"]]) == found["mean"]
    assert brainyard.evaluate(model, "CartPole-v1", episodes=40).mean == found["mean"]


@pytest.mark.parametrize("target", [WALK, "balance", "push", "soccer", "tic-tac-toe", "2048"])
def test_listed_episodes_replay_to_the_same_return_with_a_picture(target, command):
    run_for(target)
    found = command("eval", "run", "--episodes=6", "--json").json
    assert np.mean([each["return"] for each in found["each_episode"]]) == pytest.approx(found["mean"])
    inspector, worst = opened()
    assert [each["return"] for each in worst] == sorted(each["return"] for each in found["each_episode"])
    with inspector:
        for row in worst[-2:]:
            details = inspector.details(row["episode"], SMALL)
            assert details["replayed_return"] == pytest.approx(row["return"]) and details["frames"]


def test_a_game_that_does_not_repeat_gets_its_recorded_steps_and_no_wrong_picture(command):
    run_for(WALK, env_args={"is_seeded": False})
    command("eval", "run", "--episodes=2")
    inspector, worst = opened()
    details = inspector.details(worst[0]["episode"], SMALL)
    assert (details["length"], details["frames"], details["replayed_return"]) == (20, {}, None)
    assert "another episode" in details["notes"][0]


def test_an_episode_whose_steps_found_no_room_is_played_again(command, monkeypatch):
    monkeypatch.setattr("brainyard.inspection.keeper._MAX_KEPT_BYTES", 1)
    run_for(WALK)
    command("eval", "run", "--episodes=5")
    inspector, worst = opened()
    assert inspector.details(worst[-1]["episode"], SMALL)["length"] == 20


def test_a_render_that_may_open_a_window_is_never_called(command):
    Path("blocking.py").write_text(
        "from flawed import Guess\nclass Game(Guess):\n    def render(self): open('shown', 'w').close()\n"
    )
    assert command("eval", "random", "blocking.py:Game", "--output=a.html").status == 0
    assert not Path("shown").exists() and "no render mode" in Path("a.html").read_text("utf-8")


def test_infos_are_statistics_and_an_endless_episode_is_cut_off(command):
    found = command("eval", "random", WALK, "--episodes=3", "--set=eval_max_steps=5", "--json").json
    for each in found["each_episode"]:
        assert each["ending"] == "cut off" and each["statistics"].keys() == {"start", "place"}
        assert each["statistics"]["start"] == Walk().reset(seed=each["seed"])[1]["start"]


def test_only_the_newest_evaluations_stay(command):
    run_for(WALK)
    for _ in range(KEPT_EVALUATIONS + 1):
        assert "results/run/report.html" in command("eval", "run", "--episodes=1").out.replace("\\", "/")
    kept = evaluations_in(Path("results/run/run_logs/evaluations"))
    assert [each.path.name for each in kept] == ["6", "5", "4", "3", "2"]
    kept[0].summary.write_text('{"format_version": 2}')
    with pytest.raises(brainyard.InputError, match="Upgrade Brainyard"):
        EvaluationFolder(kept[0].path).read_summary()
    assert command("report", "run").status == 0


def test_the_gates(command):
    def status(player, *flags):
        return command("eval", player, "balance", "--episodes=8", *flags).status

    assert (status("heuristic", "--at-least=100"), status("random", "--at-least=100")) == (0, 1)
    assert status("heuristic", "--no-worse-than=random") == 0 == status("random", "--no-worse-than=random")
    assert status("random", "--no-worse-than=heuristic") == 1


def test_the_comparison_is_a_paired_t_test(command):
    model = run_for(WALK)
    ours, theirs = (
        [
            each["return"]
            for each in command("eval", player, WALK, "--episodes=12", "--json").json["each_episode"]
        ]
        for player in ("random", model)
    )
    low, high = stats.ttest_rel(ours, theirs).confidence_interval()
    outcome = command("eval", "random", WALK, "--episodes=12", "--no-worse-than=run")
    assert f"{(low + high) / 2:.5g} ± {(high - low) / 2:.3g}" in outcome.out and outcome.status == (high < 0)


def test_a_sweep_sets_an_argument_where_the_game_has_no_parameters(command):
    found = command("eval", "random", WALK, "--sweep=length=2:8", "--episodes=2", "--json").json
    assert [(each["sweep"], each["length"]) for each in found["each_episode"][::2]] == [
        (x, x) for x in range(2, 9)
    ]


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("g=3:15", (3, 5, 7, 9, 11, 13, 15)),
        ("g=0:1:3", (0, 0.5, 1)),
        (" g = 2, 1e-3", (0.001, 2)),
        ("g=9:4", (4, 5, 6, 7, 8, 9)),
    ],
)
def test_the_forms_of_a_sweep(text, values):
    assert Sweep.parse(text) == Sweep("g", values)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["random"], "Name the game too"),
        (["nothing", "balance"], "no run that has one"),
        (["random", "balance", "--set=max_steps=5"], "has no effect on eval"),
        (["random", "balance", "--sweep=gravity"], "NAME=LOW:HIGH"),
        (["random", "balance", "--sweep=gravity=1:2:1e9"], "from 2 to 100"),
        (["random", "balance", "--sweep=gravty=1:2"], "Did you mean 'gravity'"),
        (["random", "balance", "--at-least=nan"], "must be a number"),
        (["random", "balance", "--output=a.txt"], "must end in .html"),
    ],
)
def test_mistakes_are_explained(flags, words, command):
    outcome = command("eval", *flags)
    assert outcome.status == 2 and words in outcome.err
