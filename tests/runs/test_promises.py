"""What users stored keeps opening."""

import json
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest
from paths import FORMATS
from write_format_fixtures import decisions

import brainyard
from brainyard.config.launch import Launch
from brainyard.config.layers import read_layer
from brainyard.config.resolve import resolve_config
from brainyard.inspection.details import Room
from brainyard.inspection.inspector import Inspector
from brainyard.learners.registry import BUILT_IN
from brainyard.runs.checkpoints import Checkpoint
from brainyard.runs.evaluations import EvaluationFolder
from brainyard.runs.stored import StoredRun
from brainyard.training.build import build_trainer
from brainyard.tuning.state import TuningState

FOLDERS = sorted(FORMATS.iterdir())
RUNS = [
    pytest.param(folder / name, expected, id=f"{folder.name}-{name}")
    for folder in FOLDERS
    for name, expected in json.loads((folder / "expected.json").read_text()).items()
]


@pytest.mark.parametrize(("stored", "expected"), RUNS)
def test_a_stored_run_resumes_whole_and_its_model_decides_as_it_did(stored, expected, caplog):
    run = shutil.copytree(stored, Path("results", stored.name))
    assert decisions(next(run.glob("*-best.onnx"))) == pytest.approx(expected["decisions"], abs=1e-5)
    assert [each.steps for each in StoredRun(run).refresh().behaviors.values()] == [expected["steps"]]
    saved = Checkpoint.read(next(run.glob(f"*/*-{expected['steps']}.safetensors"))).learner.arrays
    with ExitStack() as stack:
        target, launch = (
            read_layer(run / "configuration.yaml").values["target"],
            Launch(stored.name, resume=True),
        )
        trainer = build_trainer(resolve_config(target, launch, {"max_steps": expected["steps"] + 1}), stack)
        assert trainer.train(resume=True).steps > expected["steps"]
    restored = trainer.learner.state().arrays
    assert all((restored[name] == array).all() for name, array in saved.items())
    assert [each.message for each in caplog.records if not hasattr(each, "is_notice")] == []


def test_models_of_version_1_still_take_their_likeliest_actions():
    models = (FORMATS / "version-1").glob("*/*.onnx")
    assert {brainyard.load(each).info.deterministic for each in models} == {True}


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_other_stored_files_open(folder, command):
    assert command("inspect", folder / "hallway.demo", "--json").json["demos"][0]["episodes"] == 2
    model = next(folder.glob("muzero/*-best.onnx"))
    analysed = command("analyse", "tic-tac-toe", model, "--positions", folder / "positions.txt", "--json")
    assert len(analysed.json["positions"]) == 2
    assert [each.state for each in TuningState.read(folder / "tuning" / "tuning.json").trials] == [
        "complete"
    ] * 2


@pytest.mark.parametrize("algo", BUILT_IN)
def test_every_learners_written_settings_read_back(algo):
    settings = BUILT_IN[algo].settings
    assert settings(**settings().model_dump()).model_dump() == settings().model_dump()


@pytest.mark.parametrize("path", sorted(FORMATS.glob("*/evaluation")), ids=lambda path: path.parent.name)
def test_a_stored_evaluations_episodes_open(path):
    folder = EvaluationFolder(path)
    with Inspector(folder, folder.read_summary(), path.parent / "ppo/configuration.yaml") as inspector:
        details = inspector.details(1, Room(2, 32, 1000, 1000))
    assert details["length"] == details["replayed_return"] == folder.read_summary()["worst"][1]["return"]
    assert details["values"] and details["probabilities"]
