"""Small games with two sides."""

import numpy as np

from brainyard import ActionSpec, Actuator, AgentBatch, Scene, VectorSensor


class Race(Scene):
    """Two runners on a line head for a flag. After eight steps the nearer one wins."""

    def __init__(self, num_envs=32):
        super().__init__()
        self.places, self.flags = np.zeros((num_envs, 2)), np.zeros((num_envs, 1))
        self.runners = self.add(
            AgentBatch(
                "Runner",
                2 * num_envs,
                sensors=[VectorSensor("view", 2, self.view)],
                actuators=[Actuator("run", ActionSpec(1), self.run)],
                teams=np.tile([0, 1], num_envs),
                begin_episode=self.line_up,
            )
        )

    def line_up(self, _rows):
        self.places[:], self.flags[:] = (self.rng.uniform(-1, 1, x.shape) for x in (self.places, self.flags))

    def view(self):
        return np.column_stack([self.places.ravel(), self.flags.repeat(2)])

    def run(self, actions):
        self.places += 0.3 * actions.continuous.reshape(-1, 2)
        if self.runners.episode_steps[0] == 7:
            gaps = abs(self.places - self.flags)
            self.runners.add_reward(np.sign(gaps[:, ::-1] - gaps).ravel())
            self.runners.end_episode()
