"""How a grid of numbers is read, now and for what was stored before."""

import shutil

import grids
import gymnasium
import numpy as np
import pytest
from grids import STORED, Codes
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv
from worlds import QUICK

import brainyard
from brainyard import make_env
from brainyard.envs.gym.spaces import behavior_spec
from brainyard.web.server.decider import Decider
from brainyard.web.server.forms import Question


@pytest.mark.parametrize(
    ("given", "read"),
    [
        ((12, 8, 8), (12, 8, 8)),
        ((17, 9, 9), (17, 9, 9)),
        ((8, 3, 3), (8, 3, 3)),
        ((12, 6, 7), (12, 6, 7)),
        ((40, 24, 24), (40, 24, 24)),
        ((4, 84, 84), (4, 84, 84)),
        ((3, 10, 100), (3, 10, 100)),
        ((8, 8, 12), (12, 8, 8)),
        ((10, 9, 14), (14, 10, 9)),
        ((6, 7, 2), (2, 6, 7)),
        ((3, 3, 2), (2, 3, 3)),
        ((210, 160, 3), (3, 210, 160)),
        ((100, 10, 3), (3, 100, 10)),
    ],
)
def test_planes_are_told_from_rows_and_columns(given, read):
    assert behavior_spec(spaces.Box(0, 1, given), spaces.Discrete(2)).observations[0].shape == read


class LargeCodes(Codes):
    observation_space = spaces.Box(0, 255, (21, 30), np.uint8)

    def look(self):
        self.answer = 0
        return np.full((21, 30), 9, np.uint8)


class Bright(Codes):
    values = (0, 255)


class FadesIn(Codes):
    def look(self):
        return super().look() * (1 if self.left > 1 else 100)


class Black(Codes):
    values = (0, 0)


def beside_a_picture():
    space = spaces.Dict(codes=Codes.observation_space, picture=Codes.observation_space)
    return gymnasium.wrappers.TransformObservation(Codes(), lambda x: {"codes": x, "picture": 99 * x}, space)


@pytest.mark.parametrize(
    ("target", "shapes", "highest"),
    [
        (Codes, [(60,)], 2),
        (lambda: SyncVectorEnv([Codes] * 8), [(60,)], 2),
        (LargeCodes, [(630,)], 9),
        (beside_a_picture, [(60,), (3, 4, 5)], 2),
        (Bright, [(3, 4, 5)], 1),
        (FadesIn, [(3, 4, 5)], 2 / 255),
        (Black, [(3, 4, 5)], 0),
    ],
)
def test_small_codes_keep_their_values_and_pictures_stay_pictures(target, shapes, highest):
    (steps,) = make_env(target, 8).reset(0).values()
    assert [each.shape[1:] for each in steps.observations] == shapes
    assert steps.observations[0].max() == pytest.approx(highest)


@pytest.mark.long
def test_codes_are_learned_as_their_flattened_form_is():
    def flattened():
        return gymnasium.wrappers.FlattenObservation(Codes())

    scores = [
        brainyard.train(each, max_opts=10, **QUICK).behaviors["Codes"].best_reward
        for each in (Codes, flattened)
    ]
    assert scores == [4, 4]


def test_check_says_how_a_grid_is_read(command, monkeypatch):
    for name in ("_EXCHANGES", "_MIN_STEPS", "_SEEDED_EXCHANGES"):
        monkeypatch.setattr(f"brainyard.play.checkup.{name}", 10)
    assert "[4, 5, 3] is read as codes" in command("check", "grids:Codes").out
    assert "channels 6, height 3, width 3" in command("check", "grids:Planes").out


@pytest.mark.parametrize("name", ["Codes", "Planes"])
def test_a_model_of_version_1_keeps_its_reading(name, command, tmp_path):
    """Each scored the best return when it was made, which it can only do with what it saw then."""
    run = shutil.copytree(STORED / name, tmp_path / name)  # eval writes into the run of its model
    model, target = run / f"{name}-best.onnx", f"grids:{name}"
    assert command("check", model, target).status == 0
    assert command("eval", model, target, "--episodes=20", "--json").json["mean"] == 4

    brain, env = brainyard.load(model), make_env(target, 16)
    assert brain.spec.observations != env.specs[name].observations
    steps = env.reset(0)[name]
    assert env.step({name: brain.decide(steps)})[name].rewards.all()

    game, served = getattr(grids, name)(), Decider(model)
    for seed in range(8):
        seen, _ = game.reset(seed)
        sent = seen.transpose(2, 0, 1) / (255 if name == "Codes" else 1)
        asked = served.checked(Question(agents=[{"observations": [sent.tolist()]}]))
        assert [brain.act(seen)] == served.decide([asked])[0]["actions"][0]["discrete"] == [game.answer]


def test_a_model_is_still_refused_for_another_grid(command):
    assert command("check", STORED / "Codes" / "Codes-best.onnx", "grids:Planes").status == 1
