"""A `.demo` file as a target, for cloning where the game itself is not at hand."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from brainyard.core.steps import Actions, Steps
from brainyard.engines.unity.demos import read_outline
from brainyard.envs.python_target import NEEDS_A_FACTORY, PythonTarget
from brainyard.envs.vec_env import Batches, EnvCapabilities, VecEnv


class DemoTarget(PythonTarget):
    is_recording = True

    def __init__(self, text: str) -> None:
        super().__init__(partial(DemoEnv, Path(text).expanduser()))
        self.name, self.reference, self.no_workers_reason = Path(text).stem, text, NEEDS_A_FACTORY


class DemoEnv(VecEnv):
    """The demonstration's behaviour, with one agent that stands still."""

    def __init__(self, path: Path) -> None:
        demo = read_outline(path)
        super().__init__({demo.behavior: demo.spec}, EnvCapabilities(is_recording=True))
        self._batches = {demo.behavior: Steps([0], [each[:1] for each in demo.steps.observations])}

    def reset(self, seed: int) -> Batches:
        return self._batches

    def step(self, actions: Mapping[str, Actions]) -> Batches:
        return self._batches
