"""OpenSpiel's games behind the `Game` protocol."""

import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from brainyard.core.errors import InputError, did_you_mean
from brainyard.core.system.extras import import_extra
from brainyard.games.chance import CHANCE, Chances
from brainyard.games.protocol import State
from brainyard.games.rules import MAX_MOVES, NO_OUTCOME, Playouts, Rules, States, View

if TYPE_CHECKING:
    import pyspiel

# A player's whole history may be far larger than what they see now. Above this, the latter is used.
_MAX_HISTORY_SIZE = 4096


class OpenSpielGame:
    """One of OpenSpiel's games. Without chance or secrets, its returns are scaled to lie between -1 and 1."""

    def __init__(self, description: str, /, **parameters: object) -> None:
        game = _load(description.strip(), parameters)
        kind, self.name = game.get_type(), game.get_type().short_name
        if kind.dynamics == kind.Dynamics.MEAN_FIELD:
            raise InputError(f"openspiel:{self.name} is a mean-field game, with a crowd in place of players.")
        if not (kind.provides_observation_tensor or kind.provides_information_state_tensor):
            raise InputError(f"openspiel:{self.name} gives no observation tensor for a network to read.")
        if kind.dynamics == kind.Dynamics.SIMULTANEOUS:
            game = import_extra("pyspiel", "openspiel").convert_to_turn_based(game)
        self._game, self._kind = game, (kind := game.get_type())
        self.n_players, self.n_actions = game.num_players(), game.num_distinct_actions()
        self._seats = np.eye(self.n_players, dtype=np.float32)

        # Such a game rolls its own dice, and a search could not tell what they might have shown.
        self.draws_by_itself = kind.chance_mode == kind.ChanceMode.SAMPLED_STOCHASTIC
        is_open = kind.information == kind.Information.PERFECT_INFORMATION
        self.hidden_information = self.draws_by_itself or not is_open
        has_chance = kind.chance_mode != kind.ChanceMode.DETERMINISTIC
        largest, is_plain = max(abs(game.min_utility()), abs(game.max_utility())), is_open and not has_chance
        self.scale, self.outcomes_are_points = (
            float(largest if is_plain else 1),
            bool(largest > 1 and not is_plain),
        )
        self._sees_history = not kind.provides_observation_tensor or (
            self.hidden_information
            and kind.provides_information_state_tensor
            and game.information_state_tensor_size() <= _MAX_HISTORY_SIZE
        )
        if has_chance:
            self.chance_outcomes = _chance_outcomes
        if not is_plain and self.n_players == 1 and kind.reward_model == kind.RewardModel.REWARDS:
            self.points_so_far, self.outcomes_are_points = _points_so_far, True

    def start(self) -> State:
        return self._game.new_initial_state()

    def to_play(self, state: State) -> int:
        return int(state.current_player())

    def legal(self, state: State) -> NDArray[np.bool_]:
        is_legal = np.zeros(self.n_actions, np.bool_)
        is_legal[state.legal_actions()] = True
        return is_legal

    def play(self, state: State, action: int) -> State:
        return state.child(action)

    def outcome(self, state: State) -> list[float] | None:
        return [each / self.scale for each in state.returns()] if state.is_terminal() else None

    def features(self, state: State, player: int) -> NDArray[np.float32]:
        """The tensor and the player's seat, since many of these games show all the same board."""
        seen = state.information_state_tensor if self._sees_history else state.observation_tensor
        return np.concatenate([np.array(seen(player), np.float32), self._seats[player]])

    def new_observation(self) -> Any:
        """An object that writes the same tensor into an array of its own, ten times as fast as a list."""
        module = import_extra("open_spiel.python.observation", "openspiel")
        return module.make_observation(self._game, module.INFO_STATE_OBS_TYPE if self._sees_history else None)

    def picture(self, state: State) -> str:
        return str(state).rstrip()

    def picture_for(self, state: State, player: int) -> str:
        if not self.hidden_information:
            return self.picture(state)
        if self._kind.provides_information_state_string:
            return str(state.information_state_string(player)).rstrip()
        return (
            str(state.observation_string(player)).rstrip() if self._kind.provides_observation_string else ""
        )

    def action_name(self, state: State, action: int) -> str:
        return str(state.action_to_string(state.current_player(), action))


class OpenSpielRules(Rules):
    """Its rules, with as few calls as can be, since they take most of the time of training."""

    def __init__(self, game: OpenSpielGame) -> None:
        super().__init__(game)
        self._scale, self.is_repeatable = game.scale, not game.draws_by_itself
        self._new_observation, self._per_thread = game.new_observation, threading.local()

    def draw(self, states: States, uniforms: NDArray[np.float64]) -> NDArray[np.int64]:
        pairs = zip(states, uniforms.tolist(), strict=True)
        return np.array(
            [_drawn(x, uniform) if x.is_chance_node() else NO_OUTCOME for x, uniform in pairs], np.int64
        )

    def _branches_at(self, state: State) -> tuple[np.ndarray, np.ndarray]:
        return _branches_of(tuple(state.chance_outcomes()))

    def view(self, states: States) -> View:
        view, rows, players, moves = self._blank_view(len(states)), [], [], []
        for row, state in enumerate(states):
            if (player := state.current_player()) >= 0:
                rows.append(row)
                players.append(player)
                moves.append(state.legal_actions())
            elif state.is_terminal():
                view.is_over[row], view.outcomes[row] = True, self.game.outcome(state)
            else:
                view.to_play[row] = CHANCE
        if rows:
            view.to_play[rows] = players
            view.legal[np.repeat(rows, [*map(len, moves)]), [*chain(*moves)]] = True
            view.features[rows] = self.features(states[rows], view.to_play[rows])
        return view

    def features(self, states: States, players: NDArray[np.int64]) -> NDArray[np.float32]:
        features = np.zeros((len(states), self.n_features), np.float32)
        if not hasattr(self._per_thread, "observation"):
            self._per_thread.observation = self._new_observation()
        observation, tensors = self._per_thread.observation, features[:, : -self.n_players]
        for row, player in enumerate(players.tolist()):
            observation.set_from(states[row], player)
            tensors[row] = observation.tensor
        features[np.arange(len(states)), players - self.n_players] = 1
        return features

    def play_out(self, states: States, rng: np.random.Generator) -> Playouts:
        outcomes, lengths = self._blank_playouts(len(states))
        for row, start in enumerate(states):
            state, length = start.clone(), 0
            while not state.is_terminal() and length < MAX_MOVES:
                if state.is_chance_node():
                    state.apply_action(_drawn(state, rng.random()))
                else:
                    moves, length = state.legal_actions(), length + 1
                    state.apply_action(moves[int(rng.random() * len(moves))])
            outcomes[row], lengths[row] = state.returns() if state.is_terminal() else 0, length
        return outcomes / np.float32(self._scale), lengths


def _drawn(state: State, uniform: float) -> int:
    for number, chance in state.chance_outcomes():  # noqa: B007
        if (uniform := uniform - chance) < 0:
            break
    return int(number)


def _chance_outcomes(state: State) -> dict[int, float] | None:
    return _merged(state.chance_outcomes()) if state.is_chance_node() else None


@lru_cache(256)  # a game has few kinds of roll
def _branches_of(outcomes: tuple[tuple[int, float], ...]) -> tuple[np.ndarray, np.ndarray]:
    numbers, probabilities = Chances.of(_merged(outcomes)).branches()
    return np.array(numbers, np.int64), np.array(probabilities, np.float32)


def _merged(outcomes: Iterable[tuple[int, float]]) -> dict[int, float]:
    chances: dict[int, float] = {}
    for number, chance in outcomes:  # some games list an outcome twice
        chances[number] = chances.get(number, 0.0) + chance
    return chances


def _points_so_far(state: State) -> float:
    return float(state.returns()[0])


def _load(description: str, parameters: dict[str, object]) -> "pyspiel.Game":
    pyspiel = import_extra("pyspiel", "openspiel")
    name, bracket, rest = description.partition("(")
    name = name.strip().lower().replace("-", "_")
    if name not in (known := pyspiel.registered_names()):
        raise InputError(f"OpenSpiel has no game '{name}'.{did_you_mean(name, known)}")
    try:
        with _quiet_stderr():
            given = pyspiel.game_parameters_from_string(name + bracket + rest)
            return pyspiel.load_game(given.pop("name"), {**given, **parameters})
    except Exception as error:  # its errors share no base class
        raise InputError(f"OpenSpiel cannot load {description}: {error}") from error


@contextmanager
def _quiet_stderr() -> Iterator[None]:
    """Silences OpenSpiel, which prints each error before it raises it."""
    original = os.dup(2)
    with open(os.devnull, "w") as sink:  # noqa: PTH123
        os.dup2(sink.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(original, 2)
        os.close(original)
