"""Many boards of one game as an `Env`, in which one behaviour takes every seat."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from brainyard.core.errors import EnvError, InputError
from brainyard.core.steps import Actions, Steps
from brainyard.envs.vec_env import Batches, EnvCapabilities, VecEnv
from brainyard.games.chance import CHANCE
from brainyard.games.rules import BEYOND_A_WIN, Rules, States, View, luck_of


def steps_of(rules: Rules, states: States, boards: NDArray[np.int64], view: View | None = None) -> Steps:
    """A row for the player to move in each unfinished state. Its agent id is `board * n_players + seat`."""
    view = view or rules.view(states)
    return Steps(
        boards * rules.n_players + view.to_play,
        [view.features.reshape(len(states), *rules.feature_shape)],
        action_masks=view.legal,
        team_ids=view.to_play,
        states=states,
        rules=rules,
    )


def moves_of(actions: Actions, legal: NDArray[np.bool_]) -> NDArray[np.int64]:
    """The last rows of `actions`, one for each row of `legal`."""
    moves = actions.discrete[len(actions) - len(legal) :, 0]
    if moves.min() < 0 or moves.max() >= legal.shape[1] or not legal[np.arange(len(legal)), moves].all():
        raise InputError("A brain chose an illegal move. Make it heed the action masks.")
    return moves


class GameVecEnv(VecEnv):
    """Many boards of one game.

    A batch has a finished row for every seat of each game that ended, then one row per board.
    A game starts after up to `opening_moves` random moves, so that training sees many kinds of position.
    Chance makes its moves in between, so a brain is asked only where a player is to move.
    """

    def __init__(self, rules: Rules, num_envs: int | None, opening_moves: int = 0) -> None:
        self.rules, self._opening_moves = rules, opening_moves
        self._n_seats = self._n_teams = rules.n_players
        count = num_envs or (1024 if rules.is_compiled else 128)
        capabilities = EnvCapabilities(
            count, discount=rules.discount, rules=rules, has_copies=True, is_resizable=True
        )
        super().__init__({rules.name: rules.spec}, capabilities)
        self._boards = np.arange(self.num_envs)

    def reset(self, seed: int) -> Batches:
        self._rng = np.random.default_rng(seed)
        self._asking = steps_of(self.rules, self._opened(self.num_envs)[0], self._boards)
        return {self.rules.name: self._asking}

    def step(self, actions: Mapping[str, Actions]) -> Batches:
        rules, asking, seats = self.rules, self._asking, self.rules.n_players
        assert asking.states is not None and asking.action_masks is not None
        states = rules.play(asking.states, moves_of(actions[rules.name], asking.action_masks))
        view = rules.view(states)
        if len(rows := np.flatnonzero(view.to_play == CHANCE)):
            states[rows] = rules.settled(states[rows], luck_of(self._rng))
            view.put(rows, rules.view(states[rows]))
        ended, paid = np.flatnonzero(view.is_over), rules.rewards(asking.states, states, view)
        if not rules.has_points and np.abs(paid).max() > 1:
            raise EnvError(f"The game's outcomes go beyond -1 and 1. {BEYOND_A_WIN}.")
        finals, players = np.repeat(states[ended], seats, axis=0), np.tile(np.arange(seats), len(ended))
        rewards = np.concatenate([paid[ended].ravel(), paid[:, 0] * ~view.is_over])
        states[ended], fresh = self._opened(len(ended))
        view.put(ended, fresh)
        asking = self._asking = steps_of(rules, states, self._boards, view)
        assert asking.action_masks is not None
        last_seen = rules.features(finals, players).reshape(len(finals), *rules.feature_shape)
        ids = np.concatenate([np.repeat(ended, seats) * seats + players, asking.agent_ids])
        steps = Steps(
            ids,
            [np.concatenate([last_seen, asking.observations[0]])],
            rewards,
            np.arange(len(ids)) < len(finals),
            action_masks=np.concatenate([np.ones((len(finals), rules.n_actions), bool), asking.action_masks]),
            team_ids=ids % seats,
            states=np.concatenate([finals, states]),
            rules=rules,
        )
        return {rules.name: steps}

    def _opened(self, count: int) -> tuple[States, View]:
        moves = self._rng.integers(self._opening_moves + 1, size=count)
        if (
            self.rules.has_chance
        ):  # no search mends a habit there, and every real game passes through the start
            moves *= self._rng.random(count) < 0.5
        states, view = self.rules.dealt(count, self._rng)
        if not moves.any():
            return states, view
        states = self.rules.play_randomly(states, moves, self._rng)
        return states, self.rules.view(states)


def with_opening_moves(env: VecEnv, moves: int | None) -> VecEnv:
    """The same boards with random openings, if this is a board game."""
    return GameVecEnv(env.rules, env.num_envs, moves or 0) if isinstance(env, GameVecEnv) else env
