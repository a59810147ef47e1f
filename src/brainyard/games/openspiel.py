"""OpenSpiel's games behind the `Game` protocol."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from brainyard.core.errors import InputError, did_you_mean
from brainyard.core.system.extras import import_extra
from brainyard.games.protocol import State

if TYPE_CHECKING:
    import pyspiel


class OpenSpielGame:
    """One of OpenSpiel's games. Its returns are scaled to lie between -1 and 1."""

    def __init__(self, description: str, /, **parameters: object) -> None:
        self._game = game = _load(description.strip(), parameters)
        self.name = game.get_type().short_name
        if reasons := _objections(game.get_type()):
            raise InputError(
                f"openspiel:{self.name} {' and '.join(reasons)}. Search needs a game in which players take "
                "turns, see everything, and nothing is left to chance."
            )
        self.n_players, self.n_actions = game.num_players(), game.num_distinct_actions()
        self._scale = max(abs(game.min_utility()), abs(game.max_utility()))
        self._seats = np.eye(self.n_players, dtype=np.float32)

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
        return [each / self._scale for each in state.returns()] if state.is_terminal() else None

    def features(self, state: State, player: int) -> NDArray[np.float32]:
        """The observation and the player's seat, since many of these games show all the same board."""
        return np.concatenate([np.array(state.observation_tensor(player), np.float32), self._seats[player]])

    def picture(self, state: State) -> str:
        return str(state).rstrip()

    def action_name(self, state: State, action: int) -> str:
        return str(state.action_to_string(state.current_player(), action))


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


def _objections(kind: "pyspiel.GameType") -> list[str]:
    faults = {
        "has chance moves": kind.chance_mode != kind.ChanceMode.DETERMINISTIC,
        "has hidden information": kind.information == kind.Information.IMPERFECT_INFORMATION,
        "has simultaneous moves": kind.dynamics != kind.Dynamics.SEQUENTIAL,
        "gives no observation tensor": not kind.provides_observation_tensor,
    }
    return [text for text, applies in faults.items() if applies]
