from dataclasses import replace

import jax
import jax.numpy as jnp
import mctx
import numpy as np
import pytest
from board_games import Pile, forced_wins
from hypothesis import given, strategies as st
from mctx._src.seq_halving import get_table_of_considered_visits

from brainyard import BrainyardError, InputError, new_board
from brainyard.brains.searching.brain import uct_brain
from brainyard.search.cache import PositionCache
from brainyard.search.forest import halving_schedule
from brainyard.search.search import Search
from brainyard.search.settings import SearchSettings
from brainyard.search.worlds import LearnedModel, Positions, RealGame

ACTIONS, HIDDEN, TREES = 6, 8, 64


def rng(seed=0):
    return np.random.default_rng(seed)


def ignorant(rules):
    """A network that knows nothing."""
    return lambda x: (np.zeros((len(x), rules.n_actions), "f4"), np.zeros((len(x), rules.n_players), "f4"))


def search_game(rules, states, predict=None, subtrees=None, seed=0, **settings):
    search = Search(
        lambda: RealGame(rules, predict or ignorant(rules)), SearchSettings(**settings), rng(seed)
    )
    return search.run(Positions.of(rules, rules.batch(states)), subtrees)


def model_of(imagine, predict, **sizes):
    """A learned model whose hidden state is its features."""

    def step(hidden, actions):
        after, rewards, turns = imagine(hidden, actions)
        return after.copy(), rewards, turns, *predict(after)

    return LearnedModel(lambda features: features, step, predict, state_bytes=32, **sizes)


WEIGHTS = [rng(seed).standard_normal(shape, "f4") for seed, shape in enumerate([(8, 8), (6, 8), (8, 8)])]


def dynamics(xp, hidden, actions):
    after = xp.tanh(0.6 * hidden @ WEIGHTS[0] + xp.asarray(WEIGHTS[1])[actions])
    return after, 0.3 * after[:, 0]


def prediction(xp, hidden):
    outputs = hidden @ WEIGHTS[2]
    return 0.5 * outputs[:, :ACTIONS], xp.tanh(0.5 * outputs[:, -1])


def learned_world(players):
    """With two players, the game is zero-sum and turns alternate."""
    signs = np.array([1, -1], "f4")[:players]

    def imagine(hidden, actions):
        after, reward = dynamics(np, hidden, actions)
        return after, reward[:, None] * signs, np.ones(len(after), np.int64)

    def predict(hidden):
        logits, value = prediction(np, hidden)
        return logits, value[:, None] * signs

    return model_of(imagine, predict, n_actions=ACTIONS, n_players=players)


def roots():
    legal = rng(1).random((TREES, ACTIONS)) < 0.8
    legal[:, 0] |= ~legal.any(axis=1)
    return Positions(rng(2).standard_normal((TREES, HIDDEN), "f4"), legal, np.zeros(TREES, np.int64))


@pytest.mark.parametrize(("players", "simulations"), [(1, 50), (2, 21)])
@pytest.mark.parametrize("method", ["puct", "gumbel"])
def test_visit_counts_agree_with_mctx(method, players, simulations):
    positions, discount = roots(), 0.9

    def step(_weights, _key, actions, hidden):
        after, reward = dynamics(jnp, hidden, actions)
        logits, value = prediction(jnp, after)
        signed = jnp.full_like(reward, discount if players == 1 else -discount)
        return mctx.RecurrentFnOutput(reward=reward, discount=signed, prior_logits=logits, value=value), after

    @jax.jit
    def peer(hidden, invalid):
        logits, value = prediction(jnp, hidden)
        root = mctx.RootFnOutput(prior_logits=logits, value=value, embedding=hidden)
        arguments = (None, jax.random.key(0), root, step, simulations, invalid)
        if method == "puct":
            return mctx.muzero_policy(*arguments, dirichlet_fraction=0.0)
        return mctx.gumbel_muzero_policy(*arguments, gumbel_scale=0, max_num_considered_actions=4)

    theirs = peer(positions.features, ~positions.legal)
    summary = theirs.search_tree.summary()
    settings = SearchSettings(
        simulations, method, discount=discount, **{"candidates": 4} if method == "gumbel" else {}
    )
    ours = Search(lambda: learned_world(players), settings, rng()).run(positions)
    np.testing.assert_array_equal(ours.visits, summary.visit_counts)
    np.testing.assert_allclose(ours.values[:, 0], summary.value, atol=1e-4)
    np.testing.assert_allclose(np.nan_to_num(ours.q_values), summary.qvalues, atol=1e-4)
    np.testing.assert_allclose(ours.policy, theirs.action_weights, atol=1e-3)
    if method == "gumbel":
        np.testing.assert_array_equal(ours.actions, theirs.action)


@given(st.integers(1, 20), st.integers(1, 300))
def test_sequential_halving_follows_mctx(candidates, simulations):
    theirs = get_table_of_considered_visits(candidates, simulations)[1:]
    np.testing.assert_array_equal(halving_schedule(candidates, simulations), theirs)


EXACT_GAMES = {
    "two players": Pile(10),
    "three players": Pile(12, players=3, others_take=2),
    "repeated turns": Pile(11, again=(4, 7)),
}


@pytest.mark.parametrize("game", EXACT_GAMES.values(), ids=EXACT_GAMES)
@pytest.mark.parametrize(
    "settings",
    [
        {"method": "puct"},
        {"method": "puct", "solve": False, "normalization": "tree"},
        {"method": "puct", "leaves_per_call": 8},
        {"method": "gumbel", "normalization": "tree", "c_scale": 1.0},
        {"method": "uct", "solve": False},
    ],
    ids=str,
)
def test_search_finds_every_forced_win(game, settings):
    wins, rules = forced_wins(game), new_board(game).rules
    assert any(state[0] > 4 and len(moves) < 3 for state, moves in wins.items())
    found = search_game(rules, list(wins), simulations=3000, **settings)
    assert [
        state for state, action in zip(wins, found.actions, strict=True) if action not in wins[state]
    ] == []
    if settings.get("solve", True) and settings["method"] == "puct":
        assert found.is_solved.all()
        assert [found.stats(tree).value for tree in range(len(wins))] == [1] * len(wins)


@pytest.mark.parametrize("game", EXACT_GAMES.values(), ids=EXACT_GAMES)
def test_an_exact_learned_model_finds_them_too(game):
    seats = game.n_players

    def imagine(hidden, actions):
        sticks, seat = hidden.T
        taken = np.minimum(actions + 1, np.minimum(sticks, np.where(seat, game.others_take, 3)))
        left = sticks - taken
        rewards = ((left == 0) & (taken > 0))[:, None] * np.array([1] + [-1] * (seats - 1), "f4")
        turns = (~np.isin(left, game.again)).astype(np.int64)
        return np.column_stack([left, (seat + turns) % seats]).astype("f4"), rewards, turns

    wins, predict = forced_wins(game), ignorant(game)
    states = np.array(list(wins))
    world = model_of(imagine, predict, n_actions=3, n_players=seats, bounds=(-1, 1))
    legal = np.array([game.legal(state) for state in wins])
    search = Search(lambda: world, SearchSettings(3000, normalization="tree"), rng())
    found = search.run(Positions(states.astype("f4"), legal, states[:, 1].copy()))
    assert [
        state for state, action in zip(wins, found.actions, strict=True) if action not in wins[state]
    ] == []


def test_tic_tac_toe_is_proved_a_draw_and_the_quickest_win_is_taken():
    start = new_board("tic-tac-toe")
    boards = [start.after([4, 0, 8]), start.after([4, 1, 0, 2]), start.after([0, 1])]
    found = search_game(start.rules, [board.state for board in boards], simulations=20_000, method="uct")
    draw, at_once, later = map(found.stats, range(3))
    assert (draw.is_solved, draw.values) == (True, (0, 0))
    assert at_once.principal_line == (8,)
    assert boards[2].after(later.principal_line).outcome == (1, -1)


def test_rewards_are_discounted_along_the_path():
    def imagine(hidden, actions):
        return hidden, np.ones((len(hidden), 1), "f4"), np.zeros(len(hidden), np.int64)

    def predict(hidden):
        return np.zeros((len(hidden), 1), "f4"), np.zeros((len(hidden), 1), "f4")

    world = model_of(imagine, predict, n_actions=1, n_players=1)
    root = Positions(np.zeros((1, 1), "f4"), np.ones((1, 1), bool), np.zeros(1, np.int64))
    found = Search(lambda: world, SearchSettings(4, discount=0.5), rng()).run(root)
    assert found.q_values[0, 0] == pytest.approx(np.mean([1, 1.5, 1.75, 1.875]))


@given(st.integers(0, 999), st.sampled_from(["puct", "gumbel", "uct"]), st.integers(1, 70), st.integers(1, 9))
def test_every_simulation_lands_on_a_legal_move(seed, method, simulations, leaves):
    rules = new_board("tic-tac-toe").rules
    states = rules.play_randomly(rules.start(9), np.arange(9), rng(seed))
    found = search_game(rules, states, simulations=simulations, method=method, leaves_per_call=leaves)
    legal = rules.view(states).legal
    assert (found.visits * legal).sum(axis=1).tolist() == [simulations] * 9
    np.testing.assert_allclose((found.policy * legal).sum(axis=1), 1, rtol=1e-5)
    assert legal[np.arange(9), found.actions].all()


def test_threads_and_small_forests_change_nothing(monkeypatch):
    settings, positions = SearchSettings(30, "gumbel", gumbel_scale=1.0, leaves_per_call=4), roots()
    plain = Search(lambda: learned_world(2), settings, rng(), threads=1).run(positions)
    monkeypatch.setattr("brainyard.search.search._MAX_TREES_PER_FOREST", 5)
    shared = Search(lambda: learned_world(2), settings, rng(), threads=2).run(positions)
    np.testing.assert_array_equal(plain.visits, shared.visits)


def counting(rules, sizes):
    return lambda features: sizes.append(len(features)) or ignorant(rules)(features)


def test_one_tree_gathers_several_leaves_per_call():
    board, sizes = new_board("connect-four"), []
    search_game(board.rules, [board.state], counting(board.rules, sizes), simulations=400, leaves_per_call=8)
    assert (sum(sizes), max(sizes)) == (401, 8)
    assert len(sizes) < 80


def test_a_reused_subtree_saves_its_simulations_and_gives_the_same_search():
    board, trees, sizes = new_board("connect-four"), [None], []
    rules, weights = board.rules, rng().standard_normal((126, 9), "f4")

    def predict(features):
        sizes.append(len(features))
        outputs = features @ weights
        return outputs[:, :7] / 2, np.tanh(outputs[:, 7:] / 9)

    line = search_game(rules, [board.state], predict, trees, simulations=500).stats(0).principal_line[:2]
    trees, later = [trees[0].after(line)], board.after(line)
    kept = trees[0].nodes["visits"][trees[0].top] - 1
    sizes.clear()
    reused = search_game(rules, [later.state], predict, trees, simulations=500)
    assert kept > 30
    assert sum(sizes) <= 501 - kept
    fresh = search_game(rules, [later.state], predict, simulations=500)
    np.testing.assert_array_equal(reused.visits, fresh.visits)


def test_dirichlet_noise_has_its_known_spread():
    board = new_board("tic-tac-toe").after([0, 1, 2, 3, 4])
    noise = {"dirichlet_alpha": 0.5, "dirichlet_fraction": 0.25}
    priors = search_game(board.rules, [board.state] * 4000, simulations=1, **noise).priors
    assert not priors[:, :5].any()
    assert priors[:, 5:].mean() == pytest.approx(1 / 4)
    assert priors[:, 5:].var() == pytest.approx(0.25**2 * (1 / 4) * (3 / 4) / (4 * 0.5 + 1), rel=0.06)


@pytest.mark.parametrize("temperature", [0.5, 1.0])
def test_temperature_draws_moves_by_their_visits(temperature):
    positions = roots().rows(np.zeros(4000, int))
    found = Search(
        lambda: learned_world(1), SearchSettings(12, temperature=temperature, c_puct=9), rng()
    ).run(positions)
    weights = found.visits[0] ** (1 / temperature)
    assert np.count_nonzero(weights) > 1
    np.testing.assert_allclose(
        np.bincount(found.actions, minlength=6) / 4000, weights / weights.sum(), atol=0.03
    )


def test_gumbel_noise_samples_the_prior():
    settings = SearchSettings(1, "gumbel", gumbel_scale=1.0)
    found = Search(lambda: learned_world(1), settings, rng()).run(roots().rows(np.zeros(4000, int)))
    np.testing.assert_allclose(np.bincount(found.actions, minlength=6) / 4000, found.priors[0], atol=0.03)


def test_uct_is_at_least_as_strong_as_openspiels():
    import pyspiel

    start, peer = new_board("connect-four"), pyspiel.load_game("connect_four")
    bot = pyspiel.MCTSBot(peer, pyspiel.RandomRolloutEvaluator(1, 0), 2.0, 100, 100, False, 0, False)
    brain, games = uct_brain(start.rules, 100, 0), 200
    boards, points = [(start, peer.new_initial_state(), game % 2) for game in range(games)], 0.0
    while boards:
        states = start.rules.batch([board.state for board, _, _ in boards])
        ours = brain.search(Positions.of(start.rules, states), start.rules).actions.tolist()
        moves = [
            a if b.to_play == seat else bot.step(s) for a, (b, s, seat) in zip(ours, boards, strict=True)
        ]
        boards = [(b.play(a), s.child(a), seat) for a, (b, s, seat) in zip(moves, boards, strict=True)]
        points += sum((board.outcome[seat] + 1) / 2 for board, _, seat in boards if board.outcome)
        boards = [each for each in boards if each[0].outcome is None]
    assert points / games > 0.45


@pytest.mark.parametrize("size", [64, 2**24])
def test_the_cache_answers_as_the_network_does_and_asks_it_less(monkeypatch, size):
    monkeypatch.setattr("brainyard.search.cache._BYTES", size)
    asked = []

    def predict(features):
        asked.append(len(features))
        return features[:, :3] + features[:, 4:5], features[:, 3:] * 2

    cache, draws = PositionCache(predict, 3, 2), rng()
    for _ in range(20):
        features = draws.integers(2, size=(40, 5)).astype("f4")
        for ours, direct in zip(cache(features), predict(features), strict=True):
            np.testing.assert_array_equal(ours, direct)
    misses = sum(asked) - 800
    assert misses == 32 if size > 64 else 32 < misses < 800


def test_a_disappointing_forced_move_still_has_a_policy():
    def predict(hidden):
        return np.zeros((len(hidden), 2), "f4"), hidden

    def imagine(hidden, actions):
        return 0 * hidden, 0 * hidden, np.zeros(len(hidden), np.int64)

    world = model_of(imagine, predict, n_actions=2, n_players=1)
    root = Positions(np.ones((1, 1), "f4"), np.array([[False, True]]), np.zeros(1, np.int64))
    found = Search(lambda: world, SearchSettings(800, "gumbel", c_scale=1.0), rng()).run(root)
    assert found.policy.tolist() == [[0, 1]]


def test_a_network_that_gives_nan_is_an_error():
    board = new_board("tic-tac-toe")
    with pytest.raises(BrainyardError, match="NaN"):
        search_game(
            board.rules, [board.state], lambda x: (np.full((1, 9), np.nan, "f4"), np.zeros((1, 2), "f4"))
        )


@pytest.mark.parametrize(
    "changes",
    [{"simulations": 0}, {"simulations": 2.5}, {"method": "best"}, {"c_scale": 1.0}, {"discount": np.nan}],
)
def test_wrong_or_idle_settings_are_refused(changes):
    with pytest.raises(InputError, match=next(iter(changes))):
        replace(SearchSettings(), **changes)
