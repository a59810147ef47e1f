"""`brainyard export`, and graphs that are not Brainyard's own."""

import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from deadlines import DEADLINE
from exported import Exported
from paths import FORMATS
from worlds import vector_spec
from zoo import model_of, renamed

from brainyard import InputError, OnnxBrain, Steps
from brainyard.brains.model import Model
from brainyard.brains.model_info import ModelInfo
from brainyard.export.api import source_of
from brainyard.export.description import words_of
from brainyard.export.operators import OPERATORS
from brainyard.export.writer import LANGUAGES
from brainyard.nets.graph import BATCH, Graph
from brainyard.runs.best_file import stamped


def graph_model(compute):
    """A model whose continuous actions are what `compute` makes of a [2, 3, 4] observation."""
    graph = Graph({})
    y = compute(graph.input("obs_0", [24]).reshape(-1, 2, 3, 4)).flatten(2)
    for name in ("continuous_actions", "deterministic_continuous_actions"):
        graph.output(name, y, (BATCH, "n"))
    probe = Model(stamped(graph.model(), ModelInfo("A", vector_spec(24, continuous_size=1), 0)), "A")
    size = probe.session.run(None, {"obs_0": np.ones((1, 24), np.float32)})[0].size
    return Model(stamped(graph.model(), ModelInfo("A", vector_spec(24, continuous_size=size), 0)), "A")


def integers(x, *values):
    return x.graph.constant(values, np.int64)


def everything(x):
    """What a user's own encoder might use, and ours do not."""
    positive, filters = x.apply("Abs") + 0.5, np.random.default_rng(0).normal(size=(3, 2, 2, 3))
    parts = [
        *(x.apply(name) for name in ("Cos", "Sin", "Elu", "Neg", "Softplus", "Sign")),
        *(positive.apply(name) for name in ("Log", "Reciprocal")),
        positive.apply("Pow", 1.5) - (x - (2 - x)) / (positive / (positive * 3)),
        x.apply("Neg").apply("Neg").apply("LeakyRelu", alpha=2.0).apply("Sum", x, 1.0),
        x.apply("Less", 0.2).apply("Cast", to=1),
        x.apply("ReduceMax", axes=[1, 3]) + x.apply("ReduceMean", axes=[-2]),
        x.apply("Softmax", axis=2),
        x.apply("ArgMax", axis=2).apply("Cast", to=1),
        x.apply("Gather", integers(x, 3, -4, 1), axis=3),
        x.apply("Tile", integers(x, 1, 2, 2, 2)),
        x.sum(2).apply("Expand", x.apply("Shape")),
        x.transpose(0, 3, 1, 2) @ x.transpose(0, 3, 2, 1),
        x.graph.node_with_outputs(2, "Split", x, axis=3, split=[1, 3])[1],
        x.apply("Conv", filters, strides=[1, 2], pads=[1, 0, 0, 2]),
        x.apply("MaxPool", kernel_shape=[2, 3], pads=[1, 1, 0, 1]),
    ]
    flat = [each.flatten(2) for each in parts]
    return flat[0].apply("Concat", *flat[1:], axis=1)


@pytest.mark.parametrize(
    "language", [pytest.param(x, marks=[pytest.mark.engine] * (x != "python")) for x in LANGUAGES]
)
def test_other_operators_compute_what_onnxruntime_does(language):
    model, seen = graph_model(everything), np.random.default_rng(0).standard_normal((50, 24), np.float32)
    found = Exported(model, language, "out").decide([seen], np.empty((50, 0)))[0]
    np.testing.assert_allclose(
        found, OnnxBrain(model.data).decide(Steps(range(50), [seen])).continuous, 1e-5, 1e-5
    )


@pytest.mark.parametrize(
    ("compute", "words"),
    [
        (lambda x: x.apply("Erf").apply("Atan"), "lacks the operator Atan\n.*lacks the operator Erf"),
        (lambda x: x.apply("Conv", np.ones((2, 1, 1, 1)), group=2), "operator Conv with group=2"),
        (lambda x: x * np.array([1, 2, 3, np.nan]), "weights that are NaN"),
    ],
)
def test_what_it_lacks_is_refused_by_name(compute, words):
    with pytest.raises(InputError, match=words):
        source_of(graph_model(compute), "c")


def test_a_graph_that_was_misread_is_not_written(command, monkeypatch):
    Path("model.onnx").write_bytes(model_of("hybrid").data)
    monkeypatch.setitem(OPERATORS, "Sqrt", lambda node: node.x)
    outcome = command("export", "model.onnx", "--to=c")
    assert outcome.status == 1 and "would not decide as it does now" in outcome.err
    assert not Path("brain").exists()


@pytest.mark.parametrize(
    "run", sorted(FORMATS.glob("*/*/configuration.yaml")), ids=lambda x: "-".join(x.parts[-3:-1])
)
def test_every_stored_run_exports(run, command):
    files = command("export", run.parent, "--to=python", "--json").json["files"]
    assert len(files) == 3 * len(list(run.parent.glob("*-best.onnx")))


def test_a_run_id_is_exported_without_jax_and_int8_is_scored(command):
    shutil.copytree(FORMATS / "version-3" / "ppo", "results/ppo")
    script = "import sys, brainyard.cli; sys.exit(brainyard.cli.run(sys.argv[1:]) or 'jax' in sys.modules)"
    words = ["export", "ppo", "--to", "JS", "--precision", "int8", "--out", "my game"]
    printed = subprocess.check_output([sys.executable, "-c", script, *words], text=True, timeout=DEADLINE)
    assert "is within the noise" in printed
    found = command(*words, "--json").json
    assert Path(found["files"][0]) == Path("my game/cart_pole_v1_brain.mjs") and all(
        map(Path.is_file, map(Path, found["files"]))
    )
    assert found["scores"]["CartPole-v1"]["int8"]["episodes"] == 200

    shutil.copy("results/ppo/CartPole-v1-best.onnx", "alone.onnx")
    assert "--target" in command("export", "alone.onnx", *words[2:]).err
    assert (
        command("export", "alone.onnx", *words[2:], "--target=CartPole-v1", "--json").json["scores"]
        == found["scores"]
    )


def test_only_an_earlier_export_is_replaced_and_its_example_is_kept(command):
    Path("model.onnx").write_bytes(model_of("dqn").data)
    brain, example, _ = map(Path, command("export", "model.onnx", "--to=python", "--json").json["files"])
    example.write_text("mine")
    Path("model.onnx").write_bytes(renamed(model_of("goal"), behavior="dqn").data)
    assert command("export", "model.onnx", "--to=python").status == 0
    assert example.read_text() == "mine" and runpy.run_path(brain)["OBSERVATION_SIZES"] == [4, 3]
    brain.write_text("mine too")
    outcome = command("export", "model.onnx", "--to=python")
    assert outcome.status == 2 and "was not exported by Brainyard" in outcome.err
    assert brain.read_text() == "mine too"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["nothing", "--to=c"], "no model, and no run"),
        (["modle.onnx", "--to=c"], "Did you mean 'model.onnx'"),
        (["model.onnx", "--to=rust"], "gdscript"),
        (["model.onnx", "--to=c", "--out=model.onnx"], "is a file"),
        (["model.onnx", "--to=c", "--target=balance"], "--precision int8"),
        (["model.onnx", "--to=c", "--target=balance", "--precision=int8"], "cannot be used"),
    ],
)
def test_bad_input_is_explained(words, message, command):
    Path("model.onnx").write_bytes(model_of("dqn").data)
    outcome = command("export", *words)
    assert outcome.status == 2 and message in outcome.err
    assert not Path("brain").exists()


def test_names_become_identifiers():
    names = ["3DBall", "CartPole-v1", "my_brain", "Brain", "NPCGuard"]
    expected = ["agent_3_d_ball_brain", "cart_pole_v1_brain", "my_brain", "brain_brain", "npc_guard_brain"]
    assert ["_".join(words_of(name)) for name in names] == expected
    assert words_of("敵") != words_of("味方")


def test_the_header_describes_sensors_and_actuators(command):
    assert command("train", "forager", "--max-steps=1", "--set=eval_interval=0").status == 0
    files = command("export", "forager", "--to=gdscript", "--json").json["files"]
    header = Path(files[0]).read_text().partition("class_name")[0]
    spec = Model(Path("results/forager/Forager-best.onnx").read_bytes(), "").info.spec
    rays = next(each for each in spec.observations if "rays" in each.geometry)
    assert f'"{rays.name}": {rays.size} numbers' in header and f'"{spec.actuators[0]}"' in header
    assert f"field_of_view {rays.geometry['field_of_view']:.9g} radians" in header


def test_the_python_brain_refuses_wrong_sizes_and_levels():
    names = {}
    exec(next(iter(source_of(model_of("dqn"), "python").values())), names)
    brain = names["Brain"]()
    for call, words in [
        (lambda: brain.decide([[0] * 5]), r"sizes \[6\]"),
        (lambda: brain.decide([[0] * 6], [True]), "4 flags"),
        (lambda: names["Brain"](level="easy"), "no levels"),
        (lambda: names["Brain"](level=2), "from 0 to 1"),
    ]:
        with pytest.raises(ValueError, match=words):
            call()
