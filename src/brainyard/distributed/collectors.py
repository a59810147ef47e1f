"""Choosing the fastest collector that an environment and its learners allow."""

from collections.abc import Callable, Mapping

from brainyard.core.system.timers import Timer
from brainyard.distributed.actor_collector import ActorCollector, Collected
from brainyard.distributed.worker_env import WorkerEnv
from brainyard.envs.vec_env import VecEnv
from brainyard.rollout.collector import Collector, LocalCollector


def choose_collector(
    env: VecEnv,
    behaviors: Mapping[str, Collected],
    newcomer: Callable[[str], Collected],
    seed: int,
    timer: Timer,
    first_step: int,
    opts: Callable[[], int],
) -> Collector:
    """`newcomer` is called for a behaviour that first appears later, and `opts` gives the run's count."""
    if all(each.capabilities.portable for each in behaviors.values()):
        if isinstance(env, WorkerEnv) and not env.in_step:
            return ActorCollector(env, behaviors, seed, newcomer=newcomer, timer=timer, opts=opts)
        if env.capabilities.is_jax:
            from brainyard.rollout.compiled_collector import compiled_collector  # it imports JAX

            (only,) = behaviors.values()
            if collector := compiled_collector(env, only.brain, only.capabilities, seed, timer, first_step):
                return collector
    brains = {name: each.brain for name, each in behaviors.items()}
    return LocalCollector(
        env, brains, seed, newcomer=lambda name: newcomer(name).brain, timer=timer, first_step=first_step
    )
