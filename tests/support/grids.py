"""Environments that show a grid of numbers, one cell of which says which action pays."""

import gymnasium
import numpy as np
from gymnasium import spaces
from paths import FORMATS

STORED = FORMATS / "version-1" / "grids"


class Codes(gymnasium.Env):
    """As MiniGrid does, it declares a picture and fills it with small codes. The best return is 4."""

    observation_space = spaces.Box(0, 255, (4, 5, 3), np.uint8)
    action_space = spaces.Discrete(2)
    values = (1, 2)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.left = 4
        return self.look(), {}

    def look(self):
        space = self.observation_space
        grid = np.full(space.shape, self.values[0], space.dtype)
        self.answer = int(self.np_random.integers(2))
        grid[1, 2, 0] = self.values[self.answer]
        grid[2, 1, 1] = self.values[self.np_random.integers(2)]
        return grid

    def step(self, action):
        reward, self.left = float(action == self.answer), self.left - 1
        return self.look(), reward, self.left == 0, False, {}


class Planes(Codes):
    observation_space = spaces.Box(0, 1, (6, 3, 3))
    values = (0, 1)
