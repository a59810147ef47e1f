"""Playing a target to be looked at: in a window, a video or a page."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from brainyard.brains.teams import clear_memory
from brainyard.core.episodes import EpisodeTracker
from brainyard.core.errors import InputError, describe
from brainyard.core.protocols import Brain, Env
from brainyard.core.steps import Steps
from brainyard.play import players
from brainyard.play.recording import Recording
from brainyard.rollout.checked_env import CheckedEnv


def cast_for_play(
    env: Env, model: str | None, seed: int, *, watch: bool = False, lead: str | None = None
) -> tuple[str, dict[str, Brain]]:
    """Without a model, each behaviour has its heuristic, or else random actions."""
    if model:
        first, brains = players.cast(model, env, seed, watch=watch)
    else:
        brains = {
            name: players.heuristic_of(env, name) or players.random_brain(env, name, seed)
            for name in env.specs
        }
        first = next(iter(brains))
    return lead or first, brains


class Playback:
    """Play that stands still before each decision, so that a person can see what there is to decide.

    `steps` is the lead's batch, if it has one, and `ended` has the episodes that this batch ends.
    """

    def __init__(self, env: Env, brains: Mapping[str, Brain], lead: str, seed: int) -> None:
        self._env, self._brains, self._lead, self._seed = env, dict(brains), lead, seed
        self._checked, self._episodes = CheckedEnv(env, "play"), EpisodeTracker()
        for brain in brains.values():
            clear_memory(brain)
        self._receive(self._checked.reset(seed))

    def advance(self) -> None:
        actions = {name: self._brains[name].decide(steps) for name, steps in self._batches.items()}
        self._receive(self._checked.step(actions))

    def _receive(self, batches: Mapping[str, Steps]) -> None:
        for name in batches.keys() - self._brains.keys():
            self._brains[name] = players.random_brain(self._env, name, self._seed)
        self._batches, self.steps = batches, batches.get(self._lead)
        if self.steps is not None:
            self._episodes.add(self.steps)
            if isinstance(brain := self._brains[self._lead], Recording):
                brain.see(self.steps)
        self.ended = self._episodes.take_finished()


def picture_of(env: Any) -> NDArray[np.uint8]:
    try:
        frame: Any = env.render() if hasattr(env, "render") else None
    except NotImplementedError:  # from the base classes of Gymnasium and PettingZoo
        frame = None
    except Exception as error:
        raise InputError(f"Drawing the target failed with {describe(error)}") from error
    if np.ndim(frame) != 3:
        raise InputError("This target cannot draw itself. Give it a render() that returns an RGB array.")
    return np.asarray(frame, np.uint8)[..., :3]
