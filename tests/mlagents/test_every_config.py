"""ML-Agents' configs, and other packages' learners, on the one trainer."""

import json
import sys
from pathlib import Path

import pytest
from mlagents_configs import train_briefly
from outside_data import UNITY_DATA, needs_unity_data
from paths import ROOT

import brainyard
from brainyard.config.mlagents.translation import read_config
from brainyard.config.resolve import checked_config
from brainyard.learners.registry import ALGORITHMS

# Between them they use every kind of key. benchmarks/checks/any_config.py trains them all.
SAMPLE = [
    "imitation/Pyramids",
    "sac/Hallway",
    "poca/StrikersVsGoalie",
    "ppo/GridWorld",
    "ppo/Sorter_curriculum",
]


@needs_unity_data
def test_no_key_of_any_config_is_refused():
    paths = list(UNITY_DATA.glob("configs/*/*.yaml"))
    assert len(paths) == 47
    assert all(checked_config(read_config(path)).behaviors for path in paths)


@needs_unity_data
@pytest.mark.parametrize("name", SAMPLE)
@pytest.mark.long
def test_a_config_trains_and_exports(name):
    for updates, model in train_briefly(UNITY_DATA / f"configs/{name}.yaml"):
        assert updates >= 2
        assert brainyard.load(model).info.network["style"] == "ml-agents"


def test_another_package_adds_a_learner_by_entry_point(command, monkeypatch):
    assert len((ROOT / "examples/cross_entropy.py").read_text().splitlines()) < 100
    Path("site/cem-1.0.dist-info").mkdir(parents=True)
    Path("site/cem-1.0.dist-info/METADATA").write_text("Name: cem\nVersion: 1.0\n")
    Path("site/cem-1.0.dist-info/entry_points.txt").write_text(
        "[brainyard.learners]\ncem = cross_entropy:ALGORITHM\n"
    )
    monkeypatch.setattr(sys, "path", [str(Path("site").absolute()), str(ROOT / "examples"), *sys.path])
    monkeypatch.delitem(vars(ALGORITHMS), "_installed", raising=False)
    try:
        done = command(
            "train",
            "worlds:Forbidden",
            "--algo=cem",
            "--max-opts=10",
            "--set=hyperparameters.episodes=32",
            "--json",
        )
        assert done.json["behaviors"]["Forbidden"]["best_reward"] == 4
        assert command("train", "worlds:Forbidden", "--resume", "--max-opts=11", "--json").json["opts"] == 11
        assert (
            json.loads(Path("results/Forbidden/run_logs/metrics.jsonl").read_text().splitlines()[9])[
                "elite_reward"
            ]
            == 4
        )
    finally:
        del ALGORITHMS._installed
