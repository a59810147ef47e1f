"""Learning games with chance or secrets, and using their models."""

import io
from pathlib import Path

import numpy as np
import pyspiel
import pytest
from board_games import QUICK_PLANNING, SMALL_PLANNER
from dice_games import DICE_FILE, Hands, HighCard, Miner, Reroll, Wager, faces_kept
from exact_pig import rolls_of, share_against_optimal
from hypothesis import given, strategies
from peer_exploitability import decisions_of, openspiel_exploitability
from zoo import model_of

import brainyard
from brainyard import OnnxBrain, new_board
from brainyard.config.defaults import defaults_for
from brainyard.config.layers import layer_of
from brainyard.config.resolve import choose_learner
from brainyard.config.schema import RunConfig
from brainyard.evaluation.board_games import playing_match
from brainyard.evaluation.requests import to_the_end
from brainyard.learners.settings import Situation
from brainyard.nets.planner import Planner, Support
from brainyard.nets.settings import NetworkSettings
from brainyard.play.board_players import decided_on
from brainyard.play.probabilities import MovePolicy

QUICK_MMD = {"buffer_size": 512, "batch_size": 256, "magnet_tau": 0.03}


@pytest.mark.long
def test_simultaneous_moves_are_learned_to_their_equilibrium_and_the_hardest_model_is_kept(command):
    result = brainyard.train(
        Hands, max_steps=100_000, eval_interval=10, hyperparameters=QUICK_MMD, progress=False
    )
    (position,) = command("analyse", f"{DICE_FILE}:Hands", result.best_model, "--json").json["positions"]
    assert position["policy"] == pytest.approx([0.5, 0.25, 0.25], abs=0.08)
    assert not brainyard.load(result.best_model).info.deterministic
    tried = (
        brainyard.runs.stored.StoredRun(result.run_dir).refresh().behaviors["Hands"].curves["exploitability"]
    )
    kept = result.behaviors["Hands"].exploitability
    assert kept == pytest.approx(min(tried.values)) and max(tried.values) > kept
    assert command("eval", result.best_model, f"{DICE_FILE}:Hands", "--json").json["exploitability"] == kept
    assert not result.findings
    again = brainyard.train(Hands, run_id="Hands", resume=True, max_steps=62_000, progress=False)
    assert again.behaviors["Hands"].exploitability <= kept


def test_the_final_takes_a_checkpoint_that_is_harder_to_exploit_than_the_last_model(monkeypatch):
    def lowest_at_first(self, candidate):
        return candidate.snapshots["Hands"].info.step / 1e4

    monkeypatch.setattr("brainyard.evaluation.exploitability.Exploiter.exactly", lowest_at_first)
    best = brainyard.train(Hands, max_steps=9000, checkpoint_interval=3000, progress=False).behaviors["Hands"]
    assert best.exploitability == best.best_step / 1e4 < 0.5


@pytest.mark.parametrize("kind", ["mmd", "mmd with memory"])
def test_eval_finds_the_exploitability_that_openspiel_does(command, kind):
    Path("model.onnx").write_bytes(model_of(kind).data)
    found = command("eval", "model.onnx", "leduc-poker", "--json").json
    theirs = openspiel_exploitability("model.onnx", "leduc-poker", pyspiel.load_game("leduc_poker"))
    assert found["exploitability_is_exact"] and found["exploitability"] == pytest.approx(theirs, rel=1e-5)


@pytest.mark.parametrize("kind", ["mmd", "mmd with memory"])
def test_no_peeking_a_policy_is_the_same_wherever_its_player_knows_the_same(kind):
    """OpenSpiel says what a player knows. Every state of the game is tried."""
    states, start = (
        [*decisions_of(pyspiel.load_game("leduc_poker").new_initial_state())],
        new_board("leduc-poker"),
    )
    policies = MovePolicy(model_of(kind)).at([start.after(state.history()) for state in states])
    known = {}
    for state, policy in zip(states, policies, strict=True):
        assert policy == pytest.approx(known.setdefault(state.information_state_string(), policy), abs=1e-6)
    assert len(np.unique(policies.round(4), axis=0)) > 100


@pytest.fixture(scope="module")
def pig_brain():
    return OnnxBrain(model_of("dice").data)


@given(strategies.integers(0, 2**31), strategies.integers(0, 2**31))
def test_no_peeking_a_search_is_the_same_whatever_will_be_rolled(pig_brain, seed, other):
    rules, firsts = new_board("pig(goal=6)").rules, []
    for luck in (seed, other):
        env = brainyard.make_env("pig(goal=6)", 1)
        pig_brain.decide(env.reset(luck)[rules.name])
        firsts.append(pig_brain.searcher.last)
    assert np.array_equal(firsts[0].visits, firsts[1].visits) and np.array_equal(
        firsts[0].values, firsts[1].values
    )


def test_analyse_gives_the_chances_with_which_the_model_plays():
    board, model = new_board("leduc-poker").after([4, 1, "raise", "raise"]), model_of("mmd with memory")
    brain = OnnxBrain(model.data, seed=0)
    shares = np.bincount([decided_on(brain, board)[0] for _ in range(600)], minlength=3) / 600
    assert shares == pytest.approx(MovePolicy(model).at([board])[0], abs=0.07)


class Caller:
    def decide(self, steps):
        return brainyard.Actions(None, np.ones((len(steps), 1)))


def test_the_arena_deals_the_same_cards_to_both_seats(command):
    match = to_the_end(playing_match(new_board("leduc-poker").rules, (Caller(), Caller()), 200, 0))
    assert match.moves[::2] == match.moves[1::2] and len(set(map(tuple, match.moves))) > 50
    assert match.outcomes.any() and match.outcomes.sum() == 0
    assert (
        "from 10 deals"
        in command("arena", "pig(goal=9)", "uct:9", "random", "--games=20", "--save=g.csv").out
    )
    ends = command("analyse", "pig(goal=9)", "uct:9", "--positions=g.csv", "--json").json["positions"]
    assert [sorted(each["outcome"]) for each in ends] == [[-1, 1]] * 20


def test_play_shows_a_person_only_their_own_card(command, monkeypatch):
    for seed in range(5):
        monkeypatch.setattr("sys.stdin", io.StringIO("hint\ncall\ncall\ncall\ncall\n"))
        result = command("play", "leduc-poker", "--seat=1", f"--seed={seed}")
        assert result.status == 0 and "The game is over: " in result.out
        assert result.err.count("Player 0 has") == result.err.count("Player 0 has a hidden card") > 0
        assert "Player 1 has a hidden" not in result.err and "Player 0 plays" not in result.err


@pytest.mark.parametrize(
    "line",
    [
        "arena leduc-poker uct:10 random",
        "train leduc-poker --algo alphazero",
        "train leduc-poker --algo muzero",
    ],
)
def test_whatever_would_peek_is_refused(command, line):
    result = command(*line.split())
    assert result.status == 2 and "hidden information" in result.err


@pytest.mark.parametrize(("game", "moves", "best", "value"), [(Wager, [], 2, 5), (Miner, [0, 0], 0, 1.96)])
def test_alphazero_learns_expected_points(game, moves, best, value):
    settings = {**QUICK_PLANNING, "simulations": 16}
    model = brainyard.train(game, max_steps=8000, hyperparameters=settings, **SMALL_PLANNER).best_model
    move, stats = decided_on(brainyard.load(model, simulations=4), new_board(game).after(moves))
    assert move == best and stats.q_values[best] == pytest.approx(value, rel=0.15)


@pytest.mark.long
def test_alphazero_learns_a_short_game_of_pig():
    model = brainyard.train("pig(goal=30)", max_steps=120_000, num_envs=256, progress=False).best_model
    rules = new_board("pig(goal=30)").rules
    assert np.mean(share_against_optimal(rolls_of(brainyard.load(model), rules))) > 0.485


@pytest.mark.long
def test_muzero_notices_chance_and_learns_what_a_reroll_is_worth():
    result = brainyard.train(Reroll, algo="muzero", max_steps=12_000, progress=False)
    brain = brainyard.load(result.best_model)
    assert brain.model.search.has_chance and faces_kept(brain) == [4, 5, 6]
    for start in ({"resume": True, "run_id": "Reroll"}, {"initialize_from": str(result.best_model)}):
        later = brainyard.train(
            Reroll, algo="muzero", max_steps=12_001 if "resume" in start else 1, progress=False, **start
        )
        assert faces_kept(brainyard.load(later.best_model)) == [4, 5, 6]


class LateReroll(Reroll):
    """In its first 200 episodes the second throw is always a 1, so it pays to keep all but that."""

    episodes = 0

    def step(self, action):
        seen, reward, is_over, *rest = super().step(action)
        self.episodes += is_over
        if self.episodes < 200 and not is_over:
            seen[0] = 0
        return seen, reward, is_over, *rest


@pytest.mark.long
def test_muzero_notices_chance_that_comes_late():
    result = brainyard.train(LateReroll, algo="muzero", num_envs=32, max_steps=30_000, progress=False)
    brain = brainyard.load(result.run_dir / "LateReroll.onnx")
    assert brain.model.search.has_chance and faces_kept(brain) == [4, 5, 6]


@given(strategies.integers(0, 2**31))
def test_a_planner_that_gains_outcomes_keeps_its_policy_and_values(seed):
    rng, shape = np.random.default_rng(seed), NetworkSettings(hidden_units=8, num_layers=1, activation="relu")
    before = Planner.create((5, 3, 2), Support(3, 1.0), shape, rng, learns_rules=True)
    after, features = before.with_outcomes(rng), rng.standard_normal((4, 5), np.float32)
    old, new = (each.prediction(each.represent(features)) for each in (before, after))
    assert (after.n_actions, after.n_outcomes) == (3, 32)
    np.testing.assert_allclose(np.hstack([new[0][:, :3], new[1]]), np.hstack(old), atol=1e-6)


@pytest.mark.long
def test_a_large_game_is_exploited_by_a_trained_reply(command, monkeypatch):
    monkeypatch.setattr("brainyard.training.best_response._DECISIONS", 60_000)
    target = f"{DICE_FILE}:HighCard"
    model = brainyard.train(HighCard, max_steps=100_000, progress=False).best_model
    trained, random = (command("eval", each, target, "--json").json for each in (model, "random"))
    # Against random play, always betting gains 0.25 as the first, and calling with the better 3/4 gains 0.28.
    assert not random["exploitability_is_exact"] and random["exploitability"] == pytest.approx(0.26, abs=0.08)
    assert trained["exploitability"] < 0.08


@pytest.mark.long
@pytest.mark.parametrize(
    ("game", "options"),
    [
        ("pig(goal=20)", {"algo": "ppo"}),
        ("pig(goal=20)", {"algo": "muzero", "hyperparameters": {"simulations": 8, "unroll_steps": 1}}),
        (f"{DICE_FILE}:Hands", {"algo": "ppo"}),
        ("openspiel:kuhn_poker(players=3)", {"workers": 2}),
        ("openspiel:kuhn_poker", {"network_settings": {"memory": {"memory_size": 16, "sequence_length": 2}}}),
    ],
)
def test_other_learners_and_set_ups_beat_random_play(game, options):
    result = brainyard.train(game, max_steps=40_000, num_envs=128, progress=False, **options)
    if "Hands" in game:  # there an equilibrium gains nothing from random play
        assert not brainyard.load(result.best_model).info.deterministic
    else:
        assert brainyard.evaluate(result.best_model, game, episodes=2000, against="random").ci95[0] > 0


@pytest.mark.parametrize(("game", "gamma"), [("pig", 0.997), ("2048", 0.997), ("tic-tac-toe", 1)])
def test_a_run_gets_its_games_discount(game, gamma):
    env = brainyard.make_env(game, 2)
    situation = Situation(env.rules.spec, rules=env.rules)
    chosen = choose_learner(
        layer_of({"algo": "alphazero"}), game, situation, discount=env.capabilities.discount
    )
    assert chosen.hyperparameters.gamma == gamma


@pytest.mark.parametrize(
    ("game", "steps"),
    [("pig", 10**7), ("leduc-poker", 10**7), ("openspiel:pig", 10**6), ("connect-four", 10**6)],
)
def test_a_compiled_game_of_luck_trains_longer_by_default(game, steps):
    env = brainyard.make_env(game, 2)
    assert defaults_for(RunConfig(), layer_of({}), env)["max_steps"] == steps
    assert "max_steps" not in defaults_for(RunConfig(max_time=60), layer_of({"max_time": 60}), env)
