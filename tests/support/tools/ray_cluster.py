"""A Ray cluster on this machine, whose actors and nodes can be killed."""

import logging
import os
import sys
from contextlib import contextmanager

import psutil


def title(process):
    """Ray shows an actor's class and present method there. It is empty if the process has just died."""
    try:
        return " ".join(process.cmdline())
    except psutil.NoSuchProcess:
        return ""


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
        if sys.platform == "win32":  # where a process has no title
            from ray._private.state import actors

            nodes = {node.node_id for node in self.nodes}
            living = [
                x for x in actors().values() if x["State"] == "ALIVE" and x["Address"]["NodeID"] in nodes
            ]
            return [psutil.Process(each["Pid"]) for each in living if psutil.pid_exists(each["Pid"])]
        raylets = [psutil.Process(node.all_processes["raylet"][0].process.pid) for node in self.nodes]
        return [each for raylet in raylets for each in raylet.children() if "ray::Actor" in title(each)]

    def has_busy_actor(self):
        """One that is still starting would be restarted by Ray, with no loss for the pool to see."""
        return any(sys.platform == "win32" or "packed_answer" in title(each) for each in self.actors())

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
    """A recorder that does each deed at its step, once the node's actors work, and counts the losses."""

    def __init__(self, cluster, deeds):
        super().__init__()
        self.cluster, self.deeds, self.losses, self.records = cluster, list(deeds), 0, []

    def write(self, record):
        self.records.append(record)
        if self.deeds and record["n_steps"] >= self.deeds[0][0] and self.cluster.has_busy_actor():
            self.deeds.pop(0)[1]()

    def emit(self, record):
        self.losses += "takes its place" in record.getMessage()
