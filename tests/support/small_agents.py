"""Agents with one observation and a known reward."""

from brainyard import (
    ActionSpec,
    Agent,
    Scene,
)


class Counter(Agent):
    """Adds its action to a total, shows the total, and earns 1 for each action."""

    observation_size = 1
    actions = ActionSpec(1)

    def __init__(self, **settings):
        vars(self).update(settings)

    def begin_episode(self):
        self.total = 0

    def observe(self):
        return [self.total]

    def act(self, actions):
        self.total += actions.continuous[0]
        self.add_reward(1)

    def heuristic(self, actions):
        actions.continuous[0] = 1


class Guesser(Agent):
    """Paid the `prize` for naming a coin that it can see."""

    observation_size = 3
    actions = ActionSpec(discrete_branches=(2,))

    def begin_episode(self):
        self.coin = self.rng.integers(2)

    def observe(self):
        return [self.coin, 0, 0]

    def act(self, actions):
        self.was_right = actions.discrete[0] == self.coin
        self.add_reward(self.was_right * self.scene.parameters["Prize"])
        self.scene.record_statistic("Game/Right", self.was_right)
        self.end_episode()


def game(agent=None):
    return Scene(agent or Guesser(), parameters={"Prize": 1.0})
