"""The dice game Pig, with OpenSpiel's rules and numbers."""

import numpy as np
from numpy.typing import NDArray

from brainyard.games.grids import require_size

# A state is both players' scores, and then these.
TURN_TOTAL, MOVER, IS_ROLLING, MOVES = range(2, 6)
ROLL, HOLD = range(2)
_MOST_MOVES = 1000  # then it is a draw, since both players could hold for ever
_STEPS = 10

PigState = NDArray[np.int16]


class Pig:
    """Roll a die as long as you dare: a 1 loses the turn's points."""

    name, compiled = "pig", True
    n_players = n_actions = 2

    def __init__(self, goal: int = 100) -> None:
        self.goal = require_size("goal", goal, 2, 1000)

    def start(self) -> PigState:
        return np.zeros(6, np.int16)

    def to_play(self, state: PigState) -> int:
        return int(state[MOVER])

    def chance_outcomes(self, state: PigState) -> NDArray[np.float64] | None:
        """Outcome 0 is a 1."""
        return np.full(6, 1 / 6) if state[IS_ROLLING] else None

    def legal(self, state: PigState) -> NDArray[np.bool_]:
        is_legal = np.ones(2, np.bool_)
        is_legal[ROLL] = state[state[MOVER]] + state[TURN_TOTAL] < self.goal
        return is_legal

    def play(self, state: PigState, action: int) -> PigState:
        after = state.copy()
        if state[IS_ROLLING]:
            after[IS_ROLLING] = 0
            if action:
                after[TURN_TOTAL] += action + 1
                return after
        else:
            after[MOVES] += 1
            if action == ROLL:
                after[IS_ROLLING] = 1
                return after
            after[state[MOVER]] += state[TURN_TOTAL]
        after[TURN_TOTAL], after[MOVER] = 0, 1 - state[MOVER]
        return after

    def outcome(self, state: PigState) -> tuple[float, float] | None:
        if max(state[0], state[1]) >= self.goal:
            return (1.0, -1.0) if state[0] >= self.goal else (-1.0, 1.0)
        return (0.0, 0.0) if state[MOVES] >= _MOST_MOVES else None

    def features(self, state: PigState, player: int) -> NDArray[np.float32]:
        """Both scores, the turn's points and the score that holding would give, each as a row of gauges."""
        gauges, at_stake = np.empty((4, _STEPS), np.float32), state[TURN_TOTAL] + 0
        amounts = state[player] + 0, state[1 - player] + 0, 2 * at_stake, state[state[MOVER]] + at_stake + 0
        for row in range(4):
            for step in range(_STEPS):
                gauges[row, step] = min(1.0, max(0.0, amounts[row] / self.goal * _STEPS - step))
        return gauges

    def picture(self, state: PigState) -> str:
        scores = f"Player 0 has {state[0]}, and player 1 has {state[1]}, of {self.goal}."
        return f"{scores}\nPlayer {state[MOVER]} has rolled {state[TURN_TOTAL]} in this turn."

    def action_name(self, state: PigState, action: int) -> str:
        return "hold" if action == HOLD else "roll"
