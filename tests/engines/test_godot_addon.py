"""Our addon and the example projects, in real Godot."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
import toolchains
from deadlines import running, until
from godot_projects import (
    EXAMPLES,
    PLUGIN_GAME,
    PROBE,
    copy_of,
    export_game,
    give_brain,
    play_alone,
    totals_in,
)
from scipy import stats
from unity_players import free_port

import brainyard
from brainyard import Actions, EnvClosedError, EnvError, GodotEnv, RaySensor, Steps
from brainyard.core.samplers import Sampler
from brainyard.core.scores import Score
from brainyard.engines.godot.project import command_for
from brainyard.engines.godot.settings import GodotSettings
from brainyard.learners.imitation.demonstrations import Demonstrations

pytestmark = pytest.mark.engine


@pytest.fixture(scope="module", autouse=True)
def _own_environment():
    before = dict(os.environ)
    yield
    os.environ.clear()
    os.environ.update(before)


@pytest.fixture(scope="module")
def probe(tmp_path_factory):
    try:
        return copy_of(PROBE, tmp_path_factory.mktemp("godot"))
    except toolchains.MissingToolchainError as error:
        pytest.skip(str(error))


def opened(probe, as_json=False, **options):
    return GodotEnv(probe, arguments=[f"--{key}={value}" for key, value in options.items()], as_json=as_json)


def play(env, count, choice=0):
    history = [batches := env.reset(0)]
    for _ in until(lambda: len(history) > count):
        answers = {name: Actions([[0.5]] * len(x), [[1, choice]] * len(x)) for name, x in batches.items()}
        if batches := env.step(answers):
            history.append(batches)
    return history


def rows_of(history, behavior="Counter"):
    """Each row's age, reward and ending."""
    return [
        (age, reward, "cut" if is_cut else "end" if is_over else "")
        for steps in (batches[behavior] for batches in history if behavior in batches)
        for age, reward, is_over, is_cut in zip(
            steps.observations[0][:, 0], steps.rewards, steps.terminated, steps.truncated, strict=True
        )
    ]


@pytest.mark.parametrize("as_json", [False, True])
def test_an_episode_is_cut_off_with_its_true_last_observation(probe, as_json):
    with opened(probe, as_json) as env:
        rows = rows_of(history := play(env, 8))
    first = rows.index((12, 4, "cut")) + 1
    assert rows[first : first + 4] == [(0, 0, ""), (4, 4, ""), (8, 4, ""), (12, 4, "cut")]
    assert history[-1]["Counter"].observations[0][0, 2] == 10.5


def test_masks_endings_statistics_and_resets(probe):
    with opened(probe) as env:
        history = play(env, 2)
        masks = [each["Counter"].action_masks[0].tolist() for each in history]
        assert masks == [[True] * 5, [True, True, True, False, True], [True] * 5]
        assert env.statistics() == {"age": 4.5}
        # The reward that comes after end_episode, in the same tick, still counts.
        assert rows_of(play(env, 2, choice=2)) == [
            (0, 0, ""),
            (1, 1, "end"),
            (0, 0, ""),
            (1, 1, "end"),
            (0, 0, ""),
        ]


def test_eval_lists_each_episodes_named_rewards_and_statistics(probe, command):
    found = command("eval", "random", f"godot:{probe}", "--episodes=5", "--json", "--output=a.html").json
    for each in found["each_episode"]:
        total = each["return"]
        assert each["statistics"] == {
            "age": (total + 1) / 2,
            "Reward/time": total / 4,
            "Reward/(unnamed)": total * 0.75,
        }
    assert "recorded steps of a game in an engine" in Path("a.html").read_text("utf-8")


def test_parameters_are_drawn_for_each_episode(probe):
    with opened(probe) as env:

        def drawn(value, count=400):
            env.set_parameters({} if value is None else {"size": value})
            return np.array([each["Counter"].observations[0][-1, 1] for each in play(env, count, choice=2)])

        assert set(drawn(None, 3)) == {-1} and set(drawn(2.5, 3)) == {2.5}
        assert stats.kstest(drawn(Sampler("gaussian", (3, 2))), stats.norm(3, 2).cdf).pvalue > 1e-3
        values = drawn(Sampler("multirangeuniform", (0, 1, 5, 8)))
        assert stats.kstest(np.where(values > 1, values - 4, values), stats.uniform(0, 4).cdf).pvalue > 1e-3


def test_agents_come_go_and_decide_on_demand(probe):
    with opened(probe, case="visitors") as env:
        history = play(env, 30)
        assert env.teams() == {0: {"Counter"}, 1: {"Visitor"}}
    assert rows_of(history, "Visitor")[:8] == [(0, 0, ""), (1, 1, ""), (2, 1, ""), (2, 1, "end")] * 2
    ids = [agent for each in history if "Visitor" in each for agent in each["Visitor"].agent_ids.tolist()]
    assert len(set(ids[:4])) == len(set(ids[4:8])) == 1 and ids[0] != ids[4]


def test_the_heuristic_answers_through_the_trainer_and_keeps_to_the_mask(probe):
    with opened(probe) as env:
        brain, batches, answers = env.heuristic("Counter"), env.reset(0), []
        for _ in until(lambda own=answers: len(own) == 3):
            actions = {name: brain.decide(steps) for name, steps in batches.items()}
            answers += [[*each.continuous[0], *each.discrete[0]] for each in actions.values()]
            batches = env.step(actions)
    assert answers == [[0, 0, 1], [1, 0, 0], [1, 0, 1]]


def test_rays_see_what_pythons_do(probe):
    circles = [[1, 2, 0.5, 1], [5, 3, 1.2, 0], [3, 7, 2, 1]]
    sensor = RaySensor("eyes", lambda: (1, 2, 0.3), rays=9, length=10, tags=2, circles=lambda: circles)
    sensor.prepare(1)
    sensor.write(expected := np.empty((1, 18), np.float32), slice(None))
    assert expected[0, ::2].any() and expected[0, 1::2].any()
    with opened(probe, case="rays") as env:
        batches = env.reset(0)
        assert env.specs["Area3D"].observations[0].geometry["length"] == 10
    for name in ("Area2D", "Area3D"):
        np.testing.assert_allclose(batches[name].observations[0], expected, atol=1e-4)


@pytest.mark.parametrize(
    ("trouble", "words"),
    [
        ("size", "The agent /root/Main/Counter observed 1 numbers, but 3 at first"),
        ("nan", "NaN or infinity in the 'obs' at index 1 of /root/Main/Counter"),
        ("mask", "leaves /root/Main/Counter no choice in branch 0"),
        ("script", r"(?s)has a script error:.*queue_free.*res://main.gd:\d+"),
    ],
)
def test_a_mistake_in_the_game_is_named(probe, trouble, words):
    with opened(probe, trouble=trouble) as env, pytest.raises(EnvError, match=words):
        play(env, 10**9)


def test_pressing_play_connects_and_stopping_ends_the_run(probe):
    with GodotEnv(port=(port := free_port())) as env:
        env.launch()
        command = [*command_for(probe, GodotSettings()), f"--port={port}", "--ticks=500"]
        with running(command), pytest.raises(EnvClosedError):
            play(env, 1000)


def test_recording_adds_to_its_file_and_is_read_as_demonstrations(probe):
    for _ in range(2):
        assert "ERROR" not in play_alone(probe, f"--record={Path('demos/a.json').absolute()}", "--ticks=40")
    with opened(probe, record=Path("demos/a.json").absolute()) as env:
        play(env, 20)  # which must add nothing
        demos = Demonstrations.load("demos/a.json", env.specs["Counter"])
    assert demos.observations[0][:, 0].tolist() == [0, 4, 8] * 4
    assert (
        demos.continuous.ravel().tolist() == [0, 1, 1] * 4 and demos.choices[:, 1].tolist() == [1, 0, 1] * 4
    )
    Path("other.json").write_text("[]")
    assert "is not a recording" in play_alone(
        probe, f"--record={Path('other.json').absolute()}", "--ticks=40"
    )
    assert Path("other.json").read_text() == "[]"


def test_a_brain_plays_the_other_plugins_controllers_and_is_refused_by_another_agent(probe, command):
    flags = [
        "--set=env_args.arguments=[--form=camera]",
        "--set=network_settings.vis_encode_type=fully_connected",
    ]
    assert command("train", f"godot:{PLUGIN_GAME}", "--run-id=a", "--max-steps=5000", *flags).status == 0
    brain = command("export", "a", "--to=gdscript", "--out", probe / "brain", "--json").json["files"][0]
    printed = play_alone(probe, "--case=controller", f"--brain={brain}")
    found = [json.loads(line[7:]) for line in printed.splitlines() if line.startswith("action ")]
    image = [[[[1, 0]], [[0, 0.4]], [[0.2, 0]]]] * 3
    expected = brainyard.load("results/a/shared_policy-best.onnx").decide(
        Steps(range(3), [[[1, 2]] * 3, np.eye(3), image])
    )
    assert [(mode, action["pick"]) for mode, action in found] == [
        ("model", each) for each in expected.discrete[:, 0]
    ]
    np.testing.assert_allclose([x["zoom"] + x["aim"] for _, x in found], expected.continuous, atol=1e-4)
    assert "/root/Main/Counter does not fit its brain" in play_alone(probe, f"--brain={brain}", "--ticks=9")


def test_from_the_example_to_an_exported_game_that_scores_what_eval_said(command):
    project = copy_of(EXAMPLES / "coins", ".")
    target = f"godot:{project}"
    scripted = command("eval", "heuristic", target, "--json").json
    assert command("train", target, "--max-steps=130000").status == 0
    trained = command("eval", "results/coins/Robot-best.onnx", target, "--json").json
    assert trained["ci95"][1] > scripted["mean"] > 10

    brain = command("export", "coins", "--to=gdscript", "--out", project / "brain", "--json").json["files"][0]
    give_brain(project, brain, 100)
    game = export_game(project, "shipped")
    shipped = Score.of(totals_in(toolchains.run(game, "--headless", "--fixed-fps", 60)))
    assert shipped.episodes == 100
    assert (
        abs(shipped.mean - trained["mean"])
        < 1.5 * np.hypot(np.diff(shipped.ci95), np.diff(trained["ci95"])) / 2
    )
    assert command("eval", "random", f"godot:{game}", "--episodes=10", "--json").json["mean"] < 3


def test_the_two_teams_example_trains_by_self_play_and_keeps_its_choices_when_exported(command):
    project = copy_of(EXAMPLES / "gem_race", ".")
    # With several games, the order of their steps depends on the clock. A rating is too noisy to test.
    found = command("train", f"godot:{project}", "--max-steps=40000", "--num-envs=1", "--json").json
    assert found["behaviors"]["Runner"]["opponent"] == "heuristic"
    assert command("eval", "gem_race", "--against=random", "--episodes=160", "--json").json["ci95"][0] > 0

    exported = command("export", "gem_race", "--to=gdscript", "--out", project / "brain", "--json")
    give_brain(project, exported.json["files"][0], 20)
    flags = ["--headless", "--fixed-fps", 60, "--quit-after", 10_000]
    assert len(totals_in(toolchains.run(export_game(project, "shipped"), *flags))) == 20
