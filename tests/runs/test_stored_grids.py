"""Runs and demonstrations of version 1, whose grids a new run would read in another way."""

import shutil

import numpy as np
import pytest
from grids import STORED

import brainyard
from brainyard import Steps, make_env
from brainyard.diagnostics.step_monitor import StepMonitor
from brainyard.learners.imitation.demonstrations import Demonstrations

SHAPES = {"Codes": (3, 4, 5), "Planes": (3, 6, 3)}
STEPS = {"Codes": 20_000, "Planes": 3000}


@pytest.mark.parametrize(
    ("name", "workers"), [("Codes", 0), ("Planes", 0), pytest.param("Codes", 1, marks=pytest.mark.long)]
)
def test_a_run_resumes_with_its_reading(name, workers, caplog):
    shutil.copytree(STORED / name, f"results/{name}")
    options = {"run_id": name, "resume": True, "workers": workers, "progress": False}
    result = brainyard.train(f"grids:{name}", max_steps=STEPS[name] + 8, **options)
    latest = result.run_dir / f"{name}.onnx"
    assert result.steps > STEPS[name] and "keeps reading" in caplog.text
    assert brainyard.load(latest).spec.observations[0].shape == SHAPES[name]
    assert brainyard.evaluate(latest, f"grids:{name}", episodes=20).mean == 4


def test_a_run_that_starts_from_its_weights_takes_their_reading():
    start = str(STORED / "Planes")
    result = brainyard.train("grids:Planes", initialize_from=start, max_steps=8, progress=False)
    assert brainyard.evaluate(result.run_dir / "Planes.onnx", "grids:Planes", episodes=20).mean == 4


@pytest.mark.parametrize(("name", "shape", "low"), [("Codes", (4, 5, 3), 1), ("Planes", (6, 3, 3), 0)])
def test_a_demonstration_teaches_what_was_on_the_grid(name, shape, low):
    demos = Demonstrations.load(str(STORED / f"{name}.demo"), make_env(f"grids:{name}", 1).specs[name])
    seen = demos.observations[0].reshape(-1, *shape)
    assert set(demos.choices[:, 0]) == {0, 1}
    np.testing.assert_array_equal(seen[:, 1, 2, 0], low + demos.choices[:, 0])


def test_cells_of_a_grid_of_codes_may_never_change():
    env = make_env("grids:Codes", 1)
    steps, monitor = env.reset(0)["Codes"], StepMonitor("Codes", env.specs["Codes"])
    grids = np.repeat(steps.observations[0], 200_000, axis=0)
    grids[0, 0] = 2
    monitor.add(Steps(range(len(grids)), [grids], np.ones(len(grids))), None)
    assert list(monitor.findings()) == []
