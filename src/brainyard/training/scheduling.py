"""Setting up a run's evaluation from its settings and environments."""

from collections.abc import Callable, Mapping
from functools import partial

from brainyard.config.schema import TrainerConfig
from brainyard.core.episodes import DEFAULT_EVAL_MAX_STEPS
from brainyard.core.errors import InputError
from brainyard.core.protocols import Env
from brainyard.core.system.timers import Timer
from brainyard.envs.targets import is_contest, rules_in
from brainyard.envs.wrappers import teams_in
from brainyard.evaluation.baselines import baselines_of
from brainyard.evaluation.board_games import BoardEvaluator
from brainyard.evaluation.episodes import EpisodeEvaluator
from brainyard.evaluation.requests import Evaluator
from brainyard.evaluation.scheduler import Behavior, EvalScheduler, Schedule
from brainyard.evaluation.selector import BestModelSelector, SelectionRules


def scheduler_for(
    env: Env,
    eval_env: Env | None,
    behaviors: Mapping[str, Behavior],
    config: TrainerConfig,
    timer: Timer,
    check_interrupts: Callable[[], None],
) -> EvalScheduler:
    board = rules_in(env) if is_contest(env) else None
    if config.baselines and not getattr(env, "may_add_behaviors", False):
        if len(teams := teams_in(env)) < 2:
            raise InputError("Only a game of several players has baselines. Leave them out.")
        baselines_of(env, config.baselines, teams)
    if board and config.eval_max_steps != DEFAULT_EVAL_MAX_STEPS:
        raise InputError("Rated games are played to their end. Leave eval_max_steps out.")
    if (
        not config.eval_interval
        and config.eval_share is None
        and eval_env
        and config.eval_threshold is not None
    ):
        raise InputError("Only evaluation can meet eval_threshold here. Give eval_interval or eval_share.")
    is_in_place = eval_env is None and not board
    rules = SelectionRules(
        episodes=config.n_episodes_per_eval,
        confirming=config.n_episodes_per_eval,
        seed=config.seed,
        highest_mean=config.best_rule == "mean",
        threshold=config.eval_threshold,
        confirms=config.confirm_threshold,
        is_thrifty=is_in_place,
        is_board_game=board is not None,
        always_samples=any(getattr(each, "samples_actions", False) for each in (env, eval_env)),
    )
    evaluator: Evaluator = (
        BoardEvaluator(board, lambda: scheduler.check())
        if board
        else EpisodeEvaluator(eval_env or env, config.eval_max_steps)
    )
    schedule = Schedule(config.eval_interval, config.eval_share, is_in_place, config.reward_window)
    baselines_for = partial(baselines_of, env, config.baselines)
    scheduler = EvalScheduler(
        BestModelSelector(rules), evaluator, behaviors, schedule, baselines_for, timer, check_interrupts
    )
    return scheduler
