import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from deadlines import DEADLINE
from worlds import FILE, QUICK_FLAGS

MATCH = f"{FILE}:Match"


def test_cartpole_is_solved_with_no_options(command):
    result = command("train", "CartPole-v1", "--json").json
    best = result["behaviors"]["CartPole-v1"]
    assert (result["stopped_by"], Path(best["best_model"])) == (
        "threshold",
        Path("results/CartPole-v1/CartPole-v1-best.onnx"),
    )
    assert command("eval", best["best_model"], "CartPole-v1", "--json").json["mean"] >= 475


def test_the_json_of_each_command(command):
    trained = command(
        "train", MATCH, "--algo", "PPO", "--max-steps", "1e3", "--run-id", "r", "--json", *QUICK_FLAGS
    )
    result, best = trained.json, trained.json["behaviors"]["Match"]
    assert (Path(result["run_dir"]), result["steps"], result["opts"]) == (Path("results/r"), 1000, 7)
    assert (result["stopped_by"], best["best_reward"]) == ("max_steps", 4) and result["seconds"] > 0
    assert "new best model at step 1,000, reward 4" in trained.err

    score = command("eval", best["best_model"], MATCH, "--episodes", 7, "--seed", 1, "--json").json
    assert [each["return"] for each in score.pop("each_episode")] == [4] * 7 and score.pop("inputs")
    assert Path(score.pop("report")) == Path("results/r/report.html")
    assert [each["code"] for each in score.pop("findings")] == ["lone_input"]  # as it is in this game
    assert score == {
        "statistics": {},
        "sweep": None,
        "gates": [],
        "episodes": 7,
        "mean": 4,
        "min": 4,
        "max": 4,
        "ci95": [4, 4],
        "games": 7,
        "opponent": None,
    }

    info = command("inspect", best["best_model"], "--json").json
    assert (info["behavior"], info["step"]) == ("Match", best["best_step"])
    assert info["inputs"][0] == {"name": "obs_0", "type": "float32", "shape": ["batch", 3]}
    assert "deterministic_discrete_actions" in [tensor["name"] for tensor in info["outputs"]]
    assert "action_masks" in command("inspect", best["best_model"]).out


def test_what_an_environment_prints_stays_out_of_the_json():
    Path("loud.py").write_text(
        "import gymnasium, os\nprint('imported')\n"
        "def make():\n    os.write(1, b'from C')\n    return gymnasium.make('Pendulum-v1')\n"
    )
    arguments = ["train", "loud.py:make", "--max-steps=1", "--eval-threshold", "-1e2", "--json"]
    done = subprocess.run(
        [sys.executable, "-m", "brainyard", *arguments], capture_output=True, text=True, timeout=DEADLINE
    )
    assert list(json.loads(done.stdout)["behaviors"]) == ["Pendulum-v1"]
    assert "imported" in done.stderr and "from C" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["trian"], "train"),
        (["train"], "TARGET"),
        (["train", "CartPol-v1"], "Did you mean 'CartPole-v1'"),
        (["train", MATCH, "--max-step", "5"], "--max-steps"),
        (["train", MATCH, "--max-steps", "many"], "--max-steps"),
        (["train", MATCH, "--num-envs", "0"], "num_envs"),
        (["train", MATCH, "--algo", "pppo"], "Did you mean 'ppo'"),
        (["train", MATCH, "--set", "eval_intervall=1"], "--set eval_intervall: unknown key. Did you mean"),
        (["train", MATCH, "--set", "seed"], "KEY=VALUE"),
        (["train", MATCH, "--config", "none.yaml"], "no config file"),
        (["train", MATCH, "--resume"], "no run to resume"),
        (["train", MATCH, "--results-dir", FILE], "--results-dir"),
        (["eval", "none.onnx", MATCH], "no model none.onnx"),
        (["eval", "none.onnx", MATCH, "--episodes", "0"], "episodes must be"),
        (["inspect", FILE], "not a whole ONNX model"),
        (["inspect", "."], "is a folder"),
    ],
)
def test_bad_input_exits_with_2_and_no_traceback(command, arguments, message):
    outcome = command(*arguments)
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err and "Traceback" not in outcome.err


def test_a_failed_run_exits_with_1(command):
    Path("broken.py").write_text(
        "from worlds import Match\nclass Env(Match):\n    def step(self, _): return 1 / 0\n"
    )
    outcome = command("train", "broken.py:Env")
    assert outcome.status == 1
    assert "ZeroDivisionError: division by zero (broken.py, line 3)" in outcome.err


def test_eval_and_inspect_do_not_import_jax(command):
    model = command("train", MATCH, "--max-steps=1", "--json").json["behaviors"]["Match"]["best_model"]
    model = shutil.copy(model, "alone.onnx")  # in its run, eval would build its critic too
    script = f"""
import sys
from brainyard.cli import run
sys.exit(run(["eval", {model!r}, {MATCH!r}]) or run(["inspect", {model!r}]) or "jax" in sys.modules)
"""
    assert (
        subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=DEADLINE).returncode == 0
    )


@pytest.mark.parametrize(
    ("line", "unneeded"),
    [
        ("--help", {"numpy", "cyclopts.completion"}),
        ("eval random balance --episodes=1", {"pydantic", "numba", "google.protobuf"}),
        ("report results/Match", {"pydantic", "onnxruntime", "gymnasium"}),
    ],
)
def test_a_quick_command_leaves_slow_libraries_alone(command, line, unneeded):
    command("train", MATCH, "--max-steps=1")
    script = "import sys; from brainyard.cli import run; print(run(sys.argv[1:]), *sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script, *line.split()], capture_output=True, encoding="utf-8", timeout=DEADLINE
    )
    status, *imported = done.stdout.splitlines()[-1].split()
    assert (status, unneeded & set(imported)) == ("0", set())


@pytest.mark.parametrize("line", ["eval random balance", "record balance", "arena tic-tac-toe random random"])
def test_a_negative_seed_is_refused(command, line):
    outcome = command(*line.split(), "--seed=-1")
    assert outcome.status == 2
    assert "seed must be a whole number from 0" in outcome.err


@pytest.mark.skipif(sys.platform == "win32" or not shutil.which("bash"), reason="needs bash")
def test_bash_completes_commands_and_flags(command, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_DATA_HOME", raising=False)
    assert command("--install-completion", "--shell", "bash").status == 0

    def offered(*words):
        script = f"""
            . ~/.bashrc
            COMP_WORDS=(brainyard {" ".join(words)}) COMP_CWORD={len(words)}
            $(complete -p brainyard | sed -E 's/.*-F ([^ ]+).*/\\1/')
            echo "${{COMPREPLY[@]}}"
        """
        return subprocess.run(
            ["bash", "-c", script], capture_output=True, text=True, timeout=DEADLINE
        ).stdout.split()

    assert offered("tr") == ["train"]
    assert offered("train", "balance", "--max-s") == ["--max-steps"]
    assert offered("learn", "--float-images", "channels_f") == ["channels_first"]
