"""A small game's whole tree, from which best responses follow exactly."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from brainyard.games.chance import CHANCE
from brainyard.games.rules import Rules, States, View

MAX_NODES, _MAX_NUMBERS = 400_000, 2**25
_PROBES = 16
_NO_MOVE = -1

Integers = NDArray[np.int64]
Floats = NDArray[np.float64]


@dataclass(frozen=True)
class GameTree:
    """A game in sequence form (von Stengel, 1996).

    An information set is all that a player knows at a decision: the features and legal moves there and at
    their earlier ones, and what they did. A move is named by `information set * n_actions + action`.
    """

    # By information set.
    features: NDArray[np.float32]
    legal: NDArray[np.bool_]
    players: Integers
    earlier: Integers  # the player's last move
    depths: Integers  # how many moves the player has made
    # By ending.
    chances: Floats
    outcomes: Floats  # by player
    last_moves: Integers  # by player

    @property
    def is_constant_sum(self) -> bool:
        return bool(np.ptp(self.outcomes.sum(axis=1)) < 1e-4)

    def levels(self) -> Iterator[Integers]:
        """The information sets of each depth, the shallowest first."""
        return (np.flatnonzero(self.depths == depth) for depth in range(int(self.depths.max()) + 1))

    def exploitability(self, policy: NDArray[np.floating]) -> float:
        """What a player gains on average by a best response to `policy`: NashConv over their number."""
        n_players, levels = self.outcomes.shape[1], [*self.levels()]
        reach = np.ones(policy.size + 1)  # the last stands for no move
        for sets in levels:
            reach[:-1].reshape(policy.shape)[sets] = reach[self.earlier[sets], None] * policy[sets]
        reaches, gains = reach[self.last_moves], np.zeros(n_players)
        for player in range(n_players):
            payoffs = (
                self.chances * self.outcomes[:, player] * np.delete(reaches, player, axis=1).prod(axis=1)
            )
            values = np.bincount(self.last_moves[:, player] % len(reach), payoffs, len(reach))
            for sets in (each[self.players[each] == player] for each in reversed(levels)):
                options = np.where(self.legal[sets], values[:-1].reshape(policy.shape)[sets], -np.inf)
                np.add.at(values, self.earlier[sets], options.max(axis=1))
            gains[player] = values[_NO_MOVE] - payoffs @ reaches[:, player]
        return max(0.0, float(gains.mean()))


def tree_of(rules: Rules) -> GameTree | None:
    """None if the game is too large."""
    if not rules.is_repeatable or _estimated_endings(rules) > MAX_NODES:
        return None
    states, chances, moves = rules.start(1), np.ones(1), np.full((1, rules.n_players), _NO_MOVE)
    sets, endings, n_nodes = _InformationSets(rules), [], 1
    while len(states):
        view = rules.view(states)
        endings.append((chances[view.is_over], view.outcomes[view.is_over], moves[view.is_over]))
        deciding, actions = np.nonzero(view.legal)
        decided = moves[deciding]
        named = sets.numbered(view, moves)[deciding] * rules.n_actions + actions
        decided[np.arange(len(deciding)), view.to_play[deciding]] = named
        if (drawn := _outcomes(rules, states, view, MAX_NODES - n_nodes - len(deciding))) is None:
            return None
        parents = np.concatenate([deciding, drawn[0]])
        n_nodes, width = n_nodes + len(parents), rules.n_features + rules.n_actions
        if max(len(parents), len(sets.rows)) * width > _MAX_NUMBERS:
            return None
        states = rules.play(states[parents], np.concatenate([actions, drawn[1]]))
        chances = np.concatenate([chances[deciding], chances[drawn[0]] * drawn[2]])
        moves = np.concatenate([decided, moves[drawn[0]]])
    by_set, by_ending = zip(*sets.rows, strict=True), zip(*endings, strict=True)
    return GameTree(*map(np.array, by_set), *map(np.concatenate, by_ending))


class _InformationSets:
    """Numbers them as they are met. `rows` has each one's entries of a `GameTree`."""

    def __init__(self, rules: Rules) -> None:
        self._n_actions = rules.n_actions
        self._numbers: dict[tuple[int, int, bytes, bytes], int] = {}
        self.rows: list[tuple[np.ndarray, np.ndarray, int, int, int]] = []

    def numbered(self, view: View, moves: Integers) -> Integers:
        numbers = np.zeros(len(moves), np.int64)
        for row in np.flatnonzero(view.legal.any(axis=1)).tolist():
            player, features, legal = int(view.to_play[row]), view.features[row], view.legal[row]
            earlier = int(moves[row, player])
            key = player, earlier, features.tobytes(), legal.tobytes()
            numbers[row] = number = self._numbers.setdefault(key, len(self.rows))
            if number == len(self.rows):
                depth = 0 if earlier == _NO_MOVE else self.rows[earlier // self._n_actions][-1] + 1
                self.rows.append((features.copy(), legal.copy(), player, earlier, depth))
        return numbers


def _outcomes(
    rules: Rules, states: States, view: View, room: int
) -> tuple[Integers, Integers, Floats] | None:
    """Each chance node's row, repeated for its outcomes and their probabilities. None beyond `room`."""
    rows, numbers, probabilities = list[int](), list[int](), list[float]()
    for row in np.flatnonzero(view.to_play == CHANCE).tolist():
        chances = rules.extras.chances(states[row])
        assert chances
        if len(rows) + len(chances.numbers) > room:
            return None
        rows += [row] * len(chances.numbers)
        numbers += chances.numbers
        probabilities += chances.listed()[1]
    return (
        None if room < 0 else (np.array(rows, np.int64), np.array(numbers, np.int64), np.array(probabilities))
    )


def _estimated_endings(rules: Rules) -> float:
    """Knuth's estimate, from the choices along a few random games, so that a large tree is never begun."""
    game, rng, sizes = rules.game, np.random.default_rng(0), []
    for _ in range(_PROBES):
        state, size = game.start(), 1.0
        for _ in range(1000):
            if game.outcome(state) is not None or size > _PROBES * MAX_NODES:
                break
            chances = rules.extras.chances(state)
            moves = chances.numbers if chances else np.flatnonzero(game.legal(state)).tolist()
            state, size = game.play(state, moves[int(rng.integers(len(moves)))]), size * len(moves)
        sizes.append(size)
    return math.fsum(sizes) / _PROBES
