"""Continuous actions, a parameter and a statistic."""

import numpy as np
from numpy.typing import NDArray

from brainyard import ActionBuffers, ActionSpec, Actuator, AgentBatch, Keys, VectorSensor
from brainyard.tasks import canvas
from brainyard.tasks.task import Task

TIME_STEP = 1 / 30
MAX_TILT = 0.35  # radians
TILT_PER_STEP = 0.05
START_SPREAD = np.repeat([0.1, 0.7, 0.4], 2)[:, None]  # of the tilt, the position and the velocity


class Balance(Task):
    """Tilt a plate to bring a rolling ball to its middle."""

    reward_threshold = 185.0
    how_to_play = "You are the plate. The ball rolls the way of the arrow that you hold."

    def __init__(self, num_envs: int = 64) -> None:
        super().__init__(parameters={"gravity": 9.8})
        self.num_envs = num_envs
        # One row per quantity keeps the arithmetic on contiguous memory. The plate spans -1 to 1.
        self.state = np.zeros((6, num_envs), np.float32)
        self.tilt, self.position, self.velocity = self.state[0:2], self.state[2:4], self.state[4:6]
        eyes = VectorSensor("state", 6, lambda: self.state.T)
        keys = Keys(continuous=[("left", "right"), ("down", "up")])
        hand = Actuator("tilt", ActionSpec(2), self.turn, heuristic=self.steer, keys=keys)
        self.plates = AgentBatch(
            "Balance", num_envs, sensors=[eyes], actuators=[hand], begin_episode=self.drop_ball, max_steps=200
        )
        self.add(self.plates)

    def drop_ball(self, rows: NDArray[np.intp]) -> None:
        self.state[:, rows] = self.rng.uniform(-1, 1, (6, len(rows))) * START_SPREAD

    def turn(self, actions: ActionBuffers) -> None:
        self.tilt += TILT_PER_STEP * actions.continuous.T
        np.minimum(np.maximum(self.tilt, -MAX_TILT), MAX_TILT, out=self.tilt)

    def update(self) -> None:
        rolling = 5 / 7  # of a sliding ball's acceleration
        self.velocity += rolling * self.parameters["gravity"] * TIME_STEP * np.sin(self.tilt)
        self.position += TIME_STEP * self.velocity
        distance = np.maximum(*np.abs(self.position))
        self.plates.add_reward(1 - distance)
        self.plates.end_episode(distance > 1)
        self.record_statistic("Balance/Distance", distance)

    def steer(self, actions: ActionBuffers) -> None:
        wanted = np.clip(-1.6 * self.position - 0.8 * self.velocity, -MAX_TILT, MAX_TILT)
        actions.continuous[:] = np.clip((wanted - self.tilt) / TILT_PER_STEP, -1, 1).T

    def render(self, slot: int = 0) -> NDArray[np.uint8]:
        def project(x: float, y: float, above: float = 0.0) -> tuple[float, float]:
            height = above - float(np.sin(self.tilt[:, slot]) @ (x, y))
            return x + 0.3 * y, 0.45 * y + 0.8 * height + 0.1

        picture = canvas.Canvas(1.6, 1.2)
        picture.polygon([(-0.3, -1.1), (0.3, -1.1), (0, 0.1)], canvas.SLATE)
        corners = [(-1, -1), (1, -1), (1, 1), (-1, 1)]
        for size, depth, colour in ((1, -0.08, canvas.GREY), (1, 0, canvas.BLUE), (0.15, 0, canvas.CHALK)):
            picture.polygon([project(size * x, size * y, depth) for x, y in corners], colour)
        picture.circle(project(self.position[0, slot], self.position[1, slot], 0.15), 0.13, canvas.AMBER)
        return picture.pixels()
