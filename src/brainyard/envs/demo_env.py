"""A `.demo` file as a target, for cloning where the game itself is not at hand."""

from collections.abc import Mapping
from pathlib import Path

from brainyard.core.steps import Actions, Steps
from brainyard.engines.unity.demos import read_outline


class DemoEnv:
    """It has the demonstration's behaviour, and one agent that stands still."""

    is_recording = True

    def __init__(self, path: Path) -> None:
        demo = read_outline(path)
        self.specs = {demo.behavior: demo.spec}
        self._batches = {demo.behavior: Steps([0], [each[:1] for each in demo.steps.observations])}

    def reset(self, seed: int) -> Mapping[str, Steps]:
        return self._batches

    def step(self, actions: Mapping[str, Actions]) -> Mapping[str, Steps]:
        return self._batches

    def close(self) -> None:
        pass
