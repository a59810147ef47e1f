"""The best-model rule on simulated runs, where each model's true mean is known.

Both rules see the same kind of episodes. Figures are in units of one episode's standard deviation.
"""

import numpy as np

from brainyard.brains.model_info import ModelInfo
from brainyard.core.scores import Returns
from brainyard.evaluation.candidates import Snapshot
from brainyard.evaluation.requests import Played
from brainyard.evaluation.selector import BestModelSelector, SelectionRules

EVALUATIONS = 40
EPISODES = 10
_TIME = np.linspace(0, 1, EVALUATIONS)
CURVES = {
    "flat": lambda rng: np.zeros(EVALUATIONS),
    "slow rise": lambda rng: _TIME,
    "rise, then plateau": lambda rng: 3 * np.minimum(3 * _TIME, 1) + rng.normal(0, 0.15, EVALUATIONS),
    "rise, then collapse": lambda rng: 2 * np.sin(np.pi * _TIME) + rng.normal(0, 0.1, EVALUATIONS),
    "slow decline": lambda rng: -_TIME,
    "erratic": lambda rng: rng.normal(0, 0.5, EVALUATIONS),
    "random walk": lambda rng: np.cumsum(rng.normal(0, 0.15, EVALUATIONS)),
}


class Imagined(Snapshot):
    """A model that is nothing but its step."""

    def __init__(self, step):
        super().__init__(None, ModelInfo("B", None, step))

    @property
    def model(self):
        return self.info.step


def selector_for(behaviors=("B",), **rules):
    selector = BestModelSelector(SelectionRules(EPISODES, EPISODES, **rules))
    selector.set_game(behaviors, {}, {})
    return selector


def answered(work, play):
    """Runs a selector's method. `play(request)` gives each behaviour's returns."""
    try:
        request = next(work)
        while True:
            returns = {name: Returns.of(values) for name, values in play(request).items()}
            request = work.send(Played(returns, request.episodes))
    except StopIteration as finished:
        return finished.value


def simulate_run(true_means, rng, **rules):
    """The chosen model's true mean and its score: as an interrupt would leave them, and after the final."""

    def play(request):
        # Independent noise is the hard case: episodes that two models share would cancel some of it.
        return {"B": rng.normal(true_means[request.lineup["B"]], 1, request.episodes)}

    def outcome():
        snapshot, score, _ = selector.new_best["B"]
        truth = true_means[snapshot.info.step]
        return truth, score.mean, score.ci95[0] <= truth <= score.ci95[1]

    selector = selector_for(**rules)
    for step in range(len(true_means)):
        answered(selector.challenge({"B": Imagined(step)}, step), play)
    interrupted = outcome()
    answered(selector.conclude([], selector.arena.decisions / 2), play)
    return interrupted, outcome()


def simulate(curve, runs, seed=0):
    """Arrays of (way, run), where the ways are: cut short, with the final, and the plain rule."""
    rng, outcomes = np.random.default_rng(seed), []
    for _ in range(runs):
        means = CURVES[curve](rng)
        outcomes.append([*simulate_run(means, rng), simulate_run(means, rng, highest_mean=True)[1]])
    truth, reported, covered = np.array(outcomes).T
    return {"error": reported - truth, "covered": covered, "gain": truth[:2] - truth[2]}
