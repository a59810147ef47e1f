"""Opening the environments on which a run is evaluated."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from brainyard.config.schema import RunConfig
from brainyard.core.errors import InputError
from brainyard.core.protocols import Env
from brainyard.core.seeds import derive_seed
from brainyard.engines.unity.side_channels import Greeter, SideChannel
from brainyard.engines.unity.wire import BASE_PORT
from brainyard.envs.game_vec_env import GameVecEnv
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
from brainyard.envs.wrappers import arenas_in, teams_in, unwrapped
from brainyard.evaluation.selector import CONFIRMATION_EPISODES
from brainyard.play.seating import Seating
from brainyard.training.trainer import Trainer


def open_eval_env(
    source: Target,
    env: Env,
    run: RunConfig,
    seating: Seating,
    logs: Path,
    side_channels: Sequence[SideChannel],
    stack: ExitStack,
) -> Env | None:
    """None where models are to play in the training environment."""
    if rules := rules_in(env):  # they hold no state, so they need checking and compiling only once
        if run.eval_target:
            raise InputError("A board game is evaluated on itself. Leave eval_target out.")
        return GameVecEnv(rules, min(run.n_episodes_per_eval, 1024))
    is_editor = is_unity(source) and not str(source).partition(":")[2]
    if not run.eval_interval or (not run.eval_target and (is_instance(source) or is_editor)):
        return None
    source, arguments = run.eval_target or source, dict(run.env_args)
    if is_unity(source):
        port = int(arguments.get("base_port", BASE_PORT)) + (run.num_envs or 1)
        arguments |= {"base_port": port, "seed": derive_seed(run.seed, "evaluation"), "log_dir": logs}
        arguments |= {"log_name": "Evaluation", "side_channels": [Greeter(each) for each in side_channels]}
    try:
        if seating.fixes_size_of(env):
            eval_env = make_env(source, run.num_envs, arguments)
        else:
            eval_env = make_eval_env(source, -(-run.n_episodes_per_eval // len(teams_in(env))), arguments)
    except InputError:
        if run.eval_target or is_unity(source):
            raise
        return None  # the same call has just worked, so the target allows no further copy
    if eval_env is unwrapped(env):
        return None
    set_parameters(stack.enter_context(closing(eval_env)), run.parameters(final=False))
    return seating.applied(eval_env)


def widen_confirmation(
    trainer: Trainer, source: Target, run: RunConfig, seating: Seating, stack: ExitStack
) -> None:
    """A scene of batches steps fifty copies nearly as fast as ten."""
    episodes = CONFIRMATION_EPISODES // 2
    is_batched = arenas_in(trainer.env) >= episodes and not seating.fixes_size_of(trainer.env)
    if is_batched and not run.eval_target and run.n_episodes_per_eval < episodes and takes_num_envs(source):
        try:
            env = stack.enter_context(closing(make_env(source, episodes, run.env_args)))
        except InputError:  # it takes only some numbers of copies, so the usual environment confirms
            return
        set_parameters(env, run.parameters(final=False))
        trainer.confirm_on(seating.applied(env), episodes)
