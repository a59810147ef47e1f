"""Training from inside a game's own loop."""

import atexit
import time
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any, Self

from brainyard.agents.scene import Scene
from brainyard.brains.onnx_brain import load
from brainyard.core.errors import InputError
from brainyard.core.seeds import derive_seed
from brainyard.core.specs import BehaviorSpec
from brainyard.core.steps import Actions, Steps
from brainyard.training.api import prepare
from brainyard.training.results import TrainResult


class _Mailbox:
    """An `Env` whose next batches are whatever the game's loop last left in it."""

    def __init__(self, scene: Scene) -> None:
        self._scene, self.agent_counts = scene, scene.agent_counts
        self.reward_threshold, self.discount = scene.reward_threshold, scene.discount
        self.set_parameters, self.statistics = scene.set_parameters, scene.statistics
        self.batches: Mapping[str, Steps] = {}
        self._has_begun = False

    @property
    def specs(self) -> Mapping[str, BehaviorSpec]:
        return self._scene.specs

    def reset(self, seed: int) -> Mapping[str, Steps]:
        if self._has_begun:  # a lesson asks for it
            self.batches = self._scene.reset(seed)
        self._has_begun = True
        return self.batches

    def step(self, actions: Mapping[str, Actions]) -> Mapping[str, Steps]:
        return self.batches

    def close(self) -> None:
        pass


class Attachment:
    """A trainer that advances with each `scene.step()`. When it stops, the best models take over."""

    def __init__(self, scene: Scene, options: Mapping[str, Any]) -> None:
        if scene.trainer:
            raise InputError("A trainer is already attached to this scene. Close it first.")
        if not scene.specs:
            raise InputError("The scene has no agents. Add at least one of each behaviour before attach().")
        self.result: TrainResult | None = None
        self._scene, self._mailbox = scene, _Mailbox(scene)
        with ExitStack() as stack:
            trainer, modes = prepare(stack, self._mailbox, type(scene).__name__, False, **options)
            self._run = trainer.exchanges(**modes)
            self._stack = stack.pop_all()
        scene.trainer = self._answer
        atexit.register(self.close)
        self._resume(None)
        scene.reset(derive_seed(trainer.config.seed, "training", trainer.steps))

    @property
    def is_training(self) -> bool:
        return self._scene.trainer == self._answer

    def close(self) -> TrainResult | None:
        """Stop now, and save. The end of the program does this too."""
        if self.is_training:
            self._resume(KeyboardInterrupt())
        return self.result

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _answer(self, batches: Mapping[str, Steps]) -> Mapping[str, Actions] | None:
        self._mailbox.batches = batches
        exchange = self._resume(time.perf_counter() - self._left_at)
        if self.result and self.result.stopped_by == "interrupt":
            raise KeyboardInterrupt  # saved; now the game hears of it
        return None if exchange is None else {name: actions for name, (_, actions) in exchange.items()}

    def _resume(self, message: float | KeyboardInterrupt | None) -> Any:
        try:
            if isinstance(message, KeyboardInterrupt):
                return self._run.throw(message)
            return self._run.send(message)
        except BaseException as ending:
            self._scene.trainer = None
            atexit.unregister(self.close)
            self._stack.close()
            if not isinstance(ending, StopIteration):
                raise
            self.result = result = ending.value
            for name, behavior in result.behaviors.items():
                self._scene.set_brain(name, load(behavior.best_model))
            return None
        finally:
            self._left_at = time.perf_counter()


def attach(scene: Scene, **options: Any) -> Attachment:
    """Train a scene whose game calls `scene.step()` itself. `options` are those of `train`.

    The game is the only environment, so the smoothed training reward picks the best model.
    """
    return Attachment(scene, options)
