"""Training on a Ray cluster of two nodes on this machine, while first an actor and then a node is killed.

python -m benchmarks.checks.cluster
"""

import logging
import tempfile
import time

from exhaustive import worst_outcome
from ray_cluster import Saboteur, two_nodes

import brainyard
from benchmarks.common.harness import print_header, print_machine, print_row


def cartpole(model):
    return f"{brainyard.evaluate(model, 'CartPole-v1', seed=1).mean:.1f}"


def tic_tac_toe(model):
    brain, rules = brainyard.load(model, simulations=16), brainyard.new_board("tic-tac-toe").rules
    return "worst outcome by seat: " + ", ".join(f"{worst_outcome(brain, rules, seat):g}" for seat in (0, 1))


def main():
    print_machine("ray")
    print_header("Target", "Where", "Steps", "Seconds", "Actors lost", "Highest mean lag", "Score")
    for target, steps, score in (("CartPole-v1", 100_000, cartpole), ("tic-tac-toe", 1_000_000, tic_tac_toe)):
        with tempfile.TemporaryDirectory() as folder:
            options = {"max_steps": steps, "results_dir": folder, "progress": False}
            alone = brainyard.train(target, workers=0, **options)
            print_row(
                target,
                "one process",
                f"{alone.steps:,}",
                f"{alone.seconds:.0f}",
                "",
                "",
                score(alone.best_model),
            )
            with two_nodes() as cluster:
                time.sleep(5)
                deeds = [(0.04 * steps, cluster.kill_actor), (0.3 * steps, cluster.kill_node)]
                saboteur = Saboteur(cluster, deeds)
                logging.getLogger("brainyard").addHandler(saboteur)
                result = brainyard.train(target, ray=cluster.address, recorders=[saboteur], **options)
            assert not saboteur.deeds
            lag = max(each.get("statistics/Workers/Policy lag", 0) for each in saboteur.records)
            counts = (f"{result.steps:,}", f"{result.seconds:.0f}", saboteur.losses, f"{lag:.2f}")
            print_row(target, "two nodes", *counts, score(result.best_model))


if __name__ == "__main__":
    main()
