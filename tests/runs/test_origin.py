"""Runs say what they were made with, and a comparison says where that differs."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from linux_programs import stand_in
from platforms import IS_WINE
from worlds import QUICK, Match

import brainyard
from brainyard.runs.origin import source_hash

GAME = "from worlds import Match\nfrom origin_rules import SPEED\nclass Game(Match): pass\n"


def starts_of(run):
    return json.loads(Path("results", run, "run_logs/origin.json").read_bytes())["starts"]


def test_the_games_commit_is_recorded(monkeypatch, tmp_path_factory):
    if IS_WINE:
        monkeypatch.setenv(
            "PATH", str(stand_in(tmp_path_factory.mktemp("bin") / "git", "git").parent), os.pathsep
        )
    if not shutil.which("git"):
        pytest.skip("needs git")
    Path("committed.py").write_text("from worlds import Match\nclass Game(Match): pass\n")
    git = ["git", "-c", "user.name=A", "-c", "user.email=a@example.com", "-c", "commit.gpgsign=false"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "A game"]):
        subprocess.run([*git, *words], check=True)
    brainyard.train("committed.py:Game", run_id="a", max_steps=1, **QUICK)
    (start,) = starts_of("a")
    assert start["game_commit"] == subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    assert start["brainyard_version"] == brainyard.__version__


def test_a_change_in_a_file_that_the_game_imports_shows_in_a_comparison(command):
    Path("origin_game.py").write_text(GAME)
    for seed, (run, speed) in enumerate({"a": 1, "b": 1, "c": 2}.items()):
        Path("origin_rules.py").write_text(f"SPEED = {speed}\n")
        Path("unrelated.py").write_text(f"# {run}")
        brainyard.train("origin_game.py:Game", run_id=run, seed=seed, max_steps=1, **QUICK)
    assert command("report", "a", "b", "--json").json["unlike"] == []
    assert "Game source differs: a has " in command("report", "a", "c").out
    brainyard.train("origin_game.py:Game", run_id="a", resume=True, max_steps=200, progress=False)
    assert [each["game_hash"] for each in starts_of("a")] == [starts_of(x)[0]["game_hash"] for x in "bc"]


def test_line_ends_do_not_change_the_hash():
    Path("a.py").write_bytes(b"a\nb\n")
    Path("b.py").write_bytes(b"a\r\nb\r\n")
    assert source_hash([Path("a.py")]) == source_hash([Path("b.py")]) != source_hash([Path("a.py")] * 2)


def test_a_run_from_a_lambda_says_that_its_config_cannot_repeat_it(command, caplog):
    result = brainyard.train(lambda: Match(), run_id="a", max_steps=1, **QUICK)
    assert "cannot repeat it" in caplog.text and not starts_of("a")[0]["config_repeats_it"]
    assert (
        (result.run_dir / "configuration.yaml").read_text().startswith("# This config cannot repeat the run")
    )
    assert "does not name its game" in command("eval", "a").err
