"""Scenes that each need one method, in sizes for benchmarks and for tests."""

import numpy as np

from brainyard import ActionSpec, Actuator, AgentBatch, EntitySensor, Scene, VectorSensor
from brainyard.tasks.balance import Balance

MOVES = np.array([(-1, 0), (1, 0), (0, -1), (0, 1)])


class Maze(Scene):
    """A winding corridor that pays 1 at its far end, and nothing before.

    The parameter `head_start` is the share of the way that a walker may be given.
    """

    reward_threshold = 0.9

    def __init__(self, num_envs=64, side=9):
        super().__init__(parameters={"head_start": 0.0})
        self.num_envs, self.side = num_envs, side
        way = []
        for y in range(0, side, 2):
            row = [(x, y) for x in range(side)][:: -1 if y % 4 else 1]
            way += [*row, (row[-1][0], y + 1)]
        self.way = np.array(way[:-1])
        self.is_open = np.zeros((side + 1, side + 1), bool)
        self.is_open[tuple(self.way.T)] = True
        self.places = np.zeros((num_envs, 2), int)
        sensors = [VectorSensor("place", 2 * side, lambda: np.eye(side)[self.places].reshape(num_envs, -1))]
        actuators = [Actuator("move", ActionSpec(0, (4,)), self.move)]
        self.walkers = self.add(
            AgentBatch(
                "Maze",
                num_envs,
                sensors=sensors,
                actuators=actuators,
                begin_episode=self.enter,
                max_steps=5 * len(way) // 2,
            )
        )

    def enter(self, rows):
        self.places[rows] = self.way[(self.draw("head_start", len(rows)) * (len(self.way) - 2)).astype(int)]

    def move(self, actions):
        wanted = self.places + MOVES[actions.discrete[:, 0]]
        self.places[:] = np.where(self.is_open[tuple(wanted.T)][:, None], wanted, self.places)
        has_arrived = (self.places == self.way[-1]).all(axis=1)
        self.walkers.add_reward(has_arrived)
        self.walkers.end_episode(has_arrived)


class Auction(Scene):
    """From one to `most` bids, each with an amount and one of four colours. Name the highest one's colour."""

    reward_threshold = 0.9

    def __init__(self, num_envs=64, most=12):
        super().__init__()
        self.num_envs, self.most = num_envs, most
        self.bids, self.present = np.zeros((num_envs, most, 5)), np.zeros((num_envs, most), bool)
        sensors = [EntitySensor("bids", most, 5, lambda: self.bids, present=lambda: self.present)]
        actuators = [Actuator("call", ActionSpec(0, (4,)), self.call)]
        self.callers = self.add(
            AgentBatch("Auction", num_envs, sensors=sensors, actuators=actuators, begin_episode=self.deal)
        )

    def deal(self, rows):
        shape = (len(rows), self.most)
        amounts = self.rng.random(shape).argsort(axis=1) / self.most * 2 - 1
        self.bids[rows] = np.dstack([np.eye(4)[self.rng.integers(4, size=shape)], amounts])
        self.present[rows] = np.arange(self.most) <= self.rng.integers(self.most, size=(len(rows), 1))

    def call(self, actions):
        highest = np.where(self.present, self.bids[..., 4], -9).argmax(axis=1)
        self.callers.add_reward(self.bids[np.arange(self.num_envs), highest, actions.discrete[:, 0]])
        self.callers.end_episode()


class UnpaidBalance(Balance):
    reward_threshold = None

    def update(self):
        super().update()
        self.plates.set_reward(0)


def lessons(starts, behavior="Maze", **criteria):
    """A curriculum for `head_start`, from the easiest start to none."""
    criteria = {"behavior": behavior, "threshold": 0.8, "min_lesson_length": 100, **criteria}
    own = [{"name": f"from {start}", "value": start, "completion_criteria": criteria} for start in starts]
    return {"head_start": {"curriculum": [*own, {"name": "all the way", "value": 0.0}]}}
