"""Training from inside a game's own loop."""

import atexit
import time
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any, Self

from brainyard.agents.scene import Scene
from brainyard.brains.onnx_brain import load
from brainyard.brains.teams import roles_in
from brainyard.core.errors import InputError
from brainyard.core.seeds import derive_seed
from brainyard.core.steps import Actions, Steps
from brainyard.envs.wrappers import WithBots, teams_in
from brainyard.training.api import prepare
from brainyard.training.driven_scene import DrivenScene
from brainyard.training.results import TrainResult


class Attachment:
    """A trainer that advances with each `scene.step()`. When it stops, the best models take over."""

    def __init__(self, scene: Scene, options: Mapping[str, Any]) -> None:
        if scene.trainer:
            raise InputError("A trainer is already attached to this scene. Close it first.")
        if not scene.specs:
            raise InputError("The scene has no agents. Add at least one of each behaviour before attach().")
        self.result: TrainResult | None = None
        self._scene, self._mailbox = scene, DrivenScene(scene)
        with ExitStack() as stack:
            trainer, modes = prepare(stack, self._mailbox, type(scene).__name__, **options)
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
        self._mailbox.deliver(batches)
        exchange = self._resume(time.perf_counter() - self._left_at)
        if self.result and self.result.stopped_by == "interrupt":
            raise KeyboardInterrupt  # saved; now the game hears of it
        if exchange is None:
            return None
        return self._mailbox.completed({name: actions for name, (_, actions) in exchange.items()})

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
            self._hand_over(result)
            return None
        finally:
            self._left_at = time.perf_counter()

    def _hand_over(self, result: TrainResult) -> None:
        """Each best model takes the seats that its learner had, and the bots keep theirs."""
        scene, inner = self._scene, self._mailbox.inner
        bots = inner.bots if isinstance(inner, WithBots) else {}
        for (name, team), brain in bots.items():
            scene.set_brain(name, brain, team=team)
        for name, behavior in result.behaviors.items():
            scene.set_trained_brain(name, load(behavior.best_model))
            for own, team in roles_in(teams_in(inner)):
                if own == name and (name, team) not in bots:
                    scene.set_brain(name, None, team=team)


def attach(scene: Scene, **options: Any) -> Attachment:
    """Train a scene whose game calls `scene.step()` itself. `options` are those of `train`.

    The game is the only environment, so now and then it is reset for a model to play a trial.
    """
    return Attachment(scene, options)
