"""CartPole with a step that burns or waits."""

import time

import gymnasium


class Slow(gymnasium.Wrapper):
    def __init__(self, burn=0.0, wait=0.0):
        super().__init__(gymnasium.make("CartPole-v1"))
        self.burn, self.wait = burn, wait

    def step(self, action):
        end = time.thread_time() + self.burn  # processor time, so that sharing a core does not help
        while time.thread_time() < end:
            pass
        if self.wait:
            time.sleep(self.wait)
        return super().step(action)
