import gc
import json
import shutil
from functools import partial
from pathlib import Path

import equinox as eqx
import gymnasium
import jax
import numpy as np
import onnx
import onnxruntime
import pytest
from board_games import QUICK_PLANNING, SMALL_PLANNER, Lock, Pile, forced_wins, planner
from exhaustive import worst_outcome
from hypothesis import given, strategies as st

import brainyard
from brainyard import ActionSpec, BehaviorSpec, InputError, ObservationSpec, Steps, load, new_board
from brainyard.brains.model_info import ModelInfo
from brainyard.brains.onnx_brain import OnnxBrain
from brainyard.brains.searching.networks import SearchNetworks
from brainyard.core.protocols import LearnerState
from brainyard.games.rules import Symmetries
from brainyard.learners.buffers.sequence_replay import SequenceReplay
from brainyard.learners.buffers.unrolling import TargetSettings
from brainyard.learners.muzero.learner import AlphaZero, MuZero
from brainyard.learners.muzero.losses import unrolled_loss
from brainyard.learners.muzero.settings import AlphaZeroSettings, MuZeroSettings
from brainyard.learners.settings import Situation
from brainyard.nets.planner import Support
from brainyard.play.board_players import decided
from brainyard.runs.best_file import stamped
from brainyard.search.forest import Forest


def train(target, algo, opts, run_id=None, **settings):
    hyperparameters = {**QUICK_PLANNING, **settings.pop("hyperparameters", {})}
    return brainyard.train(
        target, algo=algo, max_opts=opts, run_id=run_id, hyperparameters=hyperparameters,
        **{**SMALL_PLANNER, **settings},
    )  # fmt: skip


def squashed(x):
    """The transform of arXiv:1805.11593."""
    return np.sign(x) * (np.sqrt(np.abs(x) + 1) - 1) + 0.001 * x


def networks_of(model):
    return SearchNetworks(load(model).model.search)


def visit(replay, stream=0, *, player=0, value=0.0, reward=0.0, end=None, action=0, features=None, cut=False):
    row = {
        "id": stream,
        "features": 0 if features is None else features,
        "legal": True,
        "to_play": player,
        "reward": reward,
        "terminated": end == "terminated",
        "done": end is not None,
        "action": action,
        "policy": np.eye(replay.n_actions)[action],
        "value": value,
        "ends_return": cut,
    }
    replay.add({name: np.array([each]) for name, each in row.items()})


def unrolled(replay, slots, gamma=1.0, lambd=1.0, td_steps=9, unroll=0, later=False, is_game=False):
    replay.ring.link()
    targets = TargetSettings(gamma, lambd, td_steps, unroll, later, is_game)
    return replay.unrolled(np.array(slots), np.ones(len(slots), "f4"), targets, np.random.default_rng(0))


def empty_replay(capacity=64, players=1, symmetries=None):
    return SequenceReplay(capacity, symmetries or Symmetries.identity(1, 2), players, keeps_states=False)


@given(
    st.integers(0, 999),
    st.integers(1, 8),
    st.floats(0, 1),
    st.sampled_from(["terminated", "truncated", None]),
)
def test_value_targets_are_the_textbook_mixture_of_n_step_returns(seed, td_steps, lambd, end):
    values, rewards = np.random.default_rng(seed).standard_normal((2, 6))
    replay, gamma = empty_replay(), 0.9
    for step in range(6):
        visit(replay, value=values[step], reward=rewards[step], end=end if step == 5 else None)
        visit(replay, stream=1, value=99, reward=99)
    values[5] *= end != "terminated"
    last = min(td_steps, 5)
    returns = [rewards[1 : n + 1] @ gamma ** np.arange(n) + gamma**n * values[n] for n in range(1, last + 1)]
    shares = [(1 - lambd) * lambd**n for n in range(last - 1)] + [lambd ** (last - 1)]
    target = unrolled(replay, [0], gamma, lambd, td_steps)[1].values[0, 0, 0]
    assert target == pytest.approx(np.dot(shares, returns), abs=1e-5)


def test_a_random_move_is_not_blamed_on_the_moves_before_it():
    replay = empty_replay()
    visit(replay, value=0.1)
    visit(replay, value=0.5, cut=True)
    visit(replay, reward=-1, end="terminated")
    assert unrolled(replay, [0, 1])[1].values.ravel().tolist() == [0.5, 0.5]


def test_sequences_follow_the_mover_and_absorb_after_the_end():
    replay = empty_replay(players=3)
    for player in (1, 1, 0):
        visit(replay, player=player, action=1)
    visit(replay, reward=[1, 0.5, -1], end="terminated")
    visit(replay, player=2, value=7)
    batch = unrolled(replay, [0], unroll=4)[1]
    assert batch.turns[0].tolist() == [0, 2, 1, 1]
    assert batch.values[0].tolist() == [[0.5, -1, 1], [0.5, -1, 1], [1, 0.5, -1], [0, 0, 0], [0, 0, 0]]
    assert batch.rewards[0].tolist() == [[0, 0, 0], [0, 0, 0], [1, 0.5, -1], [0, 0, 0]]
    assert (batch.is_known.all(), batch.is_live[0].tolist()) == (True, [True, True, True, False, False])
    game = unrolled(replay, [0], unroll=4, is_game=True)[1]
    assert (game.values[0, 3:].tolist(), game.rewards.any()) == ([[0.5, -1, 1], [-1, 1, 0.5]], False)


def test_nothing_is_learned_beyond_a_time_limit():
    replay = empty_replay()
    visit(replay)
    visit(replay, reward=1, value=5, end="truncated")
    batch = unrolled(replay, [0], unroll=3)[1]
    assert (batch.is_known[0].tolist(), batch.values[0, 0, 0]) == ([True, True, False, False], 6)


def test_the_ring_forgets_old_rows_and_never_links_across_them():
    replay = empty_replay(capacity=8)
    visit(replay, stream=5)
    for step in range(1, 20):
        visit(replay, features=[step], reward=1)
    visit(replay, stream=5, reward=1000)
    features, batch = unrolled(replay, replay.decisions(100))
    assert features.ravel().tolist() == [13, 14, 15, 16, 17, 18]
    assert batch.values.ravel().tolist() == [6, 5, 4, 3, 2, 1]


def test_a_sequence_stays_a_real_game_in_every_symmetry():
    board = new_board("tic-tac-toe")
    replay = empty_replay(players=2, symmetries=board.rules.symmetries)
    for move in (1, 5, 6):
        visit(replay, player=board.to_play, action=move, features=board.view.features[0])
        board = board.play(move)
    features, batch = unrolled(replay, [0] * 100, unroll=2, later=True)
    assert len({tuple(moves) for moves in batch.actions}) == 8
    for sample, moves in enumerate(batch.actions):
        np.testing.assert_array_equal(
            features[2, sample], new_board("tic-tac-toe").after(moves).view.features[0]
        )
        assert batch.policies[sample, :2].argmax(axis=1).tolist() == moves.tolist()


def test_surprising_rows_are_drawn_more_often_and_weigh_less():
    replay = empty_replay()
    for stream, surprise in enumerate((1, 9)):
        visit(replay, stream)
        visit(replay, stream, reward=surprise, end="terminated")
    targets = TargetSettings(1.0, 1.0, 5, 0, False)
    slots, weights = replay.draw(replay.decisions(9), 20_000, 0.5, targets, np.random.default_rng(0))
    assert np.mean(slots == 2) == pytest.approx(3 / 4, abs=0.01)
    assert np.mean(weights * (slots == 2)) == pytest.approx(1 / 2, abs=0.01)


@given(st.floats(-300, 300))
def test_a_target_is_shared_between_its_two_nearest_bins(value):
    support = Support(21, 300.0)
    shares = 1 / 21 - jax.grad(lambda x: support.loss(x, np.array([[value]])).sum())(np.zeros((1, 21)))[0]
    assert np.count_nonzero(shares > 1e-4) <= 2
    assert shares @ support.bins == pytest.approx(squashed(value), abs=1e-3)


@pytest.mark.parametrize(("size", "bound"), [(1, 1), (1, 500), (3, 1), (41, 500)])
def test_the_exported_networks_match_the_trained_ones(size, bound):
    actions = ActionSpec(discrete_branches=(2, 3), starts=(5, 0))
    spec = BehaviorSpec((ObservationSpec((3,)), ObservationSpec((1, 2, 2))), actions)
    learner = planner("muzero", Situation(spec), support_size=size, value_bound=bound)
    rng, state = np.random.default_rng(0), learner.state()
    noisy = {name: np.asarray(x + 0.2 * rng.random(x.shape) - 0.1) for name, x in state.arrays.items()}
    learner.restore(LearnerState(noisy, state.values))
    brain = OnnxBrain(stamped(learner.export(), ModelInfo("Test", spec, 0)), simulations=0)
    ours, networks, moments = (
        learner._state.planner.network,
        SearchNetworks(brain.model.search),
        learner._state.observed,
    )
    for data in (brain.model.data, *brain.model.search.networks.values()):
        onnx.checker.check_model(data, full_check=True)

    features, moves = rng.standard_normal((50, 7), "f4"), rng.integers(6, size=50)
    hidden = ours.represent((features - moments.mean) / moments.std)
    np.testing.assert_allclose(networks.represent(features), hidden, atol=1e-4)
    np.testing.assert_allclose(np.mean(hidden**2, axis=1), 1, atol=1e-4)
    (after, _, rewards), (logits, values) = (
        ours.dynamics(hidden, jax.nn.one_hot(moves, ours.n_actions)),
        ours.prediction(hidden),
    )
    exported = [*networks.imagine(np.array(hidden), moves)[:2], *networks.predict(np.array(hidden))]
    np.testing.assert_allclose(exported[0], after, atol=1e-4)
    for fused, apart in zip(
        networks.imagine(np.array(hidden), moves)[3:], networks.predict(exported[0]), strict=True
    ):
        np.testing.assert_allclose(fused, apart, atol=1e-5)
    np.testing.assert_allclose(exported[2], logits, atol=1e-4)
    for outputs, decoded in ((rewards, exported[1]), (values, exported[3])):
        mean = outputs if size == 1 else jax.nn.softmax(outputs) @ ours.support.bins[:, None]
        expected = (squashed(decoded), mean) if bound > 1 else (decoded, np.clip(mean, -1, 1))
        np.testing.assert_allclose(*expected, atol=1e-4)

    masks = np.tile([True, True, True, False, True], (50, 1))
    bare = brain.decide(
        Steps(range(50), [features[:, :3], features[:, 3:].reshape(50, 1, 2, 2)], action_masks=masks)
    )
    joint = np.where([True, False, True] * 2, logits, -np.inf).argmax(axis=1)
    np.testing.assert_array_equal(bare.discrete, np.column_stack([joint // 3 + 5, joint % 3]))


def test_the_consistency_loss_pulls_imagined_states_towards_real_ones():
    replay, rng = empty_replay(symmetries=Symmetries.identity(4, 2)), np.random.default_rng(0)
    for step in range(20):
        visit(replay, features=rng.standard_normal(4), action=step % 2)
    features, batch = unrolled(replay, range(16), unroll=1, later=True)
    spec = BehaviorSpec((ObservationSpec((4,)),), ActionSpec(discrete_branches=(2,)))
    start = planner("muzero", Situation(spec))._state.planner.network
    gradient = jax.jit(jax.grad(unrolled_loss, has_aux=True))

    def after_training(weight):
        network = start
        for _ in range(60):
            step, metrics = gradient(
                network, np.hstack(features), batch, value_weight=0.0, consistency_weight=weight
            )
            network = eqx.tree_at(
                lambda each: each.dynamics,
                network,
                jax.tree.map(lambda w, g: w - 0.3 * g, network, step).dynamics,
            )
        return metrics["consistency_loss"]

    assert after_training(1.0) < 0.5 * after_training(0.0)


@pytest.mark.long
def test_alphazero_learns_tic_tac_toe_which_an_untrained_network_loses():
    rules = new_board("tic-tac-toe").rules
    untrained = brainyard.train("tic-tac-toe", max_steps=1, **SMALL_PLANNER).best_model
    assert worst_outcome(load(untrained, simulations=16), rules, 1) == -1
    shape = {"hidden_units": 64, "num_layers": 1}
    model = train("tic-tac-toe", "alphazero", 150, network_settings=shape, num_envs=256).best_model
    assert [worst_outcome(load(model, simulations=16), rules, seat) for seat in (0, 1)] == [0, 0]


@pytest.mark.long
def test_muzero_learns_a_game_with_repeated_turns_and_who_moves_next():
    game = Pile(13, again=(4, 7))
    model = train(game, "muzero", 100, hyperparameters={"unroll_steps": 2}).best_model
    wins, rules = forced_wins(game), new_board(game).rules
    moves = decided(load(model, simulations=16), rules, rules.batch(list(wins)))[0]
    assert [state for state, move in zip(wins, moves, strict=True) if move not in wins[state]] == []
    piles, actions = np.repeat(np.arange(4, 14), 3), np.tile(np.arange(3), 10)
    networks = networks_of(model)
    turns = networks.imagine(networks.represent(np.eye(14, dtype="f4")[piles]), actions)[2]
    assert np.mean((turns == 0) == np.isin(piles - actions - 1, game.again)) > 0.9


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (AlphaZero, AlphaZeroSettings(**QUICK_PLANNING)),
        (MuZero, MuZeroSettings(**QUICK_PLANNING, unroll_steps=2)),
    ],
)
def test_a_learner_built_by_hand_trains_once_it_has_the_rules(kind, settings):
    game, network = Pile(13, again=(4, 7)), brainyard.NetworkSettings(**SMALL_PLANNER["network_settings"])
    rules = new_board(game).rules

    def trained(**given):
        learner = kind(rules.spec, settings, network, **given)
        config = brainyard.TrainerConfig(max_opts=20, eval_interval=0)
        env = brainyard.make_env(game, num_envs=64)
        return brainyard.Trainer(env, None, learner, config=config, run_dir="run").train(force=True)

    with pytest.raises(InputError, match="rules"):
        trained()
    bare = load(trained(rules=rules).best_model, simulations=0)
    assert bare.info.algo == settings.algo
    assert decided(bare, rules, rules.batch([(2, 0), (3, 0)]))[0].tolist() == [1, 2]  # it takes the rest


def test_a_one_player_game_is_judged_by_its_outcome():
    result = train(Lock, "alphazero", 10, eval_interval=5, hyperparameters={"reanalyse": 0.5})
    assert (result.behaviors["Lock"].best_reward, result.behaviors["Lock"].elo) == (1, None)


class Treadmill(gymnasium.Env):
    """Pays 1 for the pair of actions (3, 1), for ever but for its time limit. The last choice is masked."""

    observation_space = gymnasium.spaces.Box(-1, 1, (1,))
    action_space = gymnasium.spaces.MultiDiscrete([2, 3], start=[2, 0])

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.zeros(1, "f4"), {"action_mask": np.array([1, 1, 1, 1, 0])}

    def step(self, action):
        assert action[1] != 2
        self.time += 1
        info = {"action_mask": np.array([1, 1, 1, 1, 0])}
        return np.zeros(1, "f4"), float(action.tolist() == [3, 1]), False, self.time == 4, info


class Offer(gymnasium.Env):
    """Take the prize on offer, or pass and get `otherwise` a step later."""

    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, prizes, otherwise):
        self.prizes = [*prizes, otherwise]
        self.observation_space = gymnasium.spaces.Discrete(len(self.prizes))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.offer = int(self.np_random.integers(len(self.prizes) - 1))
        return self.offer, {}

    def step(self, action):
        if action == 0 or self.offer == len(self.prizes) - 1:
            return self.offer, self.prizes[self.offer], True, False, {}
        self.offer = len(self.prizes) - 1
        return self.offer, 0.0, False, False, {}


@pytest.mark.long
@pytest.mark.parametrize(("prizes", "otherwise"), [([1, 2, 3, 5, 6], 4), ([-9, -7, -6, -4], -5)])
def test_muzero_keeps_learning_about_a_move_that_it_has_given_up(prizes, otherwise):
    game = partial(Offer, prizes, otherwise)
    result = brainyard.train(game, algo="muzero", max_steps=16_000, eval_interval=0, progress=False)
    model, offers = result.run_dir / "Offer.onnx", np.eye(len(prizes) + 1, dtype="f4")[:-1]
    assert [load(model).act(offer) for offer in range(len(prizes))] == [int(x < otherwise) for x in prizes]
    networks = networks_of(model)
    for action, (reward, value) in enumerate([(prizes, 0), (0, otherwise)]):
        _, rewards, _, _, values = networks.imagine(networks.represent(offers), np.full(len(prizes), action))
        assert rewards[:, 0] == pytest.approx(reward, abs=0.6)
        assert values[:, 0] == pytest.approx(value, abs=0.6)


@pytest.mark.long
def test_muzero_values_an_endless_task_through_its_time_limit():
    settings = {"gamma": 0.8, "unroll_steps": 2, "learning_rate": 0.01, "reanalyse": 1, "buffer_size": 2000}
    model = train(Treadmill, "muzero", 30, hyperparameters=settings).run_dir / "Treadmill.onnx"
    networks = networks_of(model)
    assert networks.predict(networks.represent(np.zeros((1, 1), "f4")))[1][0, 0] == pytest.approx(5, abs=0.5)
    assert brainyard.evaluate(model, Treadmill, episodes=2).mean == 4
    assert load(model).act(np.zeros(1, "f4"), [1, 1, 1, 1, 0]).tolist() == [3, 1]


@pytest.mark.parametrize("share", [0, 1])
def test_reanalysis_renews_old_targets(share):
    rules = new_board("tic-tac-toe").rules
    learner = planner("alphazero", Situation(rules.spec, 1, rules), steps_per_update=4, reanalyse=share)
    env, brain = brainyard.make_env("tic-tac-toe", 4), learner.brain(training=True)
    (steps,) = env.reset(0).values()
    for _ in range(2):
        actions = brain.decide(steps)
        actions.extras["value"][:] = 7
        learner._updated = lambda state, *_: (state, {})
        learner.observe(steps, actions, 0.0)
        (steps,) = env.step({"tic-tac-toe": actions}).values()
    assert (learner._replay.ring.columns["value"][:4] == 7).all() == (share == 0)


RATED = {"eval_interval": 4, "n_episodes_per_eval": 8, "baselines": ["Random", "UCT:5"]}


@pytest.mark.long
def test_a_run_is_rated_repeats_by_its_seed_and_resumes_on_the_same_scale():
    first, again = (train("tic-tac-toe", "alphazero", 8, name, **RATED) for name in ("a", "b"))
    assert first.best_model.read_bytes() == again.best_model.read_bytes()
    best = first.behaviors["tic-tac-toe"]
    assert (best.opponent, best.elo > 100) == ("uct:5", True)
    earlier = load(first.best_model).info.standing["results"]

    resumed = brainyard.train("tic-tac-toe", run_id="a", resume=True, max_opts=24, progress=False)
    standing = load(resumed.best_model).info.standing
    assert {tuple(each[:2]) for each in standing["results"]} > {tuple(each[:2]) for each in earlier}
    assert standing["elo"] == resumed.behaviors["tic-tac-toe"].elo
    records = [json.loads(line) for line in Path("results/a/run_logs/metrics.jsonl").read_text().splitlines()]
    assert [record["n_opts"] for record in records if "elo" in record] == [4, 8, 8, 12, 16, 20, 24]
    repeated = brainyard.train("results/b/configuration.yaml", progress=False)
    assert repeated.best_model.read_bytes() == again.best_model.read_bytes()


def test_a_model_file_alone_starts_a_run_with_all_its_networks():
    trained = train(Pile(13, again=(4, 7)), "muzero", 1, hyperparameters={"unroll_steps": 2}).best_model
    shutil.copy(trained, "alone.onnx")
    later = brainyard.train(
        Pile(13), initialize_from="alone.onnx", max_steps=1, eval_interval=0, progress=False
    )
    assert load(later.best_model).model.search.networks == load(trained).model.search.networks
    with pytest.raises(InputError, match="for muzero, not alphazero"):
        brainyard.train(Pile(13), algo="alphazero", initialize_from="alone.onnx", max_steps=1)


def test_without_evaluation_the_best_file_follows_the_checkpoints():
    class Watcher(list):
        def write(self, record):
            self.append(load("results/run/tic-tac-toe-best.onnx", simulations=0).info.step)

    train("tic-tac-toe", "alphazero", 4, "run", checkpoint_interval=256, recorders=[seen := Watcher()])
    assert seen == [0, 512, 768, 1280]  # the last has played for it


@pytest.mark.long
def test_replaced_searches_are_freed_without_the_garbage_collector():
    class Counter(list):
        def write(self, record):
            self.append(sum(type(each) in (Forest, SearchNetworks) for each in gc.get_objects()))

    gc.collect()
    gc.disable()
    try:
        train("tic-tac-toe", "alphazero", 8, recorders=[alive := Counter()])
    finally:
        gc.enable()
    assert alive[-1] == alive[1]


def test_ppo_can_play_itself_and_is_rated_too():
    result = brainyard.train("tic-tac-toe", algo="ppo", max_opts=4, num_envs=16, progress=False, **RATED)
    assert result.behaviors["tic-tac-toe"].elo is not None


@pytest.mark.parametrize(
    ("target", "flags", "message"),
    [
        ("CartPole-v1", ["--algo=alphazero"], "needs a board game"),
        ("Pendulum-v1", ["--algo=muzero"], "needs discrete actions"),
        ("CartPole-v1", ["--set=opening_moves=2"], "only a board game"),
        ("CartPole-v1", ["--set=baselines=[random]"], "only a game of several players"),
        ("CartPole-v1", ["--algo=muzero", "--set=hyperparameters.symmetries=true"], "only a board game"),
        ("tic-tac-toe", ["--set=baselines=[minimax]"], "random, heuristic or uct:N"),
        ("tic-tac-toe", ["--set=hyperparameters.unroll_steps=3"], "unknown key"),
        ("tic-tac-toe", ["--set=hyperparameters.num_simulations=3"], "Did you mean 'simulations'"),
        ("tic-tac-toe", ["--set=hyperparameters.c_puct=3"], "no effect on gumbel"),
        ("tic-tac-toe", ["--set=hyperparameters.buffer_size=1e9"], "over 4 GiB"),
        ("tic-tac-toe", ["--set=hyperparameters.buffer_size=100"], "must be at least"),
        ("tic-tac-toe", ["--set=network_settings.style=ml-agents"], "only the standard style"),
    ],
)
def test_settings_that_cannot_work_are_refused_before_anything_is_written(command, target, flags, message):
    result = command("train", target, *flags)
    assert (result.status, Path("results").exists()) == (2, False)
    assert message in result.err


@pytest.mark.parametrize(
    ("device", "providers"),
    [("gpu", ["CPUExecutionProvider"]), ("auto", ["CUDAExecutionProvider", "CPUExecutionProvider"])],
    ids=["the CPU build", "a GPU build that cannot load CUDA"],
)
def test_the_search_stays_on_the_cpu_if_only_jax_has_a_gpu(monkeypatch, caplog, device, providers):
    opened = onnxruntime.InferenceSession
    monkeypatch.setattr(
        onnxruntime,
        "InferenceSession",
        lambda model, options, providers: opened(model, options, providers=["CPUExecutionProvider"]),
    )
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: providers)
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None, raising=False)
    monkeypatch.setattr("brainyard.learners.muzero.learner.search_device", lambda: device)
    assert train("tic-tac-toe", "alphazero", 2).opts == 2
    assert caplog.text.count("The search stays on the CPU") == 1
