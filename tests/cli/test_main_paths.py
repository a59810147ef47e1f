"""The main commands, each in a process of its own, in a folder whose name is hard on Windows."""

import json
import re
import subprocess
import sys
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import pytest
from deadlines import DEADLINE, running
from unity_players import free_port

import brainyard

pytestmark = pytest.mark.long

FOLDER, GAME, RUN = "Моя игра 游戏 & 100%", "игра.py", "забег"
BEST = Path("results", RUN, "Balance-best.onnx")
BRAINYARD = [sys.executable, "-m", "brainyard"]


def output_of(*arguments):
    done = subprocess.run([*BRAINYARD, *arguments], capture_output=True, encoding="utf-8", timeout=DEADLINE)
    assert done.returncode == 0, done.stderr
    return done.stdout


def result_of(*arguments):
    return json.loads(output_of(*arguments, "--json"))


@contextmanager
def served(*arguments):
    """A function that asks the server which this command starts."""
    with running([*BRAINYARD, *arguments, "--port=0"], stderr=subprocess.PIPE, encoding="utf-8") as server:
        greeting = next(line for line in server.stderr if "http://" in line)
        assert str(arguments[1]) in greeting
        url = re.search(r"http://[\d.:]+", greeting)[0]
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

        def ask(path, body=None):
            with direct.open(url + path, body and json.dumps(body).encode(), DEADLINE) as answer:
                return answer.read().decode()

        yield ask


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """The folder, with a game in it, and what training that game printed."""
    (folder := tmp_path_factory.mktemp("main") / FOLDER).mkdir()
    (folder / GAME).write_text("from brainyard.tasks.balance import Balance\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        return folder, output_of("train", f"{GAME}:Balance", f"--run-id={RUN}", "--seed=0")


@pytest.fixture(autouse=True)
def _in_the_project(project, _own_working_folder, monkeypatch):
    monkeypatch.chdir(project[0])


def test_train_learns_and_prints_where_the_model_is(project):
    assert str(BEST) in project[1]
    trained, untrained = (result_of("eval", each, "balance", "--seed=0")["mean"] for each in (BEST, "random"))
    assert trained > 5 * abs(untrained)


def test_workers_train_and_their_run_resumes():
    arguments = ("train", f"{GAME}:Balance", "--run-id=рабочие", "--seed=0")
    first = result_of(*arguments, "--workers=2", "--max-opts=2")
    second = result_of(*arguments, "--resume", "--max-opts=3")
    assert (first["opts"], second["opts"]) == (2, 3)
    assert brainyard.load("results/рабочие/Balance.onnx").info.step == second["steps"] > first["steps"]


def test_learn_starts_a_build_that_player_made(tmp_path, monkeypatch):
    assert "сборка" in output_of("player", f"{GAME}:Balance", "--make-build=сборка")
    build = Path("сборка").absolute()
    (elsewhere := tmp_path / "другая папка").mkdir()
    monkeypatch.chdir(elsewhere)
    Path("config.yaml").write_text("behaviors: {Balance: {trainer_type: ppo, max_steps: 2000}}")
    output_of("learn", "config.yaml", f"--env={build}", f"--base-port={free_port()}", f"--run-id={RUN}")
    assert brainyard.load(Path("results", RUN, "Balance.onnx")).info.step >= 2000
    assert Path("results", RUN, "run_logs/Player-0.log").is_file()


def test_the_board_shows_the_run():
    with served("board", Path("results").absolute()) as ask:
        assert "<html" in ask("/")
        assert RUN in json.dumps(json.loads(ask("/api/runs")), ensure_ascii=False)


def test_serve_decides_as_the_model_does():
    brain = brainyard.load(BEST)
    observations = [[0.1] * each.shape[0] for each in brain.info.spec.observations]
    with served("serve", BEST) as ask:
        (action,) = json.loads(ask("/decide", {"agents": [{"observations": observations}]}))["actions"]
    expected = brain.decide(brainyard.Steps([0], [[each] for each in observations]))
    assert action["continuous"] == pytest.approx(expected.continuous[0].tolist(), abs=1e-5)


def test_an_export_passes_its_own_test():
    assert "мозг" in output_of("export", RUN, "--to=python", "--out=мозг")
    (script,) = Path("мозг").glob("*_test.py")
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=DEADLINE)
    assert "decides as the model does" in done.stdout, done.stderr
