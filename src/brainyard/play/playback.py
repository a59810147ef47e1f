"""Playing a target to be looked at: in a window, a video or a page."""

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from brainyard.core.episodes import EpisodeTracker
from brainyard.core.errors import InputError, describe
from brainyard.core.protocols import Brain
from brainyard.envs.vec_env import VecEnv
from brainyard.play.person import Person
from brainyard.play.recording import Recording
from brainyard.rollout.collector import LocalCollector


class Screen(Protocol):
    def show(self, frame: NDArray[np.uint8]) -> bool:
        """Takes one picture, and says whether it wants more."""

    def close(self) -> None: ...


class Playback:
    """Play that stands still before each decision, so that a person can see what there is to decide.

    `steps` is the lead's batch, if it has one, and `ended` has the episodes that this batch ends.
    """

    def __init__(self, env: VecEnv, brains: Mapping[str, Brain], lead: str, seed: int) -> None:
        self._collector, self._episodes = LocalCollector(env, brains, seed, phase="play"), EpisodeTracker()
        self._lead, self._lead_brain = lead, brains.get(lead)
        self._look()

    def advance(self) -> None:
        self._collector.decide(self._batches)
        self._look()

    def _look(self) -> None:
        self._batches = self._collector.advance()
        self.steps = self._batches.get(self._lead)
        if self.steps is not None:
            self._episodes.add(self.steps)
            if isinstance(self._lead_brain, Recording):
                self._lead_brain.see(self.steps)
        self.ended = self._episodes.take_finished()


def picture_of(env: VecEnv, agent: tuple[str, int] | None = None) -> NDArray[np.uint8]:
    """The environment's picture, or one that shows this agent of this behaviour."""
    try:
        frame = env.picture_with(*agent) if agent else env.render()
    except NotImplementedError:  # from the base classes of Gymnasium and PettingZoo
        frame = None
    except Exception as error:
        raise InputError(f"Drawing the target failed with {describe(error)}") from error
    if frame is None or np.ndim(frame) != 3:
        raise InputError("This target cannot draw itself. Give it a render() that returns an RGB array.")
    return np.asarray(frame, np.uint8)[..., :3]


def play_frames(
    env: VecEnv,
    brains: Mapping[str, Brain],
    lead: str,
    screens: Sequence[Screen],
    seed: int,
    max_frames: float,
    is_over: Callable[[], bool] = bool,
    *,
    person: Person | None = None,
) -> tuple[int, list[float]]:
    """Plays onto the screens until one closes. Gives the number of frames, and each episode's return."""
    playback, frames = Playback(env, brains, lead, seed), 0
    returns: list[float] = []
    while True:
        returns += playback.ended.returns.tolist()
        frame = picture_of(env) if screens else None
        while True:
            frames += bool(screens)
            is_open = [screen.show(frame) for screen in screens if frame is not None]
            if not all(is_open) or frames >= max_frames or is_over():
                return frames, returns
            if person is None or person.has_answer(playback.steps):
                break
        playback.advance()
