"""A task that cannot be solved without memory."""

import numpy as np
from numpy.typing import NDArray

from brainyard import (
    ActionBuffers,
    ActionMask,
    ActionSpec,
    Actuator,
    AgentBatch,
    Keys,
    StackedSensor,
    VectorSensor,
)
from brainyard.tasks import canvas
from brainyard.tasks.task import Task

WAIT, FORWARD, DOWN, UP = range(4)


class Hallway(Task):
    """Read the sign at the entrance, and take that door at the far end. Needs memory."""

    reward_threshold = 0.9
    frames_per_second = 6.0
    how_to_play = "You are the blue disc. Go right, and then up or down into the door of the sign's colour."

    def __init__(self, num_envs: int = 64, length: int = 6, history: int = 1) -> None:
        """`history` stacks that many observations, which is memory enough if it exceeds `length`."""
        super().__init__()
        self.num_envs, self.length = num_envs, length
        self.needs_memory = history <= length
        self.position = np.zeros(num_envs, int)
        self.sign = np.zeros(num_envs, int)  # -1 for the lower door, 1 for the upper
        eyes = StackedSensor(VectorSensor("view", 2, self.view), history)
        keys = Keys(discrete=[("space", "right", "down", "up")])  # no None, so it waits for a person
        moves = ActionSpec(discrete_branches=(4,))
        legs = Actuator("move", moves, self.move, mask=self.mask_walls, heuristic=self.follow_sign, keys=keys)
        self.walkers = AgentBatch(
            "Hallway",
            num_envs,
            sensors=[eyes],
            actuators=[legs],
            begin_episode=self.enter,
            max_steps=5 * length,
        )
        self.add(self.walkers)

    def enter(self, rows: NDArray[np.intp]) -> None:
        self.position[rows] = 0
        self.sign[rows] = self.rng.choice([-1, 1], len(rows))

    def view(self) -> NDArray[np.float64]:
        return np.stack([self.position / self.length, self.sign * (self.position == 0)], axis=1)

    def mask_walls(self, mask: ActionMask) -> None:
        mask.forbid(0, FORWARD, where=self.position == self.length)
        mask.forbid(0, [DOWN, UP], where=self.position < self.length)

    def move(self, actions: ActionBuffers) -> None:
        choice = actions.discrete[:, 0]
        door = np.array([0, 0, -1, 1])[choice] * (self.position == self.length)
        self.walkers.add_reward(door * self.sign - 0.005)
        self.walkers.end_episode(door != 0)
        self.position[:] = np.minimum(self.position + (choice == FORWARD), self.length)

    def follow_sign(self, actions: ActionBuffers) -> None:
        door = np.where(self.sign > 0, UP, DOWN)
        actions.discrete[:, 0] = np.where(self.position < self.length, FORWARD, door)

    def render(self, slot: int = 0) -> NDArray[np.uint8]:
        middle = self.length / 2
        picture = canvas.Canvas(middle + 0.8, 1.8)
        for cell in range(self.length + 1):
            picture.box((cell - middle, 0), 0.46, canvas.SLATE)
        colours = {-1: canvas.RED, 1: canvas.GREEN}
        for side, colour in colours.items():
            picture.box((middle, side), 0.46, colour)
        picture.box((-middle, 1), 0.3, colours[self.sign[slot]] if self.position[slot] == 0 else canvas.GREY)
        picture.circle((self.position[slot] - middle, 0), 0.32, canvas.BLUE)
        return picture.pixels()
