"""Which algorithm a behaviour gets when its config names none. It depends on what the game is."""

import math
from typing import NamedTuple

from brainyard.config.layers import Layer
from brainyard.config.schema import BehaviorConfig, TrainerConfig, learner_layer
from brainyard.core.specs import BehaviorSpec
from brainyard.envs.vec_env import VecEnv
from brainyard.learners.settings import MANY_JOINTS, Situation, has_countable_states
from brainyard.nets.settings import NetworkSettings, is_camera

# POCA's critic reads the whole group for each member, so its cost grows with the group.
_MAX_GROUP = 16
# With more agents than this, a game is batched, and its steps are cheaper than SAC's updates.
_MAX_AGENTS_FOR_REPLAY = 32


class Choice(NamedTuple):
    algo: str
    reason: str


def situation_of(env: VecEnv, behavior: str, layer: Layer) -> Situation:
    own, facts = learner_layer(layer, behavior), env.capabilities
    config = own.build(BehaviorConfig)
    return Situation(
        env.specs[behavior],
        env.agent_counts.get(behavior, 1),
        facts.rules,
        has_memory=own.section("network_settings").build(NetworkSettings).memory is not None,
        has_rivals=config.self_play is not None,
        time_limit=facts.time_limit,
        max_steps=config.max_steps or layer.only(["max_steps"]).build(TrainerConfig).max_steps,
        needs_memory=facts.needs_memory,
        group_size=env.group_sizes.get(behavior, 0),
        is_compiled=facts.is_jax,
        is_in_engine=facts.is_in_engine,
    )


def default_algorithm(situation: Situation, behavior: str, layer: Layer) -> Choice:
    """Hyperparameters that come without an `algo` are PPO's, which POCA shares."""
    given, spec = learner_layer(layer, behavior).section("hyperparameters").values, situation.spec
    if situation.rules and situation.rules.has_secrets:
        return Choice("mmd", "its players do not see everything")
    if situation.rules:
        return Choice("alphazero", "it is a board game")
    if 1 < situation.group_size <= _MAX_GROUP and "shared_critic" not in given:
        return Choice("poca", "its agents are in groups")
    is_plain = not (situation.has_rivals or situation.has_memory or situation.needs_memory)
    if is_plain and not (given or situation.is_compiled) and situation.agents <= _MAX_AGENTS_FOR_REPLAY:
        if _is_body(spec):
            return Choice("sac", "it has a body with several joints")
        if has_countable_states(spec) and not spec.actions.continuous_size:
            return Choice("dqn", "its states can be counted")
    return Choice("ppo", "")


def _is_body(spec: BehaviorSpec) -> bool:
    actions = spec.actions
    is_bounded = all(map(math.isfinite, (*actions.low, *actions.high)))
    has_joints = actions.continuous_size >= MANY_JOINTS and is_bounded and not actions.discrete_branches
    return has_joints and not any(map(is_camera, spec.observations))
