"""A run with no limit ends when it has stopped improving, and not before."""

import numpy as np
import pytest
from worlds import QUICK, Match

import brainyard
from brainyard.config.layers import read_layer
from brainyard.training.plateau import Plateau

STEPS_PER_OPT, MOST = 1000, 20_000_000


def last_step(mean_at, seed=0, *, noise=1.0, episodes=5, has_goal=False):
    plateau, rng = Plateau(0, 0, has_goal=has_goal), np.random.default_rng(seed)
    for opts, step in enumerate(range(STEPS_PER_OPT, MOST, STEPS_PER_OPT), 1):
        plateau.add(step, mean_at(step) + noise * rng.standard_normal(episodes))
        plateau.check(step, opts)
        if plateau.cooled(step) == 1:
            return step
    return MOST


def rising_until(end):
    return lambda step: 10 * min(1.0, step / end)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("end", [30_000, 500_000, 3_000_000])
def test_it_ends_after_the_rise_and_within_three_times_its_length(end, seed):
    assert end < last_step(rising_until(end), seed) <= max(3 * end, 300_000)


@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0), (1e6, 0), (1, 1e4)])
def test_the_scale_of_the_scores_does_not_matter(scale, shift):
    rise = rising_until(500_000)
    assert last_step(lambda step: scale * rise(step) + shift, noise=scale) == last_step(rise)


@pytest.mark.parametrize("own", [{"noise": 1.0}, {"noise": 0.0}, {"episodes": 0}])
def test_a_run_that_has_gained_nothing_gets_a_million_steps(own):
    assert 1_000_000 < last_step(lambda _: -200.0, **own) < 1_400_000


def test_so_does_one_that_is_short_of_its_goal():
    assert 1_000_000 < last_step(rising_until(30_000), has_goal=True) < 1_400_000


def test_a_decline_is_no_improvement():
    assert last_step(lambda step: 10 * min(step / 50_000, 2 - step / 50_000)) < 300_000


@pytest.mark.long
def test_a_run_stops_on_its_plateau_with_its_learning_rate_run_down():
    recorder = brainyard.MemoryRecorder()
    result = brainyard.train(Match, recorders=[recorder], **QUICK)
    assert (result.stopped_by, result.behaviors["Match"].best_reward) == ("plateau", 4)
    assert result.steps < 50_000
    rates = [each["learning_rate"] for each in recorder.records if "learning_rate" in each]
    assert rates[150] == rates[0] > 10 * rates[-1]
    assert recorder.records[-1]["progress"] == 1

    resumed = brainyard.train(Match, resume=True, max_steps=result.steps + 200, progress=False)
    assert resumed.stopped_by == "max_steps"
    assert not read_layer(result.run_dir / "configuration.yaml").values["until_plateau"]
