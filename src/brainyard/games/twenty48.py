"""The sliding-tile game 2048, with OpenSpiel's numbers. It goes on past the 2048 tile."""

import numpy as np
from numpy.typing import NDArray

from brainyard.games.protocol import Images

SIDE, CELLS = 4, 16
# A state is each cell's power of two (0 if it is empty), and then these.
SCORE, TILES_DUE = CELLS, CELLS + 1
_WAYS = ("up", "right", "down", "left")
_POWERS = 16  # larger tiles look like the largest of these
_GRID = np.arange(CELLS).reshape(SIDE, SIDE)
# For each way, the lines of cells, each from the edge that tiles slide towards.
_LINES = np.array([_GRID.T, _GRID[:, ::-1], _GRID.T[:, ::-1], _GRID])

Tiles = NDArray[np.int32]


def _can_slide(state: Tiles, way: int) -> bool:
    for line in range(SIDE):
        for place in range(1, SIDE):
            tile, ahead = state[_LINES[way, line, place]], state[_LINES[way, line, place - 1]]
            if tile and (ahead == 0 or ahead == tile):
                return True
    return False


class Twenty48:
    """Slide tiles so that equal ones merge, and score what they make."""

    name, compiled, outcomes_are_points = "2048", True, True
    n_players, n_actions = 1, len(_WAYS)

    def start(self) -> Tiles:
        state = np.zeros(CELLS + 2, np.int32)
        state[TILES_DUE] = 2
        return state

    def to_play(self, state: Tiles) -> int:
        return 0

    def chance_outcomes(self, state: Tiles) -> NDArray[np.float64] | None:
        """Outcome `2 * cell` puts a 2 there, and the next a 4."""
        if not state[TILES_DUE]:
            return None
        chances, n_free = np.zeros(2 * CELLS), 0
        for cell in range(CELLS):
            n_free += state[cell] == 0
        for cell in range(CELLS):
            if not state[cell]:
                chances[2 * cell], chances[2 * cell + 1] = 0.9 / n_free, 0.1 / n_free
        return chances

    def legal(self, state: Tiles) -> NDArray[np.bool_]:
        is_legal = np.empty(self.n_actions, np.bool_)
        for way in range(self.n_actions):
            is_legal[way] = _can_slide(state, way)
        return is_legal

    def play(self, state: Tiles, action: int) -> Tiles:
        after = state.copy()
        if state[TILES_DUE]:
            after[action // 2] = 1 + action % 2
            after[TILES_DUE] -= 1
            return after
        for line in range(SIDE):
            filled, may_merge = 0, False
            for place in range(SIDE):
                tile = state[_LINES[action, line, place]]
                after[_LINES[action, line, place]] = 0
                if may_merge and tile == after[_LINES[action, line, filled - 1]]:
                    after[_LINES[action, line, filled - 1]] += 1
                    after[SCORE] += 2 << tile
                    may_merge = False
                elif tile:
                    after[_LINES[action, line, filled]] = tile
                    filled, may_merge = filled + 1, True
        after[TILES_DUE] = 1
        return after

    def points_so_far(self, state: Tiles) -> float:
        return float(state[SCORE])

    def outcome(self, state: Tiles) -> tuple[float] | None:
        for way in range(self.n_actions):
            if state[TILES_DUE] or _can_slide(state, way):
                return None
        return (float(state[SCORE]),)

    def features(self, state: Tiles, player: int) -> NDArray[np.float32]:
        """A plane for the empty cells, and one for each tile."""
        planes = np.zeros((_POWERS, SIDE, SIDE), np.float32)
        for cell in range(CELLS):
            planes[min(state[cell], _POWERS - 1), cell // SIDE, cell % SIDE] = 1
        return planes

    def symmetries(self, features: np.ndarray, actions: np.ndarray) -> Images:
        for turns in range(4):
            planes, ways = np.rot90(features, turns, (1, 2)), np.roll(actions, -turns)
            yield planes, ways
            yield planes[..., ::-1], ways[[0, 3, 2, 1]]

    def picture(self, state: Tiles) -> str:
        rows = state[:CELLS].reshape(SIDE, SIDE).tolist()
        lines = ["".join(f"{2**power if power else '.':>6}" for power in row) for row in rows]
        return "\n".join([*lines, f"Score {state[SCORE]}"])

    def action_name(self, state: Tiles, action: int) -> str:
        return _WAYS[action]
