"""Version 1 called an actor's head its neck. Only SAC with more than linear layers has one."""

import shutil
from pathlib import Path

import numpy as np
import onnx
from paths import FORMATS
from safetensors.numpy import load_file

import brainyard
from brainyard.core.weight_names import with_current_names

STORED = FORMATS / "version-1" / "sac-memory"


def assert_kept(before, after):
    heads = [name for name in before if ".neck." in name]
    assert heads and not any(".neck." in name for name in after)
    for name in heads:
        np.testing.assert_array_equal(after[name.replace(".neck.", ".actor_head.")], before[name])


def weights_in(model):
    return {each.name: onnx.numpy_helper.to_array(each) for each in onnx.load(model).graph.initializer}


def train(**options):
    return brainyard.train(
        "hallway", config=STORED / "configuration.yaml", progress=False, max_opts=None, **options
    )


def test_a_run_resumes_with_its_head_and_that_of_its_optimiser_and_target():
    shutil.copytree(STORED, "results/old")
    result = train(run_id="old", resume=True, max_steps=513)
    before = load_file(STORED / "Hallway/Hallway-512.safetensors")
    assert_kept(before, load_file(result.run_dir / f"Hallway/Hallway-{result.steps}.safetensors"))


def test_a_model_without_its_checkpoint_hands_its_head_on():
    model = shutil.copy(STORED / "Hallway.onnx", "alone.onnx")
    result = train(run_id="new", initialize_from=model, max_steps=1, seed=1)
    assert_kept(weights_in(model), weights_in(Path(result.run_dir, "Hallway.onnx")))


def test_a_field_of_a_users_encoder_keeps_its_name():
    names = ["actor.body.encoders.0.neck.weight", "actor.body.encoders.0.reactor.neck.bias"]
    assert list(with_current_names(dict.fromkeys(names, np.zeros(1)))) == names
