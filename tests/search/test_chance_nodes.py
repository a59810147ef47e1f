"""The search in games with chance, against expectations that can be worked out."""

import numpy as np
import pytest
from dice_games import HighCard, Miner, Wager
from exact_pig import optimal_rolls, rolls_of, share_against_optimal

from brainyard import InputError, new_board
from brainyard.brains.searching.brain import uct_brain
from brainyard.play.board_players import decided_on
from brainyard.search.search import Search
from brainyard.search.settings import SearchSettings
from brainyard.search.worlds import Positions, RealGame


def searched(board, simulations, guess=0.0, **settings):
    """With a network that has no preference, and guesses one value for everything."""
    rules = board.rules

    def predict(features):
        sizes = (len(features), rules.n_actions), (len(features), 2 * rules.n_players)
        return np.zeros(sizes[0], np.float32), np.full(sizes[1], guess, np.float32)

    search = Search(
        lambda: RealGame(rules, predict), SearchSettings(simulations, **settings), np.random.default_rng(0)
    )
    return search.run(Positions.of(rules, rules.batch([board.state]))).stats(0)


@pytest.mark.parametrize(
    "settings", [{"c_puct": 20.0}, {"c_puct": 20.0, "leaves_per_call": 8}, {"method": "gumbel"}]
)
def test_a_chance_node_is_worth_exactly_its_expectation_once_every_outcome_is_tried(settings):
    stats = searched(new_board(Wager), 600, guess=-4.0, **settings)
    assert (stats.action, stats.principal_line, stats.is_solved) == (2, (2,), False)
    assert stats.q_values == pytest.approx([3, 2, 5], abs=1e-4)


def test_a_lucky_outcome_or_two_move_the_value_little():
    stats = searched(new_board(Wager), 6, guess=5.0, method="gumbel")
    assert stats.visits[2] in (2, 3) and abs(stats.q_values[2] - 5) < 0.45  # a plain mean could be 3 off


def test_points_along_the_way_are_counted_once():
    # Digging pays 1 + 0.6 * (1 + 0.6 * (1 + 0.6 * 1)), and after one dig, 1 + 0.6 * 1.6 more.
    for board, value in ((new_board(Miner), 2.176), (new_board(Miner).after([0, 0]), 1.96)):
        assert searched(board, 20_000, c_puct=0.5).q_values == pytest.approx([value, 1], abs=0.02)


def test_uct_averages_its_playouts():
    board = new_board(Wager)
    move, stats = decided_on(uct_brain(board.rules, 3000, 0), board)
    assert move == 2 and stats.q_values == pytest.approx([3, 2, 5], abs=0.6)


def test_the_exact_solution_of_pig_has_the_published_figures():
    own, _, turn = np.indices((100, 100, 100))
    assert share_against_optimal(optimal_rolls(100))[0] == pytest.approx(0.5306, abs=5e-5)
    assert share_against_optimal((turn < 25) & (own + turn < 100)) == pytest.approx(
        (0.5091, 0.4487), abs=5e-5
    )


def test_uct_plays_a_short_game_of_pig_nearly_perfectly():
    rules = new_board("pig(goal=8)").rules
    assert np.mean(share_against_optimal(rolls_of(uct_brain(rules, 500, 0), rules))) > 0.49


def test_no_search_is_let_into_a_game_with_secrets():
    with pytest.raises(InputError, match="hidden information"):
        searched(new_board(HighCard).play(5), 10)
