from pathlib import Path

import numpy as np
import pytest
from outside_data import UNITY_DATA, needs_unity_data
from scenes import Maze
from unity_players import ask_peer
from worlds import FILE, SMALL, Aim, Match

import brainyard
from brainyard import (
    Actions,
    ActionSpec,
    BehaviorSpec,
    InputError,
    MemoryRecorder,
    NetworkSettings,
    ObservationSpec,
    Steps,
)
from brainyard.engines.unity.demos import encode_demo, read_demo
from brainyard.engines.unity.wire import messages
from brainyard.envs.user_env import as_vec_env
from brainyard.learners.imitation.cloning import BC
from brainyard.learners.imitation.demonstrations import Demonstrations
from brainyard.learners.imitation.settings import BCSettings
from brainyard.play.playback import play_frames
from brainyard.play.recording import Recording
from brainyard.runs.checkpoints import Checkpoint
from brainyard.tasks.balance import Balance


@pytest.fixture
def expert(command):
    """Demonstrations of `Match`, by a model that has solved it."""
    model = brainyard.train(
        Match, max_opts=10, hyperparameters=SMALL, progress=False, run_id="expert"
    ).best_model
    summary = command("record", f"{FILE}:Match", "--model", model, "--episodes=30", "--json").json
    assert [summary["demos"][0][key] for key in ("path", "episodes", "steps", "mean_reward")] == [
        str(Path("demos/Match.demo")),
        30,
        120,
        4,
    ]
    return "demos"


def latest_score(target, **settings):
    result = brainyard.train(target, eval_interval=0, progress=False, **settings)
    return brainyard.evaluate(result.run_dir / f"{next(iter(result.behaviors))}.onnx", target).mean


def test_each_action_is_paired_with_the_observation_that_led_to_it(command):
    assert command("record", "balance", "--episodes=3", "--output=a.demo").status == 0
    scene = Balance(600)
    demos = Demonstrations.load("a.demo", scene.specs["Balance"])
    scene.reset(0)
    scene.state[:] = demos.observations[0].T
    wanted = scene.heuristic("Balance").decide(Steps(range(600), demos.observations)).continuous
    np.testing.assert_allclose(demos.continuous, wanted, atol=1e-6)
    assert (np.flatnonzero(demos.ends).tolist(), np.flatnonzero(~demos.continues).tolist()) == (
        [199, 399, 599],
        [0, 200, 400],
    )
    assert "name a new file" in command("record", "balance", "--output=a.demo").err


@pytest.mark.peer
def test_ml_agents_reads_what_we_record(command):
    Path("pixels.yaml").write_text("target: gridworld\nenv_args: {observation: image}")
    assert (
        command("record", "pixels.yaml", "--episodes=2", "--output=A very long name, for Unity.demo").status
        == 0
    )
    demo, (theirs,) = (
        read_demo(Path("A very long name, for Unity.demo")),
        ask_peer("demos", ["A very long name, for Unity.demo"]),
    )
    assert theirs["actions"] == demo.actions.discrete.tolist()
    assert theirs["deciding"]["observations"] == [demo.steps.observations[0][~demo.steps.done].tolist()]
    assert theirs["done"]["rewards"] == pytest.approx([0.99, 0.99])


def test_cloning_needs_no_reward_and_no_environment(command, expert):
    cloned = command("train", "demos/Match.demo", "--max-opts=20", "--json").json["behaviors"]["Match"][
        "best_model"
    ]
    assert brainyard.evaluate(cloned, Match).mean == 4
    assert "reward 4 (in all" in command("train", f"{FILE}:Match", "--demos", expert, "--max-opts=20").out
    assert latest_score(Match, algo="ppo", initialize_from=cloned, max_opts=1) == 4
    assert "Episodes      30, with 120 decisions; mean reward 4" in command("inspect", expert).out
    refusal = command("train", "balance", "--demos", expert)
    assert refusal.status == 2
    assert "the number of continuous actions is 0 in the demonstration but 2 in the agent" in refusal.err


def test_nested_actions_in_any_units_are_recorded_and_cloned(command):
    class Teacher:
        def decide(self, steps):
            goal, sign = steps.observations[0], steps.observations[1].argmax(axis=1) - 1
            return brainyard.Actions(goal, np.stack([sign, sign > 0], 1))

    env = brainyard.make_env(Aim)
    recording = Recording(Teacher(), env.specs["Aim"], 300, 10, only_first=False)
    play_frames(as_vec_env(env), {"Aim": recording}, "Aim", [], 0, np.inf, lambda: recording.is_complete)
    Path("aim.demo").write_bytes(recording.to_demo("aim", "Aim"))
    assert latest_score(Aim, algo="bc", hyperparameters={"demo_path": "aim.demo"}, max_opts=40) > 1.9


def test_a_person_records_with_the_keys(command, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setattr(Balance, "frames_per_second", 1000.0)
    assert command("record", "balance", "--human", "--episodes=1").status == 0
    demo = read_demo(Path("demos/Balance.demo"))
    assert demo.steps.done.tolist() == [False] * (len(demo.steps) - 1) + [True]
    assert not demo.actions.continuous.any()  # no key was pressed


@pytest.mark.parametrize(
    ("algo", "guidance"),
    [
        ("ppo", {"gail": {}}),
        ("ppo", {"gail": {"use_vail": True}}),
        ("ppo", {"behavioral_cloning": {"steps": 2000}}),
        ("sac", {"gail": {}}),
        ("sac", {"behavioral_cloning": {}}),
        ("ppo", {}),
    ],
    ids=str,
)
@pytest.mark.long
def test_demonstrations_teach_with_the_reward_turned_off(expert, algo, guidance):
    own = SMALL if algo == "ppo" else {"batch_size": 32, "buffer_init_steps": 100, "init_entcoef": 0.05}
    if algo == "ppo" and "behavioral_cloning" in guidance:  # once it has faded, only noise would be followed
        own = {**own, "blank_critic": True, "beta": 0}
    guidance = {key: {"demo_path": expert, **value} for key, value in guidance.items()}
    recorder = MemoryRecorder()
    score = latest_score(
        Match,
        algo=algo,
        max_steps=10_000 if algo == "ppo" else 3000,
        hyperparameters={**own, **guidance, "reward_strength": 0},
        recorders=[recorder],
    )
    assert score > 3.9 if guidance else score < 3.5, score
    if "steps" in guidance.get("behavioral_cloning", ()):
        assert all(
            ("cloning_loss" in each) == (each["n_steps"] < 2000)
            for each in recorder.records
            if "entropy" in each
        )


@needs_unity_data
@pytest.mark.parametrize("name", ["Expert3DBall", "ExpertPyramid"])
def test_on_unitys_own_files_the_held_out_error_beats_the_best_constant_guess(name):
    path = UNITY_DATA / f"demos/{name}.demo"
    learner = BC(read_demo(path).spec, BCSettings(demo_path=str(path)), NetworkSettings(hidden_units=128))
    for step in range(30):
        learner.observe(None, None, step / 30)
    demos, rows = learner.demos, learner.validation_rows
    taken = learner.brain(training=False).decide(Steps(rows, [each[rows] for each in demos.observations]))
    if demos.choices.size:
        error, constant = (
            np.mean(taken.discrete != demos.choices[rows]),
            1 - np.bincount(demos.choices[rows, 0]).max() / len(rows),
        )
    else:
        error, constant = (
            np.mean((taken.continuous - demos.continuous[rows]) ** 2),
            demos.continuous[rows].var(axis=0).mean(),
        )
    assert error < 0.9 * constant


@pytest.mark.parametrize("signal", ["curiosity", "rnd", None])
@pytest.mark.long
def test_an_intrinsic_reward_solves_a_maze_that_plain_ppo_does_not(signal):
    hyperparameters = {"buffer_size": 1024} | ({signal: {"strength": 0.02}} if signal else {})
    hyperparameters["explore_until_paid"] = False
    settings = {"env_args": {"side": 11}, "max_steps": 500_000, "eval_interval": 0, "eval_threshold": 0.5}
    result = brainyard.train(Maze, hyperparameters=hyperparameters, progress=False, **settings)
    assert result.stopped_by == ("threshold" if signal else "max_steps")


def test_signals_survive_a_resume_and_need_their_files(expert):
    signals = {**SMALL, "curiosity": True, "rnd": True, "gail": {"demo_path": expert, "use_vail": True}}
    first = brainyard.train(Match, max_steps=400, hyperparameters=signals, progress=False, run_id="r")
    brainyard.train(Match, max_steps=416, resume=True, run_id="r", progress=False)
    before, after = (
        Checkpoint.read(first.run_dir / f"Match/Match-{n}.safetensors").learner.arrays for n in (400, 416)
    )
    assert all(np.array_equal(before[name], after[name]) for name in before)
    assert (before["critic.head.bias"].shape, before["adam.rnd.network.count"] > 0) == ((4,), True)
    with pytest.raises(InputError, match="no demonstration nowhere"):
        brainyard.train(Match, hyperparameters={"gail": {"demo_path": "nowhere.demo"}})


@pytest.mark.parametrize("is_list", [False, True])
def test_a_recording_that_was_never_closed_keeps_its_whole_rows_and_its_kind_of_table(is_list):
    spec = BehaviorSpec((ObservationSpec((5, 2), "table", is_entity_list=is_list),), ActionSpec(1))
    steps = Steps([0] * 4, [np.ones((4, 5, 2))], [0, 1, 2, 3])
    data = encode_demo("a", "A", spec, steps, Actions(np.zeros((4, 1))))
    unclosed = messages.DemoSummary(version=1, name="a").SerializeToString()
    Path("a.demo").write_bytes((bytes([len(unclosed)]) + unclosed).ljust(33, b"\0") + data[33:-5])
    demo = read_demo(Path("a.demo"))
    assert demo.steps.rewards.tolist() == [0, 1, 2] and demo.spec.observations == spec.observations
