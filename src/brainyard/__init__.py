"""Train a brain for a game or simulation, and keep the best model as one ONNX file.

Each public name is imported when it is first used, so a game that only loads a model never imports JAX.
"""

import importlib.util
from typing import TYPE_CHECKING

__version__ = "0.1.0"

_NAMES = {
    "agents.actuator_manager": "ActuatorManager",
    "agents.actuators": "ActionBuffers ActionMask Actuator",
    "agents.agent": "Agent",
    "agents.batch": "AgentBatch",
    "agents.scene": "Scene",
    "agents.sensors": "EntitySensor ImageSensor Sensor StackedSensor VectorSensor",
    "agents.spatial_sensors": "GridSensor RaySensor",
    "brains.keyboard": "KeyboardBrain Keys",
    "brains.onnx_brain": "OnnxBrain load",
    "brains.searching.evaluators": "Evaluators",
    "brains.searching.players": "Player PlayerFactory",
    "brains.simple": "HeuristicBrain RandomBrain",
    "config.schema": "TrainerConfig",
    "config.targets": "make_env",
    "core.errors": "BrainyardError EnvClosedError EnvError InputError",
    "core.protocols": "Brain Env LearnerState",
    "core.scores": "Score",
    "core.specs": "ActionSpec BehaviorSpec ObservationSpec",
    "core.steps": "Actions Steps",
    "engines.godot.env": "GodotEnv",
    "engines.unity.env": "UnityEnv",
    "engines.unity.remote_brain": "RemoteBrain connect",
    "engines.unity.side_channels": "SideChannel",
    "envs.exports": "to_gymnasium to_pettingzoo",
    "envs.jax_env": "JaxEnv",
    "evaluation.api": "evaluate",
    "games.board": "Board",
    "games.protocol": "Game",
    "games.starting": "new_board",
    "learners.mmd.learner": "MMD",
    "learners.mmd.settings": "MMDSettings",
    "learners.muzero.learner": "AlphaZero MuZero",
    "learners.muzero.settings": "AlphaZeroSettings MuZeroSettings",
    "learners.off_policy.dqn": "DQN",
    "learners.off_policy.sac": "SAC",
    "learners.off_policy.settings": "DQNSettings SACSettings",
    "learners.ppo.learner": "PPO",
    "learners.ppo.settings": "PPOSettings",
    "learners.protocol": "Learner",
    "learners.registry": "Algorithm",
    "learners.settings": "LearnerSettings",
    "mlagents.keep_best.api": "keep_best",
    "mlagents.learn": "learn",
    "nets.settings": "NetworkSettings",
    "runs.recorders.basic": "JsonLinesRecorder MemoryRecorder Recorder",
    "runs.recorders.tensorboard": "TensorBoardRecorder",
    "runs.recorders.terminal": "TerminalRecorder",
    "search.results": "SearchStats",
    "training.api": "Trainer train",
    "training.attach": "attach",
    "training.results": "TrainResult",
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names.split()}

# The same for editors, and for tools that package a game. A test keeps the two alike.
if TYPE_CHECKING:
    from brainyard.agents.actuator_manager import ActuatorManager as ActuatorManager
    from brainyard.agents.actuators import (
        ActionBuffers as ActionBuffers,
        ActionMask as ActionMask,
        Actuator as Actuator,
    )
    from brainyard.agents.agent import Agent as Agent
    from brainyard.agents.batch import AgentBatch as AgentBatch
    from brainyard.agents.scene import Scene as Scene
    from brainyard.agents.sensors import (
        EntitySensor as EntitySensor,
        ImageSensor as ImageSensor,
        Sensor as Sensor,
        StackedSensor as StackedSensor,
        VectorSensor as VectorSensor,
    )
    from brainyard.agents.spatial_sensors import GridSensor as GridSensor, RaySensor as RaySensor
    from brainyard.brains.keyboard import KeyboardBrain as KeyboardBrain, Keys as Keys
    from brainyard.brains.onnx_brain import OnnxBrain as OnnxBrain, load as load
    from brainyard.brains.searching.evaluators import Evaluators as Evaluators
    from brainyard.brains.searching.players import Player as Player, PlayerFactory as PlayerFactory
    from brainyard.brains.simple import HeuristicBrain as HeuristicBrain, RandomBrain as RandomBrain
    from brainyard.config.schema import TrainerConfig as TrainerConfig
    from brainyard.config.targets import make_env as make_env
    from brainyard.core.errors import (
        BrainyardError as BrainyardError,
        EnvClosedError as EnvClosedError,
        EnvError as EnvError,
        InputError as InputError,
    )
    from brainyard.core.protocols import Brain as Brain, Env as Env, LearnerState as LearnerState
    from brainyard.core.scores import Score as Score
    from brainyard.core.specs import (
        ActionSpec as ActionSpec,
        BehaviorSpec as BehaviorSpec,
        ObservationSpec as ObservationSpec,
    )
    from brainyard.core.steps import Actions as Actions, Steps as Steps
    from brainyard.engines.godot.env import GodotEnv as GodotEnv
    from brainyard.engines.unity.env import UnityEnv as UnityEnv
    from brainyard.engines.unity.remote_brain import RemoteBrain as RemoteBrain, connect as connect
    from brainyard.engines.unity.side_channels import SideChannel as SideChannel
    from brainyard.envs.exports import to_gymnasium as to_gymnasium, to_pettingzoo as to_pettingzoo
    from brainyard.envs.jax_env import JaxEnv as JaxEnv
    from brainyard.evaluation.api import evaluate as evaluate
    from brainyard.games.board import Board as Board
    from brainyard.games.protocol import Game as Game
    from brainyard.games.starting import new_board as new_board
    from brainyard.learners.mmd.learner import MMD as MMD
    from brainyard.learners.mmd.settings import MMDSettings as MMDSettings
    from brainyard.learners.muzero.learner import AlphaZero as AlphaZero, MuZero as MuZero
    from brainyard.learners.muzero.settings import (
        AlphaZeroSettings as AlphaZeroSettings,
        MuZeroSettings as MuZeroSettings,
    )
    from brainyard.learners.off_policy.dqn import DQN as DQN
    from brainyard.learners.off_policy.sac import SAC as SAC
    from brainyard.learners.off_policy.settings import DQNSettings as DQNSettings, SACSettings as SACSettings
    from brainyard.learners.ppo.learner import PPO as PPO
    from brainyard.learners.ppo.settings import PPOSettings as PPOSettings
    from brainyard.learners.protocol import Learner as Learner
    from brainyard.learners.registry import Algorithm as Algorithm
    from brainyard.learners.settings import LearnerSettings as LearnerSettings
    from brainyard.mlagents.keep_best.api import keep_best as keep_best
    from brainyard.mlagents.learn import learn as learn
    from brainyard.nets.settings import NetworkSettings as NetworkSettings
    from brainyard.runs.recorders.basic import (
        JsonLinesRecorder as JsonLinesRecorder,
        MemoryRecorder as MemoryRecorder,
        Recorder as Recorder,
    )
    from brainyard.runs.recorders.tensorboard import TensorBoardRecorder as TensorBoardRecorder
    from brainyard.runs.recorders.terminal import TerminalRecorder as TerminalRecorder
    from brainyard.search.results import SearchStats as SearchStats
    from brainyard.training.api import Trainer as Trainer, train as train
    from brainyard.training.attach import attach as attach
    from brainyard.training.results import TrainResult as TrainResult
else:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'brainyard' has no attribute {name!r}")
        package = f"brainyard.{_HOMES[name].partition('.')[0]}"
        if not importlib.util.find_spec(package):
            raise ImportError(f"brainyard.{name} is not part of brainyard-runtime. Install all of Brainyard.")
        return getattr(importlib.import_module(f"brainyard.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
