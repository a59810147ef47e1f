"""The browser game, the C program, and the distribution that a Python game ships with."""

import os
import re
import shutil
import sys
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import toolchains
from board_games import write_model
from exported import SANITIZERS, STRICT
from paths import ROOT
from toolchains import run

import brainyard

PAGE = ROOT / "examples" / "browser" / "connect-four.html"
LOOK = """(moves) => {
    const state = moves.reduce(rules.play, rules.start()), player = rules.toPlay(state);
    return [rules.outcome(state), player, [...rules.legal(state)], [...rules.features(state, player)]];
}"""


@pytest.mark.engine
def test_the_c_program_plays_better_at_each_level():
    run(
        toolchains.gcc(),
        "-std=c99",
        *STRICT,
        *SANITIZERS,
        ROOT / "examples/c/cart_pole.c",
        "-o",
        "game",
        "-lm",
    )
    easy, medium, hard = map(int, re.findall(r"for (\d+)", run(Path("game").absolute())))
    assert 50 < easy < medium < 475 < hard


@pytest.mark.engine
def test_the_browser_game_has_brainyards_rules_and_beats_a_careless_player(browser):
    rng, requests = np.random.default_rng(0), []
    with closing(browser.new_page()) as page:
        page.on("request", lambda request: requests.append(request.url))
        page.goto(PAGE.as_uri())
        for _ in range(8):
            board = brainyard.new_board("connect-four")
            while board.outcome is None:
                seen = [board.view.legal.ravel().tolist(), board.view.features.ravel().tolist()]
                assert page.evaluate(LOOK, list(board.moves)) == [None, board.to_play, *seen]
                board = board.play(int(rng.choice(board.legal_moves)))
            assert page.evaluate(LOOK, list(board.moves))[0] == list(board.outcome)

        page.get_by_label("Level").select_option("hard")
        status = page.get_by_role("status")
        for column in (1, 1, 1, 1, 1, 7, 7, 7, 7, 7, 2, 2, 2):
            if "Your move" in status.inner_text():
                page.get_by_label(f"Column {column}").click()
                page.wait_for_function("document.getElementById('status').textContent != 'Thinking…'")
        assert status.inner_text() == "You lose." and page.evaluate("brain.level") == 1
    assert requests == [PAGE.as_uri()]


SEARCH = """
import importlib.util, brainyard
assert not any(map(importlib.util.find_spec, ["jax", "gymnasium", "onnx", "pydantic"]))
with brainyard.Evaluators("model.onnx") as evaluators:
    board = brainyard.new_board("tic-tac-toe").after([0, 3, 1, 4])
    print(brainyard.PlayerFactory(evaluators, 200).player().choose(board))
try:
    brainyard.train
except ImportError as error:
    print(error)
"""
# Before the frozen game starts: it plays fast, and is closed after 6,000 frames.
QUIT_AFTER = """
import itertools, pygame, types
frames = itertools.count()
pygame.event.get = lambda: [pygame.event.Event(pygame.QUIT)] * (next(frames) > 6000)
pygame.time.Clock = lambda: types.SimpleNamespace(tick=int)
"""


@pytest.mark.long
def test_the_tutorial_ends_with_a_frozen_game_from_the_small_distribution(command):
    shutil.copytree(ROOT / "examples" / "pong", ".", dirs_exist_ok=True)
    lines = (ROOT / "docs" / "start" / "tutorial.md").read_text(encoding="utf-8").splitlines()
    training, install, freeze = (
        next(line for line in lines if line.startswith(start)).partition("#")[0].split()
        for start in ("brainyard train", "pip install ../../runtime", "pyinstaller")
    )
    assert command(*training[1:], "--max-steps=60000").status == 0  # enough to beat who never moves
    run(sys.executable, "-m", "venv", "shipping")
    tools = Path("shipping", "Scripts" if sys.platform == "win32" else "bin").absolute()
    run(tools / install[0], install[1], ROOT / "runtime", *install[3:])

    write_model()
    winning_move, advice = run(tools / "python", "-c", SEARCH).splitlines()
    assert winning_move == "2" and "not part of brainyard-runtime" in advice

    Path("quit.py").write_text(QUIT_AFTER)
    run(tools / freeze[0], *freeze[1:], "--runtime-hook=quit.py")
    shutil.rmtree("shipping")
    Path("Opponent-best.onnx").unlink()
    output = run(
        Path("dist/opponent/opponent").absolute(),
        env={**os.environ, "SDL_VIDEODRIVER": "dummy", "SDL_AUDIODRIVER": "dummy"},
    )
    person, opponent = map(int, output.rpartition("Final score:")[2].split(":"))
    assert opponent > 2 * person  # the person never moves


@pytest.mark.long
def test_the_small_distribution_builds_from_its_source_archive():
    run(sys.executable, "-m", "uv", "build", ROOT / "runtime", "--out-dir", "dist")
    names = zipfile.ZipFile(next(Path("dist").glob(f"*-{brainyard.__version__}-*.whl"))).namelist()
    packages = {name.split("/")[1] for name in names if name.startswith("brainyard/")}
    assert packages == {"__init__.py", "py.typed", "agents", "brains", "core", "games", "search"}
    assert not [name for name in names if name.endswith(".pyc")]
