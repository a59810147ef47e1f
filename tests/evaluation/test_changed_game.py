"""Nothing from before a resume is evidence, and no model is lost."""

import os
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from contests import Mirror, Target
from drivers import DOORS, best_of, trained
from worlds import FILE, QUICK, QUICK_FLAGS, Match

import brainyard
from brainyard import EnvError, InputError, Steps
from brainyard.runs.checkpoints import Checkpoint
from brainyard.runs.previous import MAX_PREVIOUS

RUN = Path("results/run")


def kept_models():
    return [path.read_bytes() for path in sorted(RUN.glob("previous-*/*.onnx"))]


@pytest.mark.parametrize("door", DOORS)
def test_after_a_changed_reward_the_best_is_the_best_at_the_new_game(door):
    old = trained(door, Target, 3000).best_model.read_bytes()
    moved = partial(Target, shift=0.6, bonus=-1)
    result = trained(door, moved, 9000, resume=True)
    best, truth = best_of(result), brainyard.evaluate(result.best_model, moved, episodes=1000)
    assert best.best_step > 3000 and truth.mean > -1.45  # yesterday's model earns -1.6
    assert best.best_reward == pytest.approx(truth.mean, abs=0.12)
    assert kept_models() == [old] and (RUN / "previous-1/Target-best.safetensors").is_file()
    assert "collapse" not in [finding.code for finding in result.findings]


@pytest.mark.parametrize("settings", [{}, {"eval_interval": 0}, {"best_rule": "mean"}])
def test_a_model_that_keeps_its_place_gets_todays_score_even_with_no_steps_left(settings):
    before = best_of(brainyard.train(Target, run_id="run", max_opts=10, **QUICK, **settings))
    after = best_of(brainyard.train(Target, run_id="run", resume=True, env_args={"bonus": 5}, progress=False))
    assert (after.best_step, after.best_reward) == (
        before.best_step,
        pytest.approx(before.best_reward + 5, abs=0.2),
    )
    assert brainyard.load(after.best_model).info.score == after.score


def test_rivals_earn_their_place_again():
    class Reversed(Mirror):
        def say(self, actions):
            actions.continuous[:] *= -1
            super().say(actions)

    old = best_of(trained("train", Mirror, 6000))
    new = best_of(trained("train", Reversed, 6500, resume=True))
    assert old.best_reward > 0.3 and new.best_reward < 0


class Broken(Match):
    def step(self, action):
        raise RuntimeError("a typo")


def test_a_resume_that_cannot_play_states_no_old_score():
    class Stopped(Match):
        def step(self, action):
            raise KeyboardInterrupt

    Stopped.__name__ = "Match"
    before = brainyard.train(Match, run_id="run", max_opts=3, **QUICK).best_model.read_bytes()
    result = brainyard.train(Stopped, run_id="run", resume=True, max_opts=9, progress=False)
    assert (best_of(result).score, result.best_model.read_bytes()) == (None, before)


def test_force_keeps_the_model_that_it_replaces_however_often_the_new_run_fails():
    result = brainyard.train(Match, run_id="run", max_opts=3, **QUICK)
    model, step = result.best_model.read_bytes(), best_of(result).best_step
    for _ in range(MAX_PREVIOUS + 1):
        with pytest.raises(EnvError):
            brainyard.train(Broken, run_id="run", force=True, **QUICK)
    assert kept_models() == [model]
    assert Checkpoint.read(RUN / "previous-1/Match-best.safetensors").steps == step
    again = brainyard.train(Match, initialize_from="run/previous-1", max_steps=1, **QUICK)
    assert best_of(again).best_reward == best_of(result).best_reward


@pytest.mark.long
def test_only_so_many_replaced_models_stay_and_a_users_files_always_do():
    models = []
    for seed in range(MAX_PREVIOUS + 3):
        result = brainyard.train(Match, run_id="run", force=True, max_opts=1, seed=seed, **QUICK)
        models.append(result.best_model.read_bytes())
        if seed == 1:
            (RUN / "previous-1/notes.txt").write_text("mine")
    assert kept_models() == [models[0], *models[2:-1]]


@pytest.mark.parametrize("mishap", ["moved", "cut short", "overwritten", "moved with the status"])
def test_a_lost_best_model_is_exported_again(mishap):
    settings = {"run_id": "run", "checkpoint_interval": 128, "keep_checkpoints": 1, "eval_interval": 2}
    result = brainyard.train(Match, max_opts=12, **settings, **QUICK)
    best, path = best_of(result), result.best_model
    steps = Steps(range(50), [np.random.default_rng(0).normal(size=(50, 3))])
    wanted = brainyard.load(path).decide(steps).discrete
    assert best.best_step < result.steps
    if mishap == "cut short":
        path.write_bytes(path.read_bytes()[:999])
    elif mishap == "overwritten":
        path.write_bytes((RUN / "run_logs/first/Match.onnx").read_bytes())
    else:
        path.unlink()
    if "status" in mishap:
        (RUN / "run_logs/training_status.json").unlink()
    ruinous = {"hyperparameters": {"learning_rate": 3}, "progress": False}
    again = best_of(brainyard.train(Match, run_id="run", resume=True, max_opts=20, **ruinous))
    assert (again.best_step, again.best_reward) == (best.best_step, 4)
    assert (brainyard.load(path).decide(steps).discrete == wanted).all()
    assert (RUN / f"Match/Match-{best.best_step}.safetensors").is_file()


@pytest.mark.parametrize("lines", [0, 1, 20, -1])
def test_a_configuration_that_is_cut_short_is_not_filled_with_defaults(lines):
    brainyard.train(Match, run_id="run", max_opts=1, **QUICK)
    path = RUN / "configuration.yaml"
    path.write_text(text := "".join(path.read_text().splitlines(keepends=True)[:lines]))
    with pytest.raises(InputError, match=r"empty or cut short.*--initialize-from"):
        brainyard.train(Match, run_id="run", resume=True, progress=False)
    assert path.read_text() == text


SCRIPT = f"import brainyard; brainyard.train({FILE + ':Match'!r}, run_id='run', max_steps=10**9, workers=0)"
COMMAND = ["-m", "brainyard", "train", f"{FILE}:Match", "--run-id=run", "--max-steps=1e9", *QUICK_FLAGS]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGHUP")
@pytest.mark.parametrize(
    ("arguments", "status"), [(COMMAND, 130), (["-c", SCRIPT], -1)], ids=["command", "script"]
)
def test_a_closed_terminal_saves(arguments, status):
    ours, theirs = os.openpty()
    process = subprocess.Popen([sys.executable, *arguments], stdout=theirs, stderr=theirs)
    os.close(theirs)
    os.set_blocking(ours, False)
    try:
        deadline = time.monotonic() + 120
        while not (RUN / "run_logs/metrics.jsonl").exists():
            assert time.monotonic() < deadline and process.poll() is None
            time.sleep(0.02)
        for _ in range(2):  # from the terminal, and from the shell
            process.send_signal(signal.SIGHUP)
        os.close(ours)
        assert process.wait(60) == status
    finally:
        process.kill()
    step = brainyard.load(RUN / "Match.onnx").info.step
    assert step and Checkpoint.read(RUN / f"Match/Match-{step}.safetensors").steps == step
