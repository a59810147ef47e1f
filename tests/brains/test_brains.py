import gc
import os
import random
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import psutil
import pytest
from deadlines import DEADLINE, until
from outside_data import UNITY_DATA, needs_unity_data
from platforms import IS_WINE
from worlds import vector_spec

import brainyard
from brainyard import (
    PPO,
    ActionSpec,
    BehaviorSpec,
    InputError,
    NetworkSettings,
    ObservationSpec,
    RandomBrain,
    Steps,
)
from brainyard.brains.model import Model
from brainyard.brains.model_info import ModelInfo
from brainyard.runs.best_file import stamped

SPEC = vector_spec(continuous_size=2)
STEPS = Steps(range(4), [np.random.default_rng(0).normal(size=(4, 3))])


def model_bytes(spec=SPEC, seed=0, hidden_units=64):
    learner = PPO(spec, network=NetworkSettings(hidden_units=hidden_units), seed=seed)
    return stamped(learner.export(), ModelInfo("Bot", spec, step=seed))


def saved(content, name="bot.onnx"):
    Path(name).write_bytes(content)
    return Path(name)


def test_random_actions_are_uniform_over_what_is_legal():
    spec = ActionSpec(2, (4,), low=(2, 5), high=(4, np.inf), starts=(10,))
    steps = Steps(range(6000), [], action_masks=[[1, 0, 1, 1]] * 6000)
    actions = RandomBrain(spec, seed=0).decide(steps)
    np.testing.assert_allclose(
        np.bincount(actions.discrete[:, 0] - 10) / 6000, [1 / 3, 0, 1 / 3, 1 / 3], atol=0.02
    )
    np.testing.assert_allclose(np.quantile(actions.continuous[:, 0], [0, 0.5, 1]), [2, 3, 4], atol=0.05)
    assert actions.continuous[:, 1].min() == 5


def test_a_batch_with_no_decision_runs_no_model():
    brain = brainyard.load(saved(model_bytes()))
    assert brain.decide(Steps([], [np.empty((0, 3))])).continuous.shape == (0, 2)
    assert brain.decide(Steps([0], [np.ones((1, 3))], terminated=[True])).continuous.shape == (1, 2)
    assert brain.timer["model"].count == 0
    brain.decide(STEPS)
    assert brain.timer["model"].count == 1


def test_a_large_batch_gives_the_same_actions_as_its_rows():
    brain, seen = brainyard.load(saved(model_bytes())), np.random.default_rng(0).normal(size=(2500, 3))
    whole = brain.decide(Steps(range(2500), [seen])).continuous
    np.testing.assert_allclose(
        whole[::600], brain.decide(Steps(range(5), [seen[::600]])).continuous, atol=1e-6
    )


def test_a_missing_gpu_is_an_error(monkeypatch):
    path = saved(model_bytes())
    with pytest.raises(InputError, match="auto, cpu, gpu or gpu:N"):
        brainyard.load(path, device="tpu")
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CPUExecutionProvider"])
    with pytest.raises(InputError, match="cannot use a GPU"):
        brainyard.load(path, device="GPU", watch=True)


def test_reload_swaps_reseeds_and_unloads():
    brain = brainyard.load(saved(model_bytes(seed=1)), deterministic=False, seed=5)
    first = brain.decide(STEPS).continuous
    assert brain.reload(6) and (brain.decide(STEPS).continuous != first).any()
    assert brain.reload(5) and (brain.decide(STEPS).continuous == first).all()
    brain.path = saved(model_bytes(seed=2), "other.onnx")
    assert brain.reload() and brain.info.step == 2
    brain.path = None
    assert brain.reload() and not brain.is_ready()
    with pytest.raises(InputError, match="no model"):
        brain.decide(STEPS)


def test_no_prefix_of_a_model_is_taken_for_one():
    content = model_bytes(hidden_units=2)
    brain = brainyard.load(saved(content))
    for length in range(len(content)):
        saved(content[:length])
        assert not brain.reload() and brain.problems


@pytest.mark.long
def test_a_thousand_changes_of_a_watched_file_lose_no_decision_and_leak_nothing(monkeypatch, caplog):
    monkeypatch.setattr("brainyard.brains.watcher.SECONDS_BETWEEN_LOOKS", 0)
    caplog.set_level("ERROR", "brainyard")
    good = [model_bytes(seed=seed, hidden_units=256) for seed in range(3)]  # 270 kB each
    answers = [brainyard.load(saved(content)).decide(STEPS).continuous for content in good]
    wrong = [model_bytes(vector_spec(4, continuous_size=2), hidden_units=256), b"", b"not a model", None]
    path, draw, current = saved(good[0]), random.Random(0), 0
    brain, process = brainyard.load(path, watch=True), psutil.Process()
    for change in range(1, 1101):
        index = draw.randrange(3)
        content = draw.choice(
            [good[index], good[index], good[index][: draw.randrange(len(good[index]))], draw.choice(wrong)]
        )
        if content is None:
            path.unlink(missing_ok=True)
        else:
            os.utime(saved(content), (change, change))
        current = index if content is good[index] else current
        assert (brain.decide(STEPS).continuous == answers[current]).all()
        assert content is None or bool(brain.problems) == (content is not good[index])
        if change == 100:
            gc.collect()
            memory, threads = process.memory_info().rss, process.num_threads()
    gc.collect()
    assert process.memory_info().rss - memory < 20e6  # keeping every session would take ten times that
    assert process.num_threads() <= threads


def test_reloading_from_another_thread_never_disturbs_a_decision():
    paths = [saved(model_bytes(seed=seed), f"{seed}.onnx") for seed in range(2)]
    answers = [brainyard.load(path).decide(STEPS).continuous.tobytes() for path in paths]
    brain = brainyard.load(paths[0])

    def swap():
        for count, _ in enumerate(until(lambda: len(swaps) >= 200 and len(seen) > 1)):
            swaps.append(count)
            brain.path = paths[count % 2]
            brain.reload()

    thread, seen, swaps = threading.Thread(target=swap, daemon=True), set(), []
    thread.start()
    while thread.is_alive():
        seen.add(brain.decide(STEPS).continuous.tobytes())
    assert seen == set(answers)


def test_renamed_and_reordered_parts_are_all_listed():
    eyes, ears = ObservationSpec((2,), "eyes"), ObservationSpec((2,), "ears")
    spec = BehaviorSpec((ears, eyes), ActionSpec(2), actuators=("arms", "legs"))
    brain = brainyard.load(saved(model_bytes(spec)))
    with pytest.raises(InputError, match="cannot be used"):
        brain.bind(replace(spec, observations=(eyes, ears), actuators=("legs", "wings")))
    assert brain.problems == [
        "the name of observation 0 is 'ears' in the model but 'eyes' in the agent",
        "the name of observation 1 is 'eyes' in the model but 'ears' in the agent",
        "the list of actuators is ['arms', 'legs'] in the model but ['legs', 'wings'] in the agent",
    ]


def test_check_prints_the_list(command):
    fitting = brainyard.make_env("balance").specs["Balance"]
    assert command("check", saved(model_bytes(fitting)), "balance", "--json").json == {
        "ok": True,
        "problems": [],
    }
    outcome = command("check", "bot.onnx", "forager")
    assert outcome.status == 1
    assert all(word in outcome.out for word in ("shape of observation 0", "discrete branches", "actuators"))


def agent(shapes, continuous=0, branches=()):
    return BehaviorSpec(tuple(map(ObservationSpec, shapes)), ActionSpec(continuous, branches))


ML_AGENTS = {
    "3DBall": agent([(8,)], 2),
    "Basic": agent([(20,)], 0, (3,)),
    "BigWallJump": agent([(210,), (210,), (24,)], 0, (3, 3, 3, 2)),
    "GridFoodCollector": agent([(5, 40, 40)], 3, (2,)),
    "Hallway": agent([(105,), (3,)], 0, (5,)),
    "Sorter": agent([(20, 23), (10,), (8,)], 0, (3, 3, 3)),
    "Visual3DBall": agent([(12, 84, 84)], 2),
    "hybrid0vis8vec_2c_2_3d_v2_0": agent([(8,)], 2, (2, 3)),
}


def ml_agents(name):
    return UNITY_DATA / "models" / f"{name}.onnx"


@needs_unity_data
@pytest.mark.parametrize("name", ML_AGENTS)
def test_an_ml_agents_model_fits_its_own_agent_and_no_other(name):
    model = Model(ml_agents(name).read_bytes(), name)
    assert [other for other, spec in ML_AGENTS.items() if not model.problems(spec)] == [name]


@needs_unity_data
@pytest.mark.parametrize("deterministic", [None, False])
@pytest.mark.parametrize("name", ML_AGENTS)
def test_an_ml_agents_model_acts_as_in_a_bare_session(name, deterministic):
    spec, rng = ML_AGENTS[name], np.random.default_rng(0)
    brain = brainyard.load(ml_agents(name), deterministic=deterministic, seed=3)
    brain.bind(spec)
    onnxruntime.set_seed(3)
    session = onnxruntime.InferenceSession(ml_agents(name))
    inputs, names = (
        [each.name for each in session.get_inputs()],
        [each.name for each in session.get_outputs()],
    )
    prefix = (
        "deterministic_" if deterministic is None and any("deterministic" in each for each in names) else ""
    )
    memory = np.zeros((6, 1, 128), np.float32)
    for _ in range(4):
        masks = np.ones((6, spec.actions.mask_size), np.float32)
        masks[:, :1] = 0
        steps = Steps(
            range(6), [rng.random((6, *each.shape)) for each in spec.observations], action_masks=masks
        )
        values = [*steps.observations, *([masks] if masks.size else []), memory]
        bare = dict(zip(names, session.run(None, dict(zip(inputs, values, strict=False))), strict=True))
        memory, actions = bare.get("recurrent_out", memory), brain.decide(steps)
        if spec.actions.continuous_size:
            np.testing.assert_array_equal(actions.continuous, bare[f"{prefix}continuous_actions"])
        if masks.size:
            expected = bare[f"{prefix}discrete_actions"]
            is_log_probs = expected.dtype == np.float32  # version 2; only one choice is legal
            np.testing.assert_array_equal(
                actions.discrete, expected.argmax(1)[:, None] if is_log_probs else expected
            )


@needs_unity_data
def test_memory_follows_the_agent_and_ends_with_its_episode():
    name = "hybrid0vis8vec_2c_2_3d_v2_0"
    brain, session = brainyard.load(ml_agents(name)), onnxruntime.InferenceSession(ml_agents(name))

    def after(n_decisions):
        memory = np.zeros((1, 1, 128), np.float32)
        for _ in range(n_decisions):
            feed = {"obs_0": np.ones((1, 8), np.float32), "action_masks": np.ones((1, 5), np.float32)}
            (memory,) = session.run(["recurrent_out"], {**feed, "recurrent_in": memory})
        return memory[0, 0]

    def batch(ids, done=None):
        return Steps(ids, [np.ones((len(ids), 8))], terminated=done)

    for steps in (
        batch([9, -4]),
        batch([5, 9]),
        batch([-4, 9, 5, -4], [1, 0, 0, 0]),
        batch([7]),
        batch([7], [1]),
    ):
        brain.decide(steps)
    memory = brain._running.memory
    assert len(memory) == 3
    np.testing.assert_allclose(
        memory.recall(batch([9, 5, -4, 7])), [after(3), after(2), after(1), after(0)], atol=1e-6
    )


@needs_unity_data
def test_version_memory_masks_and_strange_inputs_are_all_listed():
    model = onnx.load(ml_agents("Basic"))
    for name, value in (("version_number", 7), ("memory_size", 16), ("discrete_act_size", 4)):
        (tensor,) = (each for each in model.graph.initializer if each.name.startswith(name))
        tensor.CopyFrom(onnx.numpy_helper.from_array(np.full(tensor.dims, value, np.float32), tensor.name))
    model.graph.input.append(
        onnx.helper.make_tensor_value_info("epsilon", onnx.TensorProto.FLOAT, ["batch", 1])
    )
    problems = Model(model.SerializeToString(), "odd").problems(agent([(21,)], 0, (4,)))
    words = ["version 7", "memory of 16", "masks for 3", "'epsilon'", "shape of observation 0"]
    assert [word in problem for word, problem in zip(words, problems, strict=True)] == [True] * 5
    with pytest.raises(InputError, match="no deterministic outputs"):
        brainyard.load(ml_agents("Hallway"), deterministic=True)


@needs_unity_data
def test_inspect_reads_an_ml_agents_model(command):
    info = command("inspect", ml_agents("Hallway"), "--json").json
    assert (info["behavior"], info["step"], info["inputs"][-1]["name"]) == ("Hallway", None, "recurrent_in")


def test_loading_a_model_leaves_no_telemetry_in_the_home_folder():
    path = saved(model_bytes())
    Path("home").mkdir()
    environment = {key: value for key, value in os.environ.items() if key != "ORT_DISABLE_TELEMETRY"}
    environment |= dict.fromkeys(("HOME", "XDG_CACHE_HOME"), str(Path("home").absolute()))
    code = f"import brainyard; brainyard.load({str(path)!r})"
    done = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, check=True, timeout=DEADLINE
    )
    # onnxruntime looks for graphics cards, which Wine cannot list without a display.
    noise = b"Failed to create DXGI factory.\n" * IS_WINE
    assert not done.stderr.replace(noise, b"") and not list(Path("home").iterdir())
