"""Scenes whose runs end in known ways."""

from pathlib import Path

import ailments
import numpy as np

QUICK = {"hyperparameters": {"buffer_size": 256}, "eval_interval": 0, "progress": False, "run_id": "run"}


class Breaking(ailments.Healthy):
    """Calls `trouble` at its first step of training, and pays what that gives."""

    def __init__(self, trouble):
        super().__init__()
        self.troubles = [trouble]

    def pay(self, actions):
        is_time = self.troubles and Path("results/run/configuration.yaml").exists()
        return super().pay(actions) + ((self.troubles.pop()() or 0) if is_time else 0)


class Constant(ailments.Healthy):
    def pay(self, actions):
        return np.ones(self.agents)
