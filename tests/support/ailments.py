"""One small environment, and a copy of it for each way to be broken."""

import time

import numpy as np

from brainyard import ActionSpec, BehaviorSpec, ObservationSpec, Steps


class Healthy:
    """Name the sign of the first number. An episode is one decision."""

    agents, actions, teams = 32, ActionSpec(0, (2,)), None

    def __init__(self):
        self.specs = {"Guess": BehaviorSpec((ObservationSpec((3,), "senses"),), self.actions)}
        self.agent_counts, self.ids, self.calls = {"Guess": self.agents}, np.arange(self.agents), 0

    def reset(self, seed):
        self.rng = np.random.default_rng(seed)
        self.seen = self.observe()
        return {"Guess": Steps(self.ids, [self.seen], team_ids=self.teams)}

    def step(self, actions):
        self.calls += 1
        rewards = self.pay(actions["Guess"].rows(slice(-self.agents, None)))
        last, self.seen = self.seen, self.observe()
        ended, teams = np.repeat([True, False], self.agents), self.teams
        columns = (
            np.tile(self.ids, 2),
            [np.vstack([last, self.seen])],
            np.append(rewards, 0 * rewards),
            ended,
        )
        return {"Guess": Steps(*columns, team_ids=None if teams is None else np.tile(teams, 2))}

    def observe(self):
        return self.rng.uniform(-1, 1, (self.agents, 3))

    def pay(self, actions):
        return 1.0 * (actions.discrete[:, 0] == (self.seen[:, 0] > 0))

    def close(self):
        pass


class Unpaid(Healthy):
    def pay(self, actions):
        return np.zeros(self.agents)


class Endless(Healthy):
    agents = 2

    def step(self, actions):
        rewards, self.seen = self.pay(actions["Guess"]), self.observe()
        return {"Guess": Steps(self.ids, [self.seen], rewards)}


class Frozen(Healthy):
    def observe(self):
        return super().observe() * [1, 0, 1] + [0, 0.25, 0]


class Huge(Healthy):
    def observe(self):
        return super().observe() * [1, 1, 1e6]


class FullThrottle(Healthy):
    actions = ActionSpec(1)

    def pay(self, actions):
        return actions.continuous[:, 0]


class Trap(Healthy):
    """Trying is fined, and never pays."""

    reward_threshold = 1.0

    def pay(self, actions):
        return -0.01 * actions.discrete[:, 0]


class Lottery(Healthy):
    def pay(self, actions):
        return self.rng.normal(size=self.agents)


class Spoiling(Healthy):
    def pay(self, actions):
        return super().pay(actions) * (self.calls < 200)


class Duel(Healthy):
    teams = np.arange(32) % 2

    def pay(self, actions):
        right = super().pay(actions).reshape(-1, 2)
        return (right - right[:, ::-1]).ravel()


class NobodyLoses(Duel):
    def pay(self, actions):
        return np.maximum(super().pay(actions), 0)


class Slow(Healthy):
    agents = 2

    def pay(self, actions):
        time.sleep(0.01)
        return super().pay(actions)


class Unseeded(Healthy):
    def reset(self, seed):
        return super().reset(None)


class Misshapen(Healthy):
    def observe(self):
        return super().observe()[:, :2]
