"""Playing a target to be looked at: in a window, a video or a page."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from brainyard.brains.keyboard import Pressed
from brainyard.core.episodes import Episodes, EpisodeTracker
from brainyard.core.errors import InputError, describe
from brainyard.core.protocols import Brain, Env
from brainyard.play import players
from brainyard.rollout.collector import LocalCollector


def cast_for_play(
    env: Env,
    model: str | None,
    seed: int,
    *,
    human: bool,
    watch: bool = False,
    lead: str | None = None,
    pressed: Pressed | None = None,
) -> tuple[str, dict[str, Brain]]:
    """Without a model, each behaviour has its heuristic, or else random actions."""
    if human and model:
        raise InputError("Give either --model or --human.")
    if model:
        first, brains = players.cast(model, env, seed, watch=watch)
    else:
        brains = {
            name: players.heuristic_of(env, name) or players.random_brain(env, name, seed)
            for name in env.specs
        }
        first = next(iter(brains))
    lead = lead or first
    if human:
        brains[lead] = players.HumanLead(env, lead, brains[lead], pressed)
    return lead, brains


def played(env: Env, brains: Mapping[str, Brain], lead: str, seed: int) -> Iterator[Episodes]:
    """Plays for ever. After each step it gives those of the lead's episodes that have just ended."""
    newcomer = partial(players.random_brain, env, seed=seed)
    collector, episodes = LocalCollector(env, brains, seed, newcomer=newcomer, phase="play"), EpisodeTracker()
    while True:
        if asked := collector.exchange().get(lead):
            episodes.add(asked[0])
        yield episodes.take_finished()


def picture_of(env: Any) -> NDArray[np.uint8]:
    try:
        frame: Any = env.render() if hasattr(env, "render") else None
    except Exception as error:
        raise InputError(f"Drawing the target failed with {describe(error)}") from error
    if np.ndim(frame) != 3:
        raise InputError("This target cannot draw itself. Give it a render() that returns an RGB array.")
    return np.asarray(frame, np.uint8)[..., :3]
