"""Opening a target outside the trainer, set up as its config says."""

import os
from typing import Any

from brainyard.core.errors import InputError
from brainyard.core.protocols import Env
from brainyard.envs.targets import (
    Target,
    make_env,
    make_eval_env,
    make_game,
    make_visible_env,
    set_parameters,
)
from brainyard.games import GAMES
from brainyard.games.protocol import Game
from brainyard.runs.config_files import layer_of
from brainyard.training.config import RunConfig
from brainyard.training.run_settings import target_layer


def open_for_play(
    target: Target | os.PathLike[str], *, episodes: int, visible: bool = False, **settings: Any
) -> tuple[Env, RunConfig]:
    """An environment outside training, set up as the target's config says."""
    source, layer = target_layer(target)
    config = layer.under(layer_of(settings)).build(RunConfig)
    env = (
        make_visible_env(source, config.env_args)
        if visible
        else make_eval_env(source, episodes, config.env_args)
    )
    set_parameters(env, config.parameters(final=True))
    return env, config


def open_for_training(target: Target | os.PathLike[str], num_envs: int | None) -> Env:
    """The environment as `train` would build it, for a trainer in another process."""
    source, layer = target_layer(target)
    config = layer.build(RunConfig)
    env = make_env(source, num_envs or config.num_envs, config.env_args)
    set_parameters(env, config.parameters(final=False))
    return env


def game_if_any(target: Target | os.PathLike[str]) -> Game | None:
    """A board game outside training, with the options in the target's config."""
    source, layer = target_layer(target)
    return make_game(source, layer.build(RunConfig).env_args)


def open_game(target: Target | os.PathLike[str]) -> Game:
    if (game := game_if_any(target)) is None:
        raise InputError(
            f"{target} is not a board game. Name one of {', '.join(GAMES)}, openspiel:NAME or file.py:NAME."
        )
    return game
