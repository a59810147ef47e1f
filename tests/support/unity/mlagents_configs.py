"""Training briefly with an ML-Agents config, on a scene that fits it."""

from collections import Counter
from pathlib import Path

import numpy as np

import brainyard
from brainyard import ActionSpec, Actuator, AgentBatch, EntitySensor, ImageSensor, Scene, VectorSensor
from brainyard.config.mlagents.translation import read_config
from brainyard.config.schema import OTHER_BEHAVIORS
from brainyard.envs.user_env import as_vec_env
from brainyard.play.playback import play_frames
from brainyard.play.recording import Recording

AGENTS = 8
WITH_IMAGES = ("Visual", "GridWorld", "Match3", "FoodCollector")


class Fitting(Scene):
    """Hybrid actions, groups, two teams, and the sensors that Unity's example of this name has."""

    def __init__(self, name, behaviors, parameters):
        super().__init__(parameters=dict.fromkeys(parameters, 0.0))
        self.batches = []
        for number, behavior in enumerate(behaviors):
            sensors = [VectorSensor("state", 5, lambda: self.rng.normal(size=(AGENTS, 5)))]
            if any(word in name for word in WITH_IMAGES):
                sensors.append(
                    ImageSensor("camera", 24, 24, lambda: self.rng.integers(256, size=(AGENTS, 24, 24, 3)))
                )
            if "GridWorld" in name:
                sensors.append(VectorSensor("goal", 2, lambda: np.eye(2)[np.arange(AGENTS) % 2], goal=True))
            if "Sorter" in name:
                sensors.append(EntitySensor("tiles", 4, 3, lambda: self.rng.normal(size=(AGENTS, 3, 3))))
            actuators = [Actuator("act", ActionSpec(2, (3, 2)), lambda actions: None)]
            teams = np.arange(AGENTS) // 2 % 2 if len(behaviors) == 1 else np.full(AGENTS, number % 2)
            groups = 1 + number * AGENTS + np.arange(AGENTS) // 2
            batch = AgentBatch(
                behavior, AGENTS, sensors=sensors, actuators=actuators, teams=teams, groups=groups
            )
            self.batches.append(self.add(batch))

    def update(self):
        for batch in self.batches:
            batch.add_reward(self.rng.normal(size=AGENTS))
            batch.end_episode(self.rng.random(AGENTS) < 0.2)


def train_briefly(path):
    """The number of optimisation steps and the last model, for each behaviour. It writes in this folder."""
    values = read_config(path).values
    behaviors = {name: own for name, own in values["behaviors"].items() if name != OTHER_BEHAVIORS}
    scene, sizes = Fitting(path.stem, list(behaviors), values["environment_parameters"]), {}
    for name, own in behaviors.items():
        given = own["hyperparameters"]
        for demos in {
            Path(given[key]["demo_path"]) for key in ("gail", "behavioral_cloning") if given.get(key)
        }:
            recording = Recording(
                brainyard.RandomBrain(scene.specs[name].actions, 0),
                scene.specs[name],
                20,
                99,
                only_first=False,
            )
            play_frames(
                as_vec_env(scene),
                {name: recording},
                name,
                [],
                0,
                np.inf,
                lambda own=recording: own.is_complete,
            )
            demos.parent.mkdir(parents=True, exist_ok=True)
            demos.write_bytes(recording.to_demo(name, name))
        if own["algo"] == "sac":
            sizes[name] = {
                "max_steps": 1100,
                "hyperparameters": {"buffer_size": 2000, "buffer_init_steps": 100, "batch_size": 64},
            }
        else:
            sizes[name] = {"max_steps": 450, "hyperparameters": {"buffer_size": 128, "batch_size": 64}}
        sizes[name] |= {
            "summary_freq": 100,
            **({"self_play": {"team_change": 100}} if own["self_play"] else {}),
        }
    recorder = brainyard.MemoryRecorder()
    result = brainyard.train(
        scene, config=path, behaviors=sizes, eval_interval=0, recorders=[recorder], progress=False
    )
    updates = Counter({record["behavior"]: record["n_opts"] for record in recorder.records})
    return [(updates[name], result.run_dir / f"{name}.onnx") for name in behaviors]
