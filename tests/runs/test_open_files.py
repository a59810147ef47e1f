"""A game or an editor holds a run's files open, which on Windows stops them from being replaced."""

import json
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest
from open_files import held_open
from worlds import FILE, QUICK, QUICK_FLAGS, SMALL, Match

import brainyard
from brainyard.runs.checkpoints import Checkpoint

RUN = Path("results/Match")
LATEST, BEST, COPY = RUN / "Match.onnx", RUN / "Match-best.onnx", Path("Assets/Match-best.onnx")
STATUS = RUN / "run_logs/training_status.json"


def step_of(path):
    return brainyard.load(path).info.step


def files():
    return {path: path.read_bytes() for path in RUN.rglob("[!.]*") if path.is_file()}


@pytest.fixture
def first():
    """A run that has not learned its task."""
    idle = QUICK | {"hyperparameters": SMALL | {"learning_rate": 0}}
    return brainyard.train(Match, max_opts=1, model_dir="Assets", **idle)


def resumed(max_opts, **settings):
    return brainyard.train(Match, resume=True, max_opts=max_opts, eval_interval=2, **QUICK, **settings)


def test_files_are_written_once_they_are_closed(first, caplog, monkeypatch):
    monkeypatch.setattr("brainyard.diagnostics.run_monitor.SECONDS_BETWEEN_CHECKS", 0)
    paths, seen = (LATEST, BEST, COPY, STATUS, RUN / "configuration.yaml"), {}

    def write(record):
        seen[record["n_opts"]] = [step_of(path) for path in (LATEST, BEST, COPY)]
        if record["n_opts"] == 10:
            game.close()

    with ExitStack() as game:
        for path in paths:
            game.enter_context(held_open(path))
        result = resumed(14, checkpoint_interval=256, recorders=[SimpleNamespace(write=write)])
    assert seen[10] == [first.steps] * 3
    assert min(seen[13]) > first.steps
    assert (result.best_model, result.behaviors["Match"].best_reward) == (BEST, 4)
    assert step_of(LATEST) == result.steps and COPY.read_bytes() == BEST.read_bytes()
    assert json.loads(STATUS.read_bytes())["Match"]["best_checkpoint"]["steps"] == step_of(BEST)
    assert "max_opts: 14" in (RUN / "configuration.yaml").read_text()
    assert [caplog.text.count(f"{path} is open in another program") for path in paths] == [1] * len(paths)
    assert "out of date" not in caplog.text
    assert not [*RUN.glob("Match/*-best.onnx"), *Path().rglob("*.partial")]


def test_nothing_is_lost_if_they_stay_open_to_the_end(first, caplog):
    with held_open(LATEST), held_open(BEST), held_open(COPY):
        result = resumed(10)
    best = result.behaviors["Match"]
    assert (result.stopped_by, result.best_model) == ("max_opts", RUN / "Match/Match-best.onnx")
    assert step_of(BEST) == first.steps < best.best_step == step_of(result.best_model)
    assert step_of(RUN / f"Match/Match-{result.steps}.onnx") == result.steps
    assert Checkpoint.read(RUN / f"Match/Match-{result.steps}.safetensors").opts == 10
    assert f"The best model is {result.best_model}" in caplog.text
    assert f"{LATEST} is out of date" in caplog.text and f"{COPY} is out of date" in caplog.text

    child = brainyard.train(Match, run_id="child", initialize_from="Match", max_steps=1, **QUICK)
    assert child.behaviors["Match"].best_reward == 4 and "only the policy" not in caplog.text
    again = resumed(11)
    assert again.best_model == BEST and not result.best_model.exists()
    assert step_of(BEST) == best.best_step and COPY.read_bytes() == BEST.read_bytes()


def test_force_replaces_a_run_whose_models_a_game_has_open(first):
    earlier = BEST.read_bytes()
    with held_open(LATEST), held_open(BEST), held_open(COPY):
        second = brainyard.train(Match, force=True, max_opts=8, model_dir="Assets", **QUICK)
    assert brainyard.evaluate(second.best_model, Match).mean == 4
    assert (RUN / "previous-1/Match-best.onnx").read_bytes() == earlier
    assert Path("Assets/Match-best.previous-1.onnx").read_bytes() == earlier
    waiting = second.best_model.read_bytes()
    assert brainyard.train(Match, force=True, max_opts=1, **QUICK).best_model == BEST
    assert (RUN / "previous-2/Match-best.onnx").read_bytes() == waiting and not second.best_model.exists()


@pytest.mark.parametrize("pattern", ["Match/events.*", "Match/*.safetensors", "run_logs/metrics.jsonl"])
def test_force_deletes_nothing_unless_it_can_delete_all(first, command, pattern):
    before = files()
    with held_open(path := next(RUN.glob(pattern))):
        outcome = command("train", f"{FILE}:Match", "--force", "--max-opts=1", *QUICK_FLAGS)
    assert outcome.status == 1 and f"{path} is open in another program" in outcome.err
    assert files() == before


def test_a_command_says_which_file_to_close(first, command):
    Path("page.html").write_text("earlier")
    with held_open("page.html"):
        outcome = command("report", RUN, "--output=page.html")
    assert outcome.status == 1 and "page.html is open in another program" in outcome.err
    assert Path("page.html").read_text() == "earlier"
