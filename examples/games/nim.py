"""Nim, twice: brainyard train examples/games/nim.py:Nim, or :FastNim."""

import numpy as np


class Nim:
    """Take any number of sticks from one heap. Whoever takes the last stick wins."""

    n_players = 2
    n_actions = 3 * 7  # heap * 7 + sticks - 1

    def start(self):
        return (3, 5, 7), 0

    def to_play(self, state):
        return state[1]

    def legal(self, state):
        return [taken < sticks for sticks in state[0] for taken in range(7)]

    def play(self, state, action):
        heaps = list(state[0])
        heaps[action // 7] -= action % 7 + 1
        return tuple(heaps), 1 - state[1]

    def outcome(self, state):
        if any(state[0]):
            return None
        return (-1, 1) if state[1] == 0 else (1, -1)

    def features(self, state, player):
        return self.legal(state)

    def picture(self, state):
        return "\n".join(f"{name} {'|' * sticks}" for name, sticks in zip("abc", state[0], strict=True))

    def action_name(self, state, action):
        return f"{'abc'[action // 7]}{action % 7 + 1}"


class FastNim:
    """The same game, compiled. The state is the three heaps, then the player to move."""

    compiled = True
    n_players = 2
    n_actions = 3 * 7

    def start(self):
        return np.array([3, 5, 7, 0], np.int8)

    def to_play(self, state):
        return state[3]

    def legal(self, state):
        allowed = np.zeros(self.n_actions, np.bool_)
        for action in range(self.n_actions):
            allowed[action] = action % 7 < state[action // 7]
        return allowed

    def play(self, state, action):
        after = state.copy()
        after[action // 7] -= action % 7 + 1
        after[3] = 1 - state[3]
        return after

    def outcome(self, state):
        if state[0] or state[1] or state[2]:
            return None
        return (-1.0, 1.0) if state[3] == 0 else (1.0, -1.0)

    def features(self, state, player):
        sticks = np.zeros((3, 7), np.float32)
        for heap in range(3):
            for stick in range(state[heap]):
                sticks[heap, stick] = 1
        return sticks
