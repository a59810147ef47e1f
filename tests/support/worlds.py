"""Tiny environments whose right answers are known."""

from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces

from brainyard import ActionSpec, BehaviorSpec, ObservationSpec, Steps

FILE = str(Path(__file__).resolve())
# Sizes shared by most tests, so that they also share one compiled update.
SMALL = {"buffer_size": 128, "batch_size": 64, "num_epoch": 4, "learning_rate": 5e-3}
QUICK = {"hyperparameters": SMALL, "num_envs": 8, "progress": False}
QUICK_FLAGS = ["--num-envs=8", *(f"--set=hyperparameters.{key}={value}" for key, value in SMALL.items())]


class Match(gymnasium.Env):
    """Four rounds; each pays 1 for naming the sign of the first number. The best return is 4."""

    observation_space = spaces.Box(-1, 1, (3,))
    action_space = spaces.Discrete(2)

    def __init__(self, noise=0.0):
        self.noise = noise

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.round = 0
        return self.look(), {}

    def look(self):
        self.side = self.np_random.integers(2)
        return np.array([2 * self.side - 1, *self.np_random.uniform(-1, 1, 2)], np.float32)

    def step(self, action):
        reward = float(action == self.side) + self.noise * self.np_random.normal()
        self.round += 1
        return self.look(), reward, self.round == 4, False, {}


class Clock(gymnasium.Env):
    """Pays 1 a step for `length` steps. It shows the step; with `reuse`, always in the same array."""

    observation_space = spaces.Box(0, 100, (3,))
    action_space = spaces.Discrete(2)

    def __init__(self, length=3, ending="terminated", blind=False, reuse=False):
        self.length, self.ending, self.blind, self.reuse = length, ending, blind, reuse
        self.view = np.zeros(3, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.view = self.view if self.reuse else self.view.copy()
        self.time = self.view[0] = 0
        return self.view, {}

    def step(self, action):
        assert self.time < self.length, "stepped after the end"
        self.time += 1
        self.view[0] = 0 if self.blind else self.time
        over = self.time == self.length
        return self.view, 1.0, over and self.ending == "terminated", over and self.ending == "truncated", {}


class Forbidden(Match):
    """One action of three is masked each step. Taking it is an error, and the one after it pays 1."""

    action_space = spaces.Discrete(3, start=5)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.look(), self.info()

    def look(self):
        self.masked = self.np_random.integers(3)
        return np.eye(3, dtype=np.float32)[self.masked]

    def info(self):
        return {"action_mask": (np.arange(3) != self.masked).astype(np.int8)}

    def step(self, action):
        assert action - 5 != self.masked, "a masked action was taken"
        reward = float(action - 5 == (self.masked + 1) % 3)
        self.round += 1
        return self.look(), reward, self.round == 4, False, self.info()


class Aim(gymnasium.Env):
    """One step, with nested hybrid actions far from [-1, 1]. The best return is 2."""

    observation_space = spaces.Dict(goal=spaces.Box(12, 18, (1,)), sign=spaces.Discrete(3, start=-1))
    action_space = spaces.Dict(
        point=spaces.Box(10, 20, (1,)),
        words=spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiBinary(1)]),
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seen = {"goal": self.np_random.uniform(12, 18, 1), "sign": self.np_random.integers(-1, 2)}
        return self.seen, {}

    def step(self, action):
        assert self.action_space.contains(action), action
        sign, (is_positive,) = action["words"]
        reward = float(sign == self.seen["sign"]) + float(is_positive == (self.seen["sign"] > 0))
        return self.seen, reward - abs(action["point"][0] - self.seen["goal"][0]) / 2, True, False, {}


def vector_spec(size=3, **actions):
    return BehaviorSpec((ObservationSpec((size,)),), ActionSpec(**(actions or {"discrete_branches": (2,)})))


class Crowd:
    """Two behaviours whose agents come and go, and decide at their own rates.

    An agent is shown a side, decides three times, and is then paid 1 if its first choice named that
    side. Some agents restart at once under the same id; the others leave, and a new id joins later.
    """

    def __init__(self):
        self.specs = {"hares": vector_spec(), "tortoises": vector_spec()}

    def reset(self, seed):
        self.rng = np.random.default_rng(seed)
        self.time, self.next_id = 0, 0
        self.agents = [self.spawn(name, period) for name, period in 3 * [("hares", 1), ("hares", 2)]]
        self.agents += [self.spawn("tortoises", period) for period in (3, 3, 5, 7)]
        return self.batches()

    def spawn(self, behavior, period, agent_id=None):
        self.next_id += 1
        agent_id = 1000 - self.next_id if agent_id is None else agent_id
        side = self.rng.integers(2)
        return {"id": agent_id, "behavior": behavior, "period": period, "side": side, "choices": []}

    def step(self, actions):
        for behavior, agents in self.asked.items():
            for agent, choice in zip(agents, actions[behavior].discrete[:, 0], strict=True):
                if agent:
                    agent["choices"].append(choice)
        self.time += 1
        return self.batches()

    def batches(self):
        rows = {}
        for seat, agent in enumerate(self.agents):
            if self.time % agent["period"]:
                continue
            own = rows.setdefault(agent["behavior"], [])
            if len(agent["choices"]) == 3:
                own.append(
                    (None, agent["id"], self.view(agent), float(agent["choices"][0] == agent["side"]), True)
                )
                stays = self.rng.random() < 0.5
                agent = self.agents[seat] = self.spawn(
                    agent["behavior"], agent["period"], agent["id"] if stays else None
                )
                if not stays:
                    continue
            own.append((agent, agent["id"], self.view(agent), 0.0, False))
        self.asked, batches = {}, {}
        for behavior, own in rows.items():
            self.asked[behavior], ids, views, rewards, ended = zip(*own, strict=True)
            batches[behavior] = Steps(ids, [views], rewards, ended)
        return batches

    def view(self, agent):
        is_right = agent["choices"][0] == agent["side"] if agent["choices"] else 0.5
        return [agent["side"], len(agent["choices"]), is_right]

    def close(self):
        pass
