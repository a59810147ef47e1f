"""Discrete actions with masks, seen through a grid sensor or as an image."""

import numpy as np
from numpy.typing import NDArray

from brainyard import (
    ActionBuffers,
    ActionMask,
    ActionSpec,
    Actuator,
    AgentBatch,
    GridSensor,
    ImageSensor,
    InputError,
    Keys,
    Sensor,
)
from brainyard.tasks import canvas
from brainyard.tasks.task import Task

MOVES = np.array([(0, 0), (-1, 0), (1, 0), (0, -1), (0, 1)])
WALKER, GOAL, PIT = 0, 1, 2


class Gridworld(Task):
    """Walk to the goal and keep out of the pits."""

    reward_threshold = 0.93
    frames_per_second = 6.0
    how_to_play = "You are the blue disc. The goal is green, and the pits are red."

    def __init__(self, num_envs: int = 64, size: int = 5, pits: int = 2, observation: str = "grid") -> None:
        super().__init__()
        if not (size >= 2 and 0 <= pits <= size * size - 2):
            raise InputError(f"A grid of size {size} has no room for a walker, a goal and {pits} pits.")
        self.num_envs, self.size = num_envs, size
        self.kinds = np.array([WALKER, GOAL] + [PIT] * pits)
        self.cells = np.zeros((num_envs, len(self.kinds), 2), int)
        self.walker = self.cells[:, WALKER]
        keys = Keys(discrete=[("space", "left", "right", "down", "up")])  # no None, so it waits for a person
        moves = ActionSpec(discrete_branches=(len(MOVES),))
        legs = Actuator("move", moves, self.move, mask=self.mask_walls, heuristic=self.find_path, keys=keys)
        self.walkers = AgentBatch(
            "Gridworld",
            num_envs,
            sensors=[self.eyes(observation)],
            actuators=[legs],
            begin_episode=self.scatter,
            max_steps=6 * size,
        )
        self.add(self.walkers)

    def eyes(self, observation: str) -> Sensor:
        if observation == "image":
            return ImageSensor("image", 4 * self.size, 4 * self.size, self.photograph)
        if observation != "grid":
            raise InputError(f"observation must be 'grid' or 'image', not {observation!r}.")
        view = 2 * self.size - 1  # the whole grid, from any cell
        return GridSensor("grid", lambda: self.walker, self.goal_and_pits, height=view, width=view, tags=2)

    def goal_and_pits(self) -> np.ndarray:
        tags = np.broadcast_to(self.kinds[1:, None] - 1, (self.num_envs, len(self.kinds) - 1, 1))
        return np.concatenate([self.cells[:, 1:], tags], axis=2)

    def photograph(self) -> NDArray[np.uint8]:
        """Blue for the walker, green for the goal and red for the pits."""
        pixels = np.zeros((self.num_envs, self.size, self.size, 3), np.uint8)
        grids = np.arange(self.num_envs)[:, None]
        pixels[grids, self.cells[..., 1], self.cells[..., 0], 2 - self.kinds] = 255
        return pixels.repeat(4, axis=1).repeat(4, axis=2)

    def scatter(self, rows: NDArray[np.intp]) -> None:
        places = self.rng.random((len(rows), self.size**2)).argsort(axis=1)[:, : len(self.kinds)]
        self.cells[rows] = np.stack(np.divmod(places, self.size), axis=2)

    def mask_walls(self, mask: ActionMask) -> None:
        for action in range(1, len(MOVES)):
            arrival = self.walker + MOVES[action]
            mask.forbid(0, action, where=((arrival < 0) | (arrival >= self.size)).any(axis=1))

    def move(self, actions: ActionBuffers) -> None:
        self.walker[:] = np.clip(self.walker + MOVES[actions.discrete[:, 0]], 0, self.size - 1)

    def update(self) -> None:
        is_on = (self.cells == self.walker[:, None]).all(axis=2)
        arrived, fell = is_on[:, GOAL], is_on[:, PIT:].any(axis=1)
        self.walkers.add_reward(1.0 * arrived - fell - 0.01)
        self.walkers.end_episode(arrived | fell)

    def find_path(self, actions: ActionBuffers) -> None:
        """Flood distances outwards from the goal, inside a border that is never reached."""
        grids, (x, y) = np.arange(self.num_envs)[:, None], self.cells.transpose(2, 0, 1) + 1
        distance = np.full((self.num_envs, self.size + 2, self.size + 2), np.inf)
        distance[grids[:, 0], x[:, GOAL], y[:, GOAL]] = 0
        for _ in range(3 * self.size):
            along_x = np.minimum(distance[:, :-2, 1:-1], distance[:, 2:, 1:-1])
            along_y = np.minimum(distance[:, 1:-1, :-2], distance[:, 1:-1, 2:])
            distance[:, 1:-1, 1:-1] = np.minimum(distance[:, 1:-1, 1:-1], np.minimum(along_x, along_y) + 1)
            distance[grids, x[:, PIT:], y[:, PIT:]] = np.inf
        after_each_move = distance[grids, x[:, :1] + MOVES[:, 0], y[:, :1] + MOVES[:, 1]]
        actions.discrete[:, 0] = after_each_move.argmin(axis=1)

    def render(self, slot: int = 0) -> NDArray[np.uint8]:
        middle = (self.size - 1) / 2
        picture = canvas.Canvas(middle + 0.7, middle + 0.7)
        colours = {tuple(cell): canvas.RED for cell in self.cells[slot, PIT:]}
        colours[tuple(self.cells[slot, GOAL])] = canvas.GREEN
        for cell in np.ndindex(self.size, self.size):
            picture.box(np.subtract(cell, middle), 0.46, colours.get(cell, canvas.SLATE))
        picture.circle(self.walker[slot] - middle, 0.32, canvas.BLUE)
        return picture.pixels()
