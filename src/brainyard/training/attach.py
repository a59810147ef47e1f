"""Training from inside a game's own loop."""

import atexit
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import fields, replace
from typing import Any

from brainyard.agents.scene import Scene
from brainyard.brains.onnx_brain import load
from brainyard.brains.teams import roles_in
from brainyard.config.launch import Launch
from brainyard.config.resolve import ResolvedConfig, resolve_config
from brainyard.core.errors import InputError
from brainyard.core.seeds import derive_seed
from brainyard.core.steps import Actions, Steps
from brainyard.core.system.closing import Closing
from brainyard.envs.vec_env import Batches, VecEnv
from brainyard.envs.wrappers import EnvWrapper, WithBots
from brainyard.rollout.collector import Exchange
from brainyard.runs.recorders.basic import Recorder
from brainyard.training.build import build_trainer
from brainyard.training.results import TrainResult


class DrivenScene(EnvWrapper):
    """A scene whose game keeps its own loop. Its next batches are whatever that loop last delivered."""

    def __init__(self, inner: VecEnv) -> None:
        super().__init__(inner)
        self.capabilities = replace(inner.capabilities, may_wait=True)
        self._batches: Batches = {}
        self._has_begun = False

    def deliver(self, batches: Batches) -> None:
        self._batches = self.inner.without_bots(batches) if isinstance(self.inner, WithBots) else batches

    def completed(self, actions: Mapping[str, Actions]) -> Mapping[str, Actions]:
        return self.inner.completed(actions) if isinstance(self.inner, WithBots) else actions

    def reset(self, seed: int) -> Batches:
        if self._has_begun:  # the first batches are from a reset already
            self._batches = self.inner.reset(seed)
        self._has_begun = True
        return self._batches

    def step(self, actions: Mapping[str, Actions]) -> Batches:
        return self._batches


class Attachment(Closing):
    """A trainer that advances with each `scene.step()`. When it stops, the best models take over."""

    def __init__(
        self, scene: Scene, config: ResolvedConfig, recorders: Sequence[Recorder], progress: bool
    ) -> None:
        self.result: TrainResult | None = None
        self._scene = scene
        with ExitStack() as stack:
            trainer = build_trainer(config, stack, recorders, progress=progress, drive=self._driven)
            self._run = trainer.exchanges(resume=config.launch.resume, force=config.launch.force)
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

    def _driven(self, env: VecEnv) -> DrivenScene:
        self._env = DrivenScene(env)
        return self._env

    def _answer(self, batches: Mapping[str, Steps]) -> Mapping[str, Actions] | None:
        self._env.deliver(batches)
        exchange = self._resume(time.perf_counter() - self._left_at)
        if self.result and self.result.stopped_by == "interrupt":
            raise KeyboardInterrupt  # saved; now the game hears of it
        if exchange is None:
            return None
        return self._env.completed({name: actions for name, (_, actions) in exchange.items()})

    def _resume(self, message: float | KeyboardInterrupt | None) -> Exchange | None:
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
        scene, inner = self._scene, self._env.inner
        bots = inner.bots if isinstance(inner, WithBots) else {}
        for (name, team), brain in bots.items():
            scene.set_brain(name, brain, team=team)
        for name, behavior in result.behaviors.items():
            scene.set_trained_brain(name, load(behavior.best_model))
            for own, team in roles_in(inner.teams()):
                if own == name and (name, team) not in bots:
                    scene.set_brain(name, None, team=team)


def attach(scene: Scene, **options: Any) -> Attachment:
    """Train a scene whose game calls `scene.step()` itself. `options` are those of `train`.

    The game is the only environment, so now and then it is reset for a model to be evaluated.
    """
    if scene.trainer:
        raise InputError("A trainer is already attached to this scene. Close it first.")
    if not scene.specs:
        raise InputError("The scene has no agents. Add at least one of each behaviour before attach().")
    launch = Launch(**{each.name: options.pop(each.name) for each in fields(Launch) if each.name in options})
    given = {key: options.pop(key) for key in ("config", "overrides", "float_images") if key in options}
    recorders, progress = options.pop("recorders", ()), options.pop("progress", True)
    return Attachment(scene, resolve_config(scene, launch, settings=options, **given), recorders, progress)
