"""Small games for a person to record. Choice 0 does nothing, and each picture holds the observation."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

from brainyard import ActionSpec, Actuator, AgentBatch, Scene, StackedSensor, VectorSensor


class Small(gymnasium.Env):
    """A subclass has `begin()`, and `act(action)`, which gives the reward and whether that was the end."""

    observation_space, action_space, limit = Box(0, 20, (2,)), Discrete(3), 40

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.state = 0, np.array(self.begin(), np.float32)
        return self.state.copy(), {}

    def step(self, action):
        self.time += 1
        reward, is_over = self.act(action)
        return self.state.copy(), reward, is_over, self.time >= self.limit, {}

    def render(self):
        return np.tile(np.array([*self.state, 0], np.uint8), (4, 4, 1))


class Errand(Small):
    """Walk to the second number. Nothing moves unless you do."""

    def begin(self):
        return self.np_random.choice(5, 2, replace=False)

    def act(self, action):
        self.state[0] = np.clip(self.state[0] + (0, -1, 1)[action], 0, 4)
        has_arrived = bool(self.state[0] == self.state[1])
        return has_arrived - 0.01, has_arrived


class Parking(Errand):
    """Walk there and stay. There is no reward, and only time ends it."""

    limit = 20

    def act(self, action):
        super().act(action)
        return 0.0, False


class Crossing(Small):
    """Wait for the second number, the light, to become 1, and then take three steps."""

    def begin(self):
        self.green_at = self.np_random.integers(3, 9)
        return 0, 0

    def act(self, action):
        if action and not self.state[1]:
            return -1.0, True
        self.state[:] = self.state[0] + bool(action), self.time >= self.green_at
        return float(self.state[0] == 3), bool(self.state[0] == 3)


class Curling(Small):
    """Push off, coast, and brake on the number 9. The second number is the speed."""

    def begin(self):
        return self.np_random.integers(4), 0

    def act(self, action):
        if action and self.state[1]:
            return float(action == 2 and self.state[0] == 9), True
        self.state[1] = max(self.state[1], action == 1)
        self.state[0] += self.state[1]
        return 0.0, bool(self.state[0] > 12)


class NoGo(Small):
    """Press for a 1, and sit out a 0."""

    limit = 8

    def begin(self):
        return self.np_random.integers(2), 0

    def act(self, action):
        return (2.0 * self.state[0] - 1 if action else 0.0), bool(action)


class Restless(Errand):
    """Choice 0 goes left, so there is no doing nothing."""

    action_space = Discrete(2)

    def act(self, action):
        return super().act(action + 1)


class Blind(Errand):
    render = gymnasium.Env.render


class Wordy(Errand):
    def render(self):
        return "..X.."


class Stairs(Scene):
    """Climb from 1 to 4, seeing the last three places."""

    def __init__(self):
        super().__init__()
        self.place = np.ones((1, 1))
        eyes = StackedSensor(VectorSensor("place", 1, lambda: self.place), 3)
        legs = Actuator("climb", ActionSpec(discrete_branches=(2,)), self.climb)
        self.climber = self.add(
            AgentBatch(
                "Stairs", 1, sensors=[eyes], actuators=[legs], begin_episode=lambda _: self.place.fill(1)
            )
        )

    def climb(self, actions):
        self.place += actions.discrete
        self.climber.end_episode(self.place[:, 0] == 4)

    def render(self):
        return np.full((4, 4, 3), self.place[0, 0], np.uint8)
