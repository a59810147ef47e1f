"""Opening the environments on which a run is evaluated."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from brainyard.agents.scene import Scene
from brainyard.core.errors import InputError
from brainyard.core.protocols import Env
from brainyard.core.seeds import derive_seed
from brainyard.envs.game_copies import GameCopies
from brainyard.envs.targets import (
    Target,
    is_instance,
    is_unity,
    make_env,
    make_eval_env,
    rules_in,
    set_parameters,
    takes_num_envs,
)
from brainyard.runs.selection import CONFIRMATION_EPISODES
from brainyard.training.config import RunConfig
from brainyard.training.trainer import Trainer
from brainyard.unity.side_channels import Greeter, SideChannel
from brainyard.unity.wire import BASE_PORT

log = logging.getLogger("brainyard")


def open_eval_env(
    source: Target,
    env: Env,
    run: RunConfig,
    logs: Path,
    side_channels: Sequence[SideChannel],
    stack: ExitStack,
) -> Env | None:
    if rules := rules_in(env):  # they hold no state, so they need checking and compiling only once
        if run.eval_target:
            raise InputError("A board game is evaluated on itself. Leave eval_target out.")
        return GameCopies(rules, min(run.n_episodes_per_eval, 1024))
    source, arguments = run.eval_target or source, dict(run.env_args)
    if is_instance(source):
        log.warning(
            "One live environment leaves none to evaluate on, so the training reward picks the best "
            "model. Pass a class or function that makes the environment."
        )
        return None
    if is_unity(source):
        port = int(arguments.get("base_port", BASE_PORT)) + (run.num_envs or 1)
        seed = derive_seed(run.seed, "evaluation")
        arguments |= {
            "base_port": port,
            "seed": seed,
            "log_dir": logs,
            "log_name": "Evaluation",
        }
        arguments["side_channels"] = [Greeter(channel) for channel in side_channels]
    eval_env = stack.enter_context(closing(make_eval_env(source, run.n_episodes_per_eval, arguments)))
    set_parameters(eval_env, run.parameters(final=False))
    return eval_env


def widen_confirmation(trainer: Trainer, source: Target, run: RunConfig, stack: ExitStack) -> None:
    """A scene of batches steps fifty copies nearly as fast as ten."""
    episodes = CONFIRMATION_EPISODES // 2
    is_batched = isinstance(trainer.env, Scene) and getattr(trainer.env, "num_envs", 1) >= episodes
    if is_batched and not run.eval_target and run.n_episodes_per_eval < episodes and takes_num_envs(source):
        try:
            env = stack.enter_context(closing(make_env(source, episodes, run.env_args)))
        except InputError:  # it takes only some numbers of copies, so the usual environment confirms
            return
        set_parameters(env, run.parameters(final=False))
        trainer.confirm_on(env, episodes)
