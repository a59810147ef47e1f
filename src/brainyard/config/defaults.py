"""The defaults that depend on the environment or the algorithm.

Every other key has its default where it is declared: in `schema.py`, `nets/settings.py`, or the algorithm's
`settings.py` in `learners/`.
"""

from brainyard.config.algorithms import default_algorithm, situation_of
from brainyard.config.layers import Layer
from brainyard.config.parameters import completion_criteria
from brainyard.config.players import default_baselines
from brainyard.config.schema import DEFAULT_MAX_STEPS, LIMITS, RunConfig
from brainyard.envs.vec_env import VecEnv
from brainyard.learners.registry import ALGORITHMS
from brainyard.learners.settings import LONG_EPISODE

# Episodes of one evaluation, where they do not follow from the algorithm.
_LEAST_EPISODES, _LEAST_RIVAL_EPISODES, _RIVAL_EPISODES, _MOST_EPISODES = 5, 16, 32, 1000
# The most of all steps that evaluation takes. Beside a step of SAC or DQN, one of its own costs little.
_EVAL_SHARES, _RIVAL_SHARE = {"ppo": 0.35, "poca": 0.35, "sac": 0.7, "dqn": 0.7}, 0.2
_SAC_COPIES = 4
# Skill shows through luck only in many games, which compiled rules play in a few minutes.
_LUCKY_GAME_STEPS = 10_000_000


def defaults_for(run: RunConfig, layer: Layer, env: VecEnv) -> dict[str, object]:
    """Values for the keys that `run` may have left out."""
    rules, has_rivals = env.capabilities.rules, len(env.teams()) > 1
    has_limit = run.has_limit or run.has_behavior_limit
    defaults: dict[str, object] = {}
    if rules:  # with secrets, random moves would teach the others wrong lessons about what a move gives away
        defaults["opening_moves"] = 0 if rules.has_secrets else rules.typical_length // 2
    algo = first_algorithm(run, layer, env)
    suited = ALGORITHMS[algo].settings.run_defaults
    defaults |= {key: value for key, value in suited.items() if not (has_limit and key in LIMITS)}
    if rules and has_rivals:
        defaults["baselines"] = default_baselines(rules)
        games = (64 if rules.is_compiled else 16) * (8 if rules.has_secrets else 1)
        defaults |= {
            "eval_interval": 400 if rules.has_chance and not rules.has_secrets else 50,
            "n_episodes_per_eval": games,
        }
    elif rules and rules.has_chance:
        defaults |= {"eval_interval": 400, "n_episodes_per_eval": 32 if rules.is_compiled else 16}
    elif has_rivals:
        defaults["n_episodes_per_eval"] = _RIVAL_EPISODES
        # A JAX game is compiled with one policy in every seat, and cloning needs no opponent.
        if not (env.capabilities.is_jax or run.algo == "bc"):
            defaults["self_play"] = {}
    if "eval_interval" not in run.model_fields_set and not rules and (has_rivals or algo in _EVAL_SHARES):
        defaults["eval_share"] = _RIVAL_SHARE if has_rivals else _EVAL_SHARES[algo]
    counts_progress = any(x.measure == "progress" for x in completion_criteria(run.environment_parameters))
    if not (has_limit or run.until_plateau or defaults.keys() & LIMITS) and (rules or counts_progress):
        # Their learning rate or lessons need to know the end.
        is_lucky = rules and rules.has_luck and rules.is_compiled
        defaults["max_steps"] = _LUCKY_GAME_STEPS if is_lucky else DEFAULT_MAX_STEPS
    if not (run.eval_interval or rules):  # in the training environment, every agent plays anyway
        least = _LEAST_RIVAL_EPISODES if has_rivals else _LEAST_EPISODES
        defaults["n_episodes_per_eval"] = min(max(least, _episodes_at_once(env)), _MOST_EPISODES)
    return defaults


def default_copies(run: RunConfig, layer: Layer, env: VecEnv) -> int | None:
    """How many copies suit the algorithm better than the target's own number does.

    With many, SAC would learn from the first part of their long episodes before it saw one begin again.
    """
    is_long = (env.capabilities.time_limit or 0) >= LONG_EPISODE
    return _SAC_COPIES if is_long and not run.num_envs and first_algorithm(run, layer, env) == "sac" else None


def first_algorithm(run: RunConfig, layer: Layer, env: VecEnv) -> str:
    """The one that the config names, or else the default for the first behaviour."""
    plays_itself = len(env.teams()) > 1 and not env.capabilities.rules  # by PPO, or by POCA, its like
    if "algo" in layer.values or plays_itself or not env.specs:
        return run.algo
    name = next(iter(env.specs))
    return default_algorithm(situation_of(env, name, layer), name, layer).algo


def _episodes_at_once(env: VecEnv) -> int:
    """How many episodes one reset gives, or among rivals one reset for each seat."""
    if env.capabilities.has_copies or env.arenas > 1:
        return env.num_envs * len(env.teams())
    return int(min(env.agent_counts.values(), default=10))
