"""Environments as people write them: each either works, or is refused with its cause."""

import itertools
import logging
import random
import threading
import time
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from deadlines import DEADLINE, join, until
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import TimeLimit
from pettingzoo import AECEnv, ParallelEnv
from unity_players import free_port

import brainyard
from brainyard import Actions, ActionSpec, BehaviorSpec, ObservationSpec, RandomBrain, Steps, make_env
from brainyard.core.errors import BrainyardError, EnvError
from brainyard.envs.user_env import as_vec_env
from brainyard.learners.buffers.on_policy import RolloutBuffer
from brainyard.play import checkup
from brainyard.rollout import stalls
from brainyard.rollout.checked_env import CheckedEnv
from brainyard.rollout.collector import LocalCollector
from brainyard.training.limits import Limits

SPEC = BehaviorSpec((ObservationSpec((1,)),), ActionSpec(0, (2,)))


def played(env, exchanges):
    collector = LocalCollector(
        as_vec_env(env), {}, 0, newcomer=lambda name: RandomBrain(env.specs[name].actions, 0)
    )
    for _ in range(exchanges):
        yield from (steps for steps, _ in collector.exchange().values())


@pytest.fixture
def findings(monkeypatch):
    """The codes of what `check` finds, in a shorter play."""
    for name in ("_EXCHANGES", "_MIN_STEPS", "_SEEDED_EXCHANGES"):
        monkeypatch.setattr(checkup, name, 60)
    monkeypatch.setattr("brainyard.diagnostics.env_checks._SLOW_STEP_SECONDS", np.inf)
    return lambda env: [each.code for each in checkup.check_env(as_vec_env(env)).findings]


# Shared memory.


class Lamps(gymnasium.Env):
    """All copies return the same arrays. The reward and the mask name the lamp too."""

    observation_space = spaces.Box(0, 1, (3,))
    action_space = spaces.Discrete(3)
    lamps, reward = np.zeros(3), np.zeros(1)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return self.show()

    def step(self, action):
        assert action == self.lit
        seen, info = self.show()
        self.reward[0] = self.lit
        return seen, self.reward, False, False, info

    def show(self):
        self.lit = self.np_random.integers(3)
        self.lamps[:] = np.arange(3) == self.lit
        return self.lamps, {"action_mask": self.lamps}


class NestedLamps(Lamps):
    observation_space = spaces.Dict(seen=spaces.Tuple([Lamps.observation_space]))

    def show(self):
        seen, info = super().show()
        return {"seen": (seen,)}, info


def lamps_in_a_vector():
    return SyncVectorEnv([lambda: gymnasium.wrappers.TransformReward(Lamps(), np.sum)] * 8)


class TeamLamps(ParallelEnv):
    possible_agents = agents = ("hand",)

    def observation_space(self, agent):
        return Lamps.observation_space

    def action_space(self, agent):
        return Lamps.action_space

    def reset(self, seed=None, options=None):
        self.game = Lamps()
        return [{"hand": each} for each in self.game.reset(seed)]

    def step(self, actions):
        return [{"hand": each} for each in self.game.step(actions["hand"])]


@pytest.mark.parametrize("target", [Lamps, NestedLamps, lamps_in_a_vector, TeamLamps])
def test_copies_that_return_one_array_each_keep_their_own_values(target):
    _, *later = played(make_env(target, 8), 4)
    for steps in later:
        assert len(set(steps.rewards)) > 1
        assert (steps.observations[0].argmax(axis=1) == steps.rewards).all()


def test_a_vector_keeps_its_own_sub_environments():
    vector = SyncVectorEnv([Lamps], autoreset_mode=AutoresetMode.SAME_STEP)
    make_env(vector).reset(0)
    assert type(vector.envs[0]) is Lamps


class Counter(gymnasium.Env):
    observation_space = spaces.Box(0, np.inf, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self):
        self.score = [0]

    def reset(self, seed=None, options=None):
        self.score[0] = 0
        random.seed(seed)
        return self.score, {}

    def step(self, action):
        self.score[0] += action + random.random()
        return self.score, 1.0, False, False, {}


class SharedCounter(Counter):
    score = [0]  # noqa: RUF012

    def __init__(self):
        pass


def test_check_finds_copies_that_share_their_state_but_allows_one_generator(findings):
    assert findings(make_env(SharedCounter, 2)) == ["shared_state"]
    assert findings(make_env(Counter, 2)) == []


# A user's own layer around an adapter.


class Forwarding:
    def __init__(self, inner):
        self.inner, self.specs = inner, inner.specs
        self.reset, self.step, self.close = inner.reset, inner.step, inner.close

    def __getattr__(self, name):
        return getattr(self.inner, name)


def test_a_forwarding_wrapper_offers_what_is_inside_it():
    wrapper = Forwarding(make_env("tic-tac-toe", 3))
    assert make_env(wrapper) is wrapper
    boards = as_vec_env(wrapper)
    assert boards.capabilities.is_contest and list(boards.teams()) == [0, 1]
    assert [each.tolist() for each in boards.locate(np.array([1, 4]))] == [[0, 2], [1, 0]]
    assert not boards.capabilities.is_resizable and boards.alone(0) is None  # those would bypass the wrapper


def test_a_forwarding_wrapper_keeps_a_scenes_teams_and_bots():
    scene, bot = make_env("soccer", 1, {"opponent": "agents"}), object()
    scene.bot_brains = lambda: {("Bot", None): bot}
    wrapped = as_vec_env(Forwarding(scene))
    assert len(wrapped.teams()) == 2 and wrapped.bot_brains() == {("Bot", None): bot}


def test_a_threshold_or_discount_that_is_set_on_an_adapter_counts():
    env = make_env("CartPole-v1", 2)
    env.reward_threshold, env.discount = 20, 0.5
    capabilities = as_vec_env(env).capabilities
    assert (capabilities.reward_threshold, capabilities.discount) == (20, 0.5)

    class Solvable(brainyard.UnityEnv):
        reward_threshold = 3

    with Solvable(editor_port=free_port()) as editor:
        assert as_vec_env(editor).capabilities.reward_threshold == 3


# The old gym.


class FourValues(Counter):
    def step(self, action):
        return [0], 1.0, True, {}


class NoInfo(Counter):
    def step(self, action):
        return [0], 1.0, False, False, None


class NoSeed(Counter):
    def reset(self):
        return [0]


class BareReset(Counter):
    def reset(self, seed=None, options=None):
        return np.zeros(1)


class OldWrapper(gymnasium.Wrapper):
    def step(self, action):
        seen, reward, terminated, truncated, info = self.env.step(action)
        return seen, reward, terminated or truncated, info


class OldTeam(TeamLamps):
    def step(self, actions):
        return super().step(actions)[1:]


class NotDerived:
    action_space = observation_space = spaces.Discrete(2)
    step = reset = None


STEP = r"step\(\) must return \(observation, reward, terminated, truncated, info\)"
RESET = r"reset\(\) must return \(observation, info\)"


@pytest.mark.parametrize(
    "form",
    [
        lambda make: make,
        lambda make: lambda: TimeLimit(make(), 9),
        lambda make: lambda: SyncVectorEnv([make]),
    ],
    ids=["bare", "wrapped", "vector"],
)
@pytest.mark.parametrize(
    ("make", "message"),
    [
        (FourValues, rf"^FourValues.step\(\) returned four values.*{STEP}"),
        (NoInfo, rf"^NoInfo.step\(\) returned None as its info.*{STEP}"),
        (NoSeed, rf"^NoSeed.reset\(\) does not take seed.*{RESET}"),
        (BareReset, rf"^BareReset.reset\(\) returned one value.*{RESET}"),
        (lambda: OldWrapper(Counter()), rf"^OldWrapper.step\(\) returned four values.*{STEP}"),
    ],
)
def test_the_old_gym_api_is_refused_with_the_method_and_the_fix(form, make, message):
    with pytest.raises(EnvError, match=message):
        list(played(make_env(form(make), 1), 2))


@pytest.mark.parametrize(
    ("target", "message"),
    [
        (OldTeam, r"^OldTeam.step\(\) returned four values"),
        (NotDerived, "^NotDerived is not a gymnasium.Env"),
        (type("Spaceless", (gymnasium.Env,), {}), "^Spaceless has no observation_space"),
        (
            type("Own", (Counter,), {"step": lambda self, action: len(5)}),
            r"TypeError.*test_env_faults.py, line",
        ),
    ],
)
def test_other_broken_interfaces_are_named(target, message):
    with pytest.raises(BrainyardError, match=message):
        list(played(make_env(target, 1), 2))


# PettingZoo.


class Hands:
    """Each of two agents earns 1 in each of two rounds, and sees how many it has played."""

    possible_agents = ("hand_0", "hand_1")

    def observation_space(self, agent):
        return spaces.Box(0, 2, (1,))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def each(self, value):
        return dict.fromkeys(self.possible_agents, value)


class NotEmptied(Hands, ParallelEnv):
    def reset(self, seed=None, options=None):
        self.agents, self.time = list(self.possible_agents), 0
        return self.each([0]), self.each({})

    def step(self, actions):
        self.time += 1
        seen, terminated = self.ending() if self.time == 2 else (self.each([1]), self.each(False))
        return seen, self.each(1.0), terminated, self.each(False), self.each({})

    def ending(self):
        return self.each([2]), self.each(True)


class NoLastLook(NotEmptied):
    def ending(self):
        self.agents = []
        return {}, self.each(True)


class NoFlags(NotEmptied):
    def ending(self):
        self.agents = []
        return self.each([2]), self.each(False)


class OneFlag(NotEmptied):
    def ending(self):
        return self.each([2]), {"__all__": True}


class Turns(Hands, AECEnv):
    """It never removes an agent, and cannot take the None of one that has finished."""

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection = list(self.possible_agents), "hand_0"
        self.terminations, self.truncations, self.infos = map(self.each, (False, False, {}))
        self._cumulative_rewards, self.turns = self.each(0.0), self.each(0)

    def observe(self, agent):
        return [self.turns[agent]]

    def step(self, action):
        mover = self.agent_selection
        self.turns[mover] += 1 + 0 * action
        self._cumulative_rewards[mover] = 1.0
        self.agent_selection = "hand_1" if mover == "hand_0" else "hand_0"
        if self.turns["hand_1"] == 2:
            self.end()

    def end(self):
        self.terminations = self.each(True)


class EmptiedAtOnce(Turns):
    def end(self):
        self.agents, self.turns = [], {}


@pytest.mark.parametrize("target", [NotEmptied, NoLastLook, NoFlags, OneFlag, Turns, EmptiedAtOnce])
def test_however_a_game_ends_each_agent_finishes_once_and_it_restarts(target):
    rows = [
        row
        for steps in played(make_env(target, 1), 14)
        for row in zip(
            steps.agent_ids.tolist(), steps.rewards.tolist(), steps.terminated.tolist(), strict=True
        )
    ]
    for agent in (0, 1):
        assert [row[1:] for row in rows if row[0] == agent][:9] == 3 * [(0, False), (1, False), (1, True)]


class Lingers(NotEmptied):
    """hand_0 is out after one round, and stays listed."""

    def step(self, actions):
        seen, rewards, terminated, *rest = super().step(actions)
        return seen, rewards, {**terminated, "hand_0": True}, *rest


def test_an_agent_that_stays_listed_finishes_only_once():
    ends = [steps.agent_ids[steps.done].tolist() for steps in played(make_env(Lingers, 1), 5)]
    assert ends == [[], [0], [1], [0], [1]]


class NobodyPlays(NotEmptied):
    def reset(self, seed=None, options=None):
        self.agents = []
        return {}, {}


class Unseen(NotEmptied):
    def ending(self):
        return {}, self.each(False)


class Stranger(NotEmptied):
    def ending(self):
        self.agents.append("ghost")
        return super().ending()


class KeepsTheTurn(Turns):
    def step(self, action):
        self.terminations["hand_0"] = True


@pytest.mark.parametrize(
    ("target", "message"),
    [
        (NobodyPlays, r"After NobodyPlays.reset\(\), no agent is playing"),
        (Unseen, "Unseen gave no observation for 'hand_0'"),
        (Stranger, "'ghost'. Add it to possible_agents"),
        (KeepsTheTurn, "stays the turn of 'hand_0'"),
    ],
)
def test_a_game_that_cannot_go_on_is_refused(target, message):
    with pytest.raises(EnvError, match=message):
        list(played(make_env(target, 1), 3))


# Runs that make no progress.


class FallsSilent:
    specs = {"Mute": SPEC}  # noqa: RUF012

    def reset(self, seed):
        return {"Mute": Steps([0], [[[0]]])}

    def step(self, actions):
        return {}

    def close(self):
        pass


class NeverRestarts(FallsSilent):
    def step(self, actions):
        return {"Mute": Steps([0], [[[0]]], terminated=[True])}


@pytest.fixture
def clock(monkeypatch):
    """A second passes at each look."""
    ticks = itertools.count()
    fake = SimpleNamespace(monotonic=lambda: next(ticks), sleep=time.sleep)
    for module in (stalls, checkup):
        monkeypatch.setattr(module, "time", fake)


@pytest.mark.long
@pytest.mark.usefixtures("clock")
def test_a_run_in_which_nobody_asks_says_so_and_then_stops_saved(caplog):
    with pytest.raises(EnvError, match=r"(?s)no agent has asked for a decision in 60 s.*The run is saved"):
        brainyard.train(FallsSilent(), progress=False)
    assert "After 60 s of that it stops" in caplog.text


@pytest.mark.usefixtures("clock")
def test_check_finds_that_nobody_asks(findings):
    assert findings(FallsSilent()) == ["stalled"]


def test_one_long_step_is_no_stall(monkeypatch, caplog):
    times = itertools.count(0, 1000)
    monkeypatch.setattr(stalls, "time", SimpleNamespace(monotonic=times.__next__, sleep=time.sleep))
    assert len(list(played(FallsSilent(), 2))) == 1
    assert "no agent" not in caplog.text


def test_an_environment_that_only_reports_endings_is_stopped():
    with pytest.raises(EnvError, match="only reported finished agents"):
        list(played(NeverRestarts(), 2000))


def test_a_step_that_does_not_return_is_located(monkeypatch, caplog):
    inside, release = threading.Event(), threading.Lock()

    class Blocked(FallsSilent):
        def step(self, actions):
            inside.set()
            with release:
                return {}

    monkeypatch.setattr(stalls, "BLOCKED_SECONDS", 0)
    monkeypatch.setattr(stalls, "_start_watching_calls", lambda: None)
    with release:
        (
            thread := threading.Thread(target=CheckedEnv(as_vec_env(Blocked()), "training").step, args=({},))
        ).start()
        assert inside.wait(DEADLINE)
        for _ in until(lambda: "in step() (test_env_faults.py, line" in caplog.text):  # it may be in set()
            stalls._calls[thread.ident] = 0
            stalls.report_blocked_calls()
    join(thread)


def test_a_run_that_waits_for_a_silent_behaviour_names_it(caplog):
    limits = Limits(brainyard.TrainerConfig(), None)
    for name in ("Done", "Mute"):
        limits.add(SimpleNamespace(name=name, is_finished=name == "Done", steps=0, opts=0))
    for _ in range(20_000):
        limits.steps += 1
        assert limits.reached() is None
    assert not caplog.text
    assert not any(limits.reached() for _ in range(20_000))
    assert caplog.text.count("waiting for Mute") == 1


# Agents that vanish.


class Mayflies(FallsSilent):
    """Every third step brings 16 new agents. One in `one_in` of the old ones has had a last row."""

    def __init__(self, one_in):
        self.one_in = one_in

    def reset(self, seed):
        self.time = -1
        return self.step({})

    def step(self, actions):
        self.time += 1
        ids = np.arange(16) + 16 * (self.time // 3)
        ended = (ids % self.one_in == 0) & (self.time % 3 == 2)
        return {"Mute": Steps(ids, [ids[:, None] % 7], np.ones(16), ended)}


def rollouts(batches, size):
    experience = RolloutBuffer(SPEC, size)
    for steps in batches:
        experience.add(steps, Actions(None, np.zeros((len(steps), 1))))
        if rollout := experience.full_rollout():
            yield rollout
            experience.discard(rollout)


@pytest.mark.parametrize("one_in", [1, 2, 16])
def test_an_update_keeps_its_size_whether_or_not_agents_vanish(one_in):
    sizes = [
        (len(each.columns), len(each.transitions)) for each in rollouts(played(Mayflies(one_in), 600), 64)
    ]
    assert sum(transitions for _, transitions in sizes) == 600 // 3 * 2 * 16
    assert max(rows for rows, _ in sizes) < 2 * 64


def test_a_slow_agent_is_not_taken_for_one_that_has_vanished():
    slow = [Steps([-1], [[[0]]]), Steps([-1], [[[0]]], [7], [True])]
    batches = [slow[0], *played(Mayflies(2), 300), slow[1], *played(Mayflies(2), 9)]
    assert any(
        7 in each.columns["reward"][each.following[each.transitions]] for each in rollouts(batches, 64)
    )


def test_memory_is_bounded_even_if_every_agent_vanishes_at_once(monkeypatch, caplog):
    monkeypatch.setattr("brainyard.learners.buffers.on_policy._WAITING_ROWS", 100)
    experience = RolloutBuffer(SPEC, 32)
    for number in range(200):
        experience.add(
            Steps(np.arange(16) + 16 * number, [np.zeros((16, 1))]), Actions(None, np.zeros((16, 1)))
        )
        assert experience.full_rollout() is None
    assert len(experience._rows) < 300
    assert [each.levelno for each in caplog.records if "no last row" in each.message] == [logging.WARNING]


def test_check_finds_agents_that_vanish(findings):
    assert (findings(Mayflies(2)), findings(Mayflies(1))) == (["vanishing_agents"], [])
