"""What a board game must say about itself."""

from typing import Any, Protocol, runtime_checkable

from numpy.typing import ArrayLike

MAX_PLAYERS = 16


@runtime_checkable
class Game(Protocol):
    """A game without chance or hidden information. Players and actions count from 0.

    A state is any value, and never changes once it is made. An unfinished game has a legal move.
    Optional members:

    - `symmetries(features, actions)` yields the two arrays, rearranged by each mirror or rotation.
    - `picture(state)` gives text, and `action_name(state, action)` what a person types for a move.
    - `compiled = True` has numba compile the rules. States are then vectors of one type and size.
    """

    @property
    def n_players(self) -> int: ...

    @property
    def n_actions(self) -> int: ...

    def start(self) -> Any: ...

    def to_play(self, state: Any) -> int: ...

    def legal(self, state: Any) -> ArrayLike:
        """One flag per action."""

    def play(self, state: Any, action: int) -> Any:
        """The next state."""

    def outcome(self, state: Any) -> ArrayLike | None:
        """None while the game goes on. Then one number per player, from -1 (a loss) to 1 (a win)."""

    def features(self, state: Any, player: int) -> ArrayLike:
        """What the network sees, from this player's side."""


REQUIRED = ("n_players", "n_actions", "start", "to_play", "legal", "play", "outcome", "features")


def resembles_game(value: object) -> bool:
    """True also for a game that lacks a member, so that it can be told which."""
    return sum(hasattr(value, name) for name in REQUIRED) > len(REQUIRED) // 2
