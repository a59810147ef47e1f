import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scenes import lessons
from unity_players import Guess
from worlds import SMALL, Crowd

import brainyard
from brainyard import ActionSpec, Actuator, AgentBatch, InputError, MemoryRecorder, Scene, Steps, VectorSensor
from brainyard.core.table import NO_ROW, Table
from brainyard.learners.ppo.groups import find_groupmates
from brainyard.training.curriculum import Curriculum

QUIET = {"progress": False, "hyperparameters": SMALL}


class Sacrifice(Scene):
    """In each pair, the first may leave at a small cost. The group is paid two steps later if it did."""

    def __init__(self, num_envs=16):
        super().__init__()
        self.num_envs, self.groups = num_envs, 1 + np.arange(num_envs)
        self.roles, self.time = np.tile([1.0, 0.0], num_envs), 0
        self.has_left = np.zeros(num_envs, bool)
        sensors = [
            VectorSensor(
                "view",
                3,
                lambda: np.stack([self.roles, self.has_left.repeat(2), self.roles * 0 + self.time], 1),
            )
        ]
        actuators = [Actuator("leave", ActionSpec(0, (2,)), self.act)]
        self.pairs = self.add(
            AgentBatch(
                "Pair", 2 * num_envs, sensors=sensors, actuators=actuators, groups=self.groups.repeat(2)
            )
        )

    def begin(self):
        self.time = self.has_left[:] = 0
        self.pairs.spawn()

    def act(self, actions):
        leaves = (actions.discrete[:, 0] == 1) & (self.roles == 1) & (self.time == 0)
        self.has_left |= leaves[::2]
        self.pairs.add_reward(-0.1 * leaves)
        self.pairs.remove(leaves)

    def update(self):
        self.time += 1
        if self.time == 3:
            self.add_group_reward(self.groups, self.has_left)
            self.end_group_episode(self.groups)
            self.begin()


@pytest.mark.parametrize(("algo", "choice"), [("poca", 1), ("ppo", 0)])
@pytest.mark.long
def test_only_poca_credits_an_agent_that_has_left(algo, choice):
    recorder = MemoryRecorder()
    result = brainyard.train(
        Sacrifice, algo=algo, max_opts=30, eval_interval=0, recorders=[recorder], **QUIET
    )
    assert (
        brainyard.load(result.run_dir / "Pair.onnx").decide(Steps([0], [[[1, 0, 0]]])).discrete[0, 0]
        == choice
    )
    if algo == "poca":  # four decisions a pair, worth about 0.9, 0.9, 1 and 1
        assert recorder.records[-1]["value_estimate"] == pytest.approx(0.945, abs=0.05)


@given(
    st.lists(
        st.lists(st.tuples(st.integers(0, 5), st.booleans()), min_size=1, unique=True), min_size=1, max_size=6
    )
)
def test_each_rows_company_is_found_as_by_walking_the_log(moments):
    table, expected, latest = Table(), [], {}
    for moment, rows in enumerate(moments):
        rows = sorted(rows, key=lambda row: not row[1])
        ids, done = map(np.array, zip(*rows, strict=True))
        first = len(table)
        table.append(len(rows), {"id": ids, "done": done, "group": ids // 2, "moment": np.array([moment])})
        for phase in (True, False):
            block = {agent: first + row for row, (agent, ended) in enumerate(rows) if ended == phase}
            latest = {agent: row for agent, row in latest.items() if agent not in block} | (
                {} if phase else block
            )
            for agent, row in block.items():
                mates = {agent} if agent < 2 else {agent, agent ^ 1}  # group 0 is none
                expected.append(
                    (
                        row,
                        {(latest | block).get(mate) for mate in mates} - {None},
                        {latest.get(mate) for mate in mates} - {None},
                    )
                )
    members, successors = find_groupmates(table)
    for row, present, living in expected:
        assert (members[row, 0], set(members[row]) - {NO_ROW}) == (row, present)
        assert successors[row] in (living or {NO_ROW})


class Duel(Scene):
    """Both see a side. Whoever alone names it wins. With two names, each team is a behaviour."""

    def __init__(self, names=("Duel",), pairs=16):
        super().__init__(parameters={"level": 0.0})
        self.sides, self.right = np.zeros(pairs), np.zeros((2, pairs))
        self.batches = []
        for teams, name in zip(np.array_split([0, 1], len(names)), names, strict=True):

            def answer(actions, teams=teams):
                self.right[teams] = actions.discrete[:, 0].reshape(len(teams), -1) == (self.sides > 0)

            sensors = [
                VectorSensor("side", 3, lambda own=teams: np.tile(self.sides, len(own))[:, None] * [1, 0, 0])
            ]
            actuators = [Actuator("name", ActionSpec(0, (2,)), answer)]
            batch = AgentBatch(
                name, pairs * len(teams), sensors=sensors, actuators=actuators, teams=teams.repeat(pairs)
            )
            self.batches.append((teams, self.add(batch)))

    def update(self):
        for teams, batch in self.batches:
            batch.add_reward((self.right - self.right[::-1])[teams].ravel())
            batch.end_episode()
        self.sides[:] = self.rng.choice([-1, 1], len(self.sides))


SPARRING = {"save_steps": 400, "swap_steps": 64, "team_change": 800, "window": 3, "learn_on_all_teams": False}


def is_right(model):
    return brainyard.load(model, deterministic=True).decide(
        Steps([0, 1], [[[-1, 0, 0], [1, 0, 0]]])
    ).discrete[:, 0].tolist() == [
        0,
        1,
    ]


@pytest.mark.long
def test_self_play_beats_its_past_selves_and_remembers_them_over_a_resume():
    recorder = MemoryRecorder()
    result = brainyard.train(Duel, self_play=SPARRING, max_steps=2000, recorders=[recorder], **QUIET)
    best = result.behaviors["Duel"]
    ratings = [record.get("training_elo", 0) for record in recorder.records]
    assert max(ratings) > 1230
    assert (best.opponent, best.best_reward) == ("random", pytest.approx(0.5, abs=0.1))
    assert is_right(best.best_model)
    assert max(each.get("mean_reward", 0) for each in recorder.records) > 0.15  # the learning team's alone

    def past_selves():
        return {int(path.stem): path.read_bytes() for path in (result.run_dir / "Duel/opponents").iterdir()}

    opponents = past_selves()
    assert np.diff(sorted(opponents)) == pytest.approx([400, 400], abs=32)

    status = json.loads((result.run_dir / "run_logs/training_status.json").read_text())
    again = brainyard.train(
        Duel, resume=True, max_steps=2300, recorders=[recorder := MemoryRecorder()], progress=False
    )
    assert recorder.records[1]["training_elo"] == pytest.approx(status["Duel"]["elo"], abs=10)
    assert again.behaviors["Duel"].elo == pytest.approx(best.elo, abs=100)
    del opponents[min(opponents)]
    assert len(past_selves()) == 3 and past_selves().items() > opponents.items()

    brainyard.train(Duel, max_steps=2000, self_play=False, recorders=[plain := MemoryRecorder()], **QUIET)
    assert {record.get("mean_reward", 0) for record in plain.records} == {0}


@pytest.mark.long
def test_asymmetric_teams_take_turns_with_learners_of_their_own():
    recorder = MemoryRecorder()
    own = {
        "A": {"hyperparameters": SMALL},
        "B": {"algo": "dqn", "hyperparameters": {"buffer_init_steps": 100, "exploration_steps": 200}},
    }
    settings = {"env_args": {"names": ["A", "B"]}, "num_envs": 1, "self_play": SPARRING, "behaviors": own}
    result = brainyard.train(Duel, max_steps=3200, recorders=[recorder], progress=False, **settings)
    turns = [record["behavior"] for record in recorder.records if "value_loss" in record]
    assert [name for name, before in zip(turns, [None, *turns], strict=False) if name != before] == list(
        "ABAB"
    )
    assert all(is_right(result.run_dir / f"{name}.onnx") for name in "AB")


def test_groups_that_are_paid_one_by_one_are_rated():
    scene = Duel()
    scene.batches[0][1].groups[:] = 1 + np.arange(32)
    brainyard.train(scene, self_play=SPARRING, max_steps=2000, recorders=[log := MemoryRecorder()], **QUIET)
    assert max(record.get("training_elo", 0) for record in log.records) > 1230


def test_a_lesson_counts_only_its_own_episodes_and_smooths_from_the_first():
    def lesson(name, threshold):
        return {"name": name, "value": 0, "completion_criteria": {"behavior": "B", "threshold": threshold}}

    curriculum = Curriculum(
        {"p": {"curriculum": [lesson("a", -10), lesson("b", 0), {"name": "c", "value": 0}]}}, 0
    )

    def passes(agent, reward):
        curriculum.watch("B", Steps([agent, agent], [], [reward, 0], [True, False]), 0, 0)
        return bool(curriculum.passed)

    curriculum.watch("B", Steps([0, 1], []), 0, 0)
    assert [passes(0, -12), passes(0, -1)] == [False, True]
    curriculum.advance()
    assert [passes(1, 99), passes(1, 1)] == [False, True]


def test_a_lesson_waits_for_elo():
    criteria = {"behavior": "Duel", "measure": "elo", "threshold": 1220}
    level = [{"name": "a", "value": 0, "completion_criteria": criteria}, {"name": "b", "value": 1}]
    settings = {"self_play": SPARRING, "environment_parameters": {"level": {"curriculum": level}}}
    brainyard.train(Duel, max_steps=2000, recorders=[recorder := MemoryRecorder()], **settings, **QUIET)
    begun = [record["statistics/Environment/Lesson Number/level"] for record in recorder.records].index(1)
    assert begun > 0
    assert recorder.records[begun - 1]["training_elo"] < 1230 < recorder.records[begun]["training_elo"] + 20


def test_behaviours_may_have_different_learners():
    own = {"hares": {"algo": "sac"}, "tortoises": {"algo": "poca"}}
    result = brainyard.train(Crowd, behaviors=own, max_steps=50, progress=False, eval_interval=0)
    assert {name: brainyard.load(each.best_model).info.algo for name, each in result.behaviors.items()} == {
        "hares": "sac",
        "tortoises": "poca",
    }


class Lock(Scene):
    """Sixteen right digits in a row open it. `head_start` is the share that is already entered."""

    def __init__(self, num_envs=32):
        super().__init__(parameters={"head_start": 0.0})
        self.num_envs, self.entered = num_envs, np.zeros(num_envs, int)
        sensors = [VectorSensor("hint", 3, lambda: np.eye(3)[self.entered % 3])]
        actuators = [Actuator("digit", ActionSpec(0, (4,)), self.enter)]
        self.locks = self.add(
            AgentBatch("Lock", num_envs, sensors=sensors, actuators=actuators, begin_episode=self.shut)
        )

    def shut(self, rows):
        self.entered[rows] = 16 * self.parameters["head_start"]

    def enter(self, actions):
        is_right = actions.discrete[:, 0] == self.entered % 3
        self.entered += is_right
        self.locks.add_reward(self.entered == 16)
        self.locks.end_episode(~is_right | (self.entered == 16))


@pytest.mark.parametrize("has_lessons", [True, False])
def test_a_curriculum_solves_what_the_same_budget_cannot(has_lessons):
    parameters = lessons([0.875, 0.75], "Lock", min_lesson_length=20) if has_lessons else {}
    result = brainyard.train(Lock, max_steps=6000, environment_parameters=parameters, **QUIET)
    assert brainyard.evaluate(result.best_model, Lock, episodes=2).mean == has_lessons


def test_a_later_lessons_model_outranks_a_higher_score_and_the_lesson_survives_a_resume():
    criteria = {"behavior": "Guess", "measure": "progress", "threshold": 0.5, "require_reset": True}
    easy = {"name": "rich", "value": 10, "completion_criteria": criteria}
    hard = {
        "name": "poor",
        "value": {"sampler_type": "uniform", "sampler_parameters": {"min_value": 1, "max_value": 2}},
    }
    parameters = {"prize": {"curriculum": [easy, hard]}}
    result = brainyard.train(
        Guess, environment_parameters=parameters, max_steps=4000, eval_interval=5, **QUIET
    )
    best = result.behaviors["Guess"]
    assert (best.best_step > 2000, 4 <= best.best_reward <= 8) == (True, True)
    assert json.loads(Path("results/Guess/run_logs/training_status.json").read_text())["prize"] == {
        "lesson_num": 1
    }
    brainyard.train(
        Guess,
        resume=True,
        max_steps=40_000,
        max_opts=result.opts + 2,
        recorders=[recorder := MemoryRecorder()],
        progress=False,
    )
    assert recorder.records[0]["mean_cum_eval_reward"] <= 8
    assert recorder.records[1]["statistics/Guess/Prize"] < 2
    criteria["behavior"] = "Gues"
    with pytest.raises(InputError, match="Did you mean 'Guess'"):
        brainyard.train(Guess, environment_parameters=parameters)
