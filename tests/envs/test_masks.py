"""Masks from `action_masks()`, and the mask of an episode that is cut off."""

import json
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorWrapper
from pettingzoo import ParallelEnv
from pettingzoo.utils import parallel_to_aec

import brainyard
from brainyard import (
    ActionSpec,
    Actuator,
    Agent,
    AgentBatch,
    RandomBrain,
    Scene,
    Steps,
    VectorSensor,
    make_env,
)
from brainyard.brains.searching.brain import SearchBrain
from brainyard.distributed.rollout_worker import Chunk
from brainyard.search.settings import SearchSettings


def open_at(time):
    return np.arange(3) == time % 3


class Doors(gymnasium.Env):
    """One door is open at a time, and the observation says which. It is cut off after two steps."""

    observation_space = spaces.Box(0, 2, (1,))
    action_space = spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.time = 0
        return [0], self.info()

    def step(self, action):
        assert action == self.time
        self.time += 1
        return [self.time], 0.0, False, self.time == 2, self.info()

    def info(self):
        return {}


class InInfo(Doors):
    def info(self):
        return {"action_mask": open_at(self.time)}


class ByMethod(Doors):
    def action_masks(self):
        return open_at(self.time).tolist()


class Masker(gymnasium.Wrapper):
    def action_masks(self):
        return open_at(self.unwrapped.time)


class ByBoth(Doors):
    """Each mask forbids one of the two closed doors."""

    def info(self):
        return {"action_mask": ~open_at(self.time + 1)}

    def action_masks(self):
        return ~open_at(self.time + 2)


def under_wrappers():
    return gymnasium.wrappers.RecordEpisodeStatistics(ByMethod())


def in_a_wrapper():
    return gymnasium.wrappers.RecordEpisodeStatistics(Masker(Doors()))


class VectorMasker(VectorWrapper):
    def action_masks(self):
        return np.array([open_at(each.time) for each in self.unwrapped.envs])


class Pair(ParallelEnv):
    metadata = {"name": "pair"}  # noqa: RUF012
    render_mode = None
    possible_agents = ("hand_0", "hand_1")

    def observation_space(self, agent):
        return Doors.observation_space

    def action_space(self, agent):
        return Doors.action_space

    def reset(self, seed=None, options=None):
        self.agents, self.time = list(self.possible_agents), 0
        return self.each([0]), self.each({"action_mask": open_at(0)})

    def step(self, actions):
        self.time += 1
        results = [self.time], 0.0, False, self.time == 2, {"action_mask": self.mask()}
        self.agents = self.agents if self.time < 2 else []
        return tuple(map(self.each, results))

    def mask(self):
        return open_at(self.time)

    def each(self, value):
        return dict.fromkeys(self.possible_agents, value)


class Walker(Agent):
    observation_size, actions, max_steps = 1, ActionSpec(0, (3,)), 2

    def __init__(self, closed_at=3):
        self.closed_at = closed_at

    def observe(self):
        return [self.time]

    def begin_episode(self):
        self.time = 0

    def act(self, actions):
        self.time += 1

    def write_mask(self, mask):
        mask.forbid(0, np.flatnonzero(~open_at(self.time) | (self.time == self.closed_at)))


def walkers():
    times = np.zeros(2)

    def mask(legal):
        for door in range(3):
            legal.forbid(0, door, times != door)

    walk = Actuator("walk", ActionSpec(0, (3,)), lambda _: np.add(times, 1, out=times), mask=mask)
    sensors, begin = [VectorSensor("time", 1, lambda: times)], lambda rows: times.put(rows, 0)
    return Scene(AgentBatch("Walker", 2, sensors=sensors, actuators=[walk], begin_episode=begin, max_steps=2))


def vector(make, mode="NEXT_STEP", kind=SyncVectorEnv, **options):
    return lambda: kind([make] * 2, autoreset_mode=AutoresetMode[mode], **options)


def masks_by_time(target):
    """The distinct pairs of an observation and its mask, in random play."""
    env, seen = make_env(target), set()
    ((name, steps),) = env.reset(0).items()
    brain = RandomBrain(env.specs[name].actions, 0)
    for _ in range(8):
        assert (steps.truncated == (steps.observations[0][:, 0] == 2)).all()
        pairs = zip(steps.observations[0][:, 0].tolist(), steps.action_masks.tolist(), strict=True)
        seen |= {(time, *mask) for time, mask in pairs}
        steps = env.step({name: brain.decide(steps)})[name]
    env.close()
    return seen


SOURCES = {each.__name__: each for each in (InInfo, ByMethod, ByBoth, under_wrappers, in_a_wrapper)}
TARGETS = {
    **SOURCES,
    **{f"{name}-{mode.name}": vector(SOURCES[name], mode.name) for name in SOURCES for mode in AutoresetMode},
    "vector wrapper": lambda: VectorMasker(vector(Doors)()),
    "parallel": Pair,
    "turn-based": lambda: parallel_to_aec(Pair()),
    "agents": lambda: Scene(Walker()),
    "batch": walkers,
}
ASYNC = pytest.param(vector(in_a_wrapper, kind=AsyncVectorEnv, context="spawn"), marks=pytest.mark.long)


@pytest.mark.parametrize("target", [*TARGETS.values(), ASYNC], ids=[*TARGETS, "async"])
def test_every_row_has_the_mask_of_its_own_state_even_when_cut_off(target):
    assert masks_by_time(target) == {(time, *open_at(time)) for time in range(3)}


class NoneAtTheEnd(InInfo):
    def info(self):
        return super().info() if self.time < 2 else {}


class FailsAtTheEnd(Doors):
    def action_masks(self):
        return [open_at(0), open_at(1)][self.time]


class ClosedAtTheEnd(Pair):
    def mask(self):
        return open_at(self.time) & (self.time < 2)


@pytest.mark.parametrize(
    "target",
    [
        NoneAtTheEnd,
        FailsAtTheEnd,
        ClosedAtTheEnd,
        lambda: Scene(Walker(closed_at=2)),
        *(vector(each, mode.name) for each in (NoneAtTheEnd, FailsAtTheEnd) for mode in AutoresetMode),
    ],
)
def test_a_last_row_without_a_usable_mask_keeps_the_one_before(target):
    assert masks_by_time(target) == {(0, *open_at(0)), (1, *open_at(1)), (2, *open_at(1))}


def test_a_workers_rows_keep_their_masks():
    env = make_env(ByMethod, 1)
    steps, brain, played = env.reset(0)["ByMethod"], RandomBrain(ActionSpec(0, (3,))), []
    for _ in range(3):
        played.append({"ByMethod": (steps, actions := brain.decide(steps))})
        steps = env.step({"ByMethod": actions})["ByMethod"]
    last = [*Chunk.of(played).exchanges()][-1]["ByMethod"][0]
    assert last.action_masks[last.truncated].tolist() == [open_at(2).tolist()]


def test_a_search_values_a_cut_off_row_by_its_legal_actions():
    brain = SearchBrain(None, ActionSpec(0, (2,)), SearchSettings(), None)
    masks = [[1, 0], [0, 0], [0, 0]]
    steps = Steps(range(3), [np.zeros((3, 1))], None, [0, 0, 1], [1, 1, 0], action_masks=masks)
    assert brain.positions(steps).legal.tolist() == [[1, 0], [1, 1], [1, 1]]


class Stuck(gymnasium.Env):
    """Its only legal action costs 1, and every step is cut off."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        return [1], {"action_mask": [1, 0]}

    def step(self, action):
        return [1], -1.0, False, True, {"action_mask": [1, 0]}


@pytest.mark.long
@pytest.mark.parametrize(("algo", "workers"), [("dqn", 0), ("sac", 0), ("dqn", 1)])
def test_the_only_legal_action_is_worth_its_discounted_sum(algo, workers):
    train = partial(brainyard.train, f"{__file__}:Stuck", eval_interval=0, progress=False)
    result = train(algo=algo, workers=workers, max_steps=20_000, hyperparameters={"gamma": 0.8})
    records = map(json.loads, (result.run_dir / "run_logs" / "metrics.jsonl").read_text().splitlines())
    values = [each["value_estimate"] for each in records if "value_estimate" in each]
    assert values[-1] == pytest.approx(-1 / (1 - 0.8), abs=0.25)
