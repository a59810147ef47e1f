"""What a replay shows, and what a board's picture marks."""

import io
from base64 import b64decode

import gymnasium
import numpy as np
import pytest
from hand_games import Blind, Wordy
from PIL import Image

import brainyard
from brainyard import ActionSpec, Actuator, AgentBatch, RandomBrain, Scene, VectorSensor
from brainyard.envs.python_target import PythonTarget
from brainyard.envs.user_env import as_vec_env
from brainyard.tasks.push import Push
from brainyard.web.board.drawing import _episode
from brainyard.web.board.pictures import coordinates_of, grid_of


def replay(env, brain=None):
    ((name, spec),) = env.specs.items()
    return _episode(as_vec_env(env), {name: brain or RandomBrain(spec.actions, 0)}, name, 0, 1)


def test_a_replay_of_push_goes_on_until_the_crate_is_home():
    scene = Push(1)
    frames, result = replay(scene, scene.heuristic("Push"))
    last = np.asarray(Image.open(io.BytesIO(b64decode(frames[-1].partition(",")[2]))))
    crate_top = np.flatnonzero((last.min(axis=2) > 210).sum(axis=1) > 30)[0]
    assert 1.05 - 2.1 * crate_top / len(last) > 0.66  # where the green band begins
    assert scene.statistics() == {"Push/Success": 1} and result.endswith(f" in {len(frames)} steps")


class Sprints(Scene):
    """One agent begins anew every 2 steps, and the other every 7. Each step pays 1."""

    def __init__(self):
        super().__init__()
        eyes, legs = VectorSensor("x", 1, lambda: np.zeros((2, 1))), Actuator("y", ActionSpec(1), id)
        self.runners = self.add(AgentBatch("Runner", 2, sensors=[eyes], actuators=[legs]))

    def update(self):
        self.runners.add_reward(1)
        self.runners.end_episode(self.runners.episode_steps + 1 == (2, 7))

    def render(self):
        return np.zeros((4, 4, 3), np.uint8)


def test_a_replay_has_one_whole_episode_of_each_agent():
    frames, result = replay(Sprints())
    assert (len(frames), result) == (7, "mean reward 4.5 in 7 steps")


def test_a_replay_of_a_game_of_turns_has_both_players():
    frames, result = replay(PythonTarget("pettingzoo:tictactoe_v3").open_visible({}))
    assert len(frames) >= 5 and result.startswith("mean reward 0 in")


@pytest.mark.parametrize("game", [Blind, Wordy])
def test_a_game_that_draws_no_picture_is_told_what_it_needs(game):
    with pytest.raises(brainyard.InputError, match=r"^This target cannot draw itself. Give it a render\(\)"):
        replay(PythonTarget(game).open_visible({}))


def test_so_is_a_registered_one_that_takes_no_render_mode(monkeypatch):
    monkeypatch.setitem(
        gymnasium.registry, "Blind-v0", gymnasium.envs.registration.EnvSpec("Blind-v0", Blind)
    )
    with pytest.raises(brainyard.InputError, match=r"^This target cannot draw itself"):
        replay(PythonTarget("Blind-v0").open_visible({}))


@pytest.mark.long
@pytest.mark.parametrize(
    ("game", "moves", "winning"),
    [
        ("tic-tac-toe", "a3 b2 a2 b3", ""),
        ("tic-tac-toe", "a3 b2 b3 c2 c1 a2", "a2 b2 c2"),
        ("tic-tac-toe", "b3 b2 c3 c2 a2 c1 a1 b1 a3", "a3 b3 c3 a2 a1"),
        ("gomoku(size=5,line=3)", "a1 a5 b2 b5 d4 a3 e5 e1 c3", "e5 d4 c3 b2 a1"),
        ("breakthrough(rows=3,columns=3)", "a3a2 c1c2 a2b1", "b1"),
        ("breakthrough(rows=3,columns=3)", "a3a2 c1c2 b3b2 c2b3", "b3"),
    ],
)
def test_the_stones_that_won_are_marked(game, moves, winning):
    board = brainyard.new_board(game).after(moves.split())
    names = coordinates_of(board)
    cells = [column + row for row in names["row_names"] for column in names["column_names"]]
    assert [cells[cell] for cell in grid_of(board)["winning"]] == winning.split()
