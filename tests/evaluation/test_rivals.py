"""Where sides play against each other: finding that out, training, choosing, shipping, and bots."""

from functools import partial
from pathlib import Path

import contests
import numpy as np
import pytest
from contests import ROCK_PAPER_SCISSORS, Archery, Matrix, Mirror, Target, Weather
from drivers import DOORS, best_of, trained
from unity_players import Guess
from worlds import SMALL, Crowd

import brainyard
from brainyard import (
    Actions,
    ActionSpec,
    Actuator,
    AgentBatch,
    HeuristicBrain,
    InputError,
    MemoryRecorder,
    Scene,
    Steps,
    VectorSensor,
    make_env,
)
from brainyard.brains.simple import idle_actions
from brainyard.config.schema import SelfPlaySettings
from brainyard.envs.user_env import as_vec_env
from brainyard.play.rivals import find_teams
from brainyard.training.self_play import _LEARNS_UNRATED, SelfPlayBrain, TeamSchedule
from brainyard.web.server.decider import Decider

QUIET = {"progress": False, "hyperparameters": SMALL}
PENNIES = [[1, -1], [-1, 1]]
TWO_KINDS = partial(Matrix, payoffs=[[0, 3], [-1, 1]], names=("Row", "Column"))  # both do best with choice 0
MIRROR = f"{contests.__file__}:Mirror"


def errors_on_each_side(model, **options):
    numbers, brain = np.linspace(-1, 1, 200), brainyard.load(model, **options)
    answers = (brain.decide(Steps(range(200), [np.c_[numbers, 0 * numbers + side]])) for side in (1, -1))
    return [abs(x.continuous[:, 0] - side * numbers).mean() for x, side in zip(answers, (1, -1), strict=True)]


def shares(brain, choices):
    steps = Steps(range(10_000), [np.ones((10_000, 1))])
    return np.bincount(brain.decide(steps).discrete[:, 0], minlength=choices) / 10_000


# Finding the sides.


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        (partial(Mirror, num_envs=3, teams=False), {"Mirror": [0, 1, 0, 1, 0, 1]}),
        (partial(Mirror, num_envs=3, teams=False, order="F"), {"Mirror": [0, 0, 0, 1, 1, 1]}),
        (partial(TWO_KINDS, teams=False), {"Row": [0], "Column": [1]}),
        ("pettingzoo:tictactoe_v3", {"player": [0, 1]}),
        ("pettingzoo:rps_v2", {"player": [0, 1]}),
    ],
)
def test_rivals_are_found_by_their_rewards(target, expected):
    found = find_teams(as_vec_env(make_env(target, 3 if "Mirror" in expected else None)))
    assert found.by_seat == expected


class Opposite(Guess):
    """Two behaviours that never meet. At each time limit one is paid, and the other pays."""

    def __init__(self):
        super().__init__(late="Other")

    def update(self):
        super().update()
        for (_, batch), reward in zip(self._populations.items(), (5, -5), strict=False):
            batch.add_reward(reward * (batch.episode_steps == 3))


@pytest.mark.parametrize("target", [Guess, Crowd, Opposite, partial(Weather, agents=4), "forager", "push"])
def test_agents_that_are_no_rivals_are_not_taken_for_any(target):
    assert find_teams(as_vec_env(make_env(target))) is None


class Drift(Scene):
    """Each walks on its own line, and is paid its place at every step. With `tug`, less its neighbour's."""

    def __init__(self, agents, salt, tug=False):
        super().__init__()
        self.places, self.salt, self.tug = np.zeros(agents), salt, tug
        parts = {"sensors": [VectorSensor("place", 1, lambda: self.places)], "begin_episode": self.deal}
        parts["actuators"] = [Actuator("walk", ActionSpec(1), self.walk)]
        self.agents = self.add(AgentBatch("Drift", agents, max_steps=200, **parts))

    def deal(self, rows):
        self.places[rows] = self.rng.normal(size=(self.salt + 1, len(rows)))[-1]

    def walk(self, actions):
        self.places += 0.05 * actions.continuous[:, 0]
        self.agents.add_reward(self.places - self.tug * self.places.reshape(-1, 2)[:, ::-1].ravel())


@pytest.mark.parametrize("agents", [2, 4, 32])
def test_rewards_that_linger_make_no_rivals_and_hide_none(agents):
    assert [find_teams(as_vec_env(Drift(agents, salt))) for salt in range(4)] == [None] * 4
    assert find_teams(as_vec_env(Drift(agents, 0, tug=True))).by_seat == {"Drift": [0, 1] * (agents // 2)}


# Training and choosing.


@pytest.mark.long
@pytest.mark.parametrize("door", DOORS)
def test_the_best_model_plays_both_sides_and_its_rating_does_not_follow_the_turns(door):
    self_play = {"team_change": 1500, "save_steps": 500} if door == "learn" else None
    result = trained(door, Mirror, 16_000, self_play=self_play, recorders=[log := MemoryRecorder()])
    best = best_of(result)
    assert max(errors_on_each_side(best.best_model, deterministic=True)) < 0.3  # 0.5 untrained
    truth = brainyard.evaluate(best.best_model, Mirror, episodes=2000)
    assert (best.opponent, truth.opponent, truth.mean > 0.3) == ("random", "random", True)
    assert best.best_reward == pytest.approx(
        truth.mean, abs=2 * (best.score.ci95[1] - best.score.mean) + 0.05
    )
    assert best.elo > 100 and best.verdict.startswith("It beats random play")
    assert all("elo" in record for record in log.records)
    # The training Elo keeps ML-Agents' scale.
    assert 1100 < next(record["training_elo"] for record in log.records if "training_elo" in record) < 1300


@pytest.mark.parametrize(("order", "workers"), [("C", 0), pytest.param("F", 2, marks=pytest.mark.long)])
def test_a_scene_that_names_no_teams_gets_self_play_too(order, workers):
    target = partial(Mirror, teams=False, order=order)
    result = brainyard.train(target, max_steps=12_000, workers=workers, repeatable=True, **QUIET)
    assert max(errors_on_each_side(result.best_model, deterministic=True)) < 0.3
    assert best_of(result).elo > 100 and (result.run_dir / "Mirror/opponents").is_dir()


@pytest.mark.long
@pytest.mark.parametrize("door", ["train", "attach", pytest.param("learn", marks=pytest.mark.long)])
def test_each_of_two_opposed_behaviours_gets_its_own_best(door):
    result = trained(door, partial(TWO_KINDS, teams=False), 12_000)
    for best in result.behaviors.values():
        assert (best.elo > 0, best.record) == (True, None)
        assert shares(brainyard.load(best.best_model), 2)[0] > 0.9


@pytest.mark.long
def test_tic_tac_toe_from_pettingzoo_is_not_left_with_its_first_model():
    result = brainyard.train("pettingzoo:tictactoe_v3", max_steps=60_000, progress=False, workers=0)
    first, best = (
        brainyard.evaluate(model, "pettingzoo:tictactoe_v3", episodes=400)
        for model in (result.run_dir / "run_logs/first/player.onnx", result.best_model)
    )
    assert best.mean > first.mean + 0.4 and best_of(result).best_step > 20_000


def test_intervals_and_thresholds_work_among_rivals():
    settings = {
        "eval_interval": 3,
        "eval_threshold": 0.2,
        "max_steps": 50_000,
        "env_args": {"scripted": True},
    }
    result = brainyard.train(Mirror, recorders=[log := MemoryRecorder()], **settings, **QUIET)
    evaluated = [record for record in log.records if "eval_step" in record]
    assert [record["n_opts"] for record in evaluated] == list(range(3, result.opts + 1, 3))
    assert (result.stopped_by, best_of(result).opponent) == ("threshold", "heuristic")
    assert evaluated[-1]["mean_cum_eval_reward"] >= 0.2 > evaluated[0]["mean_cum_eval_reward"]


@pytest.mark.long
@pytest.mark.parametrize("workers", [0, pytest.param(2, marks=pytest.mark.long)])
def test_self_play_also_meets_the_heuristic(workers):
    """It always shows rock."""
    only = {"heuristic_ratio": 1}
    result = brainyard.train(Matrix, max_steps=12_000, self_play=only, workers=workers, **QUIET)
    assert shares(brainyard.load(result.run_dir / "Hand.onnx", deterministic=False), 3)[1] > 0.8


@pytest.mark.parametrize(
    ("its_rewards", "share"), [([1, -1, 0], 0.8), ([1], 0.08), ([-1], 0.08), ([0], 0.08)]
)
def test_a_heuristic_plays_most_while_it_both_wins_and_loses(its_rewards, share):
    actions, played = brainyard.ActionSpec(1), []

    class Idle:
        calls = 0

        def decide(self, steps):
            self.calls += 1
            return idle_actions(actions, len(steps))

    script, settings = Idle(), SelfPlaySettings(team_change=1, play_against_latest_model_ratio=1)
    brain = SelfPlayBrain(
        settings, TeamSchedule(others=_LEARNS_UNRATED), actions, Idle(), bytes, lambda: script, 0
    )
    for _ in range(3000):
        before, seen, ids = script.calls, [np.zeros((2, 1), "f4")], np.arange(2)
        brain.decide(brainyard.Steps(ids, seen, team_ids=ids))
        brain.decide(
            brainyard.Steps(
                ids,
                seen,
                rewards=np.full(2, its_rewards[before // 2 % len(its_rewards)]),
                terminated=np.ones(2, bool),
                team_ids=ids,
            )
        )
        played.append(script.calls > before)
    assert np.mean(played[1500:]) == pytest.approx(share, abs=0.05)


def test_a_team_gets_its_turn_however_long_the_episodes(monkeypatch):
    class Slow(Mirror):
        def say(self, actions):
            if self.agents.episode_steps[0] == 39:
                super().say(actions)

    with_turns = {"team_change": 16 * 20, "learn_on_all_teams": False}  # two in each episode
    teams, observe = set(), brainyard.PPO.observe
    monkeypatch.setattr(
        brainyard.PPO, "observe", lambda own, x, *rest: teams.update(x.team_ids) or observe(own, x, *rest)
    )
    brainyard.train(Slow, max_steps=2000, self_play=with_turns, eval_share=0, **QUIET)
    assert teams == {0, 1}


# Played as it was scored.


class Unscripted(Matrix):
    def heuristic(self, behavior):
        return None


@pytest.mark.parametrize("door", DOORS)
def test_a_model_that_must_mix_is_shipped_mixing(door):
    result = trained(door, Unscripted, 8000, hyperparameters={"buffer_size": 2048, "batch_size": 256})
    for brain in (brainyard.load(result.best_model), Decider(result.best_model).current[1]):
        assert (np.array(ROCK_PAPER_SCISSORS) @ shares(brain, 3)).max() < 0.1
    assert shares(brainyard.load(result.best_model, deterministic=True), 3).max() == 1


@pytest.mark.long
@pytest.mark.parametrize(
    "options", [{}, {"payoffs": PENNIES, "names": ("Even", "Odd")}], ids=["hands", "pennies"]
)
def test_with_the_defaults_the_best_reply_earns_next_to_nothing(options):
    result = brainyard.train(Unscripted, env_args=options, max_steps=150_000, progress=False)
    payoffs = np.array(options.get("payoffs", ROCK_PAPER_SCISSORS))
    for best in result.behaviors.values():
        assert abs(payoffs @ shares(brainyard.load(best.best_model), len(payoffs))).max() < 0.1


def test_where_mixing_only_costs_the_likeliest_actions_are_shipped():
    best = best_of(trained("train", Mirror, 8000))
    assert brainyard.load(best.best_model).info.deterministic
    assert errors_on_each_side(best.best_model) == errors_on_each_side(best.best_model, deterministic=True)


def test_a_model_from_unity_is_scored_and_played_as_unity_plays_it(command):
    best = best_of(trained("learn", Target, 3000))
    as_shipped, likeliest = (
        brainyard.evaluate(model, Target, episodes=2000).mean
        for model in (best.best_model, brainyard.load(best.best_model, deterministic=True))
    )
    assert best.best_reward == pytest.approx(as_shipped, abs=0.06) and likeliest > as_shipped + 0.08
    assert "sampled" in command("inspect", best.best_model).out


# Arenas, teams and bots.


def test_the_arena_and_eval_take_scenes_and_say_whom_they_played(command):
    Path("game.yaml").write_text(f"target: {MIRROR}\nenv_args: {{scripted: true}}")
    # The heuristic misses by 0.3. A random answer is that near in 0.2775 of the games, as it stops at 1.
    match = command("arena", "game.yaml", "Heuristic", "random", "--games=2000", "--json").json
    assert (match["wins"] + match["losses"], match["score"]) == (2000, pytest.approx(0.73, abs=0.04))
    assert match["ci95"][0] < match["elo"] < match["ci95"][1] < match["elo"] + 30
    assert "Mean reward against heuristic: -0." in command("eval", "random", "game.yaml").out
    assert command("eval", "heuristic", "game.yaml", "--against=random", "--json").json["mean"] > 0.25
    model = brainyard.train(Mirror, max_steps=6000, **QUIET).best_model
    assert command("arena", MIRROR, model, "random", "--json").json["score"] > 0.6
    assert command("arena", MIRROR, model, model, "--games=600", "--json").json["elo"] == pytest.approx(
        0, abs=50
    )
    for arguments, words in (
        (("arena", MIRROR, "random", "heuristic"), "has no heuristic"),
        (("arena", MIRROR, "random", "random", "--simulations=5"), "is for board games"),
        (("eval", "random", "CartPole-v1", "--against=random"), "has no rivals"),
    ):
        refused = command(*arguments)
        assert (refused.status, words in refused.err) == (2, True)


def test_by_default_a_behaviour_meets_the_best_of_its_rivals_beside_it():
    row, column = (each.best_model for each in trained("train", TWO_KINDS, 8000).behaviors.values())
    score = brainyard.evaluate(row, TWO_KINDS, episodes=200)
    assert (score.opponent, score.mean) == (str(column), pytest.approx(0, abs=0.3))
    assert brainyard.evaluate(row, TWO_KINDS, against="random", episodes=400).mean == pytest.approx(
        1.5, abs=0.35
    )
    with pytest.raises(InputError, match="the other side is Column"):
        brainyard.evaluate(row, TWO_KINDS, against=row)


def always(choice):
    return HeuristicBrain(lambda steps: Actions(None, np.full((len(steps), 1), choice)))


def test_each_team_may_have_a_brain_of_its_own():
    scene = Matrix(4)
    scene.set_brain("Hand", always(2), team=1)
    scene.step()
    assert scene.choices.tolist() == [[0] * 4, [2] * 4]
    scene.set_brain("Hand", always(1))
    scene.step()
    assert scene.choices.tolist() == [[1] * 4, [2] * 4]
    with pytest.raises(InputError, match="no team 2"):
        scene.set_brain("Hand", always(1), team=2)


def against_scissors(names=("Hand",)):
    scene = Matrix(8, names=names)
    scene.set_brain(names[-1], always(2), **({"team": 1} if len(names) == 1 else {}))
    return scene


@pytest.mark.parametrize("names", [("Hand",), ("Hand", "Bot")], ids=["team", "behaviour"])
@pytest.mark.parametrize("door", ["train", "workers", "attach"])
@pytest.mark.long
def test_a_brain_that_the_game_has_set_stays_while_the_others_learn(door, names):
    result = trained(door, partial(against_scissors, names), 2500)
    assert list(result.behaviors) == ["Hand"]
    assert (best_of(result).best_reward, best_of(result).elo) == (1, None)
    assert shares(brainyard.load(result.best_model), 3)[0] == 1


def test_after_attach_the_bots_play_on_and_the_learner_can_learn_again():
    scene = against_scissors()
    for run_id in "ab":
        with brainyard.attach(scene, run_id=run_id, max_steps=2500, **QUIET) as training:
            while training.is_training:
                scene.step()
        scene.step()
        assert scene.choices[:, 0].tolist() == [0, 2]


@pytest.mark.long
def test_a_config_names_scripted_and_frozen_players(command):
    two = partial(Matrix, names=("Hand", "Bot"))
    first = brainyard.train(
        two, behaviors={"Bot": {"algo": "Heuristic"}}, algo="ppo", max_steps=2500, **QUIET
    )
    assert (list(first.behaviors), shares(brainyard.load(first.best_model), 3)[1]) == (["Hand"], 1)
    for target, behaviors in (
        (two, {"Bot": {"algo": str(first.best_model)}}),
        (Matrix, {"Hand": {"teams": {0: str(first.best_model)}}}),
    ):
        result = brainyard.train(
            target, run_id="run", force=True, behaviors=behaviors, max_steps=2500, **QUIET
        )
        assert shares(brainyard.load(result.best_model), 3)[2] == 1
        again = brainyard.train(target, run_id="run", resume=True, max_steps=3000, progress=False)
        assert (list(again.behaviors), best_of(again).best_reward) == (["Hand"], 1)
    for behaviors, words in (
        ({"Bott": {"algo": "random"}}, "Did you mean 'Bot'"),
        ({"Bot": {"algo": "heuristics"}}, "Did you mean 'heuristic'"),
        ({"Bot": {"algo": "gone.onnx"}}, "no model"),
        ({"Bot": {"algo": "random", "max_steps": 5}}, "does not learn"),
        ({"Bot": {"teams": {7: "random"}}}, "no team 7"),
        ({"Bot": {"algo": "random"}, "Hand": {"algo": "random"}}, "nothing would learn"),
    ):
        with pytest.raises(InputError, match=words):
            brainyard.train(two, behaviors=behaviors, max_steps=1)


def test_a_watched_model_is_no_bot():
    def game():
        scene = Matrix(8, names=("Hand", "Other"))
        scene.set_brain("Hand", brainyard.load("Hand-best.onnx", watch=True))
        scene.set_brain("Other", always(2))
        return scene

    assert list(brainyard.train(game, max_steps=1, **QUIET).behaviors) == ["Hand"]


def test_copies_of_a_small_scene_each_have_their_own_heuristic_and_rays():
    copies = make_env(Archery, 3)
    batch = copies.reset(0)["Archer"]
    for row, agent in enumerate(batch.agent_ids):
        archer = copies._scenes[agent % 3].archers[agent // 3]
        archer.sensors[1].write(seen := np.zeros((1, 22), np.float32), slice(None))
        assert (batch.observations[1][row] == seen).all()
        turn = copies.heuristic("Archer").decide(batch).continuous[row, 0]
        assert turn == pytest.approx(np.clip(archer.bearing(), -1, 1))
    assert batch.observations[1].any()
    assert brainyard.evaluate("heuristic", Archery, against="random", episodes=200).mean > 0.25


def test_more_episodes_are_recorded_than_there_are_copies(command):
    for target in (f"{contests.__file__}:Archery", "FrozenLake-v1"):
        assert (
            command("record", target, "--model=random", "--episodes=70", "--json").json["demos"][0][
                "episodes"
            ]
            == 70
        )
