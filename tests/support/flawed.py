"""Small games that have a planted flaw, unless they are told not to."""

import gymnasium
import numpy as np
from gymnasium import spaces

from brainyard import ActionSpec, Actuator, AgentBatch, Scene, VectorSensor

FLAWED_FILE = __file__


class Farm(Scene):
    """Three steps to the right is the goal. A coin lies at the start, and with the flaw it never runs out."""

    def __init__(self, num_envs=32, is_flawed=True):
        super().__init__()
        self.num_envs, self.is_flawed = num_envs, is_flawed
        self.place, self.has_coin = np.zeros(num_envs), np.ones(num_envs, bool)
        eyes = VectorSensor("state", 2, lambda: np.column_stack([self.place, self.has_coin]))
        legs = Actuator("walk", ActionSpec(discrete_branches=(2,)), self.walk)
        self.walkers = self.add(
            AgentBatch("Farm", num_envs, sensors=[eyes], actuators=[legs], begin_episode=self.set_out)
        )
        self.clock = np.zeros(num_envs)

    def set_out(self, rows):
        self.place[rows], self.has_coin[rows], self.clock[rows] = 0, True, 0

    def walk(self, actions):
        self.place, self.clock = np.maximum(0, self.place + 2 * actions.discrete[:, 0] - 1), self.clock + 1
        finds_coin, has_arrived = (self.place == 0) & self.has_coin, self.place == 3
        self.has_coin &= self.is_flawed | ~finds_coin
        self.walkers.add_reward(0.3 * finds_coin, name="coin")
        self.walkers.add_reward(1.0, has_arrived, name="goal")
        self.walkers.end_episode(is_over := has_arrived | (self.clock == 10))
        self.walkers.record_statistic("success", has_arrived[is_over], is_over)


class Guess(gymnasium.Env):
    """Say whether three clues add up to more than 0. The first counts most, and the last number is noise.

    With `leaks`, number 3 is the answer. With `masks`, the answer "yes" is never allowed.
    """

    observation_space, action_space = spaces.Box(-1, 1, (5,)), spaces.Discrete(2)

    def __init__(self, leaks=False, masks=False):
        self.leaks, self.masks = leaks, masks

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        seen = self.np_random.uniform(-1, 1, 5).astype(np.float32)
        self.answer = int(seen[:4] @ (3, 1.5, 1.5, 1.5) + 2 * self.np_random.normal() > 0)
        seen[3] = 2 * self.answer - 1 if self.leaks else seen[3]
        return seen, {"action_mask": np.array([1, not self.masks], np.int8)}

    def step(self, action):
        is_right = bool(action == self.answer)
        return np.zeros(5, np.float32), float(is_right), True, False, {"is_success": is_right, "note": "text"}


class Gift(Guess):
    def step(self, action):
        return np.zeros(5, np.float32), 50.0, True, False, {}


class Throw(Scene):
    """Throw as hard as the gravity is. With the flaw, training only ever has a low one."""

    def __init__(self, num_envs=32):
        super().__init__(parameters={"gravity": 3.0})
        self.num_envs, self.gravity = num_envs, np.zeros(num_envs)
        eyes = VectorSensor("gravity", 1, lambda: self.gravity / 10)
        arm = Actuator("throw", ActionSpec(1), self.throw)
        self.throwers = self.add(
            AgentBatch("Throw", num_envs, sensors=[eyes], actuators=[arm], begin_episode=self.pick_up)
        )

    def pick_up(self, rows):
        self.gravity[rows] = self.draw("gravity", len(rows))

    def throw(self, actions):
        miss = actions.continuous[:, 0] - 0.6 * np.sin(self.gravity / 3)
        self.throwers.add_reward(1 - miss**2)
        self.throwers.end_episode()


class Walk(gymnasium.Env):
    """A random walk of `length` steps, which pays for staying near 0. It can draw itself."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012
    observation_space, action_space = spaces.Box(-np.inf, np.inf, (3,)), spaces.Discrete(3)

    def __init__(self, length=20, is_seeded=True, render_mode=None):
        self.length, self.is_seeded, self.render_mode = length, is_seeded, render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.time = self.np_random.normal() if self.is_seeded else next(_UNSEEDED), 0
        return self.seen(), {"start": self.place}

    def seen(self):
        return np.array([self.place, self.time / self.length, self.np_random.normal()], np.float32)

    def step(self, action):
        self.place, self.time = (
            0.98 * self.place + 0.1 * (action - 1 + self.np_random.normal()),
            self.time + 1,
        )
        return self.seen(), -abs(self.place), False, self.time == self.length, {"place": self.place}

    def render(self):
        picture = np.zeros((16, 64, 3), np.uint8)
        picture[:, int(np.clip(32 + 10 * self.place, 0, 63))] = 255
        return picture


_UNSEEDED = (np.sin(count) for count in range(10**9))
