"""One run with no option but its limits, which stops once its best model reaches a score. Prints JSON.

    python -m benchmarks.common.watched_run TASK SCORE SECONDS SEED [ALGO]

Once an evaluation shows the score, the best model must show it again on fresh episodes, off the clock.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import psutil

import brainyard

EPISODES = 50


class Watcher:
    def __init__(self, task, goal, results):
        self.task, self.goal, self.results = task, goal, Path(results)
        self.started, self.checks, self.memory = psutil.Process().create_time(), 0, 0
        self.checked = self.reached = None

    def write(self, record):
        self.memory = max(self.memory, psutil.Process().memory_info().rss)
        scores = [record.get(key, -float("inf")) for key in ("best_reward", "mean_cum_eval_reward")]
        if max(scores) >= self.goal and record.get("best_step") != self.checked and not self.reached:
            self.checked = record["best_step"]
            outcome = self.outcome(record["n_steps"])
            if outcome["score"] >= self.goal:
                self.reached = outcome
                raise KeyboardInterrupt

    def outcome(self, steps):
        paused, self.checks = time.time(), self.checks + 1
        (model,) = self.results.glob("*/*-best.onnx")
        score = brainyard.evaluate(model, self.task, episodes=EPISODES, seed=1000 + self.checks).mean
        seconds, self.started = paused - self.started, self.started + time.time() - paused
        algo = brainyard.load(model).info.algo
        return {
            "score": score,
            "seconds": seconds,
            "steps": steps,
            "algo": algo,
            "megabytes": self.memory / 1e6,
        }


def main(task, goal, seconds, seed, algo=None):
    with tempfile.TemporaryDirectory() as results:
        watcher, chosen = Watcher(task, float(goal), results), {"algo": algo} if algo else {}
        limits = {"max_time": float(seconds), "seed": int(seed), **chosen}
        result = brainyard.train(task, results_dir=results, recorders=[watcher], progress=False, **limits)
        outcome = watcher.reached or watcher.outcome(result.steps)
    print(json.dumps({**outcome, "reached": bool(watcher.reached) and outcome["seconds"] <= float(seconds)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
