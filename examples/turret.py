"""A turret that fires at a target. It has a flaw, which docs/guides/inspecting.md finds."""

import math

from brainyard import ActionSpec, Agent, RaySensor, Scene

SIDES = 8


class Gunner(Agent):
    actions = ActionSpec(discrete_branches=(SIDES,))  # where to fire, counted from straight ahead

    def __init__(self, field_of_view):
        self.target = (0.0, 0.0, 0.8, 0)
        self.sensors = [
            RaySensor(
                "eyes",
                lambda: (0, 0, 0),
                rays=24,
                length=5,
                tags=1,
                field_of_view=field_of_view,
                circles=lambda: [self.target],
            )
        ]

    def begin_episode(self):
        self.side, self.shots = int(self.rng.integers(SIDES)), 0
        angle, distance = 2 * math.pi * self.side / SIDES, self.rng.uniform(2.5, 4)
        self.target = (distance * math.cos(angle), distance * math.sin(angle), 0.8, 0)

    def act(self, actions):
        is_hit, self.shots = actions.discrete[0] == self.side, self.shots + 1
        self.add_reward(float(is_hit), name="hit")
        self.add_reward(-0.1, name="ammunition")
        if is_hit or self.shots == 3:
            self.record_statistic("success", is_hit)
            self.end_episode()


class Turret(Scene):
    def __init__(self, field_of_view=math.pi):
        super().__init__(Gunner(field_of_view))
