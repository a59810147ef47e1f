"""One run of godot-rl with Stable-Baselines3, until its policy reaches a score. Prints one JSON object.

    python peer_godot.py GAME FAST_GAME SPEEDUP SCORE SECONDS SEED GAMES

It runs in a Python of its own, since godot-rl needs older libraries. PPO has that package's own settings.
The policy is scored in FAST_GAME, off the clock, with its likeliest actions.
"""

import json
import sys
import time

STARTED = time.time()
STEPS_BETWEEN_EVALUATIONS, EPISODES = 8192, 50


def mean_return(model, env):
    import numpy as np

    observations, returns, sums = env.reset(), [], np.zeros(env.num_envs)
    while len(returns) < EPISODES:
        observations, rewards, done, _ = env.step(model.predict(observations, deterministic=True)[0])
        sums += rewards
        returns += sums[done].tolist()
        sums[done] = 0
    return float(np.mean(returns))


def main(game, fast_game, speedup, goal, seconds, seed, games):
    import torch
    from godot_rl.wrappers.stable_baselines_wrapper import StableBaselinesGodotEnv
    from stable_baselines3 import PPO
    from stable_baselines3.common.utils import set_random_seed
    from stable_baselines3.common.vec_env import VecMonitor

    torch.set_num_threads(1)  # the games need the cores
    set_random_seed(seed)
    env = VecMonitor(StableBaselinesGodotEnv(game, games, seed=seed, port=11100, speedup=speedup))
    model = PPO("MultiInputPolicy", env, ent_coef=0.0001, n_steps=32)
    elapsed, score = time.time() - STARTED, 0.0
    spare = StableBaselinesGodotEnv(fast_game, seed=1000 + seed, port=11099, speedup=1)
    while elapsed < seconds and score < goal:
        started = time.time()
        model.learn(STEPS_BETWEEN_EVALUATIONS, reset_num_timesteps=not model.num_timesteps)
        elapsed += time.time() - started
        # Its training episodes show when it is still far off. As for Brainyard, a score must show twice.
        if sum(each["r"] for each in model.ep_info_buffer) > 0.6 * goal * len(model.ep_info_buffer):
            score = mean_return(model, spare)
            score = mean_return(model, spare) if score >= goal else score
    env.close()
    spare.close()
    print(json.dumps({"reached": score >= goal, "seconds": elapsed, "steps": model.num_timesteps}))


if __name__ == "__main__":
    main(*sys.argv[1:3], *map(float, sys.argv[3:6]), *map(int, sys.argv[6:]))
