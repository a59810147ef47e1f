"""One scene trained through each front door: `train`, workers, `attach` and `learn`."""

import pytest
from deadlines import DEADLINE, until
from unity_players import free_port, in_background
from worlds import SMALL

import brainyard
from brainyard.engines.unity.remote_brain import RemoteBrain

DOORS = ("train", "attach", *(pytest.param(door, marks=pytest.mark.long) for door in ("workers", "learn")))


def trained(door, make, max_steps, *, self_play=None, hyperparameters=SMALL, run_id="run", **options):
    """`options` are those that all four have: `resume`, `force`, `initialize_from` and `recorders`."""
    shared = {"run_id": run_id, "progress": False, **options}
    if door == "learn":
        own = {"max_steps": max_steps, "summary_freq": 512, "hyperparameters": hyperparameters}
        own |= {"network_settings": {"hidden_units": 64, "normalize": True}, "self_play": self_play}
        port = free_port()
        in_background(lambda: RemoteBrain(port, wait=30).drive(make()))
        return brainyard.learn({"default_settings": own}, editor_port=port, seed=0, **shared)
    shared |= {"max_steps": max_steps, "hyperparameters": hyperparameters}
    shared |= {"self_play": self_play} if self_play else {}
    if door != "attach":
        return brainyard.train(make, workers=2 * (door == "workers"), repeatable=True, **shared)
    scene = make()
    with brainyard.attach(scene, **shared) as training:
        for _ in until(lambda: not training.is_training, 2 * DEADLINE):
            scene.step()
    return training.result


def best_of(result):
    (best,) = result.behaviors.values()
    return best
