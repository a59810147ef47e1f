import importlib.util
import os
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import imageio_ffmpeg
import numpy as np
import pygame
import pytest
from deadlines import DEADLINE
from paths import ROOT
from PIL import Image

import brainyard
from brainyard import RandomBrain, make_env
from brainyard.tasks import TASKS
from brainyard.tasks.balance import Balance


@pytest.mark.long
@pytest.mark.parametrize("task", TASKS)
def test_the_threshold_lies_between_random_play_and_the_heuristic(task):
    threshold = make_env(task).reward_threshold
    chance, scripted = (brainyard.evaluate(player, task, episodes=300) for player in ("random", "heuristic"))
    if task == "soccer":  # the heuristic is also the opponent
        assert chance.mean < -0.8 and scripted.ci95[0] < 0.05 and scripted.ci95[1] > -0.05
    else:
        assert chance.mean < 0.3 * threshold and 0.85 * scripted.mean < threshold < scripted.mean


@pytest.mark.parametrize("task", TASKS)
def test_a_seed_repeats_a_task_and_it_draws_itself(task):
    def play(scene):
        ((name, spec),) = scene.specs.items()
        scene.set_brain(name, RandomBrain(spec.actions, 0))
        scene.reset(1)
        return [scene.step()[name].observations[0].copy() for _ in range(60)], scene.render()

    scene = make_env(task, 2)
    (seen, picture), (again, _) = play(scene), play(scene)
    assert all(map(np.array_equal, seen, again))
    assert picture.dtype == np.uint8 and len(np.unique(picture.reshape(-1, 3), axis=0)) > 3


@pytest.mark.long
def test_the_readmes_first_command_solves_balance(command):
    result = command("train", "balance", "--json").json
    assert (result["stopped_by"], Path(result["run_dir"])) == ("threshold", Path("results/balance"))
    model = result["behaviors"]["Balance"]["best_model"]
    assert command("eval", model, "balance", "--json").json["mean"] > make_env("balance").reward_threshold - 1
    assert (
        command("play", "balance", "--model", model, "--video", "b.gif", "--seconds", 7, "--json").json[
            "mean"
        ]
        > 170
    )


# With no memory, the most is to go only on one sign, and wait on the other.
@pytest.mark.parametrize(("history", "low", "high"), [(1, -0.25, 0.55), (4, 0.9, 1)])
def test_hallway_needs_memory(history, low, high):
    env_args = {"length": 3, "history": history}
    settings = {"max_steps": 40_000, "network_settings": {"memory": False}, "progress": False}
    model = brainyard.train("hallway", env_args=env_args, **settings).best_model
    assert low < brainyard.evaluate(model, "hallway", episodes=400, env_args=env_args).mean < high


@pytest.mark.long
def test_hallway_is_solved_with_no_option():
    assert brainyard.train("hallway", progress=False).stopped_by == "threshold"


def test_gridworld_as_an_image_shows_the_same_world():
    scene = make_env("gridworld", 1, {"observation": "image"})
    (red, green, blue) = scene.reset(0)["Gridworld"].observations[0][0, :, ::4, ::4]
    cells = [sorted(np.argwhere(channel.T).tolist()) for channel in (blue, green, red)]
    assert cells == [sorted(part.tolist()) for part in np.split(scene.cells[0], [1, 2])]


def test_soccer_has_two_teams_whose_rewards_cancel():
    scene, goals = make_env("soccer", 8, {"opponent": "agents"}), 0
    scene.reset(0)
    for _ in range(200):
        steps = scene.step()["Soccer"]
        assert steps.group_rewards.sum() == 0
        goals += steps.terminated.sum()
    assert goals and set(steps.team_ids) == {0, 1} and len(set(steps.group_ids)) == 16


def test_in_push_one_drops_out_and_the_others_finish():
    scene, endings = make_env("push", 1), []
    scene.reset(0)
    while len(endings) < 4:
        steps = scene.step()["Push"]
        endings += [(steps.terminated.sum(), steps.n_decisions)] * bool(steps.terminated.any())
    assert endings == [(1, 2), (2, 3)] * 2


def test_tasks_lists_them_all(command):
    assert list(command("tasks", "--json").json["tasks"]) == list(TASKS)
    assert "tilt a plate" in command("tasks").out.lower()


@pytest.mark.parametrize("target", ["forager", "CartPole-v1", "pettingzoo:tictactoe_v3"])
def test_play_writes_a_gif(command, target):
    result = command("play", target, "--video", "a b.GIF", "--seconds", 2, "--json").json
    with Image.open("a b.GIF") as gif:
        assert 1 < gif.n_frames <= result["frames"]


def test_play_writes_an_mp4(command):
    assert command("play", "soccer", "--video", "game.mp4", "--seconds", 1).status == 0
    assert imageio_ffmpeg.count_frames_and_secs("game.mp4")[0] == 20


def test_a_person_plays_the_first_agent(command, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setattr(pygame.key, "get_pressed", lambda: defaultdict(bool, {pygame.K_RIGHT: True}))
    outcome = command("play", "balance", "--human", "--seconds", 1.5, "--json")
    assert outcome.json["episodes"] >= 1  # the heuristic never drops the ball
    assert "Keys: left/right, down/up" in outcome.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["balance", "--video", "a.avi"], ".gif or .mp4"),
        (["balance", "--human", "--model", "m.onnx"], "either"),
        (["balanse"], "Did you mean 'balance'"),
        (["hand_games:Blind", "--video", "a.gif"], "cannot draw itself"),
    ],
)
def test_play_explains_what_it_cannot_do(command, arguments, message):
    outcome = command("play", *arguments)
    assert outcome.status == 2 and message in outcome.err
    assert not list(Path().iterdir())


QUIT_AFTER = """
import itertools, pygame, random, runpy, sys, types
seed = random.Random.seed
random.Random.seed = lambda generator, given=None: seed(generator, given or 0)
frames = itertools.count()
pygame.event.get = lambda: [pygame.event.Event(pygame.QUIT)] * (next(frames) > 6000)
pygame.time.Clock = lambda: types.SimpleNamespace(tick=int)
sys.path.insert(0, ".")
runpy.run_path(sys.argv[1], run_name="__main__")
"""


def only_these_packages(*names):
    """A folder that holds the packages, with the libraries that their wheels bundle."""
    folder = Path("site")
    folder.mkdir()
    for name in names:
        package = Path(importlib.util.find_spec(name).origin).parent
        for path in (package, *package.parent.glob(f"{name}*.libs")):
            if sys.platform == "win32":  # where only some users may make links
                shutil.copytree(path, folder / path.name)
            else:
                (folder / path.name).symlink_to(path)
    return str(folder.resolve())


@pytest.mark.long
def test_the_tutorial(command):
    shutil.copytree(ROOT / "examples" / "pong", ".", dirs_exist_ok=True)
    assert len(Path("pong.py").read_text().splitlines()) < 100
    page = (ROOT / "docs" / "start" / "tutorial.md").read_text(encoding="utf-8")
    snippets = [block.split("```")[0] for block in page.split("```py\n")[1:]]
    assert len(snippets) >= 3 and all(snippet in Path("opponent.py").read_text() for snippet in snippets)

    (line,) = (line for line in page.splitlines() if line.startswith("brainyard train"))
    assert command(*line.split()[1:], "--max-steps=60000").status == 0  # enough to beat who never moves

    site = only_these_packages("brainyard", "numpy", "onnxruntime", "pygame")
    environment = {**os.environ, "PYTHONPATH": site, "SDL_VIDEODRIVER": "dummy", "SDL_AUDIODRIVER": "dummy"}
    for game in ("pong.py", "opponent.py"):
        output = subprocess.check_output(
            [sys.executable, "-S", "-c", QUIT_AFTER, game], env=environment, text=True, timeout=DEADLINE
        )
    person, opponent = map(int, output.rpartition("Final score:")[2].split(":"))
    assert opponent > 3 * person  # the person never moves


@pytest.mark.parametrize(("given", "gamma"), [({}, 0.95), ({"gamma": 0.5}, 0.5)])
def test_a_scenes_discount_is_the_default_gamma(given, gamma):
    result = brainyard.train("forager", max_steps=1, eval_interval=0, hyperparameters=given, progress=False)
    assert f"gamma: {gamma}\n" in (result.run_dir / "configuration.yaml").read_text()


def test_a_threshold_is_confirmed_on_many_copies_at_once():
    resets = []

    class Counted(Balance):
        def begin(self):
            resets.append((self.num_envs, self.parameters["gravity"]))

    settings = {"eval_threshold": 1, "confirm_threshold": True, "environment_parameters": {"gravity": 5}}
    result = brainyard.train(Counted, eval_interval=1, progress=False, **settings)
    assert result.stopped_by == "threshold" and result.behaviors["Balance"].score.episodes == 100
    assert resets[-4:] == [(50, 5)] * 4  # 100 episodes confirm, and 100 others give the score

    def in_eights(num_envs=64):
        return Counted(-(-num_envs // 8) * 8)

    assert brainyard.train(in_eights, eval_interval=1, progress=False, **settings).stopped_by == "threshold"
    assert resets[-1] == (16, 5)
