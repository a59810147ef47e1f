"""Games whose search would know more than their players, and fair ones that look a little like them."""

import random
from dataclasses import dataclass, replace

import numpy as np
import pytest
from board_games import Pile

import brainyard
from brainyard import RandomBrain, make_env
from brainyard.brains.searching.brain import uct_brain
from brainyard.games.checks import find_problems
from brainyard.rollout.collector import LocalCollector


class DiceRace:
    """Step one cell, or roll a die for up to four. The seed of the dice is part of the state."""

    n_players, n_actions = 2, 2

    def start(self):
        return (0, 0), 0, self.seed()

    def seed(self):
        return random.getrandbits(30)

    def roll(self, seed):
        seed = (seed * 48271 + 11) % (2**31 - 1)
        return (0, 2, 3, 4)[seed % 4], seed

    def to_play(self, state):
        return state[1]

    def legal(self, state):
        return [True, True]

    def play(self, state, action):
        cells, mover, seed = state
        gain, seed = self.roll(seed) if action else (1, seed)
        return tuple(cell + gain * (seat == mover) for seat, cell in enumerate(cells)), 1 - mover, seed

    def outcome(self, state):
        return None if max(state[0]) < 9 else (1, -1) if state[0][0] >= 9 else (-1, 1)

    def features(self, state, player):
        return [state[0][player], state[0][1 - player]]


class FixedSeed(DiceRace):
    def seed(self):
        return 123_456


class GeneratorInState(DiceRace):
    def seed(self):
        return random.Random(5)

    def roll(self, seed):
        (own := random.Random()).setstate(seed.getstate())
        return own.choice((0, 2, 3, 4)), own


class ShuffledDeck(DiceRace):
    def seed(self):
        return tuple(random.sample(range(4), 4))

    def roll(self, seed):
        return seed[0], (*seed[1:], seed[0])


class Mirrored(DiceRace):
    def symmetries(self, features, actions):
        yield features, actions


@dataclass(frozen=True)
class Search:
    treasure: int = -1
    dug: tuple = ()


class Treasure:
    """One player buries it. The other digs three times."""

    n_players, n_actions = 2, 6

    def start(self):
        return Search()

    def to_play(self, state):
        return int(state.treasure >= 0)

    def legal(self, state):
        return [cell not in state.dug for cell in range(6)]

    def play(self, state, action):
        return Search(action) if state.treasure < 0 else replace(state, dug=(*state.dug, action))

    def outcome(self, state):
        return (-1, 1) if state.treasure in state.dug else (1, -1) if len(state.dug) == 3 else None

    def features(self, state, player):
        return [cell in state.dug for cell in range(6)] + [state.treasure if player == 0 else 0]


class Pennies:
    """Both choose a side, in secret."""

    n_players = n_actions = 2

    def start(self):
        return ()

    def to_play(self, state):
        return len(state)

    def legal(self, state):
        return [True, True]

    def play(self, state, action):
        return (*state, action)

    def outcome(self, state):
        return None if len(state) < 2 else (1, -1) if state[0] != state[1] else (-1, 1)

    def features(self, state, player):
        return [len(state)]


@pytest.mark.parametrize(
    ("game", "hidden"),
    [
        (DiceRace, "start() differ in state[2]"),
        (ShuffledDeck, "start() differ in state[2]["),
        (Mirrored, "start() differ in state[2]"),
        (FixedSeed, "because of state[2]. That is a seed"),
        (GeneratorInState, "because of state[2]. That is a seed"),
        (Pennies, "player 0's move is hidden"),
        (Treasure, "kept in state.treasure"),
    ],
)
def test_a_game_that_peeks_is_refused_with_what_it_hides(game, hidden):
    random.seed(0)
    with pytest.raises(brainyard.InputError, match=r"chance_outcomes|hidden_information") as refusal:
        make_env(game)
    assert hidden in str(refusal.value)


def test_check_and_analyse_refuse_it_too(command):
    checked, analysed = (
        command("check", f"{__file__}:Pennies"),
        command("analyse", f"{__file__}:Pennies", "uct:9"),
    )
    assert (checked.status, analysed.status) == (1, 2)
    assert "move is hidden" in checked.out and "move is hidden" in analysed.err


class Remembering:
    """Add 1, 2 or 3 to a count, to reach 15. The state is the history, and the features only its sum."""

    n_players, n_actions = 2, 3

    def start(self):
        return ()

    def to_play(self, state):
        return len(state) % 2

    def legal(self, state):
        return [True] * 3

    def play(self, state, action):
        return (*state, action + 1)

    def outcome(self, state):
        return None if sum(state) < 15 else (1, -1) if len(state) % 2 else (-1, 1)

    def features(self, state, player):
        return [sum(state)]


class DrawnByCount(Remembering):
    def outcome(self, state):
        return super().outcome(state) or ((0, 0) if len(state) == 7 else None)


class NoRepeats(Remembering):
    def legal(self, state):
        return [state[-1:] != (step,) for step in (1, 2, 3)]


class FasterLater(Remembering):
    def play(self, state, action):
        return (*state, action + 1 + len(state) // 3)


class RepeatsCountDouble(Remembering):
    def play(self, state, action):
        return (*state, (action + 1) * (1 + (state[-1:] == (action + 1,))))


class Hashed(DiceRace):
    """A number that changes as a seed does, and decides nothing."""

    def roll(self, seed):
        return 2, super().roll(seed)[1]


class ShownByLegalMoves(Pennies):
    n_actions = 4

    def legal(self, state):
        return [True, True, state == (0,), state == (1,)]


class ShownInTime(Pennies):
    """The first move is shown only after the second, which the same player makes."""

    def to_play(self, state):
        return len(state) // 2

    def outcome(self, state):
        return super().outcome(state[::2])

    def features(self, state, player):
        return [len(state), state[0] if len(state) > 1 else -1]


@pytest.mark.parametrize(
    "game",
    [
        Remembering,
        DrawnByCount,
        NoRepeats,
        FasterLater,
        RepeatsCountDouble,
        Hashed,
        ShownByLegalMoves,
        ShownInTime,
    ],
)
def test_a_fair_game_passes_though_its_features_leave_something_out(game):
    assert find_problems(game(), games=40) == []


@pytest.mark.parametrize("players", [3, 5, 7])
def test_seats_and_boards_stay_apart_after_a_restart(players):
    env = make_env(Pile(players=players), 4)
    collector = LocalCollector(env, {"Pile": RandomBrain(env.rules.spec.actions, 0)}, 0, newcomer=None)
    collector.exchange()
    collector.restart(1)
    searcher, boards = uct_brain(env.rules, 1, 0), []
    for _ in range(3):
        steps, _ = collector.exchange()["Pile"]
        assert searcher.positions(steps).to_play.tolist() == env.rules.view(steps.states).to_play.tolist()
        boards.append(steps.agent_ids // players)  # as a planning learner links its rows
    assert np.unique(boards).size == 4
