"""Leduc poker (Southey et al., 2005), with OpenSpiel's numbers."""

import numpy as np
from numpy.typing import NDArray

FOLD, CALL, RAISE = range(3)
_NAMES = ("fold", "call", "raise")
_RANKS, _CARDS = ("jack", "queen", "king"), 6
_MOST_BETS, _MOST_RAISES = 4, 2  # in one round
# A state is the players' cards and the table's (-1 until dealt), then these, then each round's bets.
TABLE, STAKES, ROUND, N_BETS, N_RAISES, FOLDER, BETS = 2, 3, 5, 6, 7, 8, 9

Hand = NDArray[np.int8]


def _strength(state: Hand, player: int) -> int:
    return int(len(_RANKS) if state[player] // 2 == state[TABLE] // 2 else state[player] // 2)


class LeducPoker:
    """Poker with six cards: one each, one on the table, and two rounds of betting."""

    name, compiled = "leduc-poker", True
    hidden_information = outcomes_are_points = True
    n_players, n_actions = 2, len(_NAMES)

    def start(self) -> Hand:
        return np.array([-1, -1, -1, 1, 1, 0, 0, 0, -1] + [0] * 2 * _MOST_BETS, np.int8)

    def to_play(self, state: Hand) -> int:
        return int(state[N_BETS] % 2)

    def chance_outcomes(self, state: Hand) -> NDArray[np.float64] | None:
        """An outcome is a card: two jacks, two queens and two kings."""
        if state[TABLE if state[ROUND] else 1] >= 0:
            return None
        chances = np.ones(_CARDS)
        for player in range(2):
            if state[player] >= 0:
                chances[state[player]] = 0
        return chances / float(chances.sum())

    def legal(self, state: Hand) -> NDArray[np.bool_]:
        is_legal = np.ones(self.n_actions, np.bool_)
        is_legal[FOLD], is_legal[RAISE] = state[N_RAISES] > 0, state[N_RAISES] < _MOST_RAISES
        return is_legal

    def play(self, state: Hand, action: int) -> Hand:
        after, player = state.copy(), state[N_BETS] % 2
        for place in range(TABLE + state[ROUND]):
            if state[place] < 0:
                after[place] = action
                return after
        if action == FOLD:
            after[FOLDER] = player
            return after
        after[BETS + state[ROUND] * _MOST_BETS + state[N_BETS]] = action
        after[N_BETS] += 1
        after[STAKES + player] = state[STAKES + 1 - player]
        if action == RAISE:
            after[STAKES + player] += 2 + 2 * state[ROUND]
            after[N_RAISES] += 1
        elif state[N_BETS]:
            after[ROUND], after[N_BETS], after[N_RAISES] = state[ROUND] + 1, 0, 0
        return after

    def outcome(self, state: Hand) -> tuple[float, float] | None:
        if state[FOLDER] >= 0:
            gain = (2.0 * state[FOLDER] - 1) * state[STAKES + state[FOLDER]]
        elif state[ROUND] == 2:
            gain = float(np.sign(_strength(state, 0) - _strength(state, 1)) * state[STAKES])
        else:
            return None
        return float(gain), 0.0 - gain

    def features(self, state: Hand, player: int) -> NDArray[np.float32]:
        """The player's seat and card, the table's card, and every call and raise."""
        seen = np.zeros(8 + 4 * _MOST_BETS, np.float32)
        seen[player] = seen[2 + state[player] // 2] = 1
        if state[TABLE] >= 0:
            seen[5 + state[TABLE] // 2] = 1
        for bet in range(2 * _MOST_BETS):
            if state[BETS + bet]:
                seen[7 + 2 * bet + state[BETS + bet]] = 1
        return seen

    def picture(self, state: Hand) -> str:
        return self._shown(state, [0, 1])

    def picture_for(self, state: Hand, player: int) -> str:
        return self._shown(state, [0, 1] if state[ROUND] == 2 else [player])

    def action_name(self, state: Hand, action: int) -> str:
        return _NAMES[action]

    def _shown(self, state: Hand, open_hands: list[int]) -> str:
        def card(place: int) -> str:
            return f"a {_RANKS[state[place] // 2]}" if state[place] >= 0 else "no card yet"

        lines = [
            f"Player {seat} has {card(seat) if seat in open_hands else 'a hidden card'}, "
            f"and {'folded' if state[FOLDER] == seat else 'has staked'} {state[STAKES + seat]}."
            for seat in range(2)
        ]
        rounds = [[_NAMES[bet] for bet in bets if bet] for bets in state[BETS:].reshape(2, -1)]
        bets = "; ".join(", ".join(each) for each in rounds if each) or "none yet"
        return "\n".join([*lines, f"The table has {card(TABLE)}.", f"Bets: {bets}."])
