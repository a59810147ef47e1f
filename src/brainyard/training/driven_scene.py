"""A scene whose game keeps its own loop, as an `Env`."""

from collections.abc import Mapping

from brainyard.agents.scene import Scene
from brainyard.core.protocols import Env
from brainyard.core.steps import Actions, Steps
from brainyard.envs.wrappers import EnvWrapper, WithBots
from brainyard.play.seating import Seating


class DrivenScene(EnvWrapper):
    """Its next batches are whatever the game's loop last left in it."""

    is_driven = True

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self._batches: Mapping[str, Steps] = {}
        self._has_begun = False

    def seated(self, seating: Seating) -> Env:
        self.inner = seating.applied(self.inner)
        return self

    def deliver(self, batches: Mapping[str, Steps]) -> None:
        self._batches = self.inner.without_bots(batches) if isinstance(self.inner, WithBots) else batches

    def completed(self, actions: Mapping[str, Actions]) -> Mapping[str, Actions]:
        return self.inner.completed(actions) if isinstance(self.inner, WithBots) else actions

    def reset(self, seed: int) -> Mapping[str, Steps]:
        if self._has_begun:  # the first batches are from a reset already
            self._batches = self.inner.reset(seed)
        self._has_begun = True
        return self._batches

    def step(self, actions: Mapping[str, Actions]) -> Mapping[str, Steps]:
        return self._batches

    def close(self) -> None:
        pass
