"""Training on a Ray cluster of two nodes on this machine, while first an actor and then a node is killed.

python benchmarks/cluster.py
"""

import logging
import os
import tempfile
import time
from contextlib import contextmanager

import psutil
from exhaustive import worst_outcome
from harness import print_header, print_machine, print_row

import brainyard


class Cluster:
    """A head, and nodes of two cores that come and go. It listens on loopback alone."""

    def __init__(self, head_cores=2, **system):
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        from ray.cluster_utils import Cluster

        head = {"num_cpus": head_cores, "include_dashboard": False, "_system_config": system}
        self.ray = Cluster(initialize_head=True, head_node_args=head)
        self.address, self.nodes = self.ray.address, []

    def add_node(self):
        self.nodes.append(self.ray.add_node(num_cpus=2, wait=False))

    def actors(self):
        """Those on the nodes beside the head."""
        raylets = [psutil.Process(node.all_processes["raylet"][0].process.pid) for node in self.nodes]
        return [each for raylet in raylets for each in raylet.children() if "ray::Actor" in each.name()]

    def kill_actor(self):
        """The one that has worked most is sure to be playing, not evaluating."""
        max(self.actors(), key=lambda each: each.cpu_times().user).kill()

    def kill_node(self):
        actors = self.actors()
        self.ray.remove_node(self.nodes.pop(), allow_graceful=False)
        for actor in psutil.wait_procs(actors, 0)[1]:
            actor.kill()


@contextmanager
def two_nodes(**system):
    cluster = Cluster(**system)
    try:
        cluster.add_node()
        yield cluster
    finally:
        cluster.ray.shutdown()


class Saboteur(logging.Handler):
    """A recorder that does each deed at its step, once the node has actors, and counts the losses."""

    def __init__(self, cluster, deeds):
        super().__init__()
        self.cluster, self.deeds, self.losses, self.records = cluster, list(deeds), 0, []

    def write(self, record):
        self.records.append(record)
        if self.deeds and record["n_steps"] >= self.deeds[0][0] and self.cluster.actors():
            self.deeds.pop(0)[1]()

    def emit(self, record):
        self.losses += "takes its place" in record.getMessage()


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
