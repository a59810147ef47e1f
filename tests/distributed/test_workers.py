import multiprocessing
import os
import pickle
import re
import sys
import time
from collections import Counter
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from deadlines import DEADLINE, running, wait_until
from dice_games import HighCard, Wager
from frail import Frail
from paths import SUPPORT
from worlds import QUICK, SMALL, Crowd, vector_spec

import brainyard
from brainyard import PPO, Actions, EnvError, InputError, MemoryRecorder, PPOSettings, RandomBrain, Steps
from brainyard.core.system.timers import Timer
from brainyard.distributed import placement
from brainyard.distributed.actor_collector import POLICY_LAG, ActorCollector
from brainyard.distributed.env_factory import EnvFactory
from brainyard.distributed.pool import Lost, WorkerHost, WorkerPool
from brainyard.distributed.remote_evaluation import EvalWorker, RemoteEvaluation
from brainyard.distributed.rollout_worker import RolloutWorker
from brainyard.distributed.shm_pipe import AnsweringEnd, AskingEnd
from brainyard.distributed.worker_env import WorkerEnv
from brainyard.envs.python_target import PythonTarget
from brainyard.evaluation.requests import Request, to_the_end
from brainyard.learners.ppo.advantages import generalized_advantages
from brainyard.learners.protocol import LearnerCapabilities, capabilities_of
from brainyard.runs.checkpoints import Checkpoint


class FakePool(WorkerPool):
    """Workers in this process. Each answers after its own number of polls, and `doomed` requests fail."""

    def __init__(self, make_worker, delays, doomed=()):
        super().__init__(make_worker, 60)
        self.delays, self.doomed, self.requests, self.hosts, self.pending = delays, doomed, 0, {}, {}
        self.grow(len(delays))

    def _start(self, slot):
        self.hosts[slot] = WorkerHost()

    _replace = _start

    def _send(self, slot, method, arguments):
        self.requests += 1
        answer = self.hosts[slot].answer(method, *pickle.loads(pickle.dumps(arguments)))
        answer = Lost("died") if self.requests in self.doomed else pickle.loads(pickle.dumps(answer))
        self.pending[slot] = [self.delays[slot], answer]

    def _receive(self, slots, seconds):
        for slot in slots:
            self.pending[slot][0] -= 1
        return [(slot, self.pending[slot][1]) for slot in slots if self.pending[slot][0] <= 0]

    def close(self):
        pass


def fake_env(target, delays, doomed=(), copies=(2,), in_step=False):
    pool = FakePool(
        partial(RolloutWorker, replace(EnvFactory.of(PythonTarget(target), {}), copies=copies)),
        delays,
        doomed,
    )
    return WorkerEnv(pool, PythonTarget(target).open(copies[0], {}), len(delays), None, in_step=in_step)


def collected(learner):
    return SimpleNamespace(brain=learner.brain(training=True), capabilities=capabilities_of(learner))


def are_gone(pids, seconds=DEADLINE):
    pids = list(pids)  # an iterator would be empty at the second look, and the check could not fail

    def is_running(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + seconds
    while any(map(is_running, pids)) and time.monotonic() < deadline:
        time.sleep(0.05)
    return not any(map(is_running, pids))


def test_ready_workers_do_not_wait_and_each_agent_gets_its_own_action():
    env, decisions = fake_env(Frail, delays=[1, 5], doomed=[30]), {}
    steps = env.reset(0)["Frail"]
    for _ in range(100):
        for agent in steps.agent_ids[~steps.done]:
            decisions[agent] = decisions.get(agent, 0) + 1
        steps = env.step({"Frail": Actions(None, steps.observations[0][:, :1] > 0)})["Frail"]
        is_new = np.isin(steps.agent_ids, [*steps.agent_ids[steps.done], *{*steps.agent_ids} - {*decisions}])
        assert steps.rewards[steps.done | ~is_new].all()
    assert len(decisions) == 6 and env.losses == 1  # the successor's agents have new ids
    assert max(decisions.values()) > 2 * min(decisions.values())


def test_a_worker_that_keeps_dying_ends_the_run():
    with pytest.raises(EnvError, match="3 times in a row"):
        fake_env(Frail, delays=[1], doomed=range(100)).reset(0)


def test_a_loss_does_not_change_an_evaluation(monkeypatch):
    learner = brainyard.train(Frail, max_steps=1, eval_interval=0, **QUICK)
    make_worker = partial(
        EvalWorker, replace(EnvFactory.of(PythonTarget(Frail), {}), copies=(5, 4), is_training=False), 100
    )
    request = Request({"Frail": learner.best_model.read_bytes()}, ("Frail",), 9, 1)
    calm, troubled = (
        to_the_end(RemoteEvaluation(FakePool(make_worker, delays, doomed)).playing(request))
        .returns["Frail"]
        .values
        for delays, doomed in (([1, 3], ()), ([3, 1], [3]))
    )
    assert len(calm) == 9 and len(set(calm)) > 1
    assert calm.tolist() == troubled.tolist()
    monkeypatch.setattr("brainyard.distributed.remote_evaluation._SECONDS_PER_REPORT", 0)
    with pytest.raises(EnvError, match="lost its worker 3 times"):  # each after some good answers
        to_the_end(RemoteEvaluation(FakePool(make_worker, [1], range(0, 99, 5))).playing(request))


@pytest.mark.long
def test_actors_lag_by_at_most_two_steps_and_several_behaviours_learn():
    env = fake_env(Crowd, delays=[1, 2, 40], doomed=[50], copies=(None,))
    learners = {name: PPO(spec, PPOSettings(**SMALL)) for name, spec in env.specs.items()}
    opts, rewards, lags = dict.fromkeys(learners, 0), {name: [] for name in learners}, []
    options = {"newcomer": None, "timer": Timer(), "opts": lambda: sum(opts.values())}
    collector = ActorCollector(env, {name: collected(each) for name, each in learners.items()}, 0, **options)
    while opts["tortoises"] < 20:
        for name, (steps, actions) in collector.exchange().items():
            opts[name] += learners[name].observe(steps, actions, 0.0) is not None
            rewards[name] += steps.rewards[steps.done].tolist()
        lags.append(env.statistics().get(POLICY_LAG, 0))
    assert 1 <= max(lags) <= 3  # here two learners count their steps together
    assert env.losses == 1
    assert all(np.mean(each[-200:]) > 0.85 for each in rewards.values())


def test_a_late_behaviour_whose_brain_cannot_travel_is_decided_for_here():
    env = fake_env(Crowd, delays=[1, 2], copies=(None,))
    late_spec = env._specs.pop("tortoises")
    late = SimpleNamespace(brain=RandomBrain(late_spec.actions), capabilities=LearnerCapabilities())
    brains = {name: collected(PPO(spec, PPOSettings(**SMALL))) for name, spec in env.specs.items()}
    options = {"timer": Timer(), "opts": lambda: 0}
    collector = ActorCollector(env, brains, 0, newcomer=lambda _: late, **options)
    asked = Counter(name for _ in range(100) for name in collector.exchange())
    assert min(asked[name] for name in ("tortoises", *brains)) > 5


def test_trust_gives_the_targets_of_v_trace():
    rng = np.random.default_rng(0)
    rewards, values, rho = rng.normal(size=7), rng.normal(size=7), rng.random(7)
    expected = values.copy()
    for now in reversed(range(6)):
        error = rewards[now] + 0.9 * values[now + 1] - values[now]
        expected[now] += rho[now] * (error + 0.9 * 0.8 * (expected[now + 1] - values[now + 1]))
    following, ends = np.array([1, 2, 3, 4, 5, 6, -1]), np.zeros(7, bool)
    found = generalized_advantages(rewards, values, ends, following, gamma=0.9, lambd=0.8, rho=rho)
    assert values + found == pytest.approx(expected)


@pytest.mark.parametrize(("is_told", "value"), [(True, 5 / 6), (False, 0.9)])
def test_a_lagging_learner_weighs_decisions_by_its_own_policy(is_told, value):
    """The decisions take the paid action 9 times in 10, and the learner's policy stays at a half."""
    settings = PPOSettings(blank_critic=False, **SMALL, beta=1000, gamma=0)
    learner, rng, rewards = PPO(vector_spec(), settings), np.random.default_rng(0), np.zeros(64)
    if is_told:
        learner.expect_lag()
    for _ in range(120):
        choices = (rng.random((64, 1)) < 0.9).astype(int)
        extras = {"choices": choices, "log_probs": np.log(np.where(choices, 0.9, 0.1), dtype=np.float32)}
        learner.observe(Steps(range(64), [np.zeros((64, 3))], rewards), Actions(None, choices, extras), 0.5)
        rewards = choices[:, 0]
    # Ratios are cut off at 1, so the fixed point has the weights min(0.9, 0.5) and min(0.1, 0.5).
    assert learner.values([np.zeros((1, 3))])[0] == pytest.approx(value, abs=0.03)


def test_large_arrays_cross_in_shared_memory():
    ours, theirs = multiprocessing.Pipe()
    answering, received = AnsweringEnd(theirs), []
    with closing(AskingEnd(ours)) as asking:
        for number, size in enumerate([5000, 5000, 2_000, 12_000, 24_000]):
            asking.send("look")
            assert answering.receive() == "look"
            answering.send([np.full(size, number, np.uint8), np.arange(3)])
            received.append(asking.receive())
        asking.send("look")
        answering.receive()
        answering.send(np.zeros(24_000, np.uint8))
        assert len(ours.recv_bytes()) < 500
    assert [(each[0].min(), each[0].max(), each[1][2]) for each in received] == [(n, n, 2) for n in range(5)]


@pytest.mark.long
def test_dead_and_hung_workers_are_replaced_and_the_task_is_learned(caplog):
    before = set(psutil.Process().children())
    result = brainyard.train(
        Frail, workers=2, worker_timeout=6, env_args={"faults": ["die", "hang"]}, eval_threshold=4,
        n_episodes_per_eval=1, confirm_threshold=True, **QUICK,
    )  # fmt: skip
    assert result.stopped_by == "threshold" and brainyard.evaluate(result.best_model, Frail).mean == 4
    assert "died (exit code 3)" in caplog.text
    assert are_gone(map(int, [*Path("pids").read_text().split(), Path("orphan").read_text()]))
    left = set(psutil.Process().children()) - before
    assert not [each for each in left if "resource_tracker" not in " ".join(each.cmdline())]
    # The checkpoint beside the best model is that model's, though training went on meanwhile.
    best = result.behaviors["Frail"].best_step
    assert Checkpoint.read(result.run_dir / "Frail" / f"Frail-{best}.safetensors").steps == best


def test_a_workers_exception_is_explained_and_the_run_saved():
    with pytest.raises(EnvError, match=r"(?s)worker 0's step.*KeyError: 'gravity' \(frail.py.*is saved"):
        brainyard.train(Frail, workers=1, env_args={"faults": ["raise"]}, eval_interval=0, **QUICK)


def test_a_script_needs_no_main_guard_and_its_death_leaves_no_orphan():
    Path("script.py").write_text(
        "import brainyard, frail\n"
        "class Own(frail.Frail): pass\n"
        "open('starts', 'a').write('x')\n"
        "brainyard.train(Own, workers=1, eval_interval=0, env_args={'faults': ['hang']}, progress=False)\n"
    )
    paths = os.pathsep.join([str(SUPPORT), os.environ.get("PYTHONPATH", "")])
    with running([sys.executable, "script.py"], env={**os.environ, "PYTHONPATH": paths}) as script:
        wait_until(lambda: Path("pids").exists() or script.poll() is not None)
        family = [each.pid for each in psutil.Process(script.pid).children(recursive=True)]
        script.kill()
    assert len(family) >= 2 and are_gone(family)
    assert Path("starts").read_text() == "x"


def test_repeatable_workers_give_one_model(monkeypatch):
    models = []
    for delays in ([1, 7], [3, 1]):
        monkeypatch.setattr(
            placement, "ProcessPool", lambda make_worker, _, delays=delays: FakePool(make_worker, delays)
        )
        result = brainyard.train(Frail, workers=2, repeatable=True, max_opts=12, **QUICK)
        models.append((result.run_dir / "Frail.onnx").read_bytes())
    assert models[0] == models[1]


def test_self_play_workers_search_by_themselves(monkeypatch):
    monkeypatch.setattr(placement, "ProcessPool", lambda make_worker, _: FakePool(make_worker, [1, 2]))
    records, sizes = MemoryRecorder(), {"steps_per_update": 256, "batch_size": 64}
    brainyard.train(
        "tic-tac-toe", workers=2, num_envs=16, max_opts=3, eval_interval=0, hyperparameters=sizes,
        recorders=[records], progress=False,
    )  # fmt: skip
    assert [each["n_opts"] for each in records.records if "policy_loss" in each] == [1, 2, 3]
    assert any(key.endswith(POLICY_LAG) for key in records.records[-1])


class Unsendable(tuple):
    def __reduce__(self):
        raise TypeError("This state cannot be pickled.")

    def __deepcopy__(self, memo):
        return self


class StubbornWager(Wager):
    def play(self, state, action):
        return Unsendable((*state, action))


class StubbornCards(HighCard):
    def play(self, state, action):
        return Unsendable(super().play(state, action))


@pytest.mark.parametrize(
    ("game", "settings"),
    [
        (StubbornWager, {"steps_per_update": 128, "batch_size": 64}),
        (Wager, {"steps_per_update": 128, "batch_size": 64, "reanalyse": 0.5}),
        (StubbornCards, {"buffer_size": 64}),
    ],
)
def test_a_games_states_leave_a_worker_only_to_be_searched_again(game, settings, monkeypatch):
    monkeypatch.setattr(placement, "ProcessPool", lambda make_worker, _: FakePool(make_worker, [1, 2]))
    options = {"num_envs": 16, "max_opts": 2, "eval_interval": 0, "hyperparameters": settings}
    assert brainyard.train(game, workers=2, progress=False, **options).opts == 2


@pytest.mark.parametrize(
    ("pause", "limits", "moves"),
    [(0.002, {"max_opts": 20}, True), (0, {"max_opts": 20}, False), (0.002, {"max_steps": 32}, False)],
    ids=["slow", "fast", "too short to pay"],
)
def test_only_a_slow_environment_runs_in_workers(pause, limits, moves, monkeypatch, caplog):
    now = [0.0]  # only the environment's pauses take any time
    clock = SimpleNamespace(perf_counter=lambda: now[0], process_time=lambda: 0.0)
    monkeypatch.setattr("brainyard.distributed.env_timing.time", clock)
    monkeypatch.setattr("frail.time", SimpleNamespace(sleep=lambda pause: now.append(now.pop() + pause)))
    monkeypatch.setattr(placement, "ProcessPool", lambda make_worker, _: FakePool(make_worker, [1] * 8))
    monkeypatch.setattr(psutil, "cpu_percent", lambda: 0)
    records = MemoryRecorder()
    brainyard.train(Frail, env_args={"pause": pause}, recorders=[records], **limits, **QUICK)
    assert ("now runs in 8 worker processes" in caplog.text) == moves
    assert any(key.endswith(POLICY_LAG) for record in records.records for key in record) == moves


@pytest.mark.parametrize(
    ("game", "options", "count"),
    [
        ("openspiel:tic_tac_toe", {}, 4),
        ("openspiel:tic_tac_toe", {"num_envs": 512, "max_time": 60}, 8),
        ("openspiel:tic_tac_toe", {"max_steps": 20_000}, 0),
        ("openspiel:tic_tac_toe", {"repeatable": True}, 0),
        ("openspiel:tic_tac_toe", {"algo": "muzero"}, 0),
        ("openspiel:kuhn_poker", {}, 0),
        ("tic-tac-toe", {}, 0),
    ],
)
def test_only_a_long_search_in_plain_python_runs_in_workers(game, options, count, monkeypatch, caplog):
    monkeypatch.setattr(placement, "ProcessPool", lambda make_worker, _: FakePool(make_worker, [1] * 8))
    monkeypatch.setattr("brainyard.distributed.env_timing.usable_cores", lambda: 8)
    monkeypatch.setattr("brainyard.training.limits.Limits.reached", lambda _: "max_steps")
    brainyard.train(game, progress=False, **options)
    assert re.findall(r"now runs in (\d+) worker", caplog.text) == [str(count)] * bool(count)


def test_what_cannot_run_in_workers_says_so():
    for target, words in ((Frail(), "a class, a function or a name"), ("unity", "--num-envs")):
        with pytest.raises(InputError, match=words):
            brainyard.train(target, workers=2)
