"""One run of Stable-Baselines3's or SBX's PPO, in a process of its own. Prints one JSON object."""

import argparse
import json
import os
import time
from itertools import pairwise

# RL Baselines3 Zoo 2.9.2, hyperparams/ppo.yml. A name in `linear` decays to 0 over `steps`.
ZOO = {
    "CartPole-v1": {
        "envs": 8,
        "steps": 100_000,
        "linear": {"learning_rate": 1e-3, "clip_range": 0.2},
        "ppo": {"n_steps": 32, "batch_size": 256, "gae_lambda": 0.8, "gamma": 0.98, "n_epochs": 20},
    },
    "Acrobot-v1": {
        "envs": 16,
        "steps": 1_000_000,
        "normalize": True,
        "ppo": {"n_steps": 256, "gae_lambda": 0.94, "gamma": 0.99, "n_epochs": 4},
    },
    "Pendulum-v1": {
        "envs": 4,
        "steps": 100_000,
        "ppo": {"n_steps": 1024, "gamma": 0.9, "learning_rate": 1e-3, "use_sde": True, "sde_sample_freq": 4},
    },
}
# The peer is evaluated after the first update that follows this many new steps. The Zoo's own
# 25,000 would make it notice success late.
STEPS_BETWEEN_EVALUATIONS = 4096
EVALUATION_EPISODES = 10


def load_ppo(library, threads):
    if library == "sbx" and threads == 1:
        os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"
    import torch

    torch.set_num_threads(threads)
    if library == "sbx":
        from sbx import PPO
    else:
        from stable_baselines3 import PPO
    return PPO


def after_each_update(action):
    """A callback that calls `action(model)` between an update and the next rollout, until it returns True."""
    from stable_baselines3.common.callbacks import BaseCallback

    class AfterUpdate(BaseCallback):
        stop = False

        def _on_rollout_start(self):
            self.stop = bool(self.num_timesteps and action(self.model))

        def _on_step(self):
            return not self.stop

    return AfterUpdate()


def throughput(ppo, arguments):
    from stable_baselines3.common.env_util import make_vec_env

    env = make_vec_env(arguments.task, 8, seed=arguments.seed)
    settings = {"n_steps": 256, "batch_size": 64, "n_epochs": 10, "learning_rate": 3e-4, "ent_coef": 0.0}
    model = ppo("MlpPolicy", env, seed=arguments.seed, policy_kwargs={"net_arch": [64, 64]}, **settings)
    marks = []

    def mark(_model):
        marks.append(time.perf_counter())
        return len(marks) == arguments.updates

    model.learn(10**9, after_each_update(mark))
    return {"rates": [2048 / (later - earlier) for earlier, later in pairwise(marks)]}


def time_to_score(ppo, arguments):
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy
    from stable_baselines3.common.vec_env import VecNormalize, sync_envs_normalization

    zoo = ZOO[arguments.task]
    env = make_vec_env(arguments.task, zoo["envs"], seed=arguments.seed)
    eval_env = make_vec_env(arguments.task, EVALUATION_EPISODES, seed=arguments.seed + 1000)
    if zoo.get("normalize"):
        env = VecNormalize(env, gamma=zoo["ppo"]["gamma"])
        eval_env = VecNormalize(eval_env, training=False, norm_reward=False)
    schedules = {
        key: (lambda left, start=start: start * left) for key, start in zoo.get("linear", {}).items()
    }
    model = ppo("MlpPolicy", env, seed=arguments.seed, **zoo["ppo"], **schedules)
    result = {"solved": False, "steps": 0}

    def evaluate(model):
        if model.num_timesteps - result["steps"] >= STEPS_BETWEEN_EVALUATIONS:
            if zoo.get("normalize"):
                sync_envs_normalization(env, eval_env)
            mean, _ = evaluate_policy(model, eval_env, EVALUATION_EPISODES, deterministic=True)
            result.update(solved=bool(mean >= arguments.score), steps=model.num_timesteps)
        return result["solved"]

    # Only a schedule needs the Zoo's budget. Without one the peer may go on until the time cap.
    model.learn(zoo["steps"] if schedules else 10**9, after_each_update(evaluate))
    return result


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", choices=["sb3", "sbx"])
    parser.add_argument("task")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seed", type=int, default=0)
    goal = parser.add_mutually_exclusive_group(required=True)
    goal.add_argument("--updates", type=int, help="measure throughput over this many updates")
    goal.add_argument("--score", type=float, help="train with the Zoo's settings until this score")
    arguments = parser.parse_args()
    measure = throughput if arguments.updates else time_to_score
    print(json.dumps(measure(load_ppo(arguments.library, arguments.threads), arguments)))
