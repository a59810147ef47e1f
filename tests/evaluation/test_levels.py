"""Difficulty levels: how they play, how they are measured, and who takes them."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from contests import Mirror, Target
from paths import FORMATS
from scipy import special, stats
from worlds import vector_spec
from zoo import model_of, with_ladder

import brainyard
from brainyard import InputError, OnnxBrain, Steps
from brainyard.brains.levels import LEVELS_KEY, Handicap, level_number
from brainyard.brains.model import Model
from brainyard.brains.model_info import ModelInfo
from brainyard.nets.graph import BATCH, Graph
from brainyard.nets.onnx.policy import add_choices
from brainyard.nets.onnx.sampling import Categorical, masked
from brainyard.runs.best_file import stamped
from brainyard.web.server.decider import Decider
from brainyard.web.server.forms import parse_question


def by_hand(spec, name, answer):
    """A model whose one continuous action is `answer` of its observation, which is also its logits."""
    graph = Graph({})
    seen = graph.input("obs_0", spec.observations[0].shape)
    for output in ("continuous_actions", "deterministic_continuous_actions"):
        graph.output(output, answer(seen), (BATCH, 1))
    if spec.actions.mask_size:
        policy = Categorical(masked(seen, graph.input("action_masks", [spec.actions.mask_size])))
        add_choices(graph, spec.actions, policy.sample(), policy.likeliest())
    return Model(stamped(graph.model(), ModelInfo(name, spec, 1)), name)


def echo(lowest):
    spec = vector_spec(3, continuous_size=1, low=(-10,), high=(10,), discrete_branches=(3,))
    return with_ladder(by_hand(spec, "Echo", lambda seen: seen.split([1, 2])[0]), lowest)


def test_mistakes_are_near_misses_of_the_size_that_the_ladder_says():
    brain, seen = (
        OnnxBrain(echo(Handicap(0, 2, 0.1)).data, seed=0, level=0.5),
        np.tile([2.0, 1.0, -20.0], (4000, 1)),
    )
    actions = brain.decide(Steps(range(4000), [seen]))
    assert stats.kstest(actions.continuous[:, 0], stats.norm(2, 0.5).cdf).pvalue > 1e-3
    counts = np.bincount(actions.discrete[:, 0], minlength=3)
    assert counts[2] == 0 and stats.binomtest(counts[0], 4000, special.expit(1)).pvalue > 1e-3
    brain.level = "Hard"
    actions = brain.decide(Steps(range(4000), [seen]))
    assert (actions.continuous == 2).all() and not actions.discrete.any()


def test_a_slow_agent_keeps_to_its_decision_unless_that_is_masked_or_its_episode_ends():
    brain = OnnxBrain(echo(Handicap(delay=2)).data, level=0)
    answers = [brain.act([time, 0.5, -1], [time != 4, True, True]) for time in range(7)]
    assert [each.continuous[0] for each in answers] == [0, 0, 0, 3, 3, 3, 6]
    assert [each.discrete[0] for each in answers] == [1, 1, 1, 0, 1, 0, 0]
    steps = Steps([0, 0, 5], [np.tile([7, 0, 0], (3, 1))], terminated=[True, False, False])
    assert brain.decide(steps).continuous[1:, 0].tolist() == [7, 7]


@pytest.mark.parametrize("level", ["esay", 1.5, -0.1, "nan", True, ""])
def test_a_wrong_level_is_refused(level):
    with pytest.raises(InputError, match="easy, medium, hard or a number"):
        level_number(level)


def test_a_model_without_levels_plays_only_at_full_strength():
    brain = OnnxBrain(model_of("dqn").data, level="hard")
    with pytest.raises(InputError, match="brainyard levels"):
        brain.level = 0.9
    with pytest.raises(InputError, match="brainyard levels"):
        OnnxBrain(model_of("dqn").data, level="easy")
    assert brain.level == 1


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"format_version": 2}, "Upgrade"),
        ({"policy": [[1]]}, "damaged"),
        ({"policy": [[-1], [0]]}, "damaged"),
        ({"logits": ["x"]}, "not a whole"),
    ],
)
def test_damaged_or_newer_levels_are_refused(change, words):
    proto = onnx.load_model_from_string(echo(Handicap(1)).data)
    entry = next(each for each in proto.metadata_props if each.key == LEVELS_KEY)
    entry.value = json.dumps(json.loads(entry.value) | change)
    with pytest.raises(InputError, match=words):
        OnnxBrain(proto.SerializeToString())


def test_levels_that_were_stored_keep_their_meaning():
    path = FORMATS / "version-3" / "levels.onnx"
    levels = brainyard.load(path, level="easy").model.levels
    assert levels.handicap(0.25, searches=False) == (1.5, 0.75, 0.375, 0) and len(levels.logits) == 1


@pytest.mark.long
def test_alone_each_level_gets_its_share_of_the_score(command):
    Path("game.py").write_text("from contests import Target")
    Path("model.onnx").write_bytes(by_hand(Target().specs["Target"], "Target", lambda seen: seen).data)
    assert "--target" in command("levels", "model.onnx").err
    assert (
        command("levels", "model.onnx", "--target=game.py:Target", "--games=1000", "--json").json[
            "behaviors"
        ]["Target"]["by"]
        == "score"
    )
    random = brainyard.evaluate("random", Target, episodes=4000).mean
    for level, share in (("hard", 1), ("medium", 0.68), ("easy", 0.36), (0, 0.2), (0.4, 0.52)):
        score = command(
            "eval", "model.onnx", "game.py:Target", "--level", level, "--episodes=4000", "--json"
        ).json
        assert 1 - score["mean"] / random == pytest.approx(share, abs=0.08)


def test_among_rivals_each_level_takes_most_points_from_the_one_below(command):
    Path("game.py").write_text("from contests import Mirror")
    assert (
        command(
            "train", "game.py:Mirror", "--max-steps=1", "--set=eval_interval=0", "--set=model_dir=shipped"
        ).status
        == 0
    )
    spec, best = Mirror().specs["Mirror"], Path("results/Mirror/Mirror-best.onnx")
    best.write_bytes(by_hand(spec, "Mirror", lambda seen: seen.split([1, 1])[0] * 0 + 5).data)
    assert "not clearly better than random" in command("levels", "Mirror").err

    model = by_hand(spec, "Mirror", lambda seen: seen.split([1, 1])[0] * seen.split([1, 1])[1] + 0.03)
    best.write_bytes(model.data)
    Path("shipped").mkdir(exist_ok=True)
    shutil.copy(best, "shipped")
    assert "of the points from medium" in command("levels", "Mirror").out
    assert Path("shipped", best.name).read_bytes() == best.read_bytes()
    assert onnx.load(best).graph == onnx.load_model_from_string(model.data).graph

    def points(other, *levels):
        return command(
            "arena", "game.py:Mirror", best, other, "--levels", *levels, "--games=1000", "--json"
        ).json["score"]

    assert 0.7 < points(best, "hard", "medium") < 0.9 and 0.7 < points(best, "medium", "easy") < 0.9
    assert points("random", "easy", "hard") > 0.6 and points("random", 0, 1) > 0.55
    assert (
        "Only a model has levels"
        in command("arena", "game.py:Mirror", best, "random", "--levels", "hard", "easy").err
    )


@pytest.mark.long
def test_a_board_game_has_a_ladder_for_its_search_and_one_for_its_policy(command):
    assert command("train", "connect-four", "--max-steps=150000", "--set=eval_interval=0").status == 0
    measured = command("levels", "connect-four", "--json").json["behaviors"]["connect-four"]
    best, rows = measured["model"], measured["levels"]
    assert rows["hard"]["simulations"] > rows["medium"]["simulations"] > rows["easy"]["simulations"] - 1e-9
    assert not any(row["delay"] for row in measured["bare_policy"]["levels"].values())
    for pair in (("hard", "medium"), ("medium", "easy")):
        found = command("arena", "connect-four", best, best, "--levels", *pair, "--games=600", "--json").json
        assert 0.68 < found["score"] < 0.92


def test_play_takes_a_level(command, monkeypatch):
    Path("board.onnx").write_bytes(with_ladder(model_of("alphazero"), Handicap(simulations=2)).data)
    searched = []
    monkeypatch.setattr(
        "brainyard.cli.play_board._think",
        lambda board, brain, _: searched.append(brain.searcher.settings.simulations) or 0,
    )
    monkeypatch.setattr("sys.stdin.readline", lambda: "quit", raising=False)
    for flags in ([], ["--level=hard"], ["--level=0.5"], ["--level=0.5", "--simulations=9"]):
        assert command("play", "tic-tac-toe", "--model=board.onnx", "--seat=1", *flags).status == 0
    assert searched == [600, 60, 31, 9]

    spec = brainyard.make_env("balance").specs["Balance"]
    model = Model(stamped(brainyard.PPO(spec).export(), ModelInfo("Balance", spec, 1)), "")
    Path("scene.onnx").write_bytes(with_ladder(model, Handicap(aim_error=1)).data)
    flags = ["balance", "--model=scene.onnx", "--video=a.gif", "--seconds=4", "--json"]
    assert command("play", *flags).json["mean"] != command("play", *flags, "--level=0").json["mean"]
    assert "is for a --model" in command("play", "balance", "--video=a.gif", "--level=easy").err


def test_each_request_to_the_server_has_its_own_level():
    Path("model.onnx").write_bytes(echo(Handicap(delay=2)).data)
    decider = Decider(Path("model.onnx"))

    def asked(time, agent=None, **level):
        agents = [{"id": agent, "observations": [[time, 0, 0]]}]
        return decider.checked(parse_question(json.dumps({"agents": agents, **level})))

    answers = [
        decider.decide([asked(time, 1, level=0), asked(time), asked(time, 2, level=0.5)]) for time in range(5)
    ]
    found = np.array([[each["actions"][0]["continuous"][0] for each in row] for row in answers])
    assert found.T.tolist() == [[0, 0, 0, 3, 3], [0, 1, 2, 3, 4], [0, 0, 2, 2, 4]]
    with pytest.raises(InputError, match="its own id"):
        asked(0, level="easy")
    with pytest.raises(InputError, match="from 0 to 1"):
        asked(0, 1, level=3)

    Path("plain.onnx").write_bytes(model_of("dqn").data)
    decider, agents = Decider(Path("plain.onnx")), [{"observations": [[0] * 6]}]
    batch = [
        decider.checked(parse_question(json.dumps({"agents": agents, "level": x}))) for x in ("easy", "hard")
    ]
    refusal, answer = decider.decide(batch)
    assert "brainyard levels" in str(refusal) and answer["actions"]


def test_act_takes_a_scenes_observations_in_any_plain_form():
    spec = model_of("hybrid").info.spec
    brain, seen = (
        OnnxBrain(model_of("hybrid").data),
        [np.linspace(-1, 1, each.size).reshape(each.shape) for each in spec.observations],
    )
    expected = brain.decide(Steps([0], [each[None] for each in seen]))
    for given in (seen, [each.ravel().tolist() for each in seen]):
        continuous, discrete = brain.act(given)
        assert (continuous == expected.continuous[0]).all() and (discrete == expected.discrete[0]).all()
    for wrong in (seen[:2], [seen[0], seen[1].T, seen[2]], {"x": 1}, None):
        with pytest.raises(InputError, match=r"an array for each of: \[5\], \[2, 3\], \[1\]"):
            brain.act(wrong)
    with pytest.raises(InputError, match="a legal action in each"):
        brain.act(seen, [False] * 8)
