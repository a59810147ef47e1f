"""The best model in a game of luck, on simulated runs in which each model's true mean is known."""

import numpy as np
from selection_simulation import Imagined, answered, selector_for


def chosen(true_means, seed):
    rng, selector = np.random.default_rng(seed), selector_for(is_lucky=True)

    def play(request):
        return {"B": rng.normal(true_means[request.lineup["B"]], 1, request.episodes)}

    last = len(true_means) - 1
    for step in (last // 3, 2 * last // 3, last):
        answered(selector.challenge({"B": Imagined(step)}, step), play)
    answered(selector.conclude([{"B": Imagined(step)} for step in range(last)], 10_000), play)
    return selector.new_best["B"].snapshot.info.step


def test_gains_too_small_to_show_leave_the_last_model_the_best():
    assert np.mean([chosen(np.linspace(0, 0.05, 40), seed) == 39 for seed in range(100)]) > 0.97


def test_a_collapse_does_not():
    assert all(chosen(3.0 * (np.arange(40) < 30), seed) == 26 for seed in range(20))
