"""Cooperation: a group reward, and agents that drop out and come back."""

import numpy as np
from numpy.typing import NDArray

from brainyard import ActionBuffers, ActionSpec, Actuator, AgentBatch, EntitySensor, Keys, VectorSensor
from brainyard.tasks import canvas
from brainyard.tasks.task import Task

GROUP_SIZE = 3
MATES = np.array([(1, 2), (0, 2), (0, 1)])
MOVES = np.array([(0, 0), (-1, 0), (1, 0), (0, -1), (0, 1)])
SPEED, BODY_RADIUS, CRATE_RADIUS, SWITCH_RADIUS = 0.06, 0.07, 0.18, 0.14
GATE_Y, GOAL_Y = 0.25, 0.65
MAX_STEPS = 100


class Push(Task):
    """Two must push the crate home, and a third must give itself up to open the gate."""

    reward_threshold = 0.8
    frames_per_second = 15.0
    how_to_play = "You are the amber disc. Home is the green band, and the red circle opens the gate."

    def __init__(self, num_envs: int = 24) -> None:
        super().__init__()
        self.num_envs = num_envs
        self.places, self.strides = np.zeros((2, num_envs, GROUP_SIZE, 2))
        self.crate, self.switch = np.zeros((2, num_envs, 1, 2))
        self.is_open = np.zeros(num_envs, bool)
        self.clock = np.zeros(num_envs, int)
        self.group_of = 1 + np.arange(num_envs)
        sensors = [
            VectorSensor("arena", 7, self.see_arena),
            EntitySensor("mates", 2, 3, self.see_mates, present=lambda: self.is_in[:, MATES].reshape(-1, 2)),
        ]
        keys = Keys(discrete=[(None, "left", "right", "down", "up")])
        moves = ActionSpec(discrete_branches=(len(MOVES),))
        legs = Actuator("move", moves, self.move, heuristic=self.share_work, keys=keys)
        groups = self.group_of.repeat(GROUP_SIZE)
        self.pushers = AgentBatch(
            "Push", len(groups), sensors=sensors, actuators=[legs], begin_episode=self.set_out, groups=groups
        )
        self.add(self.pushers)

    @property
    def is_in(self) -> NDArray[np.bool_]:
        return self.pushers.alive.reshape(-1, GROUP_SIZE)

    def set_out(self, rows: NDArray[np.intp]) -> None:
        arenas = np.unique(rows // GROUP_SIZE)
        draws = self.rng.uniform(-1, 1, (len(arenas), GROUP_SIZE + 2, 2))
        self.places[arenas] = draws[:, :GROUP_SIZE] * (0.8, 0.1) + (0, -0.8)
        self.crate[arenas] = draws[:, -2:-1] * (0.3, 0.1) + (0, -0.2)
        self.switch[arenas] = np.sign(draws[:, -1:]) * (0.8, 0.15) + (0, -0.2)
        self.is_open[arenas] = self.clock[arenas] = 0

    def see_arena(self) -> np.ndarray:
        is_open = np.broadcast_to(self.is_open[:, None, None], (self.num_envs, GROUP_SIZE, 1))
        parts = [self.places, self.crate - self.places, self.switch - self.places, is_open]
        return np.concatenate(parts, axis=2).reshape(-1, 7)

    def see_mates(self) -> np.ndarray:
        offsets = (self.places[:, MATES] - self.places[:, :, None]).reshape(-1, 2, 2)
        return np.pad(offsets, ((0, 0), (0, 0), (0, 1)), constant_values=1)  # the 1 tells a mate from padding

    def move(self, actions: ActionBuffers) -> None:
        strides = SPEED * MOVES[actions.discrete[:, 0]] * actions.active[:, None]
        self.strides[:] = strides.reshape(-1, GROUP_SIZE, 2)

    def update(self) -> None:
        touches = self.is_in & (np.linalg.norm(self.places - self.crate, axis=2) < CRATE_RADIUS + BODY_RADIUS)
        pushes = touches & (self.strides[..., 1] > 0)
        before = self.crate[:, 0, 1].copy()
        limit = np.where(self.is_open, np.inf, GATE_Y - CRATE_RADIUS)
        self.crate[:, 0, 1] = np.minimum(before + SPEED * (pushes.sum(axis=1) >= 2), limit)
        progress = self.crate[:, 0, 1] - before
        # A crate that is stuck blocks those who push it.
        self.strides[..., 1] = np.where(pushes, progress[:, None], self.strides[..., 1])
        self.places[:] = np.clip(self.places + self.strides, BODY_RADIUS - 1, 1 - BODY_RADIUS)

        is_on_switch = np.linalg.norm(self.places - self.switch, axis=2) < SWITCH_RADIUS
        falls = self.is_in & ~self.is_open[:, None] & is_on_switch
        self.is_open |= falls.any(axis=1)
        self.clock += 1
        is_home = self.crate[:, 0, 1] >= GOAL_Y
        is_decided = is_home | ((self.is_in & ~falls).sum(axis=1) < 2)
        is_over = is_decided | (self.clock >= MAX_STEPS)
        self.add_group_reward(self.group_of, is_home + 0.5 * progress - 0.002)
        self.pushers.remove(falls.ravel())
        if is_over.any():
            self.end_group_episode(self.group_of[is_decided])
            self.end_group_episode(self.group_of[is_over], truncated=True)
            self.pushers.spawn(is_over.repeat(GROUP_SIZE))
            self.record_statistic("Push/Success", is_home[is_over])

    def share_work(self, actions: ActionBuffers) -> None:
        """Whoever is nearest the switch goes there. The others get under the crate and push."""
        distances = np.linalg.norm(self.places - self.switch, axis=2)
        volunteers = ~self.is_open[:, None] & (distances == distances.min(axis=1, keepdims=True))
        way = np.where(volunteers[..., None], self.switch, self.crate) - self.places
        choice = np.where(abs(way[..., 0]) > SPEED, 1 + (way[..., 0] > 0), 3 + (way[..., 1] > 0))
        actions.discrete[:, 0] = choice.ravel()

    def render(self, slot: int = 0) -> NDArray[np.uint8]:
        arena, own = divmod(slot, GROUP_SIZE)
        picture = canvas.Canvas(1.05, 1.05)
        picture.box((0, 0), 1, canvas.SLATE)
        picture.box((0, 0.83), (1, 0.17), canvas.GREEN)
        if not self.is_open[arena]:
            picture.line((-0.6, GATE_Y), (0.6, GATE_Y), canvas.RED, 4)
        picture.circle(
            self.switch[arena, 0], SWITCH_RADIUS, canvas.GREY if self.is_open[arena] else canvas.RED
        )
        picture.box(self.crate[arena, 0], CRATE_RADIUS, canvas.CHALK)
        for seat in np.flatnonzero(self.is_in[arena]):
            picture.circle(
                self.places[arena, seat], BODY_RADIUS, canvas.AMBER if seat == own else canvas.BLUE
            )
        return picture.pixels()
