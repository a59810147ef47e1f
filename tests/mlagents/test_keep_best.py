import json
import math
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import onnx
import pytest
from ctrl_c import OWN_CONSOLE, press_ctrl_c
from deadlines import DEADLINE, running, wait_until
from hypothesis import Phase, given, settings, strategies as st
from mlagents_checks import REWARD, independent_choice
from open_files import held_open
from outside_data import UNITY_DATA, needs_unity_data
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter

from brainyard import InputError, keep_best
from brainyard.mlagents.keep_best import shortlist

# A folder's name cannot end in a dot on Windows.
AWKWARD_NAME = "My Agent-2.v1" if sys.platform == "win32" else "My Agent-2.v1."


class Run:
    """Writes a folder as `mlagents-learn` does, on a clock of its own."""

    def __init__(self, path="run", behavior=AWKWARD_NAME):
        self.path, self.behavior, self.clock, self.steps = Path(path), behavior, 1_700_000_000.5, []
        self.folder = self.path / behavior
        self.folder.mkdir(parents=True)
        self.start()

    def tick(self):
        self.clock += 10
        return self.clock

    def start(self, *, force=False):
        for path in self.folder.glob("events*") if force else ():
            path.unlink()
            self.steps = []
        self.events = self.folder / f"events.out.tfevents.{int(self.tick())}.host.1.0"
        self.write(Event(wall_time=self.clock, file_version="brain.Event:2"))

    def write(self, event):
        with self.events.open("ab") as file:
            RecordWriter(file).write(event.SerializeToString())

    def log(self, points, tag=REWARD):
        for step, value in points.items():
            self.write(
                Event(
                    wall_time=self.tick(), step=step, summary={"value": [{"tag": tag, "simple_value": value}]}
                )
            )

    def model(self, step):
        return self.folder / f"{self.behavior}-{step}.onnx"

    def save(self, *steps):
        for step in steps:
            output = onnx.helper.make_tensor_value_info(f"{step} at {self.tick()}", 1, [1])
            onnx.save(onnx.helper.make_model(onnx.helper.make_graph([], "g", [], [output])), self.model(step))
            os.utime(self.model(step), (self.clock, self.clock))
            self.steps.append(step)

    def end(self):
        entries = [{"steps": step, "creation_time": self.clock} for step in self.steps]
        (self.path / "run_logs").mkdir(exist_ok=True)
        (self.path / "run_logs/training_status.json").write_text(
            json.dumps({self.behavior: {"checkpoints": entries}})
        )

    def best(self, **options):
        kept = keep_best(self.path, **options)[self.behavior]
        if kept.best_model:
            assert onnx.load(kept.best_model).graph.output[0].name.startswith(f"{kept.best_step} at")
        return kept.best_step


@needs_unity_data
@pytest.mark.parametrize(
    ("name", "tag"),
    [("forced", REWARD), ("resumed", REWARD), ("self-play", REWARD), ("self-play", "Self-play/ELO")],
)
def test_real_runs(command, name, tag):
    shutil.copytree(UNITY_DATA / "runs" / name, "run", copy_function=shutil.copyfile)
    status = json.loads(Path("run/run_logs/training_status.json").read_text())
    (behavior,) = status.keys() - {"metadata"}
    step, score = independent_choice(
        Path("run", behavior), [each["steps"] for each in status[behavior]["checkpoints"]], tag
    )
    best = str(Path("run", f"{behavior}-best.onnx"))
    found = command(
        "keep-best", "run", "--rule=nearest", f"--tag={'ELO' if tag != REWARD else tag}", "--json"
    ).json
    expected = {"best_model": best, "best_step": step, "best_reward": score, "measure": tag.partition("/")[2]}
    assert found == {"behaviors": {behavior: expected}}
    assert Path(best).read_bytes() == Path(f"run/{behavior}/{behavior}-{step}.onnx").read_bytes()
    assert list(map(str, Path("run").glob("*-best.onnx"))) == [best]


@needs_unity_data
def test_the_real_forced_run_while_it_was_going():
    shutil.copytree(
        UNITY_DATA / "runs/forced",
        "run",
        copy_function=shutil.copyfile,
        ignore=shutil.ignore_patterns("run_logs"),
    )
    for path in Path("run").glob("*/*.onnx"):
        written = 1729396514 if path.stem.endswith(("-499995", "-500003")) else 1728785999
        os.utime(path, (written, written))
    assert {name: x.best_step for name, x in keep_best("run", rule="nearest").items()} == {
        "My Behavior": 499995
    }


@settings(max_examples=25, phases=[Phase.generate])
@given(
    st.lists(
        st.tuples(st.integers(1, 9), st.sampled_from([-3.0, -1.0, 0.0, 2.5, float("nan"), None])), max_size=14
    ),
    st.sampled_from(["nearest", "both"]),
)
def test_watching_and_pruning_end_where_one_reading_of_everything_does(history, rule):
    shutil.rmtree("run", ignore_errors=True)
    run, step, points = Run(), 0, {}
    for gap, value in history:
        step += gap
        run.save(step) if value is None else run.log({step: value})
        points |= {} if value is None else {step: value}
        run.best(rule=rule)
        for old in run.steps[:-1]:
            run.model(old).unlink(missing_ok=True)
    expected = (
        independent_choice(run.folder, run.steps)[0] if rule == "nearest" else surest(points, run.steps)
    )
    assert run.best(rule=rule) == expected


def surest(points, steps):
    scores = {}
    for step in steps:
        sides = [x for at, x in points.items() if at <= step][-1:] + [
            x for at, x in points.items() if at > step
        ][:1]
        if sides and not any(map(math.isnan, sides)):
            scores[step] = min(sides)
    return max(scores, key=scores.get, default=None)


def test_a_checkpoint_before_a_collapse_does_not_get_the_summary_before_it():
    run = Run()
    run.log({50: 3, 100: 9})
    run.save(60, 120)
    assert run.best() == 120
    run.log({150: 0})
    assert (run.best(), run.best(rule="nearest")) == (60, 120)


def test_self_play_groups_and_lessons_are_seen_without_being_told():
    rivals, group, lessons = Run("rivals"), Run("group"), Run("lessons")
    for run in (rivals, group, lessons):
        run.log({100: 5, 200: 5, 300: 1, 400: 1})
        run.save(150, 350)
    rivals.log({100: 1200, 200: 1210, 300: 1300, 400: 1350}, "Self-play/ELO")
    group.log({100: 0, 200: 0, 300: 6, 400: 7}, "Environment/Group Cumulative Reward")
    lessons.log({100: 0, 200: 0, 300: 1, 400: 1}, "Environment/Lesson Number/height")
    kept = [keep_best(run.path)[run.behavior] for run in (rivals, group, lessons)]
    assert [(each.best_step, each.best_reward) for each in kept] == [(350, 1300), (350, 7), (350, 1)]
    assert [run.best(rule="nearest") for run in (rivals, group, lessons)] == [150] * 3


def test_a_tie_takes_the_later_event_and_a_later_model_must_be_strictly_higher():
    run = Run()
    run.save(50)
    assert run.best(rule="nearest") is None
    run.log({0: -5, 100: -2})
    run.save(150)
    assert run.best(rule="nearest") == 50
    run.log({200: -1})
    assert run.best(rule="nearest") == 150


def test_force_starts_anew_and_resume_does_not():
    run = Run()
    run.log({100: 9, 900: 8})
    run.save(100, 900)
    run.end()
    assert run.best() == 100
    run.model(100).unlink()
    run.start()
    run.log({1000: 5})
    run.save(1000)
    assert run.best() == 100
    run.end()
    old = (run.path / f"{run.behavior}-best.onnx").read_bytes()
    run.start(force=True)
    run.log({100: 1, 200: 2})
    assert run.best() is None
    assert [path.read_bytes() for path in run.path.rglob("*-best*.onnx")] == [old]
    run.save(100)
    assert run.best() == 100
    run.end()
    shutil.rmtree(run.path / "run_logs/keep_best")
    (run.path / "run_logs/keep_best.json").unlink()
    os.utime(run.model(900))  # as copying the folder would
    assert run.best() == 100


def test_trainers_that_were_killed_before_a_resume():
    run = Run()
    run.log({100: 1, 500: 1})
    run.save(500)
    run.end()
    listed = json.loads((run.path / "run_logs/training_status.json").read_text())[run.behavior]["checkpoints"]
    run.start(force=True)
    run.log({100: 5, 200: 2, 500: 9})
    run.save(100)
    run.start()
    run.save(200)
    listed.append({"steps": 200, "creation_time": run.clock})
    (run.path / "run_logs/training_status.json").write_text(
        json.dumps({run.behavior: {"checkpoints": listed}})
    )
    assert run.best() == 100


def test_half_written_files_wait_and_only_what_is_new_is_read(monkeypatch):
    run = Run()
    run.log({100: 1})
    run.save(100, 200)
    before = run.events.read_bytes()
    run.log({200: 2})
    events, model = run.events.read_bytes(), run.model(200).read_bytes()
    for size in range(len(before), len(events), 5):
        run.events.write_bytes(events[:size])
        assert run.best() == 100
    run.events.write_bytes(events)
    read, real = [], shortlist.events_in
    monkeypatch.setattr(
        shortlist, "events_in", lambda *a: (read.append(each[0].step) or each for each in real(*a))
    )
    assert (run.best(), read) == (200, [200])
    run.log({300: 3})
    for size in range(len(model)):
        run.model(300).write_bytes(model[:size])
        assert run.best() == 200
    run.save(300)
    assert run.best() == 300


def test_smoothing_lessons_and_other_tags(caplog):
    run = Run()
    run.log({100: 0, 200: 10, 300: 0, 400: 8, 500: 9, 600: 1})
    run.log({100: 0, 500: 0, 600: 1}, "Environment/Lesson Number/height")
    run.save(200, 500, 600)
    plain = [run.best(rule="nearest", **options) for options in ({}, {"lesson_first": True}, {"tag": "elo"})]
    assert plain == [200, 600, None]
    assert "no 'Self-play/ELO' event" in caplog.text
    kept = keep_best("run", rule="nearest", smoothing=0.5)[run.behavior]
    assert (kept.best_step, kept.best_reward) == (500, pytest.approx((9 + 8 / 2 + 10 / 8) / (2 - 1 / 16)))
    assert len(list(Path("run").rglob("*previous*"))) == 2  # the choices of the other rules


def test_mistakes():
    Run("results/ppo")
    for path, complaint in (("results", r"such as results[/\\]ppo"), ("results/pp", "Did you mean 'ppo'")):
        with pytest.raises(InputError, match=complaint):
            keep_best(path)
    keep_best("results/ppo")
    Path("results/ppo/run_logs/keep_best.json").write_text('{"format_version": 2}')
    with pytest.raises(InputError, match="Upgrade"):
        keep_best("results/ppo")


@pytest.mark.parametrize("flag", ["--watch", "--until-end"])
def test_watch_waits_for_the_run_and_never_imports_jax(flag):
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "brainyard",
        "keep-best",
        "run",
        flag,
        "--json",
        "--interval=0.02",
    ]
    with (
        Path("log").open("w") as log,
        running(command, stdout=subprocess.PIPE, stderr=log, **OWN_CONSOLE) as watcher,
    ):

        def wait_for(text):
            wait_until(lambda: text in Path("log").read_text() or watcher.poll() is not None)
            assert text in Path("log").read_text()

        wait_for("Waiting for a run")
        assert not Path("run").exists()
        run = Run()
        run.log({100: 4})
        run.save(99)
        wait_for("best model at step 99, Cumulative Reward 4")
        run.model(99).unlink()
        run.end()
        if flag == "--watch":
            press_ctrl_c(watcher)
        assert (
            json.loads(watcher.communicate(timeout=DEADLINE)[0])["behaviors"][run.behavior]["best_step"] == 99
        )
    assert " jax" not in Path("log").read_text()


def test_watch_goes_on_while_a_game_holds_the_best_model_open(monkeypatch, caplog):
    run, game = Run(), ExitStack()
    run.log({100: 1})
    run.save(99)

    def improve():
        game.enter_context(held_open(run.path / f"{run.behavior}-best.onnx"))
        run.log({200: 5})
        run.save(199)

    happenings = iter([improve, run.model(199).unlink, game.close, run.end])
    monkeypatch.setattr(
        "brainyard.mlagents.keep_best.api.time", SimpleNamespace(sleep=lambda _: next(happenings)())
    )
    with game:
        assert run.best(until_end=True, rule="nearest") == 199
    assert caplog.text.count("is open in another program") == 1
