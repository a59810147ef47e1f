import logging

import frail
import psutil
import pytest
from platforms import needs_ctrl_break
from ray_cluster import Saboteur, two_nodes
from worlds import QUICK

import brainyard
from brainyard.cli.commands.train import respell


@needs_ctrl_break
@pytest.mark.long
def test_training_outlives_an_actor_and_a_node(monkeypatch):
    quick = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}
    with two_nodes(head_cores=1, **quick) as cluster:
        saboteur, listening = Saboteur(cluster, [(500, cluster.kill_actor), (3000, cluster.kill_node)]), set()

        class Ending:
            def write(self, record):
                if saboteur.losses >= 2 and not saboteur.deeds and record.get("mean_reward", 0) > 3.9:
                    sockets = (
                        each for child in psutil.Process().children() for each in child.net_connections()
                    )
                    listening.update(each.laddr.ip for each in sockets if each.status == "LISTEN")
                    raise KeyboardInterrupt

        monkeypatch.setattr(logging.getLogger("brainyard"), "handlers", [saboteur])
        result = brainyard.train(
            f"{frail.__file__}:Frail", ray=cluster.address, workers=2,
            eval_interval=0, max_time=240, recorders=[saboteur, Ending()], **QUICK,
        )  # fmt: skip
    assert result.stopped_by == "interrupt"
    assert brainyard.evaluate(result.best_model, frail.Frail).mean == 4
    assert listening and listening <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


@needs_ctrl_break
@pytest.mark.long
def test_a_node_that_joins_gets_actors():
    with two_nodes(head_cores=0) as cluster:
        joined = []

        class Growth:
            def write(self, record):
                if not joined:
                    joined.append(len(cluster.actors()))
                    cluster.add_node()
                elif len(cluster.actors()) == 3:  # four cores, less the learner's
                    raise KeyboardInterrupt

        result = brainyard.train(
            f"{frail.__file__}:Frail", ray=cluster.address, eval_interval=0, max_time=240,
            recorders=[Growth()], **QUICK,
        )  # fmt: skip
    assert (joined, result.stopped_by) == ([1], "interrupt")


def test_the_flag_may_stand_alone():
    assert respell(["train", "x", "--ray"])[-1] == respell(["--ray", "--json"])[0] == "--ray=local"
    assert respell(["--ray", "head:6379"]) == ["--ray", "head:6379"]
