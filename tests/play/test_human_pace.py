"""Demonstrations by a simulated person, who goes by the picture alone and stops to think."""

import io
import itertools
from base64 import b64decode
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import hand_games
import numpy as np
import pygame
import pytest
from PIL import Image, ImageColor

import brainyard
from brainyard import NetworkSettings
from brainyard.engines.unity.demos import read_demo
from brainyard.learners.imitation.cloning import BC
from brainyard.learners.imitation.settings import BCSettings
from brainyard.tasks import canvas
from brainyard.web.board import forms
from brainyard.web.board.run_index import RunIndex
from brainyard.web.board.steering import Steering

GAMES = hand_games.__file__
WAYS = {"left": (-1, 0), "right": (1, 0), "down": (0, -1), "up": (0, 1)}


def colour_at(picture, x, y, half_height):
    """Which of the tasks' colours is at a place in the scene."""
    height, width, _ = picture.shape
    scale = height / 2 / half_height
    pixel = picture[round(height / 2 - y * scale), round(width / 2 + x * scale)].astype(int)
    colours = (canvas.SLATE, canvas.BLUE, canvas.GREEN, canvas.RED, canvas.GREY)
    return min(colours, key=lambda colour: abs(pixel - ImageColor.getrgb(colour)).sum())


def gridworld_key(picture):
    cells = {(x, y): colour_at(picture, x, y, 2.7) for x in range(-2, 3) for y in range(-2, 3)}
    paths = [(cell, []) for cell, colour in cells.items() if colour == canvas.BLUE]
    for (x, y), keys in paths:
        for key, (right, up) in WAYS.items():
            if (colour := cells.pop((x + right, y + up), None)) == canvas.GREEN:
                return [*keys, key][0]
            if colour == canvas.SLATE:
                paths.append(((x + right, y + up), [*keys, key]))
    return "space"  # walled in


def hallway_keys():
    sign = None

    def key(picture):
        nonlocal sign
        if (colour := colour_at(picture, -3, 1, 1.8)) != canvas.GREY:
            sign = colour
        if colour_at(picture, 3, 0, 1.8) != canvas.BLUE:
            return "right"
        return "up" if sign == canvas.GREEN else "down"

    return key


def errand_key(picture):
    place, goal, _ = picture[0, 0]
    return None if place == goal else "1" if goal < place else "2"


def hesitant(choose, pauses=(2, 1, 4, 2, 0, 3, 9)):
    """Before each key, it lets some pictures go by. A key of None is doing nothing on purpose."""
    lengths = itertools.cycle(pauses)
    left = next(lengths)

    def key(picture):
        nonlocal left
        if (chosen := choose(picture)) is None:
            return None
        left -= 1
        if left >= 0:
            return None
        left = next(lengths)
        return chosen

    return key


@pytest.fixture
def record(command, monkeypatch):
    """`record --human`. Each key is tapped, and is up again before the picture's time is over."""
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")

    def run(target, person, episodes, *flags):
        def tick(_):
            if key := person(pygame.surfarray.array3d(pygame.display.get_surface()).swapaxes(0, 1)):
                for kind in (pygame.KEYDOWN, pygame.KEYUP):
                    pygame.event.post(pygame.event.Event(kind, key=pygame.key.key_code(key)))

        monkeypatch.setattr(pygame.time, "Clock", lambda: SimpleNamespace(tick=tick))
        monkeypatch.setattr(pygame.key, "get_pressed", lambda: defaultdict(bool))
        outcome = command("record", target, "--human", f"--episodes={episodes}", "--output=a.demo", *flags)
        assert outcome.status == 0, outcome.err
        return read_demo(Path("a.demo"))

    return run


@pytest.fixture
def steer(monkeypatch):
    """The page's side of Steer. It gives the answer to Save."""
    monkeypatch.setattr("secrets.randbelow", lambda _: 0)

    def run(scene, person, episodes):
        steering = Steering(RunIndex(Path()))
        state = steering.start(forms.SceneChoice(scene=scene))
        recording, frame = state["recording"], None
        while state["episodes"] < episodes:
            if frame != (frame := state["frame"]):
                picture = np.asarray(Image.open(io.BytesIO(b64decode(frame.partition(",")[2]))))
            state = steering.step(
                forms.Keystroke(recording=recording, keys=[*filter(None, [person(picture)])])
            )
        return steering.save(forms.RecordingChoice(recording=recording))

    return run


def choices_in(demo):
    return demo.decisions()[1].discrete[:, 0].tolist()


def clone_score(command, *words):
    (behavior,) = command("train", *words, "--json").json["behaviors"].values()
    return brainyard.evaluate(behavior["best_model"], words[0], episodes=200).mean


@pytest.mark.long
def test_gridworld_steered_with_pauses_clones_to_an_agent_that_reaches_the_goal(steer, command):
    saved = steer("gridworld", hesitant(gridworld_key), 110)
    assert read_demo(Path(saved["path"])).returns().mean() > 0.9
    assert clone_score(command, "gridworld", "--demos", saved["path"]) > 0.5


@pytest.mark.long
def test_hallway_steered_with_pauses_is_cloned_by_the_command_that_the_page_gives(steer, command):
    saved = steer("hallway", hesitant(hallway_keys()), 30)
    assert clone_score(command, *saved["command"].replace('"', "").split()[2:]) > 0.9


@pytest.mark.parametrize(
    "pauses", [(0,), (3, 0, 0, 0, 0, 0, 31)], ids=["never pausing", "outlasting an episode"]
)
def test_each_key_answers_the_picture_that_was_on_show(steer, record, pauses):
    saved = steer("hallway", hesitant(hallway_keys(), pauses), 2)
    for demo in (read_demo(Path(saved["path"])), record("hallway", hesitant(hallway_keys(), pauses), 2)):
        signs = demo.steps.observations[0][[0, 8], 1]
        assert choices_in(demo) == [choice for sign in signs for choice in [1] * 6 + [3 if sign > 0 else 2]]
        assert demo.returns() == pytest.approx([1 - 7 * 0.005] * 2)


def test_the_key_that_reached_the_goal_is_not_played_in_the_next_episode(steer):
    def slow_to_let_go(picture):
        nonlocal last, late
        goal = [colour_at(picture, x, y, 2.7) == canvas.GREEN for x in range(-2, 3) for y in range(-2, 3)]
        late = 2 if last and goal != last[1] else late - 1
        last = last[0] if late > 0 else gridworld_key(picture), goal
        return last[0]

    last, late = None, 0
    held = choices_in(read_demo(Path(steer("gridworld", slow_to_let_go, 6)["path"])))
    assert held == choices_in(read_demo(Path(steer("gridworld", gridworld_key, 6)["path"])))


def test_a_key_that_is_no_legal_move_is_no_decision(steer):
    keys = iter(["up", "right", "x", "space", *["right"] * 7, "up"])
    demo = read_demo(Path(steer("hallway", lambda _: next(keys), 1)["path"]))
    assert choices_in(demo) == [1, 0, 1, 1, 1, 1, 1, 3]


def test_pauses_are_left_out_of_a_game_that_does_not_wait_and_its_returns_stay(record):
    demo = record(f"{GAMES}:Errand", hesitant(errand_key, [3]), 10)
    rows, _ = demo.decisions()
    place, goal = demo.steps.observations[0][rows].T
    assert choices_in(demo) == np.where(goal < place, 1, 2).tolist()
    moves = np.diff(np.flatnonzero(demo.steps.done), prepend=-1) - 1
    assert demo.returns() == pytest.approx(1 - 0.01 * 4 * moves)


def test_walking_away_until_the_time_is_up_is_a_pause(record):
    demo = record(f"{GAMES}:Errand", hesitant(errand_key, [1] * 5 + [100]), 12)
    assert 0 not in choices_in(demo) and 5 < len(demo.returns()) < 12


def test_a_stack_of_observations_holds_no_trace_of_a_pause(record):
    demo = record(f"{GAMES}:Stairs", hesitant(lambda _: "1"), 3)
    assert demo.steps.observations[0].tolist() == [[0, 0, 1], [0, 1, 2], [1, 2, 3], [2, 3, 4]] * 3
    assert choices_in(demo) == [1] * 9


def crossing_key(picture):
    return "1" if picture[0, 0, 1] else None


def curling_person():
    """Slow to push off, and on time with the brake."""
    push = hesitant(lambda _: "1")
    return lambda picture: ("2" if picture[0, 0, 0] == 9 else None) if picture[0, 0, 1] else push(picture)


PEOPLE = {
    "Errand": lambda: hesitant(errand_key),
    "Crossing": lambda: hesitant(crossing_key),
    "Curling": curling_person,
    "Parking": lambda: hesitant(errand_key, [2, 1, 3]),
    "NoGo": lambda: hesitant(lambda picture: "1" if picture[0, 0, 0] else None, [2, 1, 3]),
}


@pytest.mark.parametrize(
    ("game", "should_idle", "fewest"),
    [
        ("Crossing", lambda _, light: light == 0, 3),
        ("Curling", lambda place, speed: (speed == 1) & (place != 9), 5),
        ("Parking", lambda place, goal: place == goal, 4),
        ("NoGo", lambda cue, _: cue == 0, 2),
    ],
)
def test_doing_nothing_stays_where_it_is_the_move_and_nowhere_else(record, game, should_idle, fewest):
    demo = record(f"{GAMES}:{game}", PEOPLE[game](), 12)
    is_idle = np.array(choices_in(demo)) == 0
    assert is_idle.tolist() == should_idle(*demo.steps.observations[0][demo.decisions()[0]].T).tolist()
    assert is_idle.sum() >= 12 * fewest and len(demo.returns()) == 12


@pytest.mark.long
@pytest.mark.parametrize("game", ["Errand", "Crossing", "Curling"])
def test_the_clone_moves_waits_and_coasts_as_the_person_meant_to(record, command, game):
    record(f"{GAMES}:{game}", PEOPLE[game](), 80)
    assert clone_score(command, f"{GAMES}:{game}", "--demos", "a.demo") > 0.9


def test_in_turns_a_game_with_no_idle_choice_waits(record, command):
    person = hesitant(lambda picture: {"1": "0", "2": "1"}[errand_key(picture)])
    demo = record(f"{GAMES}:Restless", person, 10, "--turns")
    place, goal = demo.steps.observations[0][demo.decisions()[0]].T
    assert choices_in(demo) == (goal > place).astype(int).tolist()
    assert "needs --human" in command("record", "gridworld", "--turns").err
    assert "needs discrete actions" in command("play", "balance", "--human", "--turns").err


def test_a_script_that_stands_still_is_recorded_as_it_is(command):
    assert command("record", f"{GAMES}:Errand", "--model=random", "--output=a.demo").status == 0
    assert 0.25 < np.mean(np.array(choices_in(read_demo(Path("a.demo")))) == 0) < 0.42


@pytest.fixture
def with_pauses(record, monkeypatch):
    """Records every decision, as Unity's recorder does."""
    monkeypatch.setattr("brainyard.play.recording.find_pauses", lambda steps, *_: np.zeros(len(steps), bool))
    return record


def cloner(demo, **network):
    return BC(demo.spec, BCSettings(demo_path="a.demo"), NetworkSettings(**network))


def test_cloning_leaves_the_pauses_out_of_a_file_that_has_them(with_pauses):
    demo = with_pauses(f"{GAMES}:Errand", hesitant(errand_key), 10)
    learner, recorded = cloner(demo), choices_in(demo)
    place, goal = learner.demos.observations[0].T
    assert learner.demos.choices[:, 0].tolist() == np.where(goal < place, 1, 2).tolist()
    assert len(learner.demos) == np.count_nonzero(recorded) < len(recorded) / 2
    assert len(cloner(demo, memory=True).demos) == len(recorded)

    state = learner.state()
    learner.restore(state)
    assert len(learner.demos) == np.count_nonzero(recorded)
    del state.values["skips_pauses"]  # as in version 1
    learner.restore(state)
    assert len(learner.demos) == len(recorded)


def test_a_choice_of_0_is_no_pause_in_a_game_where_no_move_shows(with_pauses, monkeypatch):
    monkeypatch.setattr(hand_games.Errand, "act", lambda self, action: (0.0, False))
    demo = with_pauses("hand_games:Errand", hesitant(lambda _: "1"), 3)
    assert len(cloner(demo).demos) == 120


@pytest.mark.long
@pytest.mark.parametrize("game", ["Errand", "Crossing"])
def test_a_file_with_pauses_clones_as_one_without(with_pauses, command, game):
    with_pauses(f"{GAMES}:{game}", PEOPLE[game](), 80)
    assert clone_score(command, f"{GAMES}:{game}", "--demos", "a.demo") > 0.9
