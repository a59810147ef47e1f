"""Reading runs, the report's statistics, the server's guards, and notebooks."""

import json
import shutil
import socket
from contextlib import suppress
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pytest
from browser import serving
from deadlines import DEADLINE
from hypothesis import given, strategies as st
from jupyter_client.manager import start_new_kernel
from outside_data import UNITY_DATA, needs_unity_data
from scipy import stats
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from written_runs import record, write_run

from brainyard.runs.report.comparison import interquartile_mean, with_interval
from brainyard.runs.stored import StoredRun
from brainyard.web.board.app import board_app


def rewards(run):
    return list(run.refresh().behaviors["A"].curves["mean_reward"])


def test_a_run_is_followed_through_a_torn_line_a_resume_and_a_new_start():
    run = StoredRun(write_run("run"))
    line = json.dumps(record(4)) + "\n"
    with run.folder.metrics.open("a") as file:
        print('not json\n[1]\n{"behavior": "A"}\n' + line[:20], end="", file=file, flush=True)
        assert rewards(run) == [(1, 1), (2, 2), (3, 3)]
        print(line[20:], end="", file=file, flush=True)
    assert rewards(run)[-1] == (4, 4)
    write_run("run", [3], mean_reward=-3.0)
    assert rewards(run) == [(1, 1), (2, 2), (3, -3)]
    run.folder.metrics.unlink()
    write_run("run", [7])
    assert rewards(run) == [(7, 7)]


@needs_unity_data
def test_ml_agents_runs_read_as_in_tensorboard(command):
    folder = UNITY_DATA / "runs/forced"
    run = StoredRun(folder).refresh()
    theirs = EventAccumulator(str(folder / "My Behavior")).Reload().Scalars("Environment/Cumulative Reward")
    assert list(run.behaviors["My Behavior"].curves["mean_reward"]) == [(x.step, x.value) for x in theirs]
    assert (list(run.behaviors), run.ending().reason) == (["My Behavior"], "limit")
    assert list(run.seconds()) == ["environment", "deciding", "learning"]
    assert run.model("My Behavior", "latest").name == "My Behavior.onnx"
    assert len(command("report", folder.parent, "--output=all.html", "--json").json["runs"]) > 2


@given(st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=30))
def test_the_interquartile_mean_is_scipys(values):
    assert interquartile_mean(np.array(values)) == pytest.approx(stats.trim_mean(values, 0.25), abs=1e-6)


@pytest.mark.parametrize("seeds", [2, 3, 5, 12])
def test_the_interval_over_seeds_holds_the_truth_as_often_as_it_says(seeds):
    _, low, high = np.array(with_interval(np.random.default_rng(1).normal(size=(4000, seeds))))
    assert np.mean((low < 0) & (high > 0)) == pytest.approx(0.95, abs=0.025)


def test_a_report_sums_up_only_seeds_of_one_config(command):
    for seed, best in enumerate([1, 2, 4, 100]):
        write_run(f"results/{seed}", config=f"seed: {seed}\nalgo: ppo", best_step=1, best_reward=best)
    write_run("results/other", config="seed: 9\nalgo: sac", best_step=1, best_reward=-50)
    (seeds,) = command("report", "results", "--json").json["seeds"]
    assert (seeds["runs"], seeds["iqm"]) == (["0", "1", "2", "3"], 3)
    assert Path("report.html").is_file()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["report"], "Name at least one run"),
        (["report", "results/runn"], "Did you mean 'run'"),
        (["report", "run", "--output", "results/run/A-best.onnx"], "must end in .html"),
        (["board", "resluts"], "Did you mean 'results'"),
        (["board", "--port", "70000"], "from 0 to 65535"),
    ],
)
def test_bad_arguments(arguments, words, command):
    write_run("results/run")
    outcome = command(*arguments)
    assert outcome.status == 2
    assert words in outcome.err


def test_a_port_that_is_taken(command):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Choose another --port" in command("board", "--port", taken.getsockname()[1]).err


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Beside the results lies a secret run."""
    root = tmp_path_factory.mktemp("guards")
    secret = write_run(root / "secret", config="password: hunter2")
    (secret / "A-best.onnx").write_text("hunter2")
    return write_run(root / "results/run").parent


@pytest.fixture(scope="module")
def links(results):
    """Two runs that are made of links to the secret one."""
    secret = results.parent / "secret"
    with suppress(OSError):
        (results / "link").symlink_to(secret)
    if not (results / "link").is_symlink():
        pytest.skip("Windows lets only some users make links, and Wine 8 makes none")
    linked = shutil.copytree(results / "run", results / "linked")
    for name in ("A-best.onnx", "configuration.yaml"):
        (linked / name).unlink()
        (linked / name).symlink_to(secret / name)
    return "link", "linked"


@pytest.fixture(scope="module")
def ask(results):
    def ask(path, body=None, **headers):
        connection = HTTPConnection(url.removeprefix("http://"), timeout=DEADLINE)
        headers = {"Content-Type": "application/json"} | {k.replace("_", "-"): v for k, v in headers.items()}
        connection.request("POST" if body else "GET", path, body, headers)
        with connection.getresponse() as response:
            return response.status, response.read().decode()

    with serving(board_app(results)) as url:
        yield ask


def test_no_link_leads_outside_the_results(ask, links):
    for run in links:
        assert ask(f"/api/model?run={run}&behavior=A&which=best")[0] == 404
        assert "hunter2" not in ask(f"/api/view?run={run}")[1]


def test_no_request_reads_outside_the_results(ask, results):
    assert ask("/api/model?run=run&behavior=A&which=best") == (200, "model")
    for run in ("../secret", "run/../../secret", "..\\secret", str(results.parent / "secret"), "/etc", "\0"):
        assert ask(f"/api/model?run={quote(run)}&behavior=A&which=best")[0] == 404
        assert "hunter2" not in ask(f"/api/view?run={quote(run)}")[1]
    for path in (
        "/api/model?run=run&behavior=../../secret/A&which=best",
        "/../board.py",
        "/page/%2e%2e/stored.py",
    ):
        assert ask(path)[0] == 404


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "example.invalid"},
        {"Host": "localhost.example.invalid:80"},
        {"Origin": "http://example.invalid"},
        {"Origin": "http://localhost:1"},
        {"Origin": "null"},
        {"Sec_Fetch_Site": "cross-site"},
        {"Sec_Fetch_Site": "same-site"},
    ],
)
def test_other_pages_can_read_and_change_nothing(ask, headers):
    assert ask("/api/runs", **headers)[0] == 403
    assert ask("/api/steer/start", '{"scene": "balance"}', **headers)[0] == 403


def test_malformed_requests_are_refused(ask):
    assert ask("/api/steer/start", '{"scene": "balance"}', Content_Type="text/plain")[0] == 415
    assert ask("/api/position", " " * 70_000)[0] == 413
    for body in ("{", "[]", "[" * 60_000, '{"game": [1]}', '{"game": "gomoku", "moves": ["a"]}'):
        assert ask("/api/position", body)[0] == 400
    assert "The page plays" in ask("/api/position", '{"game": "os:getcwd"}')[1]
    assert "The page steers" in ask("/api/steer/start", '{"scene": "os:getcwd"}')[1]


def test_a_notebook_shows_progress_and_the_curve():
    code = "import brainyard\nbrainyard.train('CartPole-v1', max_opts=3, eval_interval=1)"
    manager, client = start_new_kernel()
    messages = []
    try:
        client.execute_interactive(code, output_hook=messages.append, timeout=120)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    shown = {
        each["msg_type"]: each["content"]["data"].get("text/html")
        for each in messages
        if "data" in each["content"]
    }
    assert '<progress value="1.000"' in shown["update_display_data"]
    assert shown["execute_result"].count("<polyline") == 2
    assert "CartPole-v1-best.onnx" in shown["execute_result"]
