"""The rules alone, on imagined models whose true means are known."""

import numpy as np
import pytest
from selection_simulation import CURVES, Imagined, answered, selector_for, simulate

from brainyard.core.scores import Returns, Score
from brainyard.evaluation.rating_tables import RatingTable


def chosen(selector):
    return {name: best.snapshot.info.step for name, best in selector.new_best.items()}


@pytest.mark.long
@pytest.mark.parametrize("curve", CURVES)
def test_the_reported_score_is_unbiased_and_the_choice_no_worse_than_highest_mean(curve):
    result = simulate(curve, runs=120)
    cut_short, final, plain = result["error"].mean(axis=1)
    assert abs(final) < 0.025 and abs(cut_short) < 0.1 and plain > 0.3  # standard errors: 0.007 and 0.03
    assert result["covered"][:2].mean() == pytest.approx(0.95, abs=0.045)
    assert result["gain"][1].mean() >= 0


def test_a_lucky_challenger_loses_on_the_same_fresh_episodes():
    seeds, luck = {0: [], 1: []}, {0: [6.0], 1: [6.5]}

    def play(request):
        seeds[step := request.lineup["B"]].append(request.seed)
        return {"B": (luck[step].pop() if luck[step] else 5 - step) + np.tile([-1, 1], 5)}

    selector = selector_for()
    for step in (0, 1):
        answered(selector.challenge({"B": Imagined(step)}, step), play)
    assert (chosen(selector), selector.new_best["B"].score.mean) == ({"B": 0}, 5)
    assert seeds[0][-1] == seeds[1][-1] != seeds[1][0]


def test_the_plain_rule_needs_a_strictly_higher_mean():
    selector, holders = selector_for(highest_mean=True), []
    for step, mean in enumerate([-5, -7, -5, -4.9]):
        answered(selector.challenge({"B": Imagined(step)}, step), lambda _, mean=mean: {"B": [mean]})
        holders.append(chosen(selector)["B"])
    assert holders == [0, 0, 0, 3]


@pytest.mark.parametrize(("true_mean", "low", "high"), [(-0.2, 0, 0), (0, 0, 0.04), (1, 0.97, 1)])
def test_confirmation_seldom_passes_a_model_at_the_threshold(true_mean, low, high):
    rng, passed = np.random.default_rng(0), []
    for _ in range(300):
        selector = selector_for(threshold=0, confirms=True)
        answered(
            selector.challenge({"B": Imagined(0)}, 0), lambda x: {"B": rng.normal(true_mean, 1, x.episodes)}
        )
        passed.append(bool(selector.passing))
    assert low <= np.mean(passed) <= high


def test_the_final_finds_a_checkpoint_that_was_never_evaluated():
    rng, means = np.random.default_rng(0), [0.0, -1.0, 0.6, 0.1]

    def play(request):
        return {"B": rng.normal(means[request.lineup["B"]], 1, request.episodes)}

    selector = selector_for()
    answered(selector.challenge({"B": Imagined(0)}, 0), play)
    answered(selector.conclude([{"B": Imagined(step)} for step in (1, 2, 3)], 1000), play)
    assert chosen(selector) == {"B": 2}


@pytest.mark.parametrize(("penalty", "expected"), [(0, {"A": 1, "B": 0}), (9, {"A": 1, "B": 1})])
def test_behaviours_are_chosen_apart_unless_they_only_work_together(penalty, expected):
    def play(request):
        a, b = request.lineup["A"], request.lineup["B"]
        return {name: np.full(10, own - penalty * (a != b)) for name, own in (("A", 1 + 3 * a), ("B", 2 - b))}

    selector = selector_for(("A", "B"))
    for step in (0, 1):
        answered(selector.challenge(dict.fromkeys("AB", Imagined(step)), step), play)
    assert chosen(selector) == expected
    assert selector.new_best["B"].score.mean == 2 - expected["B"]


def test_a_rating_is_elo_where_games_are_won_or_lost_and_counts_the_size_of_a_win():
    table = RatingTable("random", is_zero_sum=False)
    table.add("random", {"random": Returns.of(np.tile([1, -1], 5000))})
    assert table.rating("A", {"random": Returns.of(np.tile([1, 1, 1, -1], 2500))}) == pytest.approx(
        191, abs=1
    )
    narrow, wide = (
        table.rating("B", {"random": Returns.of(np.tile([win, -0.1], 500))}) for win in (0.1, 0.9)
    )
    assert narrow == pytest.approx(0, abs=1) and wide == pytest.approx(147, abs=1)


def test_episodes_of_one_game_count_as_one():
    means = np.array([1.0, 2.0, 6.0])
    shared = Score.of(Returns.of(means.repeat(4), np.arange(3).repeat(4)))
    assert (shared.episodes, shared.games) == (12, 3)
    assert shared.ci95 == pytest.approx(Score.of(means).ci95)
