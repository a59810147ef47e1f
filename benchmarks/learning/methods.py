"""Each way to teach an agent, on a task that needs it: the best model's score over three seeds.

    python -m benchmarks.learning.methods [CASE ...] [--seeds 0 1 2]

Budgets are in steps. Scores come from fresh episodes of the exported model.
"""

import argparse
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
from scenes import Auction, Maze, UnpaidBalance, lessons

import brainyard
from benchmarks.common.harness import BRAINYARD, print_header, print_machine, print_row, run_json
from brainyard.evaluation.api import played_by
from brainyard.play.setup import setup_of
from brainyard.tasks.soccer import Soccer


def mean_reward(model, target, settings):
    return brainyard.evaluate(model, target, episodes=100, seed=1, env_args=settings.get("env_args")).mean


def share_of_the_expert(model, target, settings):
    ours, expert, chance = (
        brainyard.evaluate(each, "balance", episodes=256).mean for each in (model, "heuristic", "random")
    )
    return (ours - chance) / (expert - chance)


def wins_against_the_script(model, target, settings):
    outcomes = played_by(model, setup_of(Soccer), 400, 1, None)[0].values
    return np.sum(outcomes > 0) / np.sum(outcomes != 0)


def case(target, goal, score=mean_reward, **settings):
    return target, goal, score, settings


def confirmed(threshold, steps):
    return {"eval_threshold": threshold, "confirm_threshold": True, "max_steps": steps}


MAZE = {"max_steps": 400_000, "eval_interval": 25}
CASES = {
    "sac-pendulum": case("Pendulum-v1", -170, algo="sac", max_steps=20_000),
    "sac-lander": case(
        "LunarLanderContinuous-v3",
        200,
        algo="sac",
        hyperparameters={"buffer_init_steps": 10_000},
        **confirmed(220, 400_000),
    ),
    "dqn-cartpole": case("CartPole-v1", 475, algo="dqn"),
    "dqn-lander": case("LunarLander-v3", 200, algo="dqn", **confirmed(220, 600_000)),
    "hallway-memory": case("hallway", 0.9, max_steps=100_000),
    "hallway-plain": case("hallway", "below 0.9", network_settings={"memory": False}, max_steps=100_000),
    "gridworld-pixels": case("gridworld", 0.93, env_args={"observation": "image"}),
    "entities": case(Auction, 0.9),
    "maze-curiosity": case(Maze, 0.9, hyperparameters={"curiosity": True}, **MAZE),
    "maze-rnd": case(Maze, 0.9, hyperparameters={"rnd": True}, **MAZE),
    "maze-curriculum": case(
        Maze, 0.9, environment_parameters=lessons([0.85, 0.7, 0.55, 0.4, 0.25, 0.1]), **MAZE
    ),
    "maze-plain": case(Maze, "below 0.9", hyperparameters={"explore_until_paid": False}, **MAZE),
    "cloning": case("balance", 0.9, share_of_the_expert, algo="bc", hyperparameters={"demo_path": "DEMO"}),
    "gail": case(
        UnpaidBalance,
        0.8,
        share_of_the_expert,
        hyperparameters={"gail": {"demo_path": "DEMO"}},
        max_steps=250_000,
    ),
    "soccer": case(
        Soccer,
        0.8,
        wins_against_the_script,
        algo="ppo",
        env_args={"opponent": "agents"},
        num_envs=256,
        max_steps=16_000_000,
    ),
}
# Each case's method and task, as the table names them.
LABELS = {
    "sac-pendulum": ("SAC", "Pendulum-v1"),
    "sac-lander": ("SAC", "LunarLanderContinuous-v3"),
    "dqn-cartpole": ("DQN", "CartPole-v1"),
    "dqn-lander": ("DQN", "LunarLander-v3"),
    "hallway-memory": ("Memory", "`hallway`"),
    "hallway-plain": ("No memory", "`hallway`"),
    "gridworld-pixels": ("Images", "`gridworld`"),
    "entities": ("Attention", "A varying count of entities"),
    "maze-curiosity": ("Curiosity", "A sparse maze"),
    "maze-rnd": ("RND", "The same maze"),
    "maze-curriculum": ("Curriculum", "The same maze"),
    "maze-plain": ("Plain PPO", "The same maze"),
    "cloning": ("Cloning 20 episodes", "`balance`"),
    "gail": ("GAIL, with no reward", "`balance`"),
    "soccer": ("Self-play", "`soccer`"),
}


def with_demo(settings, folder, seed):
    """DEMO stands for 20 episodes of balance's heuristic."""
    if isinstance(settings, dict):
        return {key: with_demo(value, folder, seed) for key, value in settings.items()}
    if settings != "DEMO":
        return settings
    path = str(Path(folder, "expert.demo"))
    run_json([*BRAINYARD, "record", "balance", "--episodes=20", "--seed", seed, "--output", path, "--json"])
    return path


def run(name, seed, overrides=(), progress=False):
    target, _, score, settings = CASES[name]
    with tempfile.TemporaryDirectory() as folder:
        given, started = with_demo(settings, folder, seed), time.perf_counter()
        result = brainyard.train(
            target, seed=seed, results_dir=folder, progress=progress, overrides=overrides, **given
        )
        seconds = time.perf_counter() - started
        return score(result.best_model, target, settings), result.steps, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--set", action="append", default=[], help="as for brainyard train")
    parser.add_argument("--progress", action="store_true")
    options = parser.parse_args()
    print_machine()
    print_header("Method", "Task", "Goal", "Median", "By seed", "Median steps", "Longest run")
    for name in options.cases or CASES:
        scores, steps, seconds = zip(
            *(run(name, seed, options.set, options.progress) for seed in options.seeds), strict=True
        )
        by_seed = ", ".join(f"{score:.4g}" for score in scores)
        print_row(
            *LABELS[name],
            CASES[name][1],
            f"{median(scores):.4g}",
            by_seed,
            f"{median(steps):,.0f}",
            f"{max(seconds):.0f} s",
        )
        if name == "soccer":
            print_row(
                "The script, against random play",
                "`soccer`",
                0.9,
                f"{1 - wins_against_the_script('random', None, None):.4g}",
                "",
                "",
                "",
            )


if __name__ == "__main__":
    main()
