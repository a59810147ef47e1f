"""The best-model rule on simulated runs, where each model's true mean is known.

Both rules see the same evaluation episodes. Figures are in units of one episode's standard deviation.
"""

import numpy as np
from harness import print_header, print_row

from brainyard.runs.selection import Contest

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


def simulate_run(true_means, rng):
    """For the duel and for the plain rule: the chosen model's true mean, its reported mean, and coverage."""

    def play(model, _label):
        # Independent noise is the hard case: episodes that two models share would cancel some of it.
        return rng.normal(true_means[model], 1, EPISODES)

    duel, plain = Contest(), Contest()
    duel_score = plain_score = None
    for model in range(len(true_means)):
        returns = play(model, "evaluation")
        duel_score = duel.duel(model, returns, play) or duel_score
        plain_score = plain.highest_mean(model, returns) or plain_score
    outcomes = ((true_means[duel.holder], duel_score), (true_means[plain.holder], plain_score))
    return [(truth, score.mean, score.ci95[0] <= truth <= score.ci95[1]) for truth, score in outcomes]


def simulate(curve, runs, seed=0):
    """Per-run arrays: each rule's reporting error and coverage, and the duel's gain in true mean."""
    rng = np.random.default_rng(seed)
    truth, reported, covered = np.array([simulate_run(CURVES[curve](rng), rng) for _ in range(runs)]).T
    return {"error": reported - truth, "covered": covered, "gain": truth[0] - truth[1]}


def mean_and_error(values):
    return f"{values.mean():+.3f} ± {1.96 * values.std() / np.sqrt(len(values)):.3f}"


def main():
    print_header(
        "True means",
        "Bias, duel",
        "Bias, highest mean",
        "Interval holds the truth",
        "Duel's model is better by",
    )
    for seed, curve in enumerate(CURVES):
        result = simulate(curve, runs=4000, seed=seed)
        biases = map(mean_and_error, result["error"])
        print_row(curve, *biases, f"{result['covered'][0].mean():.1%}", mean_and_error(result["gain"]))


if __name__ == "__main__":
    main()
