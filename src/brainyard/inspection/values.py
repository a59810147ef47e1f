"""The value estimates of the learner that a model came from. The model's own file has no critic."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from brainyard.brains.model_info import ModelInfo
from brainyard.config.layers import Layer, layer_of
from brainyard.config.mlagents.translation import read_config
from brainyard.config.resolve import choose_learner
from brainyard.core.errors import WRONG_SHAPE, InputError
from brainyard.games.rules import Rules
from brainyard.learners.protocol import EpisodeRows, capabilities_of
from brainyard.learners.registry import BUILT_IN
from brainyard.learners.settings import Situation
from brainyard.nets.settings import stored_network
from brainyard.runs.checkpoints import Checkpoint
from brainyard.runs.folder import CHECKPOINT_SUFFIX, RunFolder

Critic = Callable[[EpisodeRows], NDArray[np.float64]]
_MOST_FALLS = 3


def checkpoint_of(model: Path, info: ModelInfo, run: Path | None) -> Path | None:
    """The one beside a model, or else that of its step in its run."""
    in_run = [RunFolder(run).checkpoint(info.behavior, info.step)] if run and info.step is not None else []
    return next(filter(Path.is_file, [model.with_suffix(CHECKPOINT_SUFFIX), *in_run]), None)


def critic_of(path: Path, info: ModelInfo, config: Path | None, rules: Rules | None) -> Critic:
    """Builds the learner again from a checkpoint. If that cannot be done, the error says why."""
    if not path.is_file() or (checkpoint := Checkpoint.read(path)).steps != info.step:
        raise InputError("the model's checkpoint, which has the critic, is neither beside it nor in its run")
    values = checkpoint.learner.values
    if (algo := values.get("algo")) not in BUILT_IN or algo == "bc":
        raise InputError(f"{algo or 'its learner'} has none to give")
    layer = read_config(config, with_player=False) if config else Layer({}, {})
    # A checkpoint must never choose code to run, so a user's encoders come from the config.
    network = {key: value for key, value in stored_network(values).items() if key != "encoders"}
    situation = Situation(checkpoint.spec, rules=rules)
    _, settings, net = choose_learner(
        layer_of({"algo": algo}).under(layer), info.behavior, situation, network
    )
    try:
        learner = BUILT_IN[algo].create(situation, settings, net, 0)
        learner.restore(checkpoint.learner)
    except WRONG_SHAPE as error:
        raise InputError(f"its learner could not be built again ({str(error).rstrip('.')})") from error
    critic = capabilities_of(learner).episode_values
    assert critic
    return critic


def largest_falls(
    values: NDArray[np.float64], rewards: NDArray[np.float64], *, is_terminated: bool
) -> list[int]:
    """The decisions after which the value fell most, and no reward made up for it. Largest first."""
    falls = values - (rewards - np.median(rewards)) - np.append(values[1:], 0.0)
    falls[-1] *= is_terminated
    found, apart = list[int](), max(1, len(values) // 50)
    while len(found) < _MOST_FALLS and falls.max() > 0:
        found.append(at := int(falls.argmax()))
        falls[max(0, at - apart) : at + apart + 1] = 0
    return found
