"""Steady-state steps per second at identical hyperparameters: SAC, DQN, PPO with memory and PPO on images.

    python -m benchmarks.speed.method_speed [CASE ...]

Each contender runs in a process of its own, and they take turns. A peer's figure is that of its faster
thread count. Nothing is evaluated or saved while the clock runs.
"""

import json
import os
import sys
import tempfile
import time
from statistics import median

import gymnasium
import numpy as np

from benchmarks.common.harness import print_header, print_machine, print_row, run_json
from brainyard import DQNSettings, SACSettings

ROUNDS = 2


class Camera(gymnasium.Env):
    """Frames of Atari's size that cost next to nothing, so that the learner is what is timed."""

    observation_space = gymnasium.spaces.Box(0, 255, (84, 84, 3), np.uint8)
    action_space = gymnasium.spaces.Discrete(4)
    frames = np.random.default_rng(0).integers(0, 256, (64, 84, 84, 3), np.uint8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.frames[0], {}

    def step(self, action):
        self.time += 1
        return self.frames[self.time], float(action == self.time % 4), self.time == 63, False, {}


def ppo(steps, batch, epochs):
    ours = {"buffer_size": 8 * steps, "batch_size": batch, "num_epoch": epochs, "learning_rate": 3e-4}
    return ours, {"n_steps": steps, "batch_size": batch, "n_epochs": epochs, "learning_rate": 3e-4}


LSTM, IMAGE = ppo(128, 128, 10), ppo(128, 256, 4)
# The peers have their own defaults for SAC and LSTM PPO, and RL Zoo's for DQN and for Atari.
CASES = {
    "sac": {
        "task": "Pendulum-v1",
        "envs": 1,
        "steps": (1024, 2560),
        "hyperparameters": {
            "batch_size": 256,
            "steps_per_update": 1,
            "updates_per_call": 1,
            "buffer_init_steps": 100,
            "learning_rate": 3e-4,
            "tau": 0.005,
            "init_entcoef": 1.0,
            "n_steps": 1,
            **SACSettings.plain,
        },
        "network_settings": {"hidden_units": 256, "normalize": False},
        "peers": {"stable_baselines3:SAC": {}, "sbx:SAC": {}},
    },
    "dqn": {
        "task": "LunarLander-v3",
        "envs": 1,
        "steps": (2048, 8192),
        "hyperparameters": {
            "batch_size": 128,
            "steps_per_update": 1,
            "updates_per_call": 4,
            "buffer_init_steps": 0,
            "learning_rate": 6.3e-4,
            "tau": 1.0,
            "target_update_interval": 250,
            "buffer_size": 50_000,
            "n_steps": 1,
            "priority_exponent": 0,
            "double": False,
            "dueling": False,
            "exploration_steps": 1000,
            "final_epsilon": 0.1,
            **DQNSettings.plain,
        },
        "network_settings": {"hidden_units": 256, "normalize": False},
        "peers": {
            "stable_baselines3:DQN": {
                "batch_size": 128,
                "train_freq": 4,
                "gradient_steps": -1,
                "learning_starts": 0,
                "learning_rate": 6.3e-4,
                "target_update_interval": 250,
                "buffer_size": 50_000,
                "exploration_fraction": 0.12,
                "exploration_final_eps": 0.1,
                "policy_kwargs": {"net_arch": [256, 256]},
            }
        },
    },
    "lstm": {
        "task": "CartPole-v1",
        "envs": 8,
        "steps": (2048, 6144),
        "hyperparameters": LSTM[0],
        "network_settings": {"normalize": False, "memory": {"memory_size": 512, "sequence_length": 16}},
        "peers": {"sb3_contrib:RecurrentPPO": {**LSTM[1], "policy": "MlpLstmPolicy"}},
    },
    "image": {
        "task": Camera,
        "envs": 8,
        "steps": (2048, 6144),
        "hyperparameters": {**IMAGE[0], "shared_critic": True},
        "network_settings": {
            "vis_encode_type": "nature_cnn",
            "hidden_units": 512,
            "num_layers": 1,
            "normalize": False,
        },
        "peers": {"stable_baselines3:PPO": {**IMAGE[1], "policy": "CnnPolicy"}},
    },
}


# SB3's own defaults: a smaller network, and one update in four steps.
CASES["dqn-defaults"] = {
    **CASES["dqn"],
    "steps": (4096, 24_576),
    "hyperparameters": CASES["dqn"]["hyperparameters"]
    | {"batch_size": 32, "steps_per_update": 4, "updates_per_call": 1, "buffer_init_steps": 100}
    | {
        "learning_rate": 1e-4,
        "target_update_interval": 2500,
        "buffer_size": 1_000_000,
        "final_epsilon": 0.05,
    },
    "network_settings": {"hidden_units": 64, "normalize": False},
    "peers": {"stable_baselines3:DQN": {"exploration_fraction": 0.04}},
}
# Each side as it would be used: our defaults against RL Zoo's settings for Atari, on the real game.
CASES["atari"] = {
    "task": "ALE/Pong-v5",
    "envs": None,
    "steps": (2048, 6144),
    "hyperparameters": {},
    "network_settings": {},
    "peers": {"stable_baselines3:PPO": {**IMAGE[1], "policy": "CnnPolicy"}},
}


def our_rate(name):
    import brainyard

    case, (first, last) = CASES[name], CASES[name]["steps"]
    recorder, settings = (
        brainyard.MemoryRecorder(),
        {key: case[key] for key in ("hyperparameters", "network_settings")},
    )
    with tempfile.TemporaryDirectory() as results:
        settings |= {"algo": name[:3] if name[:3] in ("sac", "dqn") else "ppo", "num_envs": case["envs"]}
        settings |= {"max_steps": last + 200, "eval_interval": 10**6, "n_episodes_per_eval": 1}
        brainyard.train(case["task"], results_dir=results, recorders=[recorder], progress=False, **settings)
    marks = [record for record in recorder.records if "value_loss" in record and record["n_steps"] >= first]
    return (marks[-1]["n_steps"] - marks[0]["n_steps"]) / (marks[-1]["seconds"] - marks[0]["seconds"])


def peer_rate(name, peer, threads):
    if threads == 1:
        os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"
    from pkgutil import resolve_name

    import torch
    from stable_baselines3.common.env_util import make_atari_env, make_vec_env
    from stable_baselines3.common.vec_env import VecFrameStack

    from benchmarks.common.peer_ppo import after_each_update

    torch.set_num_threads(threads)
    case, (first, last), marks = CASES[name], CASES[name]["steps"], []
    if name == "atari":  # its wrapper skips the frames
        env = VecFrameStack(make_atari_env(f"ale_py:{case['task']}", 8, env_kwargs={"frameskip": 1}), 4)
    else:
        env = make_vec_env(case["task"], case["envs"])
    model = resolve_name(peer)(env=env, **{"policy": "MlpPolicy", **case["peers"][peer]})

    def mark(model):
        if model.num_timesteps >= first:
            marks.append((model.num_timesteps, time.perf_counter()))
        return model.num_timesteps >= last

    model.learn(last + 200, after_each_update(mark))
    return (marks[-1][0] - marks[0][0]) / (marks[-1][1] - marks[0][1])


def main(names):
    print_machine("stable-baselines3", "sb3-contrib", "sbx-rl", "torch")
    print_header("Case", "Brainyard", "Peer", "Its steps/s (threads)", "Ratio")
    for name in names or CASES:
        contenders = [
            (),
            *((peer, threads) for peer in CASES[name]["peers"] for threads in sorted({1, os.cpu_count()})),
        ]
        rounds = [
            [run_json([sys.executable, "-m", __spec__.name, "--one", name, *each])[0] for each in contenders]
            for _ in range(ROUNDS)
        ]
        rates = dict(zip(contenders, map(median, zip(*rounds, strict=True)), strict=True))
        for peer in CASES[name]["peers"]:
            rate, threads = max((rate, each[1]) for each, rate in rates.items() if each[:1] == (peer,))
            print_row(name, f"{rates[()]:,.0f}", peer, f"{rate:,.0f} ({threads})", f"{rates[()] / rate:.1f}x")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--one", name]:
            print(json.dumps(our_rate(name)))
        case ["--one", name, peer, threads]:
            print(json.dumps(peer_rate(name, peer, int(threads))))
        case names:
            main(names)
