"""Perfect play in small games, checked against every line, and MuZero on CartPole."""

import argparse
import tempfile

from exhaustive import worst_outcome

import brainyard
from benchmarks.common.harness import print_header, print_machine, print_row, train

SIMULATIONS = 16
# The game, its theoretical result by seat, the algorithm, and the seconds of training.
RUNS = [
    ("tic-tac-toe", (0, 0), "alphazero", 40),
    ("tic-tac-toe", (0, 0), "muzero", 60),
    ("openspiel:dots_and_boxes", (1, -1), "muzero", 60),
]


def worst_outcomes(model, game):
    brain, rules = brainyard.load(model, simulations=SIMULATIONS), brainyard.new_board(game).rules
    return ", ".join(f"{worst_outcome(brain, rules, seat):g}" for seat in range(rules.n_players))


def best_model(result):
    (behavior,) = result["behaviors"].values()
    return behavior["best_model"]


def games(folder, seeds):
    print_header("Game", "Algorithm", "Seed", "Whole process", "Untrained", "Trained", "Perfect")
    for game, perfect, algo, seconds in RUNS:
        untrained = best_model(train(game, folder, "--algo", algo, "--max-steps", 1)[0])
        for seed in seeds:
            result, took = train(game, folder, "--algo", algo, "--max-time", seconds, "--seed", seed)
            outcomes = [worst_outcomes(model, game) for model in (untrained, best_model(result))]
            print_row(game, algo, seed, f"{took:.0f} s", *outcomes, ", ".join(map(str, perfect)))


def cartpole(folder):
    print_header("Seed", "Steps", "Mean of 100 fresh episodes")
    for seed in range(5):
        result = train("CartPole-v1", folder, "--algo", "muzero", "--seed", seed)[0]
        score = brainyard.evaluate(best_model(result), "CartPole-v1", seed=1000 + seed)
        print_row(seed, f"{result['steps']:,}", f"{score.mean:.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["games", "cartpole"])
    parser.add_argument("--seeds", type=int, default=1, help="for each game")
    options = parser.parse_args()
    print_machine("numba")
    with tempfile.TemporaryDirectory() as folder:
        if options.only != "cartpole":
            games(folder, range(options.seeds))
        if options.only != "games":
            cartpole(folder)
