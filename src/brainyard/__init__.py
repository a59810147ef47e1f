"""Train a brain for a game or simulation, and keep the best model as one ONNX file.

The names in `__all__` are the public interface. Each is imported when it is first used, so a game
that only loads a model never imports JAX.
"""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

_HOMES = {
    "agents.actuator_manager": ("ActuatorManager",),
    "agents.actuators": ("ActionBuffers", "ActionMask", "Actuator"),
    "agents.agent": ("Agent",),
    "agents.batch": ("AgentBatch",),
    "agents.scene": ("Scene",),
    "agents.sensors": ("EntitySensor", "ImageSensor", "Sensor", "StackedSensor", "VectorSensor"),
    "agents.spatial_sensors": ("GridSensor", "RaySensor"),
    "brains.searching.evaluators": ("Evaluators",),
    "brains.keyboard": ("KeyboardBrain", "Keys"),
    "brains.onnx_brain": ("OnnxBrain", "load"),
    "brains.searching.players": ("Player", "PlayerFactory"),
    "brains.simple": ("HeuristicBrain", "RandomBrain"),
    "core.errors": ("BrainyardError", "EnvClosedError", "EnvError", "InputError"),
    "core.protocols": ("Brain", "Env", "LearnerState"),
    "core.scores": ("Score",),
    "core.specs": ("ActionSpec", "BehaviorSpec", "ObservationSpec"),
    "core.steps": ("Actions", "Steps"),
    "envs.exports": ("to_gymnasium", "to_pettingzoo"),
    "envs.jax_env": ("JaxEnv",),
    "envs.targets": ("make_env",),
    "games.board": ("Board",),
    "games.protocol": ("Game",),
    "games.starting": ("new_board",),
    "learners.ppo.learner": ("PPO",),
    "learners.ppo.settings": ("PPOSettings",),
    "learners.registry": ("Algorithm",),
    "learners.settings": ("LearnerSettings",),
    "learners.protocol": ("Learner",),
    "nets.settings": ("NetworkSettings",),
    "mlagents.keep_best.api": ("keep_best",),
    "runs.recorders.basic": ("JsonLinesRecorder", "MemoryRecorder", "Recorder"),
    "runs.recorders.tensorboard": ("TensorBoardRecorder",),
    "runs.recorders.terminal": ("TerminalRecorder",),
    "search.results": ("SearchStats",),
    "training.api": ("train",),
    "training.attach": ("attach",),
    "config.schema": ("TrainerConfig",),
    "evaluation.api": ("evaluate",),
    "mlagents.learn": ("learn",),
    "training.results": ("TrainResult",),
    "training.trainer": ("Trainer",),
    "engines.unity.env": ("UnityEnv",),
    "engines.unity.remote_brain": ("RemoteBrain", "connect"),
    "engines.unity.side_channels": ("SideChannel",),
}

if TYPE_CHECKING:
    from brainyard.agents.actuator_manager import ActuatorManager
    from brainyard.agents.actuators import ActionBuffers, ActionMask, Actuator
    from brainyard.agents.agent import Agent
    from brainyard.agents.batch import AgentBatch
    from brainyard.agents.scene import Scene
    from brainyard.agents.sensors import EntitySensor, ImageSensor, Sensor, StackedSensor, VectorSensor
    from brainyard.agents.spatial_sensors import GridSensor, RaySensor
    from brainyard.brains.keyboard import KeyboardBrain, Keys
    from brainyard.brains.onnx_brain import OnnxBrain, load
    from brainyard.brains.searching.evaluators import Evaluators
    from brainyard.brains.searching.players import Player, PlayerFactory
    from brainyard.brains.simple import HeuristicBrain, RandomBrain
    from brainyard.config.schema import TrainerConfig
    from brainyard.core.errors import BrainyardError, EnvClosedError, EnvError, InputError
    from brainyard.core.protocols import Brain, Env, LearnerState
    from brainyard.core.scores import Score
    from brainyard.core.specs import ActionSpec, BehaviorSpec, ObservationSpec
    from brainyard.core.steps import Actions, Steps
    from brainyard.engines.unity.env import UnityEnv
    from brainyard.engines.unity.remote_brain import RemoteBrain, connect
    from brainyard.engines.unity.side_channels import SideChannel
    from brainyard.envs.exports import to_gymnasium, to_pettingzoo
    from brainyard.envs.jax_env import JaxEnv
    from brainyard.envs.targets import make_env
    from brainyard.evaluation.api import evaluate
    from brainyard.games.board import Board
    from brainyard.games.protocol import Game
    from brainyard.games.starting import new_board
    from brainyard.learners.ppo.learner import PPO
    from brainyard.learners.ppo.settings import PPOSettings
    from brainyard.learners.protocol import Learner
    from brainyard.learners.registry import Algorithm
    from brainyard.learners.settings import LearnerSettings
    from brainyard.mlagents.keep_best.api import keep_best
    from brainyard.mlagents.learn import learn
    from brainyard.nets.settings import NetworkSettings
    from brainyard.runs.recorders.basic import JsonLinesRecorder, MemoryRecorder, Recorder
    from brainyard.runs.recorders.tensorboard import TensorBoardRecorder
    from brainyard.runs.recorders.terminal import TerminalRecorder
    from brainyard.search.results import SearchStats
    from brainyard.training.api import train
    from brainyard.training.attach import attach
    from brainyard.training.results import TrainResult
    from brainyard.training.trainer import Trainer

__all__ = [
    "PPO",
    "ActionBuffers",
    "ActionMask",
    "ActionSpec",
    "Actions",
    "Actuator",
    "ActuatorManager",
    "Agent",
    "AgentBatch",
    "Algorithm",
    "BehaviorSpec",
    "Board",
    "Brain",
    "BrainyardError",
    "EntitySensor",
    "Env",
    "EnvClosedError",
    "EnvError",
    "Evaluators",
    "Game",
    "GridSensor",
    "HeuristicBrain",
    "ImageSensor",
    "InputError",
    "JaxEnv",
    "JsonLinesRecorder",
    "KeyboardBrain",
    "Keys",
    "Learner",
    "LearnerSettings",
    "LearnerState",
    "MemoryRecorder",
    "NetworkSettings",
    "ObservationSpec",
    "OnnxBrain",
    "PPOSettings",
    "Player",
    "PlayerFactory",
    "RandomBrain",
    "RaySensor",
    "Recorder",
    "RemoteBrain",
    "Scene",
    "Score",
    "SearchStats",
    "Sensor",
    "SideChannel",
    "StackedSensor",
    "Steps",
    "TensorBoardRecorder",
    "TerminalRecorder",
    "TrainResult",
    "Trainer",
    "TrainerConfig",
    "UnityEnv",
    "VectorSensor",
    "attach",
    "connect",
    "evaluate",
    "keep_best",
    "learn",
    "load",
    "make_env",
    "new_board",
    "to_gymnasium",
    "to_pettingzoo",
    "train",
]


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"brainyard.{home}"), name)
    raise AttributeError(f"module 'brainyard' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
