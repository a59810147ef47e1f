"""Building the parts of a run from its config, and a trainer from those parts."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial

from brainyard.config.resolve import ResolvedConfig
from brainyard.core.episodes import DEFAULT_EVAL_MAX_STEPS
from brainyard.core.errors import InputError
from brainyard.core.system.log import log, notify
from brainyard.distributed.worker_env import WorkerEnv
from brainyard.envs.vec_env import VecEnv
from brainyard.evaluation.baselines import baselines_of
from brainyard.evaluation.exploitability import Exploiter
from brainyard.evaluation.requests import Evaluation
from brainyard.evaluation.scheduler import EvalSchedule, EvalScheduler
from brainyard.evaluation.selector import BestModelSelector, SelectionRules
from brainyard.runs.origin import origin_of
from brainyard.runs.recorders.basic import Recorder
from brainyard.runs.recorders.notebook import NotebookRecorder, is_in_notebook
from brainyard.runs.recorders.terminal import TerminalRecorder
from brainyard.training.behavior import RunContext
from brainyard.training.best_response import train_best_response
from brainyard.training.curriculum import Curriculum
from brainyard.training.environments import Drive, open_environments
from brainyard.training.learner_factory import Describe, LearnerFactory
from brainyard.training.trainer import TrainingLoop
from brainyard.training.warm_start.sources import WarmStarts


def build_trainer(
    config: ResolvedConfig,
    stack: ExitStack,
    recorders: Sequence[Recorder] = (),
    *,
    progress: bool = False,
    drive: Drive | None = None,
    describe: Describe | None = None,
) -> TrainingLoop:
    """A trainer that has written nothing yet. `stack` closes what is opened; `progress` shows the run."""
    starts = WarmStarts(config)  # a wrong name shows before anyone waits for an engine
    envs = open_environments(config, starts, stack, drive)
    config, env, run = envs.config, envs.training, envs.config.run
    terminal = NotebookRecorder() if is_in_notebook() else TerminalRecorder()
    announce = (
        terminal.say if progress and isinstance(terminal, TerminalRecorder) else partial(log.info, "%s")
    )
    learners = LearnerFactory(config, env, envs.bots, starts, describe, announce)
    target = config.target
    if target.reference is None and not target.is_live:
        notify(
            "This run's game is a lambda or an object with no name, so its configuration.yaml cannot "
            "repeat it. Name a class or a function for that."
        )
    origin = origin_of(target.source_files(), can_repeat=target.reference is not None)
    context = RunContext(run, config.folder, Curriculum(run.environment_parameters, run.seed), origin)
    context.interrupts.requested = envs.is_interrupted
    recorders = [*recorders, terminal] if progress else recorders
    trainer = TrainingLoop(context, env, learners, build_scheduler(context, env, envs.evaluation), recorders)
    if progress:
        stack.enter_context(terminal)
    return trainer


def build_scheduler(context: RunContext, env: VecEnv, evaluation: Evaluation) -> EvalScheduler:
    """The scheduler and its selector, whose rules come from the config."""
    config, is_board_game = context.config, env.capabilities.is_contest
    if config.confirm_threshold and config.eval_threshold is None:
        raise InputError(
            "confirm_threshold needs an eval_threshold. Give one, or set confirm_threshold to false."
        )
    if config.baselines and not env.capabilities.may_add_behaviors:
        if len(env.teams()) < 2:
            raise InputError("Only a game of several players has baselines. Leave them out.")
        baselines_of(env, config.baselines, env.teams())
    if is_board_game and config.eval_max_steps != DEFAULT_EVAL_MAX_STEPS:
        raise InputError("Rated games are played to their end. Leave eval_max_steps out.")
    is_evaluated = config.eval_interval or config.eval_share is not None or evaluation.is_in_place
    if config.eval_threshold is not None and not is_evaluated:
        raise InputError("Only evaluation can meet eval_threshold here. Give eval_interval or eval_share.")
    game = env.capabilities.rules
    has_secrets = bool(game and game.has_secrets and is_board_game)
    always_samples = env.capabilities.samples_actions or evaluation.samples_actions or has_secrets
    train_reply = partial(train_best_response, seed=config.seed, check=context.interrupts.check)
    rules = SelectionRules(
        episodes=config.n_episodes_per_eval,
        confirming=evaluation.wide_episodes or config.n_episodes_per_eval,
        seed=config.seed,
        highest_mean=config.best_rule == "mean",
        threshold=config.eval_threshold,
        confirms=config.confirm_threshold,
        is_thrifty=evaluation.is_in_place,
        is_board_game=is_board_game,
        always_samples=always_samples,
        tries_sampling=env.capabilities.is_in_engine and not always_samples,
        is_lucky=bool(game and game.has_luck),
        has_points=bool(game and game.has_points),
        exploiter=Exploiter(game, train_reply) if game and has_secrets else None,
    )
    overlaps = isinstance(env, WorkerEnv) and not config.repeatable
    schedule = EvalSchedule(config.eval_interval, config.eval_share, config.reward_window, overlaps)
    baselines_for = partial(baselines_of, env, config.baselines)
    return EvalScheduler(
        BestModelSelector(rules), evaluation, schedule, baselines_for, context.timer, context.interrupts.check
    )
