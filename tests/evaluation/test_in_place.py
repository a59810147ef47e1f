"""Without a second environment, a model still plays before it takes the title. And intervals count games."""

import shutil
from functools import partial

import numpy as np
import pytest
from contests import Target, Weather, one_sky
from drivers import DOORS, best_of, trained
from scipy.stats import binomtest
from worlds import QUICK, SMALL, Match

import brainyard
from brainyard import PPO, InputError, MemoryRecorder, Steps
from brainyard.core.protocols import LearnerState
from brainyard.core.scores import Score
from brainyard.evaluation.nomination import Nominator


@pytest.fixture
def collapse_at(monkeypatch):
    """From this update on, PPO's policy is the opposite of what it had learned."""

    def patch(update):
        observe, updates = PPO.observe, []

        def ruining(learner, *arguments):
            if metrics := observe(learner, *arguments):
                updates.append(learner.state())
                if len(updates) >= update:
                    good = updates[update - 2]
                    head = {
                        name: -array for name, array in good.arrays.items() if name.startswith("actor.head")
                    }
                    learner.restore(LearnerState({**good.arrays, **head}, good.values))
            return metrics

        monkeypatch.setattr(PPO, "observe", ruining)

    return patch


SHIFTED = partial(Target, shift=0.5)


@pytest.mark.parametrize("door", ["train", "attach", "learn"])
@pytest.mark.parametrize("update", [20, 24], ids=["earlier", "with the last update"])
def test_weights_do_not_inherit_the_reward_of_those_before_them(door, update, collapse_at):
    collapse_at(update)
    target = SHIFTED() if door == "train" else SHIFTED  # a live one leaves no second environment
    result = trained(door, target, 24 * 128 + 64)
    best, latest = (
        brainyard.evaluate(model, SHIFTED, episodes=1000).mean
        for model in (result.best_model, result.run_dir / "Target.onnx")
    )
    assert best > latest + 0.3
    assert best_of(result).best_reward == pytest.approx(best, abs=0.12)


@pytest.mark.long
def test_workers_play_the_trials_too():
    result = brainyard.train(Match, workers=2, eval_interval=0, max_steps=12_000, **QUICK)
    assert (best_of(result).best_reward, best_of(result).score_source) == (4, "training")
    assert brainyard.evaluate(result.best_model, Match).mean == 4


def test_dqn_is_scored_without_its_exploration():
    settings = {"hyperparameters": {"buffer_init_steps": 200, "final_epsilon": 0.8}, "progress": False}
    result = brainyard.train(Match, algo="dqn", eval_interval=0, max_steps=3000, **settings)
    assert best_of(result).best_reward == 4  # it earns 2.4 while it explores


@pytest.mark.long
def test_trials_take_a_tenth_of_the_steps_and_leave_nothing_behind():
    class Counted(Match):
        steps = 0

        def step(self, action):
            Counted.steps += 1
            return super().step(action)

    env = brainyard.make_env(Counted, 8)
    learner = PPO(env.specs["Counted"], brainyard.PPOSettings(**SMALL))
    config = brainyard.TrainerConfig(max_steps=30_000, n_episodes_per_eval=200)
    trainer = brainyard.Trainer(env, None, learner, [log := MemoryRecorder()], config, run_dir="run")
    run = trainer.exchanges(resume=False, force=False)
    while trainer.steps < 29_000:
        next(run)
    assert 1.03 < Counted.steps / trainer.steps < 1.13
    assert len(learner._buffer._rows) < 200
    assert {record["episode_length"] for record in log.records} == {4}
    run.close()


@pytest.mark.parametrize(("update", "earns"), [(15, "before the collapse"), (99, "the latest")])
def test_a_run_that_is_cut_short_keeps_weights_that_have_played_well(update, earns, collapse_at):
    collapse_at(update)
    scene = SHIFTED()
    with brainyard.attach(scene, max_steps=10**6, hyperparameters=SMALL, progress=False) as training:
        for _ in range(20 * 8):
            scene.step()
    best = best_of(training.result)
    assert brainyard.evaluate(best.best_model, SHIFTED).mean > -0.25  # untrained: -0.5
    assert (best.score, best.best_step < 15 * 128) == (None, earns == "before the collapse")


def test_an_episode_is_credited_to_the_weights_that_began_it():
    nominator, versions = Nominator(2), iter(range(9))

    def update(ids, rewards=(0, 0), ended=(False, False)):
        nominator.add(Steps(ids, [], rewards, ended))
        nominator.count_episodes(lambda: {"B": next(versions)})

    update([0, 1])  # begun by weights that nobody follows
    update([2, 3])
    update([0, 2], (100, 1), (True, True))
    assert nominator.best is None  # the long one is still going
    update([1, 3], (100, 5), (True, True))
    assert (nominator.best.snapshots, nominator.best.returns) == ({"B": 0}, [1, 5])


class Rig(Match):
    """It takes only so many connections."""

    open, room = 0, 1

    def __init__(self):
        if Rig.open == Rig.room:
            raise RuntimeError("the rig is busy")
        super().__init__()
        Rig.open += 1

    def close(self):
        Rig.open -= 1


@pytest.mark.parametrize(("room", "num_envs"), [(1, 1), (1, None), (4, 2)])
def test_a_simulator_with_no_room_for_a_second_set_is_evaluated_on_the_first(room, num_envs):
    Rig.room = room
    settings = {**QUICK, "num_envs": num_envs, "eval_interval": 4, "recorders": [log := MemoryRecorder()]}
    best = best_of(brainyard.train(Rig, max_opts=12, **settings))
    assert [record["n_opts"] for record in log.records if "eval_step" in record] == [4, 8, 12]
    assert (best.best_reward, best.score_source, Rig.open) == (4, "evaluation", 0)
    with pytest.raises(InputError, match=f"--num-envs {room}"):
        brainyard.train(Rig, num_envs=5)


def test_a_function_that_gives_its_one_scene_each_time_is_evaluated_on_that():
    scene = SHIFTED()
    best = best_of(brainyard.train(lambda: scene, max_opts=40, hyperparameters=SMALL, progress=False))
    assert (best.score_source, best.best_reward > -0.2) == ("evaluation", True)


class Windy(Target):
    def __init__(self, num_envs=16):
        super().__init__(num_envs)
        self.parameters = {"wind": 0.0}

    def aim(self, actions):
        self.agents.add_reward(self.parameters["wind"] + 0.05 * self.rng.normal(size=len(self.numbers)))
        self.agents.end_episode()


def windy(num_envs=16):
    from brainyard.core.samplers import Sampler

    scene = Windy(num_envs)
    scene.set_parameters({"wind": Sampler("gaussian", (0.0, 1.0), 0)})
    return scene


@pytest.mark.parametrize(
    ("target", "episodes"),
    [
        (one_sky, 10),
        (one_sky, 100),
        (partial(Weather, agents=4), 20),
        (partial(Weather, agents=4, order="F"), 20),
        (windy, 30),
    ],
    ids=["one arena", "more episodes", "arenas", "arenas by stride", "a shared parameter"],
)
def test_an_interval_holds_the_truth_as_often_as_it_says(target, episodes, monkeypatch):
    monkeypatch.setattr("brainyard.play.seating.find_teams", lambda _: None)  # it would take most of the time
    scores = [brainyard.evaluate("random", target, episodes=episodes, seed=seed) for seed in range(150)]
    assert {score.episodes for score in scores} == {episodes}
    assert 0.9 <= np.mean([score.ci95[0] <= 0 <= score.ci95[1] for score in scores]) < 1


@pytest.mark.parametrize(
    ("episodes", "failures"), [(20, 0.03), (100, 0.01), (100, 0.04), (400, 0.005), (100, 0.96)]
)
def test_an_interval_allows_for_what_is_too_rare_to_have_shown(episodes, failures):
    samples = 500.0 * (np.random.default_rng(0).random((2000, episodes)) > failures)
    intervals = np.array([Score.of(each, worst=0).ci95 for each in samples])
    truth = 500 * (1 - failures)
    assert np.mean((intervals[:, 0] <= truth) & (truth <= intervals[:, 1])) > 0.93
    wilson = binomtest(episodes, episodes).proportion_ci(method="wilson")
    assert Score.of(np.ones(episodes), worst=0).ci95 == pytest.approx(wilson)


@pytest.mark.parametrize("door", DOORS)
def test_a_runs_score_counts_games_too(door):
    score = best_of(trained(door, one_sky, 2000)).score
    # Luck has a spread of 1 between games. Counting agents would give less.
    assert score.games >= 3 and score.ci95[1] - score.mean > 0.65 / np.sqrt(score.games)


def test_copies_of_one_seed_are_one_seed(command):
    for seed in (0, 1):
        brainyard.train(partial(Match, noise=1), run_id=f"seed-{seed}", seed=seed, max_opts=1, **QUICK)
    for name in "ab":
        shutil.copytree("results/seed-0", f"results/copy-{name}")
    assert command("report", "seed-0", "copy-a", "copy-b", "--json").json["seeds"] == []
    assert "best models of 2 seeds" in command("report", "results").out
