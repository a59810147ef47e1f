"""Opening the environments of a run: the one to train in, and those to evaluate in."""

import importlib
from collections.abc import Callable, Collection
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace

from brainyard.config.defaults import default_copies
from brainyard.config.resolve import ResolvedConfig
from brainyard.config.schema import bots_in
from brainyard.core.errors import InputError
from brainyard.core.seeds import derive_seed
from brainyard.distributed.placement import can_split, may_use_workers, start_workers
from brainyard.distributed.user_code import UserCode
from brainyard.envs.game_vec_env import GameVecEnv, with_opening_moves
from brainyard.envs.vec_env import VecEnv
from brainyard.envs.wrappers import with_frames
from brainyard.evaluation.episodes import WIDE_EPISODES, LocalEvaluation
from brainyard.evaluation.requests import Evaluation
from brainyard.play.rivals import may_have_undeclared_teams
from brainyard.play.seating import Seating
from brainyard.training.warm_start.sources import WarmStarts

_MAX_EVAL_BOARDS = 1024

# Wraps the training environment of a game that keeps its own loop.
Drive = Callable[[VecEnv], VecEnv]


@dataclass(frozen=True)
class Environments:
    """`config` has the defaults that depend on them. `bots` are the behaviours that `training` hides."""

    config: ResolvedConfig
    training: VecEnv
    evaluation: Evaluation
    bots: Collection[str]
    is_interrupted: bool = False  # Ctrl-C came while the game was being timed, so the run is to stop at once


def open_environments(
    config: ResolvedConfig, starts: WarmStarts, stack: ExitStack, drive: Drive | None = None
) -> Environments:
    """`stack` closes them."""
    seating = Seating.of(*bots_in(config.layer))
    code = UserCode.before_building(config.target) if may_use_workers(config) else None
    local = stack.enter_context(ExitStack())  # what workers would replace
    whole = _open_training_env(config, local)
    if not (drive or config.target.is_external):  # those can be stepped only by the run itself
        if not config.launch.asks_for_workers and (copies := default_copies(config.run, config.layer, whole)):
            whole = whole.with_fewer_copies(copies)
        seating = replace(_with_teams(seating, config, whole), readings=starts.readings_for(whole))
    env = seating.applied(whole)
    config = config.with_defaults_for(env)
    env = drive(env) if drive else with_opening_moves(env, config.run.opening_moves)
    env = with_frames(env, config.run.frame_stack)  # in evaluation, a model stacks them itself
    bots = whole.specs.keys() - env.specs.keys()

    eval_target = config.eval_target or config.target
    is_evaluated_here = env.capabilities.rules is not None or eval_target.is_external
    eval_env = _open_eval_env(config, env, seating, stack if is_evaluated_here else local)
    evaluation: Evaluation = local_evaluation(env, eval_env, config.run.eval_max_steps)
    evaluates = eval_env is not None and not is_evaluated_here
    try:
        workers = start_workers(config, env, seating, code, stack, evaluates=evaluates) if code else None
    except KeyboardInterrupt:
        if config.launch.asks_for_workers or config.launch.force:
            raise  # nothing is replaced for a run that never was
        return Environments(config, env, evaluation, bots, is_interrupted=True)
    if workers:
        local.close()
        evaluation = workers.evaluation or local_evaluation(workers.env, eval_env, config.run.eval_max_steps)
        return Environments(config, workers.env, evaluation, bots)
    if eval_env and (wide_env := _open_wide_env(config, env, seating, local)):
        evaluation = LocalEvaluation(eval_env, config.run.eval_max_steps, wide_env=wide_env)
    return Environments(config, env, evaluation, bots)


def local_evaluation(env: VecEnv, eval_env: VecEnv | None, max_steps: int) -> LocalEvaluation:
    """Without an `eval_env`, models play in the training environment. A board game needs only its rules."""
    if eval_env is None:
        return LocalEvaluation(env, max_steps, is_in_place=not env.capabilities.is_contest)
    if eval_env.unwrapped is env.unwrapped:
        raise InputError("Evaluation would reset the training environment. Give it its own, or None.")
    ours, theirs = ({name: x.with_frames(1) for name, x in each.specs.items()} for each in (env, eval_env))
    names = ours.keys() & theirs.keys() if env.capabilities.may_add_behaviors else ours.keys() | theirs.keys()
    if any(ours.get(name) != theirs.get(name) for name in names):
        raise InputError(
            "The evaluation environment must have the same behaviours and specs as the training one."
        )
    return LocalEvaluation(eval_env, max_steps)


def _open_training_env(config: ResolvedConfig, stack: ExitStack) -> VecEnv:
    target, run = config.target, config.run
    if not target.is_external:  # a target that is written in JAX must find the device chosen
        _start_jax(config.launch.device)
    env = target.open(run.num_envs, target.training_arguments(run.env_args, run.seed, config.folder.logs))
    if not target.is_live:
        stack.enter_context(closing(env))
    env.set_parameters(run.parameters(final=False))
    if target.is_external:  # an engine takes seconds to start, and so does JAX
        env.launch()
        _start_jax(config.launch.device)
        importlib.import_module("brainyard.learners.ppo.learner")  # with the libraries of every learner
    return env


def _start_jax(device: str) -> None:
    from brainyard.nets.devices import use_device

    use_device(device)


def _with_teams(seating: Seating, config: ResolvedConfig, env: VecEnv) -> Seating:
    """Looks for teams in a spare copy, if there can be one, since a game may count its steps."""
    if may_have_undeclared_teams(env) and config.target.has_second_copy:
        with suppress(InputError), ExitStack() as stack:
            copy = config.target.open(config.run.num_envs, config.run.env_args)
            if copy.unwrapped is not env.unwrapped:
                return seating.with_teams_of(_owned(copy, config, stack))
    return seating.with_teams_of(env)


def _open_eval_env(config: ResolvedConfig, env: VecEnv, seating: Seating, stack: ExitStack) -> VecEnv | None:
    """None where models are to play in the training environment."""
    run, target = config.run, config.eval_target or config.target
    if rules := env.capabilities.rules:  # they hold no state, so they need checking and compiling only once
        return GameVecEnv(rules, min(run.n_episodes_per_eval, _MAX_EVAL_BOARDS))
    if not run.eval_interval or not (config.eval_target or target.has_second_copy):
        return None
    seed = derive_seed(run.seed, "evaluation")
    arguments = target.evaluation_arguments(run.env_args, seed, config.folder.logs, beside=run.num_envs or 1)
    try:
        if seating.fixes_size_of(env):
            eval_env = target.open(run.num_envs, arguments)
        else:
            eval_env = target.open_for_evaluation(-(-run.n_episodes_per_eval // len(env.teams())), arguments)
    except InputError:
        if config.eval_target or target.is_external:
            raise
        return None  # the same call has just worked, so the target allows no further copy
    return None if eval_env.unwrapped is env.unwrapped else seating.applied(_owned(eval_env, config, stack))


def _open_wide_env(config: ResolvedConfig, env: VecEnv, seating: Seating, stack: ExitStack) -> VecEnv | None:
    """For confirming a threshold. A scene of batches steps fifty arenas nearly as fast as ten."""
    run = config.run
    is_wanted = run.confirm_threshold and not run.eval_target and run.n_episodes_per_eval < WIDE_EPISODES
    if not is_wanted or env.arenas < WIDE_EPISODES or not can_split(config, env, seating):
        return None
    try:
        wide_env = config.target.open(WIDE_EPISODES, run.env_args)
    except InputError:  # it takes only some numbers of arenas
        return None
    return seating.applied(_owned(wide_env, config, stack))


def _owned(env: VecEnv, config: ResolvedConfig, stack: ExitStack) -> VecEnv:
    """A new environment, with the first lessons' parameters, that `stack` will close."""
    stack.enter_context(closing(env)).set_parameters(config.run.parameters(final=False))
    return env
