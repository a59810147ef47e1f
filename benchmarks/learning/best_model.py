"""Is the best model the best, and is its score true?

python -m benchmarks.learning.best_model simulated           runs whose true means are known
python -m benchmarks.learning.best_model real [--seeds N]    real runs, with every checkpoint scored
"""

import argparse
import logging
import tempfile
from typing import NamedTuple

import numpy as np
from selection_simulation import CURVES, simulate

import brainyard
from benchmarks.common.environments import Race
from benchmarks.common.harness import print_header, print_machine, print_row

CHECKPOINTS = 12
TIC_TAC_TOE = "pettingzoo:tictactoe_v3"
CASES = {
    "PPO": ("CartPole-v1", 36_000, {}),
    "PPO, no evaluation": ("CartPole-v1", 36_000, {"eval_interval": 0}),
    "PPO, Pendulum": ("Pendulum-v1", 72_000, {}),
    "DQN": ("CartPole-v1", 60_000, {"algo": "dqn"}),
    "DQN, no evaluation": ("CartPole-v1", 60_000, {"algo": "dqn", "eval_interval": 0}),
    "Learning rate 0.15": ("CartPole-v1", 48_000, {"hyperparameters": {"learning_rate": 0.15}}),
    "The same, no evaluation": (
        "CartPole-v1",
        48_000,
        {"hyperparameters": {"learning_rate": 0.15}, "eval_interval": 0},
    ),
    "Two-team scene": (Race, 120_000, {}),
    "Turn-based PettingZoo": (TIC_TAC_TOE, 48_000, {}),
}
# Fresh episodes for each checkpoint, and for the run's best model and the best of the checkpoints.
SCREENING, DECIDING = 300, 6000


class Outcome(NamedTuple):
    share: float  # of the best checkpoint's gain over the untrained model
    is_covered: bool
    seconds: float


def run(name, seed):
    target, steps, settings = CASES[name]
    kept = {"checkpoint_interval": steps // CHECKPOINTS, "keep_checkpoints": 2 * CHECKPOINTS}
    with tempfile.TemporaryDirectory() as folder:
        result = brainyard.train(
            target,
            seed=seed,
            max_steps=steps,
            results_dir=folder,
            progress=False,
            workers=0,
            **kept,
            **settings,
        )
        ((behavior, best),) = result.behaviors.items()
        divisor = 2 if target == TIC_TAC_TOE else 1  # its episodes are slow
        env = target if target == TIC_TAC_TOE else brainyard.make_env(target, SCREENING)

        def score(model, episodes, seed):
            return brainyard.evaluate(model, env, episodes=episodes // divisor, seed=seed).mean

        # The top checkpoint is found on some episodes and scored on others, or its luck would count.
        top = max((result.run_dir / behavior).glob("*.onnx"), key=lambda each: score(each, SCREENING, 1))
        untrained = score(result.run_dir / "run_logs" / "first" / f"{behavior}.onnx", SCREENING, 1)
        truth = score(best.best_model, DECIDING, 2)
        is_top = brainyard.load(top).info.step == best.best_step
        highest = truth if is_top else score(top, DECIDING, 2)
    share = 1.0 if truth >= highest else (truth - untrained) / (highest - untrained)
    return Outcome(share, best.score.ci95[0] <= truth <= best.score.ci95[1], result.seconds)


def print_outcomes(name, outcomes):
    shares, covered, seconds = np.array(outcomes).T
    counts = (f"{int(each.sum())} of {len(shares)}" for each in (shares >= 0.95, covered))
    print_row(name, next(counts), f"{shares.min():.1%}", next(counts), f"{np.median(seconds):.0f} s")


def real(seeds, names):
    logging.getLogger("brainyard").setLevel(logging.ERROR)
    print_machine("pettingzoo")
    print_header(
        "Run", "At least 95 % of the gain", "Lowest share", "Interval holds the truth", "A run takes"
    )
    together = []
    for name in names:
        together += (outcomes := [run(name, seed) for seed in range(seeds)])
        print_outcomes(name, outcomes)
    print_outcomes("**All**", together)


def mean_and_error(values):
    return f"{values.mean():+.3f} ± {1.96 * values.std() / np.sqrt(len(values)):.3f}"


def simulated():
    biases = ("Bias", "Bias, cut short", "Bias, highest mean")
    print_header("True means", *biases, "Interval holds the truth", "Better by", "Better by, cut short")
    for seed, curve in enumerate(CURVES):
        result = simulate(curve, runs=2000, seed=seed)
        errors, gains = (
            map(mean_and_error, each) for each in (result["error"][[1, 0, 2]], result["gain"][::-1])
        )
        print_row(curve, *errors, f"{result['covered'][1].mean():.1%}", *gains)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["simulated", "real"])
    parser.add_argument("--seeds", type=int, default=6)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES, metavar="CASE")
    options = parser.parse_args()
    real(options.seeds, options.cases) if options.kind == "real" else simulated()
