"""Small scenes, most with rivals, whose right answers are known."""

import numpy as np

from brainyard import ActionSpec, Actuator, Agent, AgentBatch, RaySensor, Scene, VectorSensor

ROCK_PAPER_SCISSORS = [[0, -1, 1], [1, 0, -1], [-1, 1, 0]]


class Target(Scene):
    """Each agent sees a number, and pays for missing it by `shift`. The best return is `bonus`."""

    def __init__(self, num_envs=16, shift=0.0, bonus=0.0):
        super().__init__()
        self.numbers, self.shift, self.bonus = np.zeros(num_envs), shift, bonus
        sensors = [VectorSensor("number", 1, lambda: self.numbers)]
        actuators = [Actuator("aim", ActionSpec(1), self.aim)]
        self.agents = self.add(
            AgentBatch("Target", num_envs, sensors=sensors, actuators=actuators, begin_episode=self.deal)
        )

    def deal(self, rows):
        self.numbers[rows] = self.rng.uniform(-0.3, 0.3, len(rows))

    def aim(self, actions):
        self.agents.add_reward(self.bonus - abs(actions.continuous[:, 0] - self.numbers - self.shift))
        self.agents.end_episode()


class Mirror(Scene):
    """Both see a number and their side. One must answer it, the other its negative; the closer one wins.

    Without `teams` the scene does not say who meets whom, and `order` is how its slots are laid out.
    """

    def __init__(self, num_envs=16, teams=True, order="C", scripted=False):
        super().__init__()
        self.order, self.numbers = order, np.zeros(2 * num_envs)
        self.sides = np.tile([1.0, -1.0], (num_envs, 1)).ravel(order)
        sensors = [VectorSensor("view", 2, lambda: np.c_[self.numbers, self.sides])]
        actuators = [Actuator("say", ActionSpec(1), self.say, heuristic=self.script if scripted else None)]
        self.agents = self.add(
            AgentBatch(
                "Mirror",
                2 * num_envs,
                sensors=sensors,
                actuators=actuators,
                teams=(self.sides < 0) * teams,
                begin_episode=self.deal,
            )
        )

    def deal(self, rows):
        self.numbers[rows] = self.rng.uniform(-1, 1, len(rows))

    def script(self, actions):
        actions.continuous[:, 0] = self.sides * self.numbers + 0.3

    def say(self, actions):
        errors = abs(actions.continuous[:, 0] - self.sides * self.numbers).reshape(-1, 2, order=self.order)
        self.agents.add_reward(np.sign(errors[:, ::-1] - errors).ravel(self.order))
        self.agents.end_episode()


class Matrix(Scene):
    """Both choose at once, and the first is paid `payoffs[its choice][the other's]` by the second."""

    def __init__(self, num_envs=32, payoffs=ROCK_PAPER_SCISSORS, names=("Hand",), teams=True):
        super().__init__()
        self.payoffs, self.choices = np.array(payoffs, float), np.zeros((2, num_envs), int)
        self.batches = []
        for sides, name in zip(np.array_split([0, 1], len(names)), names, strict=True):

            def choose(actions, sides=sides):
                self.choices[sides] = actions.discrete[:, 0].reshape(len(sides), -1)

            parts = {"sensors": [VectorSensor("one", 1, lambda: 1.0)]}
            parts["actuators"] = [
                Actuator("choose", ActionSpec(0, (len(payoffs),)), choose, heuristic=lambda _: None)
            ]
            batch = AgentBatch(name, num_envs * len(sides), teams=sides.repeat(num_envs) * teams, **parts)
            self.batches.append((sides, self.add(batch)))

    def update(self):
        paid = self.payoffs[tuple(self.choices)] * np.array([[1], [-1]])
        for sides, batch in self.batches:
            batch.add_reward(paid[sides].ravel())
            batch.end_episode()


class Weather(Scene):
    """All agents of an arena share one draw of luck, whose mean is 0. `order` lays out the slots."""

    def __init__(self, num_envs=1, agents=10, order="C"):
        super().__init__()
        self.shape, self.order = (num_envs, agents), order
        sensors = [VectorSensor("one", 1, lambda: 1.0)]
        actuators = [Actuator("wait", ActionSpec(1), self.wait)]
        self.agents = self.add(
            AgentBatch("Weather", num_envs * agents, sensors=sensors, actuators=actuators, max_steps=1)
        )

    def wait(self, _actions):
        luck = self.rng.normal(size=(self.shape[0], 1)) + 0.05 * self.rng.normal(size=self.shape)
        self.agents.add_reward(luck.ravel(self.order))


def one_sky(agents=10):
    return Weather(1, agents)


class Archer(Agent):
    """Paid for turning towards the other team's archer, which it sees only by rays."""

    observation_size = 1

    def __init__(self, team, rays=11, tags=2, length=12, choices=3):
        self.team, self.pose = team, np.zeros(3)
        self.actions = ActionSpec(1, (choices,))
        self.sensors = [
            RaySensor(
                "rays",
                lambda: self.pose,
                rays=rays,
                length=length,
                tags=tags,
                field_of_view=2.5,
                circles=lambda: [[*self.foe.pose[:2], 1.0, 1], [0, 0, 0.5, 0]],
            )
        ]

    def begin_episode(self):
        self.pose = np.array([*self.rng.uniform(-4, 4, 2), self.rng.uniform(-np.pi, np.pi)])

    def observe(self):
        return [self.pose[2]]

    def bearing(self):
        x, y = self.foe.pose[:2] - self.pose[:2]
        return (np.arctan2(y, x) - self.pose[2] + np.pi) % (2 * np.pi) - np.pi

    def heuristic(self, actions):
        actions.continuous[0] = np.clip(self.bearing(), -1, 1)

    def act(self, actions):
        self.pose[2] += actions.continuous[0]


class Archery(Scene):
    def __init__(self, **options):
        super().__init__()
        self.archers = [Archer(team, **options) for team in (0, 1)]
        for archer, foe in zip(self.archers, self.archers[::-1], strict=True):
            archer.foe = foe
            self.add(archer)

    def update(self):
        lead = np.sign(abs(self.archers[1].bearing()) - abs(self.archers[0].bearing()))
        for archer, reward in zip(self.archers, (lead, -lead), strict=True):
            archer.add_reward(reward)
            archer.end_episode()
