"""Godot RL Agents' protocol, against a stand-in for a game with that plugin."""

import json
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import psutil
import pytest
from deadlines import running, until, wait_until
from godot_projects import PLUGIN_GAME
from hypothesis import given, strategies as st
from unity_players import free_port

import brainyard
from brainyard import Actions, EnvClosedError, EnvError, GodotEnv, InputError, Steps
from brainyard.engines.godot.wire import Link, MalformedError
from brainyard.learners.imitation.demonstrations import Demonstrations

TARGET = f"godot:{PLUGIN_GAME}"
POLICY = "shared_policy"


def game(num_envs=1, **options):
    own = {key: options.pop(key) for key in list(options) if key.startswith(("timeout", "max_", "ignore"))}
    return GodotEnv(
        PLUGIN_GAME, num_envs=num_envs, arguments=[f"--{key}={x}" for key, x in options.items()], **own
    )


def right_answers(batches):
    return {
        name: Actions(
            np.tile([0.25, -1, 0.5], (len(steps), 1)), steps.observations[1].argmax(axis=1)[:, None]
        )
        for name, steps in batches.items()
    }


def play(env, count):
    history = [batches := env.reset(0)]
    for _ in until(lambda: len(history) > count):
        if batches := env.step(right_answers(batches)):
            history.append(batches)
    return history


def started():
    return {
        int(path.stem.partition("-")[2]): json.loads(path.read_text()) for path in Path().glob("started-*")
    }


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("form", ["new", "old", "endings"])
def test_episodes_have_their_own_rewards_and_observations(form):
    with game(form=form, tells=1) as env:
        first, second, _, fourth = (each[POLICY] for each in play(env, 3))
        spec, statistics = env.specs[POLICY], env.statistics()
    assert [each.shape for each in spec.observations] == [(2,), (3,)] and spec.actuators == (
        "zoom",
        "pick",
        "aim",
    )
    assert not first.rewards.any() and (second.rewards == 1).all()  # the stale step's 22 is dropped
    assert fourth.agent_ids[:8].tolist() == fourth.agent_ids[8:].tolist() == first.agent_ids.tolist()
    assert fourth.rewards.tolist() == [1] * 8 + [0] * 8 and fourth.done.tolist() == [True] * 8 + [False] * 8
    assert fourth.truncated.any() == (form == "endings")
    assert fourth.observations[0][[0, 8], 0].tolist() == [3 if form == "endings" else 2, 0]
    assert statistics == ({"is_success": 1} if form == "new" else {})
    sent = json.loads(Path("actions.json").read_text())[0]
    assert list(sent.items()) == [("zoom", [0.25]), ("pick", sent["pick"]), ("aim", [-1, 0.5])]


def test_images_are_read_with_their_channels_last():
    with game(form="camera") as env:
        image = env.reset(0)[POLICY].observations[2][0]
    np.testing.assert_allclose(image, [[[1, 0]], [[0, 0.4]], [[0.2, 0]]], atol=1e-6)


def test_each_policy_is_a_behaviour_and_gets_its_own_answers():
    with game(form="policies") as env:
        _, second = play(env, 1)
    assert {name: steps.observations[0][:, 1].tolist() for name, steps in second.items()} == {
        "cat": [0, 2],
        "dog": [1],
    }
    assert all((steps.rewards == 1).all() for steps in second.values())


def test_games_run_side_by_side_at_full_speed_and_a_reset_reaches_all():
    with game(3) as env:
        for _ in range(3):
            history = [each[POLICY] for each in play(env, 40)]
            assert not history[0].observations[0][:, 0].any()
            assert {reward for steps in history for reward in steps.rewards.tolist()} == {0, 1}
        wait_until(lambda: len(started()) == 3)
        assert len({agent for steps in play(env, 2000) for agent in steps[POLICY].agent_ids.tolist()}) == 24
    assert all(words[:3] == ["--fixed-fps", "60", "--headless"] for words in started().values())
    assert sorted(words[4] for words in started().values()) == [f"--env_seed={seed}" for seed in range(3)]
    assert not any(map(is_running, started()))


@pytest.mark.parametrize(
    ("trouble", "words"), [("crash", "status 3"), ("hang", "it has hung"), ("half", "half sent")]
)
def test_a_game_that_fails_is_restarted_within_limits(trouble, words, caplog):
    with game(trouble=trouble, timeout_wait=5 if trouble == "hang" else 60) as env:
        history = play(env, 10)
    assert words in caplog.text and "Something of the game's own" in caplog.text
    assert not set(history[0][POLICY].agent_ids) & set(history[-1][POLICY].agent_ids)
    assert len(started()) == 2 and not any(map(is_running, started()))
    if trouble != "hang":
        Path("troubled").unlink()
        with (
            game(trouble=trouble, max_lifetime_restarts=0) as env,
            pytest.raises(EnvError, match="not restarted"),
        ):
            play(env, 10)


@pytest.mark.parametrize(
    ("trouble", "words"),
    [
        ("nan", "'obs' for agent 2 of 'shared_policy': it holds NaN or infinity"),
        ("inf", "'obs' for agent 2 of 'shared_policy': it holds NaN or infinity"),
        ("size", "agent 2 of 'shared_policy': it has 3 numbers, but its space says 2"),
        ("clue", "'clue' for agent 2 .* from 0 to 2"),
        ("no observation", "agent 2 .* gave no such key"),
        ("reward", "reward of NaN or infinity for agent 2"),
        ("agents", "all of its 8 agents"),
        ("huge", "the limit is 256 MiB"),
        ("garbage", "not JSON"),
    ],
)
def test_bad_data_names_the_agent_and_shows_the_log(trouble, words):
    with (
        game(trouble=trouble) as env,
        pytest.raises(EnvError, match=f"(?s){words}.*Something of the game's own"),
    ):
        play(env, 10)


def test_a_script_error_ends_training_and_the_best_model_is_kept(command):
    flags = ["--set", "env_args.arguments=[--trouble=script, --after=1500]", "--num-envs=1"]
    outcome = command("train", TARGET, "--run-id=a", *flags)
    assert outcome.status == 1 and "res://enemy.gd:7" in outcome.err and "Traceback" not in outcome.err
    assert brainyard.load(f"results/a/{POLICY}-best.onnx").info.step
    assert "SCRIPT ERROR" in Path("results/a/run_logs/Godot-0.log").read_text()
    Path("troubled").unlink()
    with game(trouble="script", ignore_script_errors=True) as env:
        assert len(play(env, 3000)) > 3000


def test_it_waits_for_play_and_ends_when_the_game_does():
    with GodotEnv(port=(port := free_port())) as env:
        env.launch()
        with pytest.raises(InputError, match="Stop the other trainer"), GodotEnv(port=port) as second:
            second.launch()
        with (
            running([sys.executable, PLUGIN_GAME, f"--port={port}", "--trouble=crash"]),
            pytest.raises(EnvClosedError),
        ):
            play(env, 10)


def test_no_game_outlives_a_trainer_that_is_killed():
    with running(
        [sys.executable, "-m", "brainyard", "train", TARGET, "--num-envs=2"], stderr=subprocess.DEVNULL
    ):
        wait_until(lambda: len(list(Path().glob("started-*"))) == 2)
    wait_until(
        lambda: not any(is_running(int(path.stem.partition("-")[2])) for path in Path().glob("started-*"))
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["godot", "--num-envs=2"], "needs godot:PATH"),
        (["godot", "--set=env_args.action_repeat=2"], "is for godot:PATH"),
        (["godot:nothing"], "There is no build"),
        ([TARGET, "--set=env_args.scene=a.tscn"], "for a project folder"),
        ([TARGET, "--set=environment_parameters.size=2"], "has no environment_parameters"),
        (["godot:."], "Set the environment variable GODOT"),
    ],
)
def test_mistakes_are_explained(words, message, command, monkeypatch):
    Path("project.godot").touch()
    monkeypatch.delenv("GODOT", raising=False)
    monkeypatch.setattr("shutil.which", lambda _: None)
    outcome = command("train", *words)
    assert outcome.status == 2 and message in outcome.err


def test_it_learns_and_every_command_works_with_it(command):
    assert command("train", TARGET, "--run-id=a", "--max-steps=20000").status == 0
    best = f"results/a/{POLICY}-best.onnx"
    assert command("eval", best, TARGET, "--episodes=40", "--json").json["mean"] == 3
    assert brainyard.load(best).info.deterministic
    assert command("check", best, TARGET, "--json").json["ok"]
    assert (
        command("record", TARGET, "--model", best, "--episodes=5", "--json").json["demos"][0]["mean_reward"]
        == 3
    )

    (file,) = command("export", "a", "--to=godot-onnx", "--json").json["files"]
    session = onnxruntime.InferenceSession(file)
    seen = {
        "obs": np.float32([[1, 4]] * 3),
        "clue": np.eye(3, dtype=np.float32),
        "state_ins": np.ones(3, np.float32),
    }
    assert {each.name for each in session.get_inputs()} == seen.keys()
    assert [each.shape[1:] for each in session.get_outputs()] == [[9], []]
    output, state = session.run(["output", "state_outs"], seen)
    expected = brainyard.load(best, deterministic=True).decide(Steps(range(3), [seen["obs"], seen["clue"]]))
    # zoom and its filler, pick's logits, and aim with its filler.
    np.testing.assert_allclose(output[:, [0, 5, 6]], expected.continuous, atol=1e-6)
    assert output[:, 2:5].argmax(axis=1).tolist() == [0, 1, 2] and (state == 1).all()
    assert command("export", "a", "--to=godot-onnx").status == 0


def test_a_model_samples_if_that_clearly_earns_more(command):
    assert (
        command(
            "train", TARGET, "--run-id=a", "--max-steps=3000", "--set=env_args.arguments=[--form=variety]"
        ).status
        == 0
    )
    info = brainyard.load(f"results/a/{POLICY}-best.onnx").info
    assert not info.deterministic and info.score.mean > 1.5
    assert "was scored by sampling" in command("export", "a", "--to=godot-onnx").err


def test_a_model_with_memory_is_refused_for_the_plugins_inference(command):
    assert (
        command("train", TARGET, "--run-id=a", "--max-steps=1", "--set=network_settings.memory={}").status
        == 0
    )
    assert "keeps no memory" in command("export", "a", "--to=godot-onnx").err


def test_expert_demos_are_read_in_the_order_of_the_action_keys():
    with game() as env:
        spec = env.specs[POLICY]
    rows = [[0, 1, 1, 0, 0], [1, 1, 0, 1, 0], [2, 1, 0, 0, 1]]
    episodes = [
        [rows, [[0.1, 2.0, 0.2, 0.3], [0.4, 1, 0.5, 0.6]]],
        [rows[:1], []],
        [rows[:2], [[0, 0, 0, 0]]],
    ]
    Path("demos").mkdir()
    Path("demos/Expert.JSON").write_text(json.dumps(episodes) + "\r\n", "utf-8-sig")
    demos = Demonstrations.load("demos", spec)
    assert demos.choices.ravel().tolist() == [2, 1, 0] and demos.ends.tolist() == [False, True, True]
    np.testing.assert_allclose(demos.continuous[:2], [[0.1, 0.2, 0.3], [0.4, 0.5, 0.6]])
    assert demos.observations[1].argmax(axis=1).tolist() == [0, 1, 0]
    for text, words in [
        (json.dumps(episodes)[:-9], "not a whole recording"),
        (json.dumps([[rows, [[0] * 4]]]), "one more observation"),
        (json.dumps([[rows, [[0] * 3] * 2]]), "actions of 3, but the agent has 5 and 4"),
        (json.dumps([[rows, [[0, 7, 0, 0]] * 2]]), "outside the branches"),
        (json.dumps([[rows, [[None, 1, 0, 0]] * 2]]), "NaN"),
        ('{"format_version": 2}', "Upgrade"),
    ]:
        Path("bad.json").write_text(text)
        with pytest.raises(InputError, match=words):
            Demonstrations.load("bad.json", spec)


@given(st.lists(st.binary(max_size=20)), st.integers(1, 30))
def test_frames_are_whole_however_they_arrive(payloads, piece):
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.create_connection(server.getsockname()) as ours,
    ):
        link, frames = Link(server.accept()[0], 60), [b"\0\0\0\0" + each for each in payloads]
        data, found = b"".join(len(each).to_bytes(4, "little") + each for each in frames), []
        with link.socket:
            for start in range(0, len(data), piece):
                ours.sendall(data[start : start + piece])
                found += link.receive()
            assert found == frames and not link.is_within_a_frame
            ours.sendall(b"\2\0\0\0[]")
            with pytest.raises(MalformedError, match="without a type"):
                list(link.receive())


def test_init_keeps_a_file_that_was_changed(command):
    assert "has no project.godot" in command("godot", "init", ".").err
    Path("project.godot").touch()
    agent = Path(command("godot", "init", "project.godot", "--json").json["files"][0])
    ours = agent.read_bytes()
    agent.write_text("mine")
    assert command("godot", "init").status == 0
    assert agent.read_bytes() == ours and [each.read_text() for each in agent.parent.glob("*.previous")] == [
        "mine"
    ]
