from pathlib import Path

import numba
import numpy as np
import pyspiel
import pytest
from board_games import GAMES_FILE, NIM_FILE, Pile

import brainyard
from brainyard import Actions, InputError, RandomBrain, new_board
from brainyard.games.checks import find_problems
from brainyard.games.in_a_row import ConnectFour
from brainyard.games.rules import Rules, random_actions

PEERS = [
    ("tic-tac-toe", "tic_tac_toe", 9),
    ("connect-four", "connect_four", 5),
    ("connect-four(rows=4,columns=5,line=3)", "connect_four(rows=4,columns=5,x_in_row=3)", 6),
    ("gomoku", "gomoku", 2),
    ("gomoku(size=6,line=4)", "gomoku(size=6,connect=4)", 3),
    ("breakthrough", "breakthrough", 3),
    ("breakthrough(rows=5,columns=3)", "breakthrough(rows=5,columns=3)", 6),
]


def peer_actions(game, players, actions):
    """Breakthrough's count from the mover's side. OpenSpiel's are absolute, and doubled for captures."""
    if not hasattr(game, "line"):
        (rank, column), way = np.divmod(actions // 3, game.columns), actions % 3
        row = np.where(players, game.rows - 1 - rank, rank)
        return (row * game.columns + column) * 6 + way + 3 * players, 2
    return actions, 1


@pytest.mark.parametrize(("name", "peer_name", "_depth"), PEERS)
@pytest.mark.long
def test_a_thousand_random_games_go_as_in_openspiel(name, peer_name, _depth):
    rules, peer, rng = new_board(name).rules, pyspiel.load_game(peer_name), np.random.default_rng(0)
    states, theirs = rules.start(1000), [peer.new_initial_state() for _ in range(1000)]
    every = np.arange(rules.n_actions)
    numbers, factor = zip(*(peer_actions(rules.game, np.int64(seat), every) for seat in (0, 1)), strict=True)
    while theirs:
        view = rules.view(states)
        actions = random_actions(view.legal, rng)
        assert view.is_over.tolist() == [state.is_terminal() for state in theirs]
        for row, state in enumerate(theirs):
            if view.is_over[row]:
                assert view.outcomes[row].tolist() == state.returns()
                continue
            player, legal = state.current_player(), {a // factor[0]: a for a in state.legal_actions()}
            assert view.to_play[row] == player
            assert set(numbers[player][view.legal[row]].tolist()) == legal.keys()
            state.apply_action(legal[numbers[player][actions[row]]])
        states = rules.play(states[~view.is_over], actions[~view.is_over])
        theirs = [state for state, is_over in zip(theirs, view.is_over, strict=True) if not is_over]


@pytest.mark.parametrize(("name", "peer_name", "depth"), PEERS)
def test_move_counts_agree_with_openspiel(name, peer_name, depth):
    rules, theirs = new_board(name).rules, [pyspiel.load_game(peer_name).new_initial_state()]
    states = rules.start(1)
    for level in range(depth):
        parents, actions = np.nonzero(rules.view(states).legal)
        assert len(actions) == sum(len(state.legal_actions()) for state in theirs)
        if level + 1 < depth:
            states = rules.play(states[parents], actions)
            theirs = [state.child(action) for state in theirs for action in state.legal_actions()]


@pytest.mark.parametrize("kind", ["compiled", "plain"])
def test_playouts_give_the_known_odds_of_random_tic_tac_toe(kind):
    rules = new_board("tic-tac-toe").rules
    rules, games = (rules, 100_000) if kind == "compiled" else (Rules(rules.game), 3000)
    first = rules.play_out(rules.start(games), np.random.default_rng(0))[0][:, 0]
    shares = [np.mean(first == result) for result in (1, 0, -1)]
    assert shares == pytest.approx([737 / 1260, 160 / 1260, 363 / 1260], abs=2 / games**0.5)


@pytest.mark.parametrize(
    ("game", "symmetries"),
    [
        ("Tic_Tac_Toe", 7),
        ("connect-four", 1),
        ("gomoku(size=5, line=4)", 7),
        ("breakthrough(rows=5,columns=4)", 1),
        (f"{NIM_FILE}:Nim", 0),
        (f"{NIM_FILE}:FastNim", 0),
        (f"{GAMES_FILE}:Lock", 0),
        ("openspiel:mancala", 0),
    ],
)
def test_check_passes_sound_games(command, monkeypatch, game, symmetries):
    monkeypatch.setattr("brainyard.cli.commands.check._MOVES_TO_TRY", 200)
    result = command("check", game)
    assert result.status == 0, result
    assert f"Symmetries: {symmetries}." in result.out


def mutating_play(self, state, action):
    state[0] -= 1
    return state


@pytest.mark.parametrize(
    ("members", "problem"),
    [
        ({"start": lambda self: [9, 0], "play": mutating_play}, "play() must give a new state"),
        ({"legal": lambda self, state: [0, 1, 2]}, "true or false for each of the 3"),
        ({"legal": lambda self, state: [state[0] > 5] * 3}, "no legal move"),
        ({"to_play": lambda self, state: state[1] + 1}, "a player from 0 to 1"),
        ({"outcome": lambda self, state: None if state[0] else 1}, "one number per player"),
        (
            {"outcome": lambda self, state: None if state[0] else (5, -5)},
            "outcomes_are_points = True",
        ),
        ({"outcome": lambda self, state: (0, 0)}, "over at its start"),
        ({"features": lambda self, state, player: np.ones(state[0])}, "finite numbers in the shape (10,)"),
        ({"features": lambda self, state, player: [1 / state[0]]}, "ZeroDivisionError"),
        ({"play": lambda self, state, action: state}, "does not end"),
        ({"symmetries": lambda self, features, actions: [(features, actions[::-1])]}, "symmetry 1 is wrong"),
        ({"symmetries": lambda self, features, actions: [(-features, actions)]}, "only rearrange"),
        ({"compiled": True}, "must be a NumPy array"),
        ({"n_actions": 2.5}, "n_actions must be a whole number"),
    ],
)
def test_each_fault_of_a_game_is_named(monkeypatch, members, problem):
    monkeypatch.setattr("brainyard.games.checks.MAX_MOVES", 100)
    (found,) = find_problems(type("Broken", (Pile,), members)(), games=5)
    assert problem in found


def test_chance_is_noticed():
    rng = np.random.default_rng(0)
    game = type("Dice", (Pile,), {"play": lambda self, state, action: (int(rng.integers(state[0])), 0)})()
    assert "may not use chance" in find_problems(game, games=5)[0]


def test_a_mirror_that_forgets_the_actions_is_caught():
    class Lopsided(ConnectFour):
        def symmetries(self, features, actions):
            yield features[..., ::-1], actions

    assert "symmetry 1 is wrong" in find_problems(Lopsided(), games=1)[0]


def the_other(player):
    return 1 - player


def test_compiled_rules_read_arrays_on_self_and_call_helpers():
    @numba.njit
    def minus(a, b):
        return a - b

    class Table(Pile):
        compiled, takes = True, np.array([[1, 2, 3]])

        def start(self):
            return np.array([self.sticks, 0])

        def legal(self, state):
            return self.takes[0] <= state[0]

        def play(self, state, action):
            return np.array([minus(state[0], self.takes[0, action]), the_other(state[1])])

        def outcome(self, state):
            return None if state[0] else (2.0 * state[1] - 1, 1.0 - 2 * state[1])

        def features(self, state, player):
            return state

    board = new_board(Table, sticks=4).play(1)
    assert board.rules.is_compiled
    assert (board.legal_moves, board.play(1).outcome) == ([0, 1], (-1, 1))


def test_a_broken_game_fails_check_and_is_refused_for_training(command):
    Path("half_game.py").write_text(Path(NIM_FILE).read_text().replace("def outcome", "def result"))
    checked = command("check", "half_game.py:Nim", "--json")
    assert (checked.status, "it lacks outcome" in checked.out) == (1, True)
    trained = command("train", "half_game.py:Nim")
    assert (trained.status, "it lacks outcome" in trained.err) == (2, True)


@pytest.mark.long
@pytest.mark.parametrize(
    ("code", "hint"),
    [
        ("self.start()[3] * 0", "it uses self.start"),
        ("LISTED[0][0] * 0", "It cannot use LISTED"),
        ("len(np.pad(state, 1)) * 0", ".py, line 52: return len(np.pad"),
    ],
)
def test_code_that_numba_cannot_compile_is_pointed_at(command, code, hint):
    name = f"slow_{len(code)}.py"
    Path(name).write_text(
        Path(NIM_FILE).read_text().replace("return state[3]", f"return {code} + state[3]")
        + "LISTED = [(1, 2)]"
    )
    result = command("check", f"{name}:FastNim")
    assert result.status == 2
    assert hint in result.err


@pytest.mark.parametrize(
    ("game", "reason"),
    [
        ("openspiel:mfg_crowd_modelling", "mean-field"),
        ("openspiel:morpion_solitaire", "no observation tensor"),
        ("openspiel:conect_four", "Did you mean 'connect_four'"),
        ("openspiel:hex(nonsense=3)", "cannot load"),
        ("gomoku(size=99)", "from 2 to 26"),
        ("gomoku(width=9)", "It has size, line"),
        ("gomoku(9)", "as in gomoku(size=9"),
        ("CartPole-v1", "has no rivals"),
    ],
)
def test_unsuitable_games_are_refused_with_the_reason(command, game, reason):
    result = command("arena", game, "random", "random")
    assert (result.status, result.err.count("Error")) == (2, 1)
    assert reason in result.err


def test_boards_never_change_and_refuse_illegal_moves():
    start = new_board("tic-tac-toe")
    won = start.after([0, 3, 1, 4, 2])
    assert (start.moves, start.to_play, len(start.legal_moves)) == ((), 0, 9)
    assert (won.outcome, won.to_play, won.legal_moves) == ((1, -1), None, [])
    assert str(won).splitlines() == [" 3 X X X", " 2 O O .", " 1 . . .", "   a b c"]
    for board, move in ((start.play(4), 4), (start, -1), (start, 1.0), (won, 8)):
        with pytest.raises(InputError):
            board.play(move)


def test_a_game_as_an_env_pays_every_seat_its_outcome():
    env = brainyard.make_env(Pile(5, players=3), num_envs=4)
    brain, (steps,) = RandomBrain(env.specs["Pile"].actions, 0), env.reset(0).values()
    ended = 0
    for _ in range(20):
        movers = {agent // 3: agent for agent in steps.agent_ids[~steps.done].tolist()}
        assert sorted(movers) == [0, 1, 2, 3]
        (steps,) = env.step({"Pile": brain.decide(steps)}).values()
        for agent, reward in zip(steps.agent_ids[steps.done], steps.rewards[steps.done], strict=True):
            assert reward == (1 if movers[agent // 3] == agent else -1)
            ended += 1
    assert ended > 30
    with pytest.raises(InputError, match="illegal move"):
        env.step({"Pile": Actions(None, np.full((len(steps), 1), 3))})


def test_a_move_may_be_given_by_its_name():
    board = new_board("tic-tac-toe")
    assert board.after([board.name_of(4), 0]).moves == (4, 0)
