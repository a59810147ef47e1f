import io
import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from board_games import GAMES_FILE, Pile, untrained_model, write_model

from brainyard import Actions, HeuristicBrain, InputError, RandomBrain, Steps, new_board
from brainyard.brains.onnx_brain import OnnxBrain
from brainyard.evaluation.board_games import playing_match
from brainyard.evaluation.ratings import Pairing, elo_with_interval, fit_ratings
from brainyard.evaluation.requests import to_the_end
from brainyard.games.positions import read_positions


def play_match(*arguments, **options):
    return to_the_end(playing_match(*arguments, **options))


def test_ratings_recover_the_strengths_that_made_the_results():
    truth = {"random": 0, "b": 300, "c": 450, "d": 900}
    pairings = [
        Pairing(a, b, 10**5 / (1 + 10 ** ((truth[b] - truth[a]) / 400)), 10**5)
        for a, b in (("b", "random"), ("c", "b"), ("d", "c"), ("b", "d"))
    ]
    assert fit_ratings(pairings, "random") == pytest.approx(truth, abs=0.5)
    assert 500 < fit_ratings([Pairing("a", "random", 64, 64)], "random")["a"] < 1000


@pytest.mark.parametrize("repeats", [1, 10])
def test_the_elo_interval_covers_the_truth_even_when_openings_repeat_their_result(repeats):
    rng, covered = np.random.default_rng(0), 0
    for _ in range(400):
        points = np.repeat(rng.random(100) < 0.76, repeats).astype(float)
        low, high = elo_with_interval(points, np.arange(len(points)) // (2 * repeats))[1]
        covered += low <= 200 <= high
    assert 0.92 < covered / 400 < 0.995


@pytest.mark.parametrize("players", [2, 3])
def test_seats_are_swapped_so_that_equal_players_tie(players):
    rules = new_board(Pile(12, players)).rules
    timid = HeuristicBrain(lambda steps: Actions(None, np.zeros((len(steps), 1))))
    match = play_match(rules, (timid, timid), 6 * players, 0)
    assert match.points.mean() == 0.5
    assert set(match.points) == {0, 1}


def test_a_long_match_is_played_in_parts(monkeypatch):
    rules = new_board("tic-tac-toe").rules
    brains = tuple(OnnxBrain(untrained_model(seed=seed), simulations=0) for seed in (0, 1))
    whole = play_match(rules, brains, 20, 0)
    monkeypatch.setattr("brainyard.evaluation.board_games._GAMES_AT_ONCE", 3)
    parts = play_match(rules, brains, 20, 0)
    assert (parts.moves, parts.points.tolist()) == (whole.moves, whole.points.tolist())


@pytest.mark.parametrize(
    ("shape", "masks", "message"),
    [
        ((3, 3, 3), [True], "masks have the shape"),
        ((3, 3, 3), [False] * 9, "one legal action"),
        ((5,), [True] * 9, "shapes"),
    ],
)
def test_a_search_model_refuses_steps_that_do_not_fit(shape, masks, message):
    with pytest.raises(ValueError, match=message):
        OnnxBrain(untrained_model(algo="muzero")).decide(
            Steps([0], [np.zeros((1, *shape))], action_masks=[masks])
        )


def test_a_game_that_goes_round_in_circles_is_a_draw():
    class Stalling(Pile):
        def play(self, state, action):
            return super().play(state, action) if action else (state[0], 1 - state[1])

        def legal(self, state):
            return [True, state[0] > 1, state[0] > 2]

    timid = HeuristicBrain(lambda steps: Actions(None, np.zeros((len(steps), 1))))
    rules = new_board(Pile()).rules
    rules.typical_length, rules.game = 4, Stalling()
    match = play_match(rules, (timid, timid), 2, 0, opening_moves=0)
    assert match.points.tolist() == [0.5, 0.5]


def test_an_illegal_move_is_not_played():
    rules = new_board("tic-tac-toe").rules
    stubborn = HeuristicBrain(lambda steps: Actions(None, np.zeros((len(steps), 1))))
    with pytest.raises(ValueError, match="illegal"):
        play_match(rules, (stubborn, RandomBrain(rules.spec.actions, 0)), 4, 0)


def test_arena_saves_the_games_that_it_counts_and_analyse_reads_them(command):
    arguments = ("arena", "connect-four", "UCT:200", "random", "--games=21", "--save=games.txt", "--json")
    result = command(*arguments).json
    assert result == command(*arguments).json
    assert result["ci95"][0] > 100
    assert result["ci95"][0] <= result["elo"] <= result["ci95"][1]
    games = command("analyse", "connect-four", "uct:5", "--positions=games.txt", "--json").json["positions"]
    own = [game["outcome"][number % 2] for number, game in enumerate(games)]
    assert [result[key] for key in ("wins", "draws", "losses")] == [own.count(each) for each in (1, 0, -1)]
    assert len({tuple(game["moves"][:2]) for game in games}) == result["openings"] == 11


@pytest.mark.parametrize("algo", ["alphazero", "muzero"])
def test_models_play_in_the_arena_and_in_eval(command, algo):
    model = write_model(algo=algo)
    result = command("arena", "tic-tac-toe", model, model, "--games=10", "--simulations=8", "--json").json
    assert (result["wins"], result["elo"]) == (result["losses"], 0)
    assert command("eval", model, "tic-tac-toe", "--episodes=6", "--json").json["episodes"] == 6
    assert command("inspect", model, "--json").json["search"]["algo"] == algo
    assert command("check", model, "tic-tac-toe").status == 0
    assert "searches for 9 actions" in command("check", model, "connect-four").out


@pytest.mark.parametrize(
    "text",
    [
        b"\n4,1,0,2\n0,1,2\n",
        b"\xef\xbb\xbf\r\n4, 1, 0, 2 \r\n0,1,2\r\n\r\n",
        b'# mine\n,,,\n"4,1,0,2"\n0,1,2,  # a row',
        "\n4,1,0,2\n0,1,2\n".encode("utf-16"),
    ],
)
def test_analyse_reads_positions_as_people_save_them(command, text):
    Path("positions.csv").write_bytes(text)
    flags = ("--positions=positions.csv", "--simulations=50", "--json")
    found = command("analyse", "tic-tac-toe", write_model(), *flags).json["positions"]
    assert [each["moves"] for each in found] == [[], [4, 1, 0, 2], [0, 1, 2]]
    assert (found[1]["action"], found[1]["value"]) == (8, 1)
    assert [sum(each["visits"]) for each in found] == [50] * 3


def test_analyse_shows_every_move_of_a_game(command):
    shown = command("analyse", "tic-tac-toe", write_model(), "--moves=4,1,0,2,8", "--every-move").out
    assert shown.count("visits") == 5
    assert "Value +1.00 for player 0 (a certain win). Line: c1" in shown
    assert shown.endswith("Player 0 wins.\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1\n4,4\n", "positions.txt:2: Move 2 cannot be 4"),
        ("99\n", "positions.txt:1: Move 1 cannot be 99"),
        ("0,3,1,4,2,5\n", "over after 5 moves"),
        ("1,,2\n", "not an action number"),
        ("-1\n", "not an action number"),
        ("", "has no positions"),
        ("# format_version: 2\n1\n", "Upgrade"),
    ],
)
def test_bad_positions_are_refused_by_line(command, text, message):
    Path("positions.txt").write_text(text)
    result = command("analyse", "tic-tac-toe", "uct:2", "--positions=positions.txt")
    assert result.status == 2
    assert message in result.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["arena", "tic-tac-toe", "uct:0", "random"], "should be uct:N"),
        (["arena", "tic-tac-toe", "randm", "random"], "no model randm"),
        (["arena", "tic-tac-toe", "random", "random", "--games=0"], "--games must be"),
        (["arena", "tic-tac-toe", "random", "random", "--opening-moves=9"], "Ask for fewer"),
        (["arena", "tic-tac-toe", "random", "random", "--save=model.onnx"], "no file of games"),
        (["arena", "connect-four", "model.onnx", "random"], "does not fit connect-four"),
        (["arena", f"{GAMES_FILE}:Lock", "random", "random"], "one player"),
        (["analyse", "tic-tac-toe", "random"], "needs a model"),
        (["analyse", "tic-tac-toe", "model.onnx", "--simulations=2000000"], "must be from 0 to"),
        (["play", "tic-tac-toe", "--video=a.gif"], "--video has no meaning"),
        (["play", "tic-tac-toe", "--seat=2"], "from 0 to 1"),
        (["play", "balance", "--seat=1"], "--seat has no meaning"),
        (["check", "model.onnx"], "Name a target too"),
    ],
)
def test_bad_arguments_name_their_fix(command, arguments, message):
    write_model()
    result = command(*arguments)
    assert result.status == 2
    assert message in result.err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 3}, "Upgrade"),
        ({"n_outcomes": 4}, "damaged"),
        ({"networks": {"prediction": "AA=="}}, "whole"),
    ],
)
def test_damaged_search_networks_are_refused(command, change, message):
    model = onnx.load_model_from_string(untrained_model())
    (entry,) = [each for each in model.metadata_props if each.key == "brainyard.search"]
    entry.value = json.dumps({**json.loads(entry.value), **change})
    onnx.save(model, "model.onnx")
    result = command("analyse", "tic-tac-toe", "model.onnx")
    assert result.status == 2
    assert message in result.err


def test_a_person_plays_a_whole_game_in_the_terminal(command, monkeypatch):
    typed = ["undo", "z9", "hint", "B2", "undo", "a3", *map(str, list(range(9)) * 4)]
    monkeypatch.setattr("sys.stdin", io.StringIO("\n".join(typed)))
    result = command("play", "tic-tac-toe", "--model", write_model(), "--simulations=3000", "--json")
    game = result.json
    assert game["moves"][:2] == [0, 4]
    assert game["outcome"] == list(new_board("tic-tac-toe").after(game["moves"]).outcome) == [-1, 1]
    for words in ("no move yet", "not a legal move", "It would play", "Player 1 plays b2", "a certain win"):
        assert words in result.err


def test_the_end_of_input_quits(command, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO(""))
    game = command("play", "connect-four", "--seat=1", "--json").json
    assert (len(game["moves"]), game["outcome"]) == (1, None)


def test_positions_read_as_spreadsheets_and_pandas_save_them():
    Path("p.csv").write_text("#NOTE\n3;3;2\n3\t3\t2\n3.0,3.0,2.0,,\n,,,\n;;\n")
    assert list(read_positions(Path("p.csv")).values()) == [(3, 3, 2)] * 3
    for row in ("#DIV/0!,3", "3,#N/A,2"):
        Path("p.csv").write_text(row)
        with pytest.raises(InputError, match="is not an action number"):
            read_positions(Path("p.csv"))
