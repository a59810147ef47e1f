"""Train a brain for a game or simulation, and keep the best model as one ONNX file.

The names in `__all__` are the public interface. Each is imported when it is first used, so a game
that only loads a model never imports JAX.
"""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

_HOMES = {
    "brains.onnx_brain": ("OnnxBrain", "load"),
    "core.errors": ("BrainyardError", "EnvError", "InputError"),
    "core.protocols": ("Brain", "Env"),
    "core.scores": ("Score",),
    "core.specs": ("ActionSpec", "BehaviorSpec", "ObservationSpec"),
    "core.steps": ("Actions", "Steps"),
    "envs.targets": ("make_env",),
    "learners.ppo": ("PPO",),
    "learners.ppo_settings": ("PPOSettings",),
    "learners.protocol": ("Learner", "LearnerState"),
    "nets.settings": ("NetworkSettings",),
    "runs.recorders": ("JsonLinesRecorder", "MemoryRecorder", "Recorder"),
    "runs.tensorboard": ("TensorBoardRecorder",),
    "runs.terminal": ("TerminalRecorder",),
    "training.api": ("train",),
    "training.config": ("TrainerConfig",),
    "training.evaluation": ("evaluate",),
    "training.results": ("TrainResult",),
    "training.trainer": ("Trainer",),
}

if TYPE_CHECKING:
    from brainyard.brains.onnx_brain import OnnxBrain, load
    from brainyard.core.errors import BrainyardError, EnvError, InputError
    from brainyard.core.protocols import Brain, Env
    from brainyard.core.scores import Score
    from brainyard.core.specs import ActionSpec, BehaviorSpec, ObservationSpec
    from brainyard.core.steps import Actions, Steps
    from brainyard.envs.targets import make_env
    from brainyard.learners.ppo import PPO
    from brainyard.learners.ppo_settings import PPOSettings
    from brainyard.learners.protocol import Learner, LearnerState
    from brainyard.nets.settings import NetworkSettings
    from brainyard.runs.recorders import JsonLinesRecorder, MemoryRecorder, Recorder
    from brainyard.runs.tensorboard import TensorBoardRecorder
    from brainyard.runs.terminal import TerminalRecorder
    from brainyard.training.api import train
    from brainyard.training.config import TrainerConfig
    from brainyard.training.evaluation import evaluate
    from brainyard.training.results import TrainResult
    from brainyard.training.trainer import Trainer

__all__ = [
    "PPO",
    "ActionSpec",
    "Actions",
    "BehaviorSpec",
    "Brain",
    "BrainyardError",
    "Env",
    "EnvError",
    "InputError",
    "JsonLinesRecorder",
    "Learner",
    "LearnerState",
    "MemoryRecorder",
    "NetworkSettings",
    "ObservationSpec",
    "OnnxBrain",
    "PPOSettings",
    "Recorder",
    "Score",
    "Steps",
    "TensorBoardRecorder",
    "TerminalRecorder",
    "TrainResult",
    "Trainer",
    "TrainerConfig",
    "evaluate",
    "load",
    "make_env",
    "train",
]


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"brainyard.{home}"), name)
    raise AttributeError(f"module 'brainyard' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
