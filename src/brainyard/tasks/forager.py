"""Several agents in each arena, ray casts, and hybrid actions from two actuators."""

import numpy as np
from numpy.typing import NDArray

from brainyard import ActionBuffers, ActionSpec, Actuator, AgentBatch, Keys, RaySensor
from brainyard.tasks import canvas
from brainyard.tasks.task import Task

PER_ARENA = 4
FOOD, POISON, WALL = 0, 1, 2
BERRY_TAGS = np.array([FOOD] * 10 + [POISON] * 5)
BERRY_RADIUS, BODY_RADIUS = 0.06, 0.06
SPEED, TURN = 0.05, 0.4
SIGHT = 1.0
WALLS = np.array([(-1, -1, 1, -1, WALL), (1, -1, 1, 1, WALL), (1, 1, -1, 1, WALL), (-1, 1, -1, -1, WALL)])


class Forager(Task):
    """Eat green berries, and keep your mouth shut near red ones."""

    reward_threshold = 17.5
    discount = 0.95  # only the next berry or two matter
    frames_per_second = 15.0
    how_to_play = (
        "You are the amber disc. Left and right turn, up hurries, down stops, and space shuts your mouth."
    )

    def __init__(self, num_envs: int = 16) -> None:
        super().__init__()
        self.num_envs = num_envs
        slots = num_envs * PER_ARENA
        self.arena_of = np.arange(slots) // PER_ARENA
        self.pose = np.zeros((slots, 3))  # x, y, heading
        self.is_eating = np.zeros(slots, bool)
        self.berries = np.zeros((num_envs, len(BERRY_TAGS), 4))  # x, y, radius, tag
        self.berries[..., 2], self.berries[..., 3] = BERRY_RADIUS, BERRY_TAGS
        self.eyes = RaySensor(
            "eyes",
            lambda: self.pose,
            rays=11,
            length=SIGHT,
            tags=3,
            field_of_view=2.4,
            circles=lambda: self.berries[self.arena_of],
            segments=lambda: WALLS,
        )
        keys = Keys(continuous=[("down", "up"), ("right", "left")])
        legs = Actuator("legs", ActionSpec(2), self.walk, heuristic=self.chase_food, keys=keys)
        shut_or_open, keys = ActionSpec(discrete_branches=(2,)), Keys(discrete=[("space", None)])
        mouth = Actuator("mouth", shut_or_open, self.bite, heuristic=self.avoid_poison, keys=keys)
        self.foragers = AgentBatch(
            "Forager",
            slots,
            sensors=[self.eyes],
            actuators=[legs, mouth],
            begin_episode=self.scatter,
            max_steps=200,
        )
        self.add(self.foragers)

    def scatter(self, rows: NDArray[np.intp]) -> None:
        self.pose[rows] = self.rng.uniform(-1, 1, (len(rows), 3)) * (0.9, 0.9, np.pi)
        arenas = np.unique(self.arena_of[rows])
        self.berries[arenas, :, :2] = self.rng.uniform(-0.9, 0.9, (len(arenas), len(BERRY_TAGS), 2))

    def walk(self, actions: ActionBuffers) -> None:
        throttle, turn = actions.continuous.T
        self.pose[:, 2] += TURN * turn
        stride = SPEED * (throttle + 1) / 2 * np.array([np.cos(self.pose[:, 2]), np.sin(self.pose[:, 2])])
        self.pose[:, :2] = np.clip(self.pose[:, :2] + stride.T, BODY_RADIUS - 1, 1 - BODY_RADIUS)

    def bite(self, actions: ActionBuffers) -> None:
        self.is_eating[:] = actions.discrete[:, 0]

    def update(self) -> None:
        offsets = self.berries[self.arena_of, :, :2] - self.pose[:, None, :2]
        touches = np.hypot(offsets[..., 0], offsets[..., 1]) < BODY_RADIUS + BERRY_RADIUS
        bites = touches & self.is_eating[:, None]
        self.foragers.add_reward(bites @ (1.0 * (BERRY_TAGS == FOOD)), name="food")
        self.foragers.add_reward(bites @ (-1.0 * (BERRY_TAGS != FOOD)), name="poison")
        eaten = bites.reshape(self.num_envs, PER_ARENA, -1).any(axis=1)
        self.berries[eaten, :2] = self.rng.uniform(-0.9, 0.9, (np.count_nonzero(eaten), 2))

    def distances_to(self, tag: int) -> np.ndarray:
        """How far each ray sees this tag. The heuristics see only what a model sees."""
        readings = np.empty((len(self.pose), self.eyes.spec.size), np.float32)
        self.eyes.write(readings, slice(None))
        rays = readings.reshape(len(readings), len(self.eyes.angles), -1)
        return np.where(rays[..., tag] > 0, SIGHT * (1 - rays[..., tag]), np.inf)

    def chase_food(self, actions: ActionBuffers) -> None:
        """Head for the nearest food; with none in sight, turn."""
        distances = self.distances_to(FOOD)
        sees_food = np.isfinite(distances.min(axis=1))
        bearing = np.where(sees_food, self.eyes.angles[distances.argmin(axis=1)], TURN)
        actions.continuous[:, 0] = 1
        actions.continuous[:, 1] = np.clip(bearing / TURN, -1, 1)

    def avoid_poison(self, actions: ActionBuffers) -> None:
        food, poison = (self.distances_to(tag).min(axis=1) < BODY_RADIUS + SPEED for tag in (FOOD, POISON))
        actions.discrete[:, 0] = food & ~poison

    def render(self, slot: int = 0) -> NDArray[np.uint8]:
        arena = slot // PER_ARENA
        picture = canvas.Canvas(1.05, 1.05)
        picture.box((0, 0), 1, canvas.SLATE)
        for *centre, radius, tag in self.berries[arena]:
            picture.circle(centre, radius, canvas.GREEN if tag == FOOD else canvas.RED)
        for each in range(arena * PER_ARENA, (arena + 1) * PER_ARENA):
            *centre, heading = self.pose[each]
            body, ahead = np.array(centre), np.array([np.cos(heading), np.sin(heading)])
            picture.circle(body, BODY_RADIUS, canvas.AMBER if each == slot else canvas.BLUE)
            picture.circle(body + 0.04 * ahead, 0.03 if self.is_eating[each] else 0.012, canvas.CHALK)
        return picture.pixels()
