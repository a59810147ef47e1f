"""Choosing the fastest collector that an environment and its brains allow."""

from collections.abc import Callable, Mapping

from brainyard.core.protocols import Brain, Env
from brainyard.core.system.timers import Timer
from brainyard.distributed.actor_collector import ActorCollector
from brainyard.distributed.worker_env import WorkerEnv
from brainyard.rollout.collector import Collector, LocalCollector
from brainyard.training.behavior import BehaviorState
from brainyard.training.limits import Limits


def choose_collector(
    env: Env,
    trainees: Mapping[str, BehaviorState],
    limits: Limits,
    seed: int,
    newcomer: Callable[[str], Brain],
    timer: Timer,
) -> Collector:
    brains = {name: trainee.brain() for name, trainee in trainees.items()}
    learners = [trainee.learner for trainee in trainees.values()]
    steps_per_opt = min(getattr(learner, "steps_per_opt", 0) for learner in learners)
    can_play_elsewhere = steps_per_opt and all(hasattr(brain, "portable") for brain in brains.values())

    def expect_lag() -> None:
        for trainee in trainees.values():
            getattr(trainee.learner, "expect_lag", lambda: None)()

    def lagging_newcomer(name: str) -> Brain:
        brain = newcomer(name)
        expect_lag()
        return brain

    if can_play_elsewhere and isinstance(env, WorkerEnv) and not env.in_step:
        expect_lag()
        return ActorCollector(
            env, brains, seed, newcomer=lagging_newcomer, timer=timer, steps_per_opt=steps_per_opt,
            opts=lambda: limits.opts,
        )  # fmt: skip
    if can_play_elsewhere and getattr(env, "is_jax", False):
        from brainyard.rollout.compiled_collector import CompiledCollector, can_compile  # it imports JAX

        if can_compile(brain := brains[next(iter(brains))]):
            collector = CompiledCollector(env, brain, seed, timer, steps_per_opt, limits.steps)  # type: ignore[arg-type]
            if collector.has_lag:
                expect_lag()
            return collector
    return LocalCollector(env, brains, seed, newcomer=newcomer, timer=timer, first_step=limits.steps)
