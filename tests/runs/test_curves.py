"""Finding runs, reading every point of their curves, and telling a run from the one that it replaced."""

import io
import math
import shutil
from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from deadlines import wait_until
from event_files import ELO, LOSS, REWARD, Behavior, masked_crc
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.compat.tensorflow_stub import pywrap_tensorflow
from written_runs import record, write_run

from brainyard import InputError, JsonLinesRecorder, keep_best
from brainyard.runs.discovery import find_runs
from brainyard.runs.history.curves import MAX_POINTS
from brainyard.runs.report.views import details_of
from brainyard.runs.stored import StoredRun
from brainyard.web.board import run_index
from brainyard.web.board.run_index import RunIndex


def summaries(behavior, megabytes):
    """As ML-Agents writes them: most bytes are histograms, and one comes last."""
    rng, data, step = np.random.default_rng(0), bytearray(), 0
    while len(data) < megabytes * 1e6:
        step += 1000
        for tag in (REWARD, LOSS):
            data += behavior.event(step, tag, simple_value=rng.normal())
        buckets = np.arange(rng.choice([30, 1500])).tolist()
        data += behavior.event(step, f"{REWARD}_hist", histo={"bucket_limit": buckets, "bucket": buckets})
    return data


def viewed(index, name):
    wait_until(lambda: "reading" not in index.view([name], None))
    return index.view([name], None)["runs"][0]


@pytest.mark.parametrize("megabytes", [1, *(pytest.param(x, marks=pytest.mark.long) for x in (10, 100))])
def test_curves_equal_tensorboards_while_a_file_grows(megabytes, monkeypatch):
    monkeypatch.setattr(pywrap_tensorflow, "masked_crc32c", masked_crc)
    behavior = Behavior("results/run")
    data, run, index = summaries(behavior, megabytes), StoredRun(behavior.run), RunIndex(Path("results"))
    tensorboard = EventAccumulator(str(behavior.folder), {"scalars": 0}, compression_bps=())
    cuts = [0, len(data) // 3, len(data) // 3 + 7, len(data) - 3, len(data)]  # also in the midst of a record
    for start, end in pairwise(cuts):
        with behavior.events.open("ab") as file:
            file.write(data[start:end])
        for key, tag in (("mean_reward", REWARD), ("policy_loss", LOSS)):
            theirs = [(each.step, each.value) for each in tensorboard.Reload().Scalars(tag)]
            assert list(run.refresh().behaviors["A"].curves[key]) == theirs
            steps, values = viewed(index, "run")["behaviors"]["A"]["curves"][key]
            assert values == pytest.approx([*map(dict(theirs).get, steps)], rel=1e-6)
            assert steps[-1] == theirs[-1][0]
        assert RunIndex(Path("results")).summaries()[0]["behaviors"]["A"]["steps"] == theirs[-1][0]
    assert len(theirs) > 60 * megabytes


@pytest.mark.parametrize("is_ours", [True, False])
def test_a_long_curve_is_drawn_with_its_spikes_and_ends(is_ours):
    points = {step: math.sin(step) for step in range(5000)} | {777: 9.0, 778: -8.0, 3001: 5.0, 4999: -0.5}
    if is_ours:
        for step, value in points.items():
            interval = {"mean_cum_eval_reward": value, "eval_ci95_low": -step, "eval_ci95_high": 10}
            JsonLinesRecorder("run/run_logs/metrics.jsonl").write(record(step, mean_reward=value, **interval))
    else:
        Behavior("run").log(points)
    curves = details_of(StoredRun(Path("run")).refresh())["behaviors"]["A"]["curves"]
    drawn = dict(zip(*curves["mean_reward"], strict=True))
    assert len(drawn) <= MAX_POINTS
    assert [drawn.get(step) for step in (0, 777, 778, 3001, 4999)] == [0, 9, -8, 5, -0.5]
    assert np.diff(list(drawn)).max() <= 20
    if is_ours:
        assert curves["eval_ci95_low"][0] == curves["eval_ci95_high"][0] == curves["mean_cum_eval_reward"][0]


@pytest.mark.long
@pytest.mark.parametrize("is_ours", [True, False])
def test_a_long_file_is_listed_at_once_and_read_once(is_ours, monkeypatch):
    if is_ours:
        path = (
            write_run("results/run", range(1000, 301_000, 1000), note="x" * 4000) / "run_logs/metrics.jsonl"
        )
    else:
        path = (behavior := Behavior("results/run")).events
        path.write_bytes(path.read_bytes() + summaries(behavior, 2))
    read, real_open = Counter(), Path.open

    class Counting(io.BufferedReader):
        def read(self, size):
            read["bytes"] += len(data := super().read(size))
            return data

        def readline(self, size):
            read["bytes"] += len(data := super().readline(size))
            return data

    monkeypatch.setattr(
        Path, "open", lambda x, *a: Counting(io.FileIO(x)) if x.name == path.name else real_open(x, *a)
    )
    monkeypatch.setattr(run_index, "_READING_SECONDS", -1)  # one record for each request
    index, size = RunIndex(Path("results")), path.stat().st_size
    steps = index.summaries()[0]["behaviors"]["A"]["steps"]
    assert index.view(["run"], None).keys() == {"reading", "share"}
    assert index.summaries()[0]["behaviors"]["A"]["steps"] == steps
    assert read["bytes"] < size / 20
    for _ in range(2):
        assert viewed(index, "run")["behaviors"]["A"]["curves"]["mean_reward"][0][-1] == steps
        index.summaries()
    assert size <= read["bytes"] < 1.05 * size


@pytest.mark.parametrize(
    ("stray", "listed"),
    [
        ("PPO_1/events.out.tfevents.1.host.1.0", ["PPO_1"]),
        ("logs/PPO_1/events.out.tfevents.1.host.1.0", ["logs"]),
        ("group/PPO_1/events.out.tfevents.1.host.1.0", ["group/PPO_1"]),
        ("events.out.tfevents.1.host.1.0", []),
        ("configuration.yaml", []),
    ],
)
def test_another_trainers_files_hide_no_run(stray, listed, command):
    write_run("results/group/ours")
    Behavior("results/unity").log({1: 1})
    Path("results", stray).parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(Behavior("other").log({5: 2}, "rollout/ep_rew_mean").events, Path("results", stray))
    expected = dict.fromkeys(listed, "TensorBoard") | {"group/ours": "Brainyard", "unity": "ML-Agents"}
    assert {run["name"]: run["trainer"] for run in RunIndex(Path("results")).summaries()} == expected
    assert set(command("report", "results", "--json").json["runs"]) == expected.keys()
    with pytest.raises(InputError, match="Name one run"):
        keep_best("results")
    assert len(find_runs(Path("results"))) == len(expected)


@pytest.mark.parametrize(
    ("options", "key", "best"),
    [
        ({}, "elo", (300, 1300)),
        ({"rule": "nearest"}, "mean_reward", (100, 0.75)),
        ({"rule": "nearest", "tag": LOSS}, "policy_loss", (300, 7)),
    ],
)
def test_what_keep_best_chose_keeps_its_unit(options, key, best):
    behavior = Behavior("run").log({100: 0.75, 300: 0.25}).log({100: 1200, 300: 1300}, ELO)
    behavior.log({100: 3, 300: 7}, LOSS).save(100)
    behavior.end(300, 300)
    keep_best("run", **options)
    own = details_of(StoredRun(Path("run")).refresh())["behaviors"]["A"]
    assert (own["best_key"], own["best"]) == (key, best)


@pytest.mark.parametrize("name", ["A", "Z"], ids=["same behaviour", "another"])
def test_a_forced_ml_agents_run_shows_nothing_of_the_one_before(name):
    Behavior("run").log({100: 5, 900: 6}).end(900, 900)
    keep_best("run")
    run = StoredRun(Path("run")).refresh()
    assert details_of(run)["behaviors"]["A"]["models"] == ["first", "best", "latest"]

    behavior = Behavior("run", name, 1_700_009_000, force=True).log({100: 1})
    details = details_of(run.refresh())
    assert (list(details["behaviors"]), details["config"], details["is_live"]) == ([name], {}, True)
    assert (details["behaviors"][name]["best"], details["behaviors"][name]["models"]) == (None, [])
    assert run.model("A", "latest") is None
    model = behavior.save(100)
    assert run.refresh().model(name, "latest").read_bytes() == model

    behavior.end(200, 500)
    assert (list(run.refresh().behaviors), run.ending().reason) == ([name], "early")
    assert run.model(name, "latest").name == f"{name}.onnx"
    assert run.model(name, "best") is None


def test_the_best_model_is_found_without_listing_the_checkpoints(monkeypatch):
    run = StoredRun(write_run("run")).refresh()
    monkeypatch.delattr("brainyard.runs.folder.RunFolder.model_steps")
    assert run.model("A", "best").name == "A-best.onnx"


@pytest.mark.parametrize(
    ("config", "settings"),
    [
        (
            "format_version: 2\na: {b: 3e-4, c: &on true, d: *on}",
            {"a.b": "0.0003", "a.c": "true", "a.d": "true"},
        ),
        ("\ufefftarget: balance\r\nseed:\r\n", {"target": "balance"}),
        ("- a list", {}),
        ("a: [", {}),
        ("k0: &k0 [0]\n" + "".join(f"k{n + 1}: &k{n + 1} [*k{n}, *k{n}]\n" for n in range(40)), {}),
    ],
    ids=["values", "as Notepad saves it", "no mapping", "damaged", "aliases without end"],
)
def test_a_runs_config_is_shown_as_flags_spell_it(config, settings):
    write_run("run").joinpath("configuration.yaml").write_bytes(config.encode())
    assert StoredRun(Path("run")).refresh().settings() == settings
