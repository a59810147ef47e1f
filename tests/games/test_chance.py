"""The rules of games with chance, secrets, simultaneous moves and points."""

import numpy as np
import pyspiel
import pytest
from dice_games import DICE_FILE, Hands, HighCard, Miner, Wager
from hypothesis import given, strategies

import brainyard
from brainyard import EnvError, InputError, RandomBrain, new_board
from brainyard.games.chance import CHANCE, Chances
from brainyard.games.checks import find_problems
from brainyard.games.leduc import LeducPoker
from brainyard.games.rules import Rules, random_actions
from brainyard.games.tree import tree_of
from brainyard.games.twenty48 import SCORE, Twenty48


@pytest.mark.parametrize(
    ("name", "peer", "games"), [("pig", "pig", 6), ("leduc-poker", "leduc_poker", 150), ("2048", "2048", 3)]
)
def test_random_games_go_as_in_openspiel(name, peer, games):
    rng = np.random.default_rng(0)
    for _ in range(games):
        board, theirs = new_board(name), pyspiel.load_game(peer).new_initial_state()
        while not theirs.is_terminal():
            assert board.to_play == theirs.current_player()
            # OpenSpiel's 2048 forbids some slides that only merge tiles.
            overlooked = {0, 1, 2, 3} if name == "2048" and not board.chances else set()
            assert (
                set(theirs.legal_actions())
                <= set(board.legal_moves)
                <= {*theirs.legal_actions(), *overlooked}
            )
            if board.to_play == 0 and overlooked:
                for move in set(board.legal_moves) - set(theirs.legal_actions()):
                    assert board.play(move).state[SCORE] > board.state[SCORE]
            if board.chances:
                assert dict(zip(*board.chances.listed(), strict=True)) == pytest.approx(
                    dict(theirs.chance_outcomes())
                )
            board = board.play(move := int(rng.choice(theirs.legal_actions())))
            theirs.apply_action(move)
        assert list(board.outcome) == theirs.returns()


@pytest.mark.parametrize("kind", ["compiled", "plain", "openspiel"])
def test_chance_falls_by_its_probabilities(kind):
    rules = new_board("openspiel:2048" if kind == "openspiel" else "2048").rules
    rules = Rules(rules.game) if kind == "plain" else rules
    drawn = rules.draw(rules.start(1600), (np.arange(1600) + 0.5) / 1600)
    assert np.bincount(drawn).tolist() == [90, 10] * 16


@pytest.mark.parametrize(
    "name", ["backgammon", "2048", "chess", "leduc_poker", "gin_rummy", "goofspiel", "markov_soccer", "yacht"]
)
def test_openspiels_games_read_the_same_in_a_batch_as_one_by_one(name):
    rules, rng = new_board(f"openspiel:{name}").rules, np.random.default_rng(0)
    states = rules.play_randomly(rules.dealt(8, rng)[0], np.arange(8) * 3, rng)
    states = np.concatenate([states, rules.play(states, random_actions(rules.view(states).legal, rng))])
    plain = Rules(rules.game)
    is_chance = plain.view(states).to_play == CHANCE
    np.testing.assert_equal(rules.view(states), plain.view(states))
    np.testing.assert_equal(rules.branches(states, is_chance), plain.branches(states, is_chance))


@given(strategies.lists(strategies.integers(0, 5), min_size=1, max_size=200).filter(any))
def test_a_search_follows_only_possible_outcomes_in_about_their_shares(weights):
    numbers, probabilities = Chances.of(np.divide(weights, sum(weights))).branches()
    assert all(weights[number] for number in numbers) and sum(probabilities) == pytest.approx(1)
    mean = np.average(range(len(weights)), weights=weights)
    assert np.dot(numbers, probabilities) == pytest.approx(mean, abs=len(weights) / 30)


@pytest.mark.parametrize(
    ("game", "said"),
    [
        ("pig(goal=20)", "compiled, with chance."),
        ("2048", "Symmetries: 7"),
        ("leduc-poker", "hidden information and points"),
        *((f"{DICE_FILE}:{name}", "plain Python, with") for name in ("Wager", "Miner", "Hands", "HighCard")),
        ("openspiel:goofspiel(num_cards=4)", "hidden information"),
    ],
)
def test_check_passes_sound_games(command, monkeypatch, game, said):
    monkeypatch.setattr("brainyard.cli.commands.check._MOVES_TO_TRY", 100)
    result = command("check", game)
    assert result.status == 0 and said in result.out, result


def without(game, name):
    members = {
        key: each for key, each in vars(game).items() if key not in (name, "compiled") and key[:2] != "__"
    }
    return type("Broken", (), members)()


def changed(game, **members):
    return type("Broken", (game,), members)()


@pytest.mark.parametrize(
    ("game", "problem"),
    [
        (changed(Miner, chance_outcomes=lambda self, state: [0.6, 0.6] if state[1] else None), "add up to 1"),
        (
            changed(Miner, chance_outcomes=lambda self, state: [1.5, -0.5] if state[1] else None),
            "add up to 1",
        ),
        (changed(Miner, chance_outcomes=lambda self, state: {"heads": 1.0}), "add up to 1"),
        (changed(Miner, chance_outcomes=lambda self, state: state[2] == "dig"), "None where a player moves"),
        (changed(Miner, points_so_far=lambda self, state: None), "one finite number"),
        (changed(Miner, n_players=2), "is for one player"),
        (changed(Miner, features=lambda self, state, player: [1 / (state[2] != "dig")]), "ZeroDivisionError"),
        (
            changed(HighCard, chance_outcomes=lambda self, state: 2, play=lambda self, state, _: state),
            "for ever",
        ),
        (changed(Hands, compiled=True), "cannot have simultaneous_moves"),
        (changed(HighCard, symmetries=lambda self, features, actions: ()), "remove it"),
        (without(Wager, "outcomes_are_points"), "outcomes_are_points = True"),
        (without(HighCard, "hidden_information"), "it shuffles"),
        (without(LeducPoker, "hidden_information"), "chance's move is hidden"),
        (
            changed(Twenty48, symmetries=lambda self, features, actions: [(features[..., ::-1], actions)]),
            "symmetry 1 is wrong",
        ),
    ],
)
def test_each_fault_is_named(monkeypatch, game, problem):
    monkeypatch.setattr("brainyard.games.rules.MAX_MOVES", 100)
    (found,) = find_problems(game, games=5)
    assert problem in found


def test_points_that_the_check_missed_stop_the_run():
    game = changed(Wager, outcomes_are_points=False, outcome=lambda self, state: [0] if state else None)
    env = brainyard.make_env(game, 4)
    (steps,), game.outcome = env.reset(0).values(), lambda state: [7] if state else None
    with pytest.raises(EnvError, match="outcomes_are_points"):
        env.step({"Broken": RandomBrain(env.rules.spec.actions, 0).decide(steps)})


def test_a_lone_player_is_paid_along_the_way_and_the_payments_add_up_to_the_outcome():
    env = brainyard.make_env("2048", 8)
    brain, (steps,), totals, ended = (
        RandomBrain(env.rules.spec.actions, 0),
        env.reset(0).values(),
        np.zeros(8),
        0,
    )
    for _ in range(300):
        (steps,) = env.step({"2048": brain.decide(steps)}).values()
        for board, reward, is_done, state in zip(
            steps.agent_ids, steps.rewards, steps.done, steps.states, strict=True
        ):
            totals[board] += reward
            assert totals[board] == env.rules.game.points_so_far(state)
            totals[board], ended = totals[board] * ~is_done, ended + is_done
    assert ended > 8


def test_a_board_at_a_chance_node():
    rolling = new_board("pig").play("roll")
    assert (rolling.to_play, list(rolling.legal_moves)) == (-1, [0, 1, 2, 3, 4, 5])
    assert (rolling.play(0).to_play, rolling.play(5).to_play) == (1, 0)
    assert {rolling.after_chance(seed).moves for seed in range(60)} == {(0, face) for face in range(6)}
    with pytest.raises(InputError, match="0, 1, 2, 3, 4, 5"):
        rolling.play(6)
    assert new_board(HighCard).play(999_999_999).to_play == 0


def test_a_simultaneous_move_stays_secret_until_all_have_moved():
    boards = [new_board(Hands).play(move) for move in range(3)]
    assert len({board.view.features.tobytes() + board.picture_for(1).encode() for board in boards}) == 1
    assert boards[1].play(2).outcome == (-2, 2)


@pytest.mark.parametrize(
    ("name", "peer"),
    [
        ("leduc-poker", "leduc_poker"),
        ("openspiel:kuhn_poker(players=3)", "kuhn_poker(players=3)"),
        ("openspiel:goofspiel(num_cards=3)", "turn_based_simultaneous_game(game=goofspiel(num_cards=3))"),
    ],
)
def test_uniform_play_is_as_exploitable_as_openspiel_finds(name, peer):
    tree, game = tree_of(new_board(name).rules), pyspiel.load_game(peer)
    theirs = pyspiel.nash_conv(game, pyspiel.UniformRandomPolicy(game)) / game.num_players()
    assert tree.exploitability(tree.legal / tree.legal.sum(axis=1, keepdims=True)) == pytest.approx(theirs)


def test_an_equilibrium_cannot_be_exploited_and_a_large_game_has_no_tree():
    tree = tree_of(new_board(Hands).rules)
    assert tree.exploitability(np.tile([0.5, 0.25, 0.25], (2, 1))) == pytest.approx(0)
    assert tree.exploitability(np.tile([0.0, 1.0, 0.0], (2, 1))) == pytest.approx(2)
    assert tree_of(new_board(HighCard).rules) is tree_of(new_board("openspiel:dark_hex").rules) is None
