"""Opening a target outside the trainer, set up as its config says."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from brainyard.core.episodes import DEFAULT_EVAL_MAX_STEPS
from brainyard.core.errors import InputError
from brainyard.core.protocols import Env
from brainyard.core.samplers import Parameter
from brainyard.core.seeds import check_seed
from brainyard.envs.targets import (
    Target,
    is_config,
    make_env,
    make_eval_env,
    make_game,
    make_visible_env,
    set_parameters,
)
from brainyard.games import GAMES
from brainyard.games.protocol import Game
from brainyard.play.seating import Seating


@dataclass(frozen=True)
class Setup:
    """What a target says about its environment. Only a config says more than its `source`."""

    source: Target
    env_args: Mapping[str, Any] = field(default_factory=dict)
    num_envs: int | None = None
    first_parameters: Mapping[str, Parameter] = field(default_factory=dict)
    last_parameters: Mapping[str, Parameter] = field(default_factory=dict)
    eval_max_steps: int = DEFAULT_EVAL_MAX_STEPS
    baselines: tuple[str, ...] | None = None
    seating: Seating = field(default_factory=Seating)


def setup_of(
    target: Target | os.PathLike[str], seed: int | None = None, env_args: Mapping[str, Any] | None = None
) -> Setup:
    """`seed` and `env_args` are laid over the config's."""
    source = os.fspath(target) if isinstance(target, os.PathLike) else target
    given = {"env_args": env_args} | ({} if seed is None else {"seed": check_seed(seed)})
    if env_args is None and not is_config(source):
        return Setup(source)
    # Here, since the settings' libraries take as long to import as all the rest.
    from brainyard.config.layers import layer_of
    from brainyard.config.resolve import target_layer
    from brainyard.config.schema import RunConfig, seating_of

    source, layer = target_layer(source)
    run = layer.under(layer_of(given)).build(RunConfig)
    first, last = run.parameters(final=False), run.parameters(final=True)
    return Setup(
        source, run.env_args, run.num_envs, first, last, run.eval_max_steps, run.baselines, seating_of(layer)
    )


def open_for_play(
    setup: Setup, *, episodes: int = 1, visible: bool = False, behavior: str | None = None
) -> Env:
    """An environment outside training, with the parameters of the last lessons, and its bots in place.

    No bot plays all of `behavior`, which is for the caller's own player.
    """
    env = open_without_bots(setup, episodes=episodes, visible=visible, restart=episodes > 1)
    try:
        return setup.seating.making_room_for(behavior).applied(env)
    except BaseException:
        env.close()
        raise


def open_without_bots(
    setup: Setup, *, episodes: int = 1, visible: bool = False, restart: bool = False
) -> Env:
    env = (
        make_visible_env(setup.source, setup.env_args)
        if visible
        else make_eval_env(setup.source, episodes, setup.env_args, restart=restart)
    )
    set_parameters(env, setup.last_parameters)
    return env


def open_for_training(setup: Setup, num_envs: int | None = None) -> Env:
    """The environment as `train` would build it, for a trainer in another process."""
    env = make_env(setup.source, num_envs or setup.num_envs, setup.env_args)
    set_parameters(env, setup.first_parameters)
    return env


def open_game(target: Target | os.PathLike[str]) -> Game:
    setup = setup_of(target)
    if (game := make_game(setup.source, setup.env_args)) is None:
        raise InputError(
            f"{target} is not a board game. Name one of {', '.join(GAMES)}, openspiel:NAME or file.py:NAME."
        )
    return game
