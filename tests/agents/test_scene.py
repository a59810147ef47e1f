import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from deadlines import DEADLINE
from paths import SUPPORT
from small_agents import Counter, Guesser, game
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from worlds import SMALL

import brainyard
from brainyard import (
    Actions,
    ActionSpec,
    Actuator,
    Agent,
    AgentBatch,
    HeuristicBrain,
    InputError,
    Keys,
    MemoryRecorder,
    Scene,
    VectorSensor,
)

SETTINGS = {"hyperparameters": SMALL, "progress": False}


def counter_batch(slots=1, **settings):
    totals = np.zeros(slots)

    def act(actions):
        totals[actions.active] += actions.continuous[actions.active, 0]
        batch.add_reward(1, actions.active)

    actuator = Actuator("act", ActionSpec(1), act, heuristic=lambda actions: actions.continuous.fill(1))
    sensors = [VectorSensor("observe", 1, lambda: totals)]
    batch = AgentBatch(
        "Counter",
        slots,
        sensors=sensors,
        actuators=[actuator],
        begin_episode=lambda rows: totals.put(rows, 0),
        **settings,
    )
    return batch


both_forms = pytest.mark.parametrize("make", [Counter, counter_batch])


def rows(batches):
    """(id, observation, reward, ending) of each row."""
    if (steps := batches.get("Counter")) is None:
        return []
    endings = np.select([steps.terminated, steps.truncated], ["terminated", "truncated"], "")
    return list(zip(steps.agent_ids, steps.observations[0][:, 0], steps.rewards, endings, strict=True))


def story(scene, n_steps):
    return [[row[1:] for row in rows(scene.step())] for _ in range(n_steps)]


@both_forms
def test_a_step_limit_truncates_and_the_next_episode_begins_in_the_same_batch(make):
    assert story(Scene(make(max_steps=2)), 4) == [
        [(0, 0, "")],
        [(1, 1, "")],
        [(2, 1, "truncated"), (0, 0, "")],
        [(1, 1, "")],
    ]


@both_forms
def test_ending_on_the_last_step_is_termination_and_set_reward_replaces(make):
    agent = make(max_steps=1)
    scene = Scene(agent)
    scene.step()
    agent.set_reward(5)
    agent.add_reward(2)
    agent.end_episode()
    assert story(scene, 1) == [[(1, 7, "terminated"), (0, 0, "")]]


@both_forms
@pytest.mark.parametrize(("repeat", "acted"), [(True, 3), (False, 1)])
def test_a_decision_period_sums_rewards_and_may_repeat_the_action(make, repeat, acted):
    assert story(Scene(make(decision_period=3, repeat_actions=repeat)), 4) == [
        [(0, 0, "")],
        [],
        [],
        [(acted, acted, "")],
    ]


@both_forms
def test_decisions_on_demand(make):
    agent = make(decision_period=None)
    scene = Scene(agent)
    assert story(scene, 2) == [[], []]
    for expected in ((0, 0, ""), (1, 1, "")):
        agent.request_decision()
        assert story(scene, 3) == [[expected], [], []]


@both_forms
def test_as_an_env_it_runs_on_until_someone_asks(make):
    scene = Scene(make(decision_period=4))
    assert rows(scene.reset(0)) == [(0, 0, 0, "")]
    assert rows(scene.step({"Counter": Actions([[0.5]])})) == [(0, 2, 4, "")]
    with pytest.raises(InputError, match="one row for each row"):
        scene.step({"Counter": Actions([[1], [1]])})
    assert rows(scene.reset(0)) == [(0, 0, 0, "")]


def test_agents_join_and_leave_during_an_episode():
    first, scene = Counter(), Scene()
    scene.add(first)
    scene.step()
    second, never_began = scene.add(Counter()), scene.add(Counter())
    scene.remove(never_began)
    assert rows(scene.step()) == [(0, 1, 1, ""), (1, 0, 0, "")]
    scene.remove(first)
    assert rows(scene.step()) == [(0, 2, 1, "terminated"), (1, 1, 1, "")]
    assert rows(scene.step()) == [(1, 2, 1, "")]
    assert (first.total, second.total) == (2, 3)
    scene.add(first)
    assert rows(scene.step()) == [(0, 0, 0, ""), (1, 3, 1, "")]


def test_an_agent_may_spawn_others_from_any_of_its_methods():
    class Parent(Counter):
        behavior = "Counter"

        def begin_episode(self):
            super().begin_episode()
            self.scene.add(Counter())

        def act(self, actions):
            super().act(actions)
            self.scene.add(Counter())

    scene = Scene(Parent(max_steps=1))
    assert [[row[0] for row in rows(scene.step())] for _ in range(3)] == [
        [0, 1],
        [0, 0, 1, 2, 3],
        [0, 0, 1, 2, 3, 4, 5],
    ]


def test_slots_of_a_batch_fill_and_empty():
    batch = counter_batch(3, alive=[True, False, False])
    scene = Scene(batch)
    scene.step()
    batch.spawn(2)
    assert rows(scene.step()) == [(0, 1, 1, ""), (2, 0, 0, "")]
    batch.remove([0, 1])
    assert rows(scene.step()) == [(0, 2, 1, "terminated"), (2, 1, 1, "")]
    assert rows(scene.step()) == [(2, 2, 1, "")]
    assert rows(scene.reset()) == [(0, 0, 0, "")]


def test_groups_span_behaviours_and_teams_are_passed_on():
    other = Counter(behavior="Other", group=7, team=1)
    scene = Scene(counter_batch(3, groups=[7, 2, 0], teams=[0, 1, 1]), other)
    scene.step()
    scene.add_group_reward([7, 2, 7], [1.0, 5.0, 0.5])
    scene.end_group_episode(7, truncated=True)
    batches = scene.step()
    steps = batches["Counter"]
    assert (steps.agent_ids.tolist(), steps.truncated.tolist()) == ([0, 0, 1, 2], [1, 0, 0, 0])
    assert (steps.group_ids.tolist(), steps.team_ids.tolist()) == ([7, 7, 2, 0], [0, 0, 1, 1])
    assert (steps.group_rewards.tolist(), batches["Other"].group_rewards.tolist()) == (
        [1.5, 0, 5, 0],
        [1.5, 0],
    )


def test_a_last_observation_is_taken_before_any_episode_begins():
    world = {"ball": 0}

    class Player(Counter):
        def begin_episode(self):
            self.total = world["ball"] = 0

        def observe(self):
            return [world["ball"]]

    scene = Scene(Player(behavior="A", max_steps=1), Player(behavior="Counter", max_steps=1))
    scene.step()
    world["ball"] = 9
    assert story(scene, 1) == [[(9, 1, "truncated"), (0, 0, "")]]


def test_sensors_are_ordered_by_name_and_agents_must_agree():
    agent = Counter()
    agent.sensors += [VectorSensor("z", 3, lambda: [0] * 3), VectorSensor("A", 2, lambda: [0] * 2)]
    scene = Scene(agent)
    assert [each.shape for each in scene.step()["Counter"].observations] == [(1, 2), (1, 1), (1, 3)]
    with pytest.raises(InputError, match="sensors cannot change"):
        agent.sensors.pop()
    with pytest.raises(InputError, match="number of observations is 3 in the first agent but 1"):
        scene.add(Counter())


def test_one_call_serves_all_agents_and_each_stage_is_timed():
    sizes, scene = [], Scene(*(Counter(decision_period=2) for _ in range(5)))
    scene.set_brain(
        "Counter",
        HeuristicBrain(lambda steps: sizes.append(len(steps)) or Actions(np.zeros((len(steps), 1)))),
    )
    story(scene, 4)
    assert sizes == [5, 5]
    assert scene.timer.to_dict()["children"].keys() == {"sensors", "brains", "actuators", "update"}


def test_the_keyboard_follows_each_actuators_keys_and_the_masks():
    agent, down = Counter(keys=Keys(continuous=[("a", "d")])), set()
    keys = Keys(discrete=[("q", None, "e")])
    agent.actuators.append(
        Actuator("b", ActionSpec(1, (3,)), lambda _: 0, mask=lambda mask: mask.forbid(0, 0), keys=keys)
    )
    scene = Scene(agent)
    scene.set_brain("Counter", scene.keyboard("Counter", down.__contains__))
    for pressed, continuous, discrete in [("", 0, 1), ("ae", -1, 2), ("dq", 1, 1), ("ad", 0, 1)]:
        down.clear()
        down.update(pressed)
        scene.step()
        assert (agent.actuators.stored.continuous.tolist(), agent.actuators.stored.discrete.tolist()) == (
            [continuous, 0],
            [discrete],
        )


class Stubborn(Guesser):
    behavior = "Guesser"

    def heuristic(self, actions):
        actions.discrete[0] = 1 - self.coin


def share_right(scene, agent):
    return np.mean([scene.step() and agent.was_right for _ in range(30)])


def test_a_small_scene_trains_in_copies_with_parameters_and_statistics():
    recorder = MemoryRecorder()
    result = brainyard.train(
        game, max_opts=10, environment_parameters={"Prize": 3}, recorders=[recorder], **SETTINGS
    )
    assert result.behaviors["Guesser"].best_reward == 3
    assert brainyard.evaluate(result.best_model, result.run_dir / "configuration.yaml").mean == 3
    assert "num_envs: 16" in (result.run_dir / "configuration.yaml").read_text()
    shares = [record["statistics/Game/Right"] for record in recorder.records]
    assert shares[0] < 0.65 < 0.9 < shares[-1]
    assert len(EventAccumulator(str(result.run_dir / "Guesser")).Reload().Scalars("Game/Right")) == 10
    with pytest.raises(InputError, match="Did you mean 'Prize'"):
        brainyard.train(game, environment_parameters={"price": 3})
    with pytest.raises(InputError, match="no environment_parameters"):
        brainyard.train("CartPole-v1", environment_parameters={"price": 3})


def test_the_trainer_decides_else_the_model_else_the_heuristic():
    with pytest.raises(InputError, match=r"Nothing decides for 'Guesser'.*set_brain.*heuristic.*attach"):
        game().step()
    agent = Stubborn()
    scene = game(agent)
    brain = brainyard.load("results/run/Guesser-best.onnx", watch=True)
    scene.set_brain("Guesser", brain)
    assert share_right(scene, agent) == 0

    brainyard.train(game, run_id="run", max_opts=10, **SETTINGS)
    assert brain.reload()
    assert share_right(scene, agent) == 1
    with brainyard.attach(scene, seed=1, **SETTINGS):
        assert 0.2 < share_right(scene, agent) < 0.8  # an untrained policy
    scene.set_brain("Guesser", brain)
    brain.close()
    assert share_right(scene, agent) == 0


def test_a_game_trains_inside_its_own_loop_and_then_plays_the_best_model():
    models = []
    for _ in range(2):
        agent = Guesser()
        scene = game(agent)
        training = brainyard.attach(scene, max_opts=10, **SETTINGS)
        while training.is_training:
            scene.step()
        assert (training.result.stopped_by, training.result.steps) == ("max_opts", 1281)
        assert share_right(scene, agent) == 1
        models.append(training.result.best_model.read_bytes())
    assert models[0] == models[1]
    with brainyard.attach(scene, resume=True, max_opts=99, progress=False) as training:
        story(scene, 100)
    assert (training.result.stopped_by, 1281 < training.result.steps <= 1381) == ("interrupt", True)


def test_ctrl_c_saves_an_attached_run_and_then_reaches_the_game():
    scene = game()
    training = brainyard.attach(scene, **SETTINGS)
    story(scene, 5)
    signal.raise_signal(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        scene.step()
    assert brainyard.load(training.result.run_dir / "Guesser.onnx").info.step == 5


def test_a_game_that_just_ends_keeps_its_training():
    script = f"""
import sys; sys.path.append({str(SUPPORT)!r})
import brainyard, small_agents
scene = small_agents.game()
brainyard.attach(scene, run_id="run")
for _ in range(7): scene.step()
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=DEADLINE)
    assert brainyard.load("results/run/Guesser.onnx").info.step == 7


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Scene(Counter(observation_size=2)).step(), r"a list of 1, but observation_size is 2"),
        (lambda: Scene(Counter(observation_size=0)), "Set observation_size"),
        (lambda: Scene(Counter(actions=None)), "Set actions"),
        (lambda: Scene(Counter(decision_period=0)), "decision_period must be"),
        (lambda: Scene(Counter), "holds Agent and AgentBatch objects"),
        (lambda: Scene(counter_batch(), Counter()), "already has 'Counter'"),
        (lambda: Scene(*[Counter()] * 2), "already in a scene"),
        (lambda: Counter().add_reward(1), "not in a scene"),
        (lambda: Scene(Counter()).set_brain("counter", None), "Did you mean 'Counter'"),
        (lambda: Scene(Counter()).set_brain("Counter", "m.onnx"), "brainyard.load"),
        (lambda: brainyard.train(Scene), "no agents"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises(InputError, match=message):
        mistake()


def test_an_agent_takes_its_parts_as_plain_lists_beside_its_own():
    class Listed(Agent):
        observation_size = 1

        def __init__(self):
            self.sensors = [brainyard.VectorSensor("a", 2, lambda: [1, 2])]
            self.actuators = [brainyard.Actuator("move", ActionSpec(1), lambda _: None)]

        def observe(self):
            return [3]

    observations = Scene(Listed()).reset(0)["Listed"].observations
    assert [each.tolist() for each in observations] == [[[1, 2]], [[3]]]
    for returned, words in ((None, "nothing"), ([1, 2], "a list of 2")):
        Listed.observe = lambda _, returned=returned: returned
        with pytest.raises(
            InputError, match=rf"Listed.observe\(\) returned {words}, but observation_size is 1"
        ):
            Scene(Listed()).reset(0)


def test_a_watched_model_that_is_missing_is_named(caplog):
    brainyard.make_env("balance").set_brain("Balance", brainyard.load("typo.onnx", watch=True))
    assert "typo.onnx exists" in caplog.text


def test_a_runs_config_finds_its_scene_from_another_folder(command, monkeypatch):
    Path("own.py").write_text("from brainyard import Agent\nfrom brainyard.tasks.balance import Balance")
    assert "Name the Scene" in command("check", "own.py:Agent").err
    assert "nothing was learned" in command("train", "own.py:Balance", "--max-steps=1").out
    monkeypatch.chdir("results")
    assert command("eval", "random", "Balance/configuration.yaml", "--json").json["episodes"] == 100
