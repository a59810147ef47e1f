"""What one Ray actor sends and what that costs the learner, and so how many actors a learner can use.

python -m benchmarks.speed.saturation
"""

import pickle
import tempfile
import time
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial

from benchmarks.common.harness import print_header, print_machine, print_row
from brainyard.config.launch import Launch
from brainyard.config.resolve import resolve_config
from brainyard.distributed.env_factory import EnvFactory
from brainyard.distributed.ray_pool import LOCAL, RayPool, cluster
from brainyard.distributed.rollout_worker import EnvUpdate, RolloutWorker
from brainyard.envs.python_target import PythonTarget
from brainyard.learners.protocol import capabilities_of
from brainyard.training.build import build_trainer

# The target, an actor's copies, and settings whose update is large enough for 1,000 actors to share.
CASES = [
    ("CartPole-v1", 8, {"buffer_size": 16_384, "batch_size": 1024, "num_epoch": 4}),
    ("LunarLander-v3", 8, {"buffer_size": 16_384, "batch_size": 1024, "num_epoch": 4}),
    ("connect-four", 64, {"steps_per_update": 131_072}),
]
ACTORS = (10, 100, 1000)


class Echo:
    def __init__(self, *_):
        self.answer = bytes(2000)

    def play(self, _weights):
        return self.answer


def seconds_per_message():
    """The learner's processor time for one order and its answer."""
    with cluster(LOCAL), closing(RayPool(Echo, 60, cores=0, may_grow=False)) as pool:
        pool.grow(4)
        weights, count = pool.share(bytes(20_000)), -500
        while count < 3000:
            for slot, *_ in pool.replies(1):
                pool.ask(slot, "play", weights)
                if (count := count + 1) == 0:
                    started = time.process_time()
        return (time.process_time() - started) / count


def measure(target, copies, hyperparameters):
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        config = {"num_envs": copies, "hyperparameters": hyperparameters}
        learner = build_trainer(
            resolve_config(target, Launch(results_dir=folder, workers=0), config), stack
        ).learner
        capabilities_of(learner).expect_lag()
        worker, size = (
            RolloutWorker(replace(EnvFactory.of(PythonTarget(target), {}), copies=(copies,)), 0, 1),
            learner.steps_per_opt,
        )
        weights = dict.fromkeys(worker._env.specs, learner.brain(training=True).portable())
        play = partial(worker.play, None, None)
        worker.play(EnvUpdate(0, {}), weights, 2048)
        started = time.perf_counter()
        data = pickle.dumps(play(8192), 5)
        playing = time.perf_counter() - started
        steps = sum(each.n_decisions for each, _ in pickle.loads(data)[1].rows.values())
        marks, fed = [], 0
        while len(marks) < 4:  # the same rows again, since only their cost matters
            chunk = pickle.loads(data)[1]
            for each, _ in chunk.rows.values():
                each.rules = getattr(worker._env, "rules", None)
            for exchange in chunk.exchanges():
                for each, actions in exchange.values():
                    fed += each.n_decisions
                    if learner.observe(each, actions, 0.5) is not None:
                        marks.append((fed, time.perf_counter()))
        learning = (marks[-1][1] - marks[1][1]) / (marks[-1][0] - marks[1][0])
        return size, steps / playing, len(data) / steps, len(pickle.dumps(weights)), learning


def main():
    print_machine("ray")
    message = seconds_per_message()
    print(f"One request to an actor and its answer cost the learner {1e6 * message:.0f} µs.\n")
    measured = [(case, measure(*case)) for case in CASES]
    print_header(
        "Target", "Steps per update", "An actor's steps/s", "Bytes per step", "Weights", "Learner per step"
    )
    for (target, *_), (size, rate, row, weights, learning) in measured:
        cells = (
            f"{size:,}",
            f"{rate:,.0f}",
            f"{row:.0f}",
            f"{weights / 1000:,.0f} kB",
            f"{1e6 * learning:.1f} µs",
        )
        print_row(target, *cells)
    print()
    print_header("Target", "Actors", "They offer", "The learner takes", "Its time in messages", "In", "Out")
    for (target, copies, _), (size, rate, row, weights, learning) in measured:
        for actors in ACTORS:
            per_step = message / max(copies, size / (2 * actors))
            taken = min(actors * rate, most := 1 / (learning + per_step))
            traffic = (f"{taken * each / 1e6:,.1f} MB/s" for each in (row, actors * weights / size))
            print_row(
                target, actors, f"{actors * rate:,.0f}", f"{most:,.0f}", f"{per_step * most:.0%}", *traffic
            )


if __name__ == "__main__":
    main()
