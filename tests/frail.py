"""Environments that are slow, or that take their process down."""

import os
import subprocess
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces


def is_first(marker):
    try:
        Path(marker).touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


class Frail(gymnasium.Env):
    """Pays 1 for naming a sign, four times. At its 20th step, one copy commits each of the `faults`."""

    observation_space = spaces.Box(-1, 1, (3,))
    action_space = spaces.Discrete(2)

    def __init__(self, faults=(), pause=0.0):
        self.faults, self.pause, self.steps = faults, pause, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.round = 0
        return self.look(), {}

    def look(self):
        self.side = self.np_random.integers(2)
        return np.array([2 * self.side - 1, *self.np_random.uniform(-1, 1, 2)], np.float32)

    def step(self, action):
        self.steps, self.round = self.steps + 1, self.round + 1
        for fault in self.faults if self.steps == 20 else ():
            if fault == "raise":
                raise KeyError("gravity")
            if fault == "die" and is_first(fault):
                os._exit(3)
            if fault == "hang" and is_first(fault):
                child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
                Path("pids.partial").write_text(f"{os.getpid()} {child.pid}")
                Path("pids.partial").replace("pids")
                time.sleep(600)
        if self.pause:
            time.sleep(self.pause)
        reward = float(action == self.side)
        return self.look(), reward, self.round == 4, False, {}
