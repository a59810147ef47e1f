import json
import re
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from mlagents_checks import interface, same_actions, taken_over
from outside_data import UNITY_DATA, needs_unity_data
from paths import ROOT
from ruamel.yaml import YAML
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from unity_players import BUILD, Guess, Replay, ask_peer, floats, free_port, hello, in_background, report

import brainyard
from brainyard import BehaviorSpec, ObservationSpec, Steps
from brainyard.brains.sessions import open_session
from brainyard.cli import app
from brainyard.config.layers import layer_of, read_layer
from brainyard.config.mlagents.options import flag_layer, read_options
from brainyard.config.mlagents.translation import learning_layer
from brainyard.engines.unity import wire
from brainyard.engines.unity.remote_brain import RemoteBrain

SETTINGS = """
    trainer_type: ppo
    hyperparameters: {batch_size: 64, buffer_size: 128, learning_rate: 1e-2}
    network_settings: {hidden_units: 16, normalize: yes}
    summary_freq: 400
    checkpoint_interval: 500
    keep_checkpoints: 2
    max_steps: 2.0e3
"""
CONFIG = f"behaviors:\n  Guess:{SETTINGS}"
ANCHORS = f"""
default_settings: &base{SETTINGS}    self_play: {{save_steps: 7}}
    even_checkpoints: on
behaviors:
  On the-fly.2: &fly
    hyperparameters: {{learning_rate_schedule: constant, beta: 1_0.0e-3}}
    reward_signals: {{curiosity: {{encoding_size: 32}}}}
  Copy:
    <<: *fly
    max_steps: 30e2
environment_parameters:
  wind: {{sampler_type: multirangeuniform, sampler_parameters: {{intervals: [[0, 1], [2, 3]]}}}}
  mass: {{sampler_type: gaussian, sampler_parameters: {{mean: 2, seed: 4}}}}
"""
FLAGS = {
    "run_id": "x",
    "env": "a/b",
    "num_envs": 2,
    "time_scale": 1.5,
    "no_graphics": True,
    "seed": 3,
    "torch_device": "cpu",
}


@pytest.fixture
def learn(command):
    """`brainyard learn` with the Editor's part played by a scene, or with a build."""

    def run(*flags, config=CONFIG, scene=None, build=None):
        Path("config.yaml").write_text(config)
        port = free_port()
        if build is not None:
            return command(
                "learn", "config.yaml", *flags, "--env", BUILD, f"--base-port={port}", "--env-args", *build
            )
        if scene:
            in_background(lambda: RemoteBrain(port, wait=30).drive(scene))
        return command("learn", "config.yaml", f"--editor-port={port}", *flags)

    return run


def scalars(folder):
    events = EventAccumulator(str(folder)).Reload()
    return events, {tag: {e.step: e.value for e in events.Scalars(tag)} for tag in events.Tags()["scalars"]}


def leaves(values, path=()):
    if isinstance(values, dict | list):
        for key, value in values.items() if isinstance(values, dict) else enumerate(values):
            yield from leaves(value, (*path, key))
    else:
        yield path, values


@needs_unity_data
@pytest.mark.peer
def test_every_config_parses_to_ml_agents_own_values_and_all_are_documented():
    Path("anchors.yaml").write_text(ANCHORS)
    paths = [
        *UNITY_DATA.glob("configs/*/*.yaml"),
        *UNITY_DATA.glob("runs/*/configuration.yaml"),
        Path("anchors.yaml"),
    ]
    assert len(paths) > 50
    flags = [
        f"--{key.replace('_', '-')}" + ("" if value is True else f"={value}") for key, value in FLAGS.items()
    ]
    theirs = ask_peer("parse", [[str(path)] for path in paths] + [["anchors.yaml", *flags]])
    layers = [*map(read_layer, paths), read_layer(paths[-1]).under(flag_layer(FLAGS))]
    keys = set()
    for layer, expected in zip(layers, theirs["options"], strict=True):
        assert dict(leaves(read_options(layer).to_dict())) == dict(leaves(expected))
        for path, _ in leaves(expected):
            has_name = path[0] in ("behaviors", "environment_parameters")
            keys |= {key for key in (path[0], *path[1 + has_name :]) if isinstance(key, str)}
    page = (ROOT / "docs/start/migration.md").read_text(encoding="utf-8")
    ours = {name for argument in app["learn"].assemble_argument_collection() for name in argument.names}
    assert set(theirs["flags"]) - ours == {"-h", "--help"}
    assert [key for key in sorted({*keys, *theirs["flags"]} - {"-h"}) if f"`{key}`" not in page] == []


def test_auto_keeps_what_is_to_be_learned_and_drops_how(learn):
    config = CONFIG + "    reward_signals: {extrinsic: {gamma: 0.9}, rnd: {strength: 0.01}}\n"
    config += "environment_parameters: {prize: 2}"
    done = learn("--auto", "--seed=1", "--json", config=config, scene=Guess())
    assert (done.json["steps"], done.json["stopped_by"]) == (2000, "max_steps")
    assert "Guess learns by ppo: layers 64-64, gamma 0.9" in done.err
    stored = read_layer(Path("results/ppo/configuration.yaml")).values
    own = stored["behaviors"]["Guess"]
    assert stored["environment_parameters"] == {"prize": 2}
    assert (own["hyperparameters"]["rnd"]["strength"], own["hyperparameters"]["buffer_size"]) == (0.01, 1024)
    assert (own["network_settings"]["style"], own["summary_freq"]) == ("standard", 400)

    longer = config.replace("2.0e3", "2400")
    assert learn("--resume", "--json", config=longer, scene=Guess()).json["steps"] == 2400
    assert "Leave --auto out" in learn("--auto", "--inference").err


def test_auto_keeps_poca_self_play_and_memory_but_not_their_tuning():
    given = {"trainer_type": "poca", "self_play": {"window": 3, "initial_elo": 9}}
    given["network_settings"] = {"hidden_units": 512, "memory": {"memory_size": 32}}
    options = read_options(layer_of({"behaviors": {"Team": given, "Solo": {"trainer_type": "sac"}}}))
    team, solo = learning_layer(options, auto=True).values["behaviors"].values()
    assert (team["algo"], team["self_play"]) == ("poca", {"initial_elo": 9})
    assert team["network_settings"] == {"memory": {"memory_size": 32, "sequence_length": 64}}
    assert "algo" not in solo


def test_learn_writes_ml_agents_run_folder_and_resumes(learn, command):
    done = learn(
        "--run-id=a/b",
        "--seed=1",
        "--json",
        config=CONFIG + "environment_parameters: {prize: 2}",
        scene=Guess(),
    )
    run = Path("results/a/b")
    assert (done.json["steps"], done.json["stopped_by"]) == (2000, "max_steps")
    assert "Start training by pressing the Play button" in done.err
    line = r"\[INFO\] Guess\. Step: (\d+)\. Time Elapsed: [\d.]+ s\. "
    line += r"Mean Reward: [\d.]+\. Std of Reward: [\d.]+\. Training\."
    assert re.findall(line, done.err) == ["400", "800", "1200", "1600", "2000"]
    assert brainyard.evaluate(run / "Guess-best.onnx", Guess).mean > 3.8  # it samples, as in Unity
    assert sorted(path.name for path in (*run.glob("*.onnx"), *run.glob("*/*.onnx"))) == [
        "Guess-1504.onnx",
        "Guess-2000.onnx",
        "Guess-best.onnx",
        "Guess.onnx",
    ]
    events, curves = scalars(run / "Guess")
    rewards = curves["Environment/Cumulative Reward"]
    assert list(rewards) == [400, 800, 1200, 1600, 2000]
    assert done.json["behaviors"]["Guess"]["best_reward"] == pytest.approx(8, abs=0.5)
    assert set(curves["Guess/Prize"].values()) == {2}
    assert curves["Policy/Epsilon"][2000] == pytest.approx(0.11, abs=0.01)
    histogram = events.Histograms("Environment/Cumulative Reward_hist")[-1].histogram_value
    assert (sum(histogram.bucket), histogram.sum / histogram.num) == (
        histogram.num,
        pytest.approx(rewards[2000]),
    )
    if UNITY_DATA.is_dir():
        assert scalars(UNITY_DATA / "runs/forced/My Behavior")[1].keys() <= curves.keys()
    stored = YAML().load(run / "configuration.yaml")
    assert (stored["env_settings"]["seed"], stored["behaviors"]["Guess"]["time_horizon"]) == (1, 64)

    assert "already holds a run" in learn("--run-id=a/b").err
    assert "keeps its own best model" in command("keep-best", run).err
    more = learn("--run-id=a/b", "--resume", config=CONFIG.replace("2.0e3", "2800"), scene=Guess())
    assert re.findall(line, more.err) == ["2400", "2800"]
    assert brainyard.load(run / "Guess-best.onnx").info.score.mean == pytest.approx(
        4, abs=0.3
    )  # the prize is 1 now


@pytest.mark.peer
def test_ml_agents_reads_the_stored_config_as_it_is_written(learn):
    config = CONFIG.replace("2.0e3", "400") + "environment_parameters: {prize: 2}"
    assert learn("--run-id=a/b", "--seed=1", config=config, scene=Guess()).status == 0
    path = Path("results/a/b/configuration.yaml")
    assert ask_peer("parse", [[str(path)]])["options"] == [json.loads(json.dumps(YAML().load(path)))]


@pytest.mark.long
def test_a_late_behaviour_has_its_own_limit_and_a_crashed_build_does_not_end_the_run(learn):
    config = (
        f"default_settings:{SETTINGS}behaviors:\n  Late one: {{max_steps: 1200, summary_freq: 600}}\n  Never:"
    )
    done = learn("--json", config=config, build=["late=Late one", "trouble=crash", "once=1", "--force", "-x"])
    assert done.json["steps"] == 3200
    assert "Restarting it" in done.err
    assert "No agent of the behaviour 'Never'" in done.err
    assert json.loads(Path("started.jsonl").read_text().splitlines()[0])["arguments"][-2:] == [
        "--force",
        "-x",
    ]
    assert list(scalars("results/ppo/Late one")[1]["Environment/Cumulative Reward"]) == [600, 1200]
    for name in ("Guess", "Late one"):
        assert brainyard.evaluate(f"results/ppo/{name}-best.onnx", Guess).mean > 3.7


def test_an_evaluation_build_picks_the_best_model(learn, command):
    done = learn(f"--eval-env={BUILD}", "--eval-episodes=8", "--json", build=[])
    assert "Evaluation: 4.000" in done.err
    best = done.json["behaviors"]["Guess"]
    info = brainyard.load(best["best_model"]).info
    assert (info.score.episodes % 8, info.score_source, info.deterministic) == (0, "evaluation", False)
    Path("build.yaml").write_text(
        f"target: unity:{BUILD}\nenv_args: {{base_port: {free_port()}}}\nmax_steps: 100"
    )
    assert command("eval", best["best_model"], "build.yaml", "--episodes=20", "--json").json["mean"] > 3.7
    assert command("train", "build.yaml", "--json").json["stopped_by"] == "max_steps"


def steady_calls(count):
    def agents(step):
        rows = [
            {"id": n, "reward": 1, "done": True, "observations": [floats([n, 0, 0])]}
            for n in range(8)
            if step
        ]
        return {"Guess?team=0": [*rows, *({"id": n, "observations": [floats([n, 0, 0])]} for n in range(8))]}

    sizes = {"Guess?team=0": {"branch_count": 1, "branches": [2]}}
    return [*hello(), *(report(agents(step), None if step else sizes) for step in range(count))]


SILENCE = "sent nothing for 5 s (--timeout-wait): it is paused, has hung or has crashed"
ESCAPE = report({"../x?team=0": [{"observations": [floats([1])]}]}, {"../x?team=0": {"continuous": 1}})


@pytest.mark.parametrize(
    ("last", "status", "message"),
    [
        ([wire.GOODBYE], 0, "The player closed. Stopped and saved after 480 steps"),
        pytest.param([], 1, SILENCE, marks=pytest.mark.long),
        ([b"\x07junk"], 1, "sent a malformed message"),
        ([ESCAPE], 1, "The Behavior Name '../x' cannot name a folder"),
    ],
)
def test_however_the_editor_ends_the_models_are_saved(command, last, status, message):
    Path("config.yaml").write_text(f"default_settings:{SETTINGS}")
    Replay(port := free_port(), [*steady_calls(60), *last])
    done = command("learn", "config.yaml", f"--editor-port={port}", f"--timeout-wait={60 if last else 5}")
    assert (done.status, message in done.out + done.err) == (status, True), done.err
    assert brainyard.load("results/ppo/Guess.onnx").info.step == 480
    best = brainyard.load("results/ppo/Guess-best.onnx").info
    assert (best.step, best.score) == (480, None)  # too early for a trial, so no score is claimed
    assert sorted(map(Path.as_posix, [*Path().glob("*"), *Path("results").glob("*")])) == [
        "config.yaml",
        "results",
        "results/ppo",
    ]


@pytest.mark.long
def test_a_player_without_agents_is_told_apart_from_one_that_never_came(command):
    Path("config.yaml").write_text(f"default_settings:{SETTINGS}")
    Replay(port := free_port(), hello())
    done = command("learn", "config.yaml", f"--editor-port={port}", "--timeout-wait=5")
    assert (done.status, "sent no agents for 5 s" in done.err) == (1, True), done.err


def test_a_start_that_fails_loses_nothing(learn):
    assert "did not connect for 1 s" in learn("--timeout-wait=1").err
    assert not Path("results").exists()
    assert learn(config=CONFIG.replace("2.0e3", "400"), scene=Guess()).status == 0
    before = Path("results/ppo/Guess-best.onnx").read_bytes()
    assert (
        "no entry for the behaviour 'Gues'. Is it the one called 'Guess'?"
        in learn("--force", scene=Guess("Gues")).err
    )
    assert (
        "not restarted again" in learn("--run-id=x", "--max-lifetime-restarts=0", build=["trouble=crash"]).err
    )
    assert brainyard.load("results/x/Guess.onnx").info.step == 240
    assert Path("results/ppo/Guess-best.onnx").read_bytes() == before


@pytest.mark.parametrize(
    ("addition", "flags", "message"),
    [
        (
            "    time_horizn: 5",
            [],
            "config.yaml:10: behaviors.Guess.time_horizn: unknown key. Did you mean 'time_horizon'?",
        ),
        ("    lambd: 0.9", [], "Put it under 'hyperparameters'"),
        ("    time_horizon: 0", [], "config.yaml:10: behaviors.Guess.time_horizon: should be greater"),
        ("    reward_signals: {extrinsic: {gamma: 2}}", [], "reward_signals.extrinsic.gamma: should be less"),
        ("    reward_signals: {curiosty: {}}", [], "Did you mean 'curiosity'?"),
        (
            "    self_play: {window: 0}",
            [],
            "config.yaml:10: behaviors.Guess.self_play.window: should be greater",
        ),
        ("    reward_signals: {gail: {demo_path: a.demo}}", [], "gail.demo_path: there is no demonstration"),
        (
            "  Other: {trainer_type: ppo, hyperparameters: {batch_size: 20000}}",
            [],
            "more than buffer_size (10240)",
        ),
        ("    init_path: old.pt", [], "PyTorch files are not read"),
        ("environment_parameters: {a: [1]}", [], "environment_parameters.a: should be a number or a sampler"),
        ("env_settings: 3", [], "env_settings: should hold indented"),
        ("Guess2: {}", [], "put it under 'behaviors'"),
        ("", ["--num-envs=2"], "name a build with --env"),
        ("", ["--num-areas=0"], "--num-areas: should be greater"),
        ("", ["--env=nowhere"], "There is no build at nowhere"),
        ("", ["--run-id=../x"], "not a plain folder name"),
        ("", ["--resume"], "no run to resume"),
        ("", ["--initialize-from=nothing"], "neither a run"),
        ("", ["--inference"], "needs a trained model"),
        ("", ["--deterministic"], "Add --inference"),
        ("", ["--torch-device=tpu:9"], "not 'tpu:9'"),
    ],
)
def test_mistakes_are_named_before_anyone_waits_for_a_player(learn, addition, flags, message):
    done = learn(*flags, config=CONFIG + addition)
    assert (done.status, message in done.err) == (2, True), done.err
    assert not Path("results").exists()


def test_every_mistake_of_a_behaviour_is_named_at_once(learn):
    config = """behaviors:
  Guess:
    max_step: 5
    hyperparameters: {bach_size: 8}
    network_settings: {hiden_units: 8}
    reward_signals: {extrinsic: {gama: 0.9}, curiosty: {}}"""
    hints = re.findall(r"yaml:(\d).*Did you mean '(\w+)'", learn(config=config).err)
    assert sorted(hints) == [
        ("3", "max_steps"), ("4", "batch_size"), ("5", "hidden_units"), ("6", "curiosity"), ("6", "gamma"),
    ]  # fmt: skip


@needs_unity_data
@pytest.mark.parametrize(
    "name",
    [
        "models/3DBall",
        "models/Basic",
        "models/BigWallJump",
        "runs/resumed/connect_4_ai",
        "runs/forced/Striker",
    ],
)
def test_an_ml_agents_model_is_taken_over_exactly_and_exported_with_its_interface(name):
    theirs = brainyard.load(path := UNITY_DATA / f"{name}.onnx")
    learner = taken_over(path, theirs.spec)
    assert same_actions(theirs, learner)
    exported = learner.export()
    assert interface(exported) == interface(onnx.load(path))
    assert {node.op_type for node in exported.graph.node} <= set(
        (UNITY_DATA / "sentis-operators.txt").read_text().split()
    )


@needs_unity_data
def test_an_ml_agents_model_with_memory_is_taken_over_exactly():
    theirs = brainyard.load(path := UNITY_DATA / "models/Hallway.onnx")
    ours, rng = taken_over(path, theirs.spec).export(), np.random.default_rng(0)
    feed = {name: rng.random((1, *shape), np.float32) for name, shape in theirs.model.inputs.items()}
    sessions = theirs.model.session, open_session(ours.SerializeToString(), "ours")
    np.testing.assert_allclose(*(each.run(["recurrent_out"], feed)[0] for each in sessions), atol=1e-5)


@pytest.mark.parametrize("source", ["results/old", "alone.onnx"])
def test_added_observations_start_with_zero_weight(source):
    def spec(*observations):
        return BehaviorSpec(
            tuple(ObservationSpec((n,), name) for name, n in observations), brainyard.ActionSpec(2)
        )

    class World:
        specs = {"B": spec(("Rays", 4), ("StackingSensor_size2_VectorSensor_size3", 6))}  # noqa: RUF012
        reset = step = lambda self, _: {
            "B": Steps(range(8), [rng.normal(3, 2, (8, n)) for n in (4, 6)], rng.normal(size=8))
        }
        close = list

    rng = np.random.default_rng(0)
    brainyard.train(
        World(),
        run_id="old",
        max_opts=1,
        progress=False,
        hyperparameters={"buffer_size": 128, "batch_size": 64},
    )
    shutil.copy("results/old/B-best.onnx", "alone.onnx")
    wider = taken_over(
        source, spec(("Eyes", 4), ("Rays", 4), ("StackingSensor_size2_VectorSensor_size5", 10))
    )
    eyes, rays, frames = rng.normal(size=(9, 4)), rng.normal(size=(9, 4)), rng.normal(size=(9, 2, 5))
    wanted = brainyard.load("alone.onnx").decide(Steps(range(9), [rays, frames[:, :, :3].reshape(9, 6)]))
    got = wider.brain(training=False).decide(Steps(range(9), [eyes, rays, frames.reshape(9, 10)]))
    assert wanted.continuous.std() > 1e-3
    np.testing.assert_allclose(got.continuous, wanted.continuous, atol=1e-6)
    with pytest.raises(brainyard.InputError, match="does not fit"):
        taken_over(source, spec(("Rays", 3), ("StackingSensor_size2_VectorSensor_size3", 6)))


@needs_unity_data
def test_switching_from_an_ml_agents_run(learn):
    Path("results/old/Guess").mkdir(parents=True)
    for name in ("Guess.onnx", "Guess/Guess-99.onnx"):
        shutil.copy(UNITY_DATA / "models/Basic.onnx", Path("results/old", name))
    before = {path: path.read_bytes() for path in Path("results/old").rglob("*.onnx")}
    assert "--initialize-from=old" in learn("--run-id=old", "--resume").err

    def call(step):
        agents = [{"id": 1, "done": True, "reward": 3, "observations": [floats(np.eye(20)[9])]}] * bool(step)
        agents.append({"id": 1, "observations": [floats(np.eye(20)[step % 20])]})
        others = {"New?team=0": [{"id": 2, "observations": [floats([1])]}]} if is_training else {}
        sizes = {"Guess?team=0": {"branch_count": 1, "branches": [3]}, "New?team=0": {"continuous": 1}}
        return report({"Guess?team=0": agents, **others}, None if step else sizes)

    config = "default_settings: {summary_freq: 20, network_settings: {hidden_units: 20, num_layers: 1}}"
    steps = Steps(range(20), [np.eye(20)])
    wanted = brainyard.load(UNITY_DATA / "models/Basic.onnx").decide(steps).discrete
    is_training = False
    player = Replay(port := free_port(), [*hello(), *map(call, range(20)), wire.GOODBYE])
    Path("config.yaml").write_text(config)
    result = brainyard.learn(
        "config.yaml",
        run_id="old",
        resume=True,
        inference=True,
        deterministic=True,
        editor_port=port,
        recorders=[records := brainyard.MemoryRecorder()],
    )
    orders = [wire.messages.Envelope.FromString(each).from_trainer.orders for each in player.answers[2:22]]
    sent = [
        wire.messages.ActionList.FromString(each.actions["Guess?team=0"]).actions[0].discrete
        for each in orders
    ]
    assert (list(map(list, sent)), result.steps, records.records[0]["mean_reward"]) == (
        wanted.tolist(),
        20,
        3,
    )
    assert {path: path.read_bytes() for path in Path("results").rglob("*") if path.is_file()} == before

    is_training = True
    Replay(port := free_port(), [*hello(), *map(call, range(20)), wire.GOODBYE])
    result = brainyard.learn(
        "config.yaml", run_id="new", initialize_from="old", editor_port=port, progress=False
    )
    assert sorted(result.behaviors) == ["Guess", "New"]
    started = brainyard.load("results/new/Guess.onnx", deterministic=True)
    assert started.decide(steps).discrete.tolist() == wanted.tolist()

    for run in ("old", "new"):  # a run that replaces its own source keeps it
        source = Path(f"results/{run}/Guess.onnx").read_bytes()
        Replay(port := free_port(), [*hello(), *map(call, range(20)), wire.GOODBYE])
        brainyard.learn("config.yaml", run_id=run, initialize_from=run, force=True, editor_port=port)
        assert Path(f"results/{run}/previous-1/Guess.onnx").read_bytes() == source


@pytest.mark.long
def test_train_takes_an_ml_agents_config_and_late_behaviours_for_any_target():
    Path("config.yaml").write_text(f"default_settings:{SETTINGS}")
    result = brainyard.train(
        Guess, config="config.yaml", env_args={"late": "Late"}, num_envs=1, eval_interval=0, progress=False
    )
    assert (result.steps, sorted(result.behaviors)) == (4000, ["Guess", "Late"])
    again = brainyard.train(result.run_dir / "configuration.yaml", run_id="again", progress=False)
    assert again.behaviors["Late"].best_model.read_bytes() == result.behaviors["Late"].best_model.read_bytes()
