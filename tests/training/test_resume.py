import json
import multiprocessing
import random
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pytest
from ctrl_c import OWN_CONSOLE, press_ctrl_c
from deadlines import join, wait_until
from platforms import posix_only
from worlds import FILE, QUICK, QUICK_FLAGS, SMALL, Aim, Forbidden, Match, vector_spec

import brainyard
from brainyard import PPO, InputError, MemoryRecorder, PPOSettings, Steps, cli
from brainyard.runs.checkpoints import Checkpoint

RUN = Path("results/Match")


def test_a_restored_learner_goes_on_exactly_as_the_original():
    def one_update(learner, seed):
        """Every episode ends, so no unfinished experience is left over."""
        seen = np.random.default_rng(seed).normal(size=(128, 3))
        steps = Steps(range(128), [seen])
        actions = learner.brain(training=True).decide(steps)
        learner.observe(steps, actions, 0.0)
        ended = Steps(range(128), [seen], actions.continuous[:, 0] + actions.discrete[:, 0], [True] * 128)
        return learner.observe(ended, learner.brain(training=True).decide(ended), 0.0)

    spec = vector_spec(continuous_size=1, discrete_branches=(2,))
    original, other = (PPO(spec, PPOSettings(**SMALL), seed=seed) for seed in (0, 1))
    assert one_update(original, 0) != one_update(other, 1)
    Path("saved").write_bytes(Checkpoint("b", spec, 0, 0, 0.0, [], original.state()).to_bytes())
    other.restore(Checkpoint.read(Path("saved")).learner)
    assert one_update(original, 2) == one_update(other, 2)
    assert original.export() == other.export()


class StopAt(MemoryRecorder):
    def __init__(self, opts):
        super().__init__()
        self.opts = opts

    def write(self, record):
        super().write(record)
        if record["n_opts"] == self.opts:
            raise KeyboardInterrupt


def test_resume_keeps_the_settings_counters_and_schedule():
    first = brainyard.train(Match, max_opts=10, recorders=[StopAt(4)], **QUICK)
    assert (first.stopped_by, first.opts, first.behaviors["Match"].best_step) == ("interrupt", 4, first.steps)
    recorder = MemoryRecorder()
    second = brainyard.train(Match, resume=True, recorders=[recorder], progress=False)
    opening, record = recorder.records[:2]
    assert (opening["n_opts"], opening["eval_step"]) == (4, first.steps)
    assert (record["n_opts"], record["n_steps"]) == (5, first.steps + 136)
    assert record["learning_rate"] == pytest.approx(SMALL["learning_rate"] * 0.6)
    assert (second.run_dir, second.stopped_by, second.opts) == (first.run_dir, "max_opts", 10)
    assert second.seconds > first.seconds


def test_a_new_limit_replaces_the_old_ones(caplog):
    brainyard.train(Match, max_opts=1, eval_threshold=0, **QUICK)
    assert brainyard.train(Match, resume=True, progress=False).opts == 1
    assert "already reached its max_opts" in caplog.text
    assert brainyard.train(Match, resume=True, max_steps=2000, progress=False).stopped_by == "max_steps"


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}


@pytest.mark.parametrize(
    ("target", "settings", "message"),
    [
        (Match, {}, "already holds a run"),
        (Match, {"resume": True, "force": True}, "only one"),
        (Forbidden, {"resume": True}, "trains Match, not Forbidden"),
        (type("Match", (Forbidden,), {}), {"resume": True}, "does not fit"),
        (Match, {"resume": True, "network_settings": {"activation": "relu"}}, "has activation: tanh"),
        (Match, {"resume": True, "initialize_from": "Match"}, "only one"),
        (Match, {"force": True, "gamma": 2}, "hyperparameters.gamma"),
        (Match, {"force": True, "initialize_from": "Mach"}, "Did you mean 'Match'"),
        ("Nothing-v0", {"force": True}, "Unknown target"),
    ],
)
def test_a_refused_command_changes_nothing(target, settings, message):
    brainyard.train(Match, max_opts=1, **QUICK)
    before = files_in(RUN)
    with pytest.raises(InputError, match=message):
        brainyard.train(target, run_id="Match", max_opts=2, **settings, **QUICK)
    assert files_in(RUN) == before


def test_force_clears_the_run_and_nothing_else():
    brainyard.train(Match, max_opts=3, **QUICK)
    for own in (RUN / "notes.txt", RUN / "Match" / "favourite.onnx", RUN / "run_logs" / "plan.txt"):
        own.write_text("mine")
    brainyard.train(Forbidden, run_id="Match", force=True, max_opts=1, **QUICK)
    assert (RUN / "run_logs" / "plan.txt").exists()
    left = {
        path.name for path in files_in(RUN) if "Forbidden" not in str(path) and "run_logs" not in str(path)
    }
    kept = {"Match-best.onnx", "Match-best.safetensors"}
    assert {path.name for path in (RUN / "previous-1").iterdir()} == kept
    assert left == {"notes.txt", "favourite.onnx", "configuration.yaml", "report.html", *kept}
    assert len((RUN / "run_logs" / "metrics.jsonl").read_text().splitlines()) == 1


@pytest.mark.parametrize("damage", [lambda data: data[:500], lambda data: data[:-9] + b"different"])
def test_a_damaged_checkpoint_gives_way_to_the_one_before(damage, caplog):
    result = brainyard.train(Match, max_opts=4, checkpoint_interval=128, eval_interval=1, **QUICK)
    newest = RUN / "Match" / f"Match-{result.steps}.safetensors"
    newest.write_bytes(damage(newest.read_bytes()))
    recorder = MemoryRecorder()
    brainyard.train(Match, resume=True, recorders=[recorder], progress=False)
    assert [record["n_opts"] for record in recorder.records[:2]] == [3, 4]
    assert "not a whole Brainyard checkpoint" in caplog.text


@pytest.mark.parametrize("source", ["run id", "folder", "model", "model_dir", "checkpoint", "lone model"])
def test_initialize_from_starts_at_the_best_weights(source, caplog):
    network = {"hidden_units": 32, "activation": "relu"}
    old = brainyard.train(Aim, max_opts=6, network_settings=network, model_dir="kept", **QUICK)
    sources = {
        "run id": "Aim",
        "folder": old.run_dir.resolve(),
        "model": old.best_model,
        "model_dir": "kept/Aim-best.onnx",
        "checkpoint": "kept/Aim-best.safetensors",
        "lone model": shutil.copy(old.best_model, "alone.onnx"),
    }
    new = brainyard.train(Aim, initialize_from=sources[source], max_steps=8, seed=1, **QUICK)
    assert (new.steps, new.behaviors["Aim"].best_step) == (8, 0)
    assert new.behaviors["Aim"].best_reward is not None
    assert brainyard.evaluate(new.best_model, Aim) == brainyard.evaluate(old.best_model, Aim)
    was, now = (
        Checkpoint.read(Path(p)) for p in (sources["checkpoint"], new.run_dir / "Aim/Aim-0.safetensors")
    )
    has_critic = np.array_equal(
        was.learner.arrays["critic.head.weight"], now.learner.arrays["critic.head.weight"]
    )
    assert has_critic == ("only the policy" not in caplog.text) == (source != "lone model")
    assert now.learner.arrays["adam.actor.count"] == 0


BUSY = ["eval_interval=1", "n_episodes_per_eval=2", "checkpoint_interval=1", "keep_checkpoints=1"]
TRAIN = ["train", f"{FILE}:Match", "--run-id=Match", "--json", *QUICK_FLAGS]
TRAIN += [f"--set={each}" for each in (*BUSY, "env_args.noise=3")]
METRICS = RUN / "run_logs" / "metrics.jsonl"


@contextmanager
def until_an_update_is_recorded():
    def updates():
        return METRICS.read_text().count("policy_loss") if METRICS.exists() else 0

    before = updates()
    yield
    wait_until(lambda: updates() != before)


@contextmanager
def training_process():
    """A `brainyard train` that has made an optimisation step, and that spends much of its time saving."""
    with ExitStack() as stack:
        with until_an_update_is_recorded():
            command = [sys.executable, "-m", "brainyard", *TRAIN]
            process = subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True, **OWN_CONSOLE
            )
            stack.callback(stack.enter_context(process).kill)
        yield process


@pytest.mark.long
def test_twenty_kills_at_random_moments_lose_nothing():
    moments, best_step, newest_step = random.Random(0), 0, 0
    context = multiprocessing.get_context("spawn" if sys.platform == "win32" else "forkserver")
    multiprocessing.set_forkserver_preload(
        ["brainyard.training.api", "brainyard.learners.ppo.learner", "pytest"]
    )
    for kill in range(20):
        process = context.Process(target=cli.run, args=(TRAIN + ["--resume"] * bool(kill),), daemon=True)
        with until_an_update_is_recorded():
            process.start()
        time.sleep(moments.uniform(0, 0.3))
        process.kill()
        join(process)
        info = brainyard.load(RUN / "Match-best.onnx").info
        steps = [Checkpoint.read(path).steps for path in RUN.glob("Match/*.safetensors")]
        assert info.step in steps and info.step >= best_step and max(steps) >= newest_step
        best_step, newest_step = info.step, max(steps)
    result = brainyard.train(Match, resume=True, max_steps=newest_step + 200, progress=False)
    assert result.steps > newest_step > 20 * 128
    assert not list(RUN.rglob("*.partial"))
    assert all(json.loads(line) for line in (RUN / "run_logs" / "metrics.jsonl").read_text().splitlines())


@pytest.mark.parametrize(
    "interrupt", [press_ctrl_c, pytest.param(subprocess.Popen.terminate, marks=posix_only)]
)
def test_a_running_process_holds_its_folder_and_saves_when_interrupted(interrupt):
    with training_process() as process:
        for mode in ("resume", "force"):
            with pytest.raises(InputError, match="Another process"):
                brainyard.train(Match, run_id="Match", progress=False, **{mode: True})
        interrupt(process)
        result = json.loads(process.communicate(timeout=60)[0])
    assert (process.returncode, result["stopped_by"]) == (130, "interrupt")
    assert Checkpoint.read(RUN / "Match" / f"Match-{result['steps']}.safetensors").opts == result["opts"]


def test_a_second_interrupt_gets_out_of_an_environment_that_hangs():
    class Hangs(Match):
        def step(self, action):
            signal.raise_signal(signal.SIGINT)
            signal.raise_signal(signal.SIGINT)
            pytest.fail("the second interrupt was swallowed")

    handler = signal.getsignal(signal.SIGINT)
    result = brainyard.train(Hangs, **QUICK)
    assert result.stopped_by == "interrupt" and brainyard.load(result.best_model).info.step == 0
    assert signal.getsignal(signal.SIGINT) is handler
