"""What a board game must say about itself."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from brainyard.games.chance import Chances, GivenChances

MAX_PLAYERS = 16
REQUIRED = ("n_players", "n_actions", "start", "to_play", "legal", "play", "outcome", "features")
# Whatever a game's own code uses for a position.
State: TypeAlias = Any
Images = Iterable[tuple[np.ndarray, np.ndarray]]  # of the features and the actions


@runtime_checkable
class Game(Protocol):
    """A game of turns. Players and actions count from 0.

    A state is any value, and never changes once it is made. An unfinished game has a legal move.
    `GameExtras` lists the members that it may also have.
    """

    @property
    def n_players(self) -> int: ...

    @property
    def n_actions(self) -> int: ...

    def start(self) -> State: ...

    def to_play(self, state: State) -> int: ...

    def legal(self, state: State) -> ArrayLike:
        """One flag per action."""

    def play(self, state: State, action: int) -> State:
        """The next state. At a chance node, `action` is the number of the outcome."""

    def outcome(self, state: State) -> ArrayLike | None:
        """None while the game goes on. Then each player's points, or from -1 (a loss) to 1 (a win)."""

    def features(self, state: State, player: int) -> ArrayLike:
        """What the network sees, from this player's side."""


@dataclass(frozen=True)
class GameExtras:
    """A game's optional members, each with its default where the game has none."""

    name: str
    # Whether numba compiles the rules. States are then vectors of one type and size.
    compiled: bool
    # Given features and a number for each action, yields both as each mirror or rotation rearranges them.
    symmetries: Callable[[np.ndarray, np.ndarray], Images]
    picture: Callable[[State], str]
    action_name: Callable[[State, int], str]  # what a person types for a move
    stones_fall: bool  # whether a move names a column, as in Connect Four
    chance_outcomes: Callable[[State], GivenChances | None] | None  # it gives None where a player moves
    hidden_information: bool  # whether `features` hides something, which a search would read
    picture_for: Callable[[State, int], str] | None  # what one player may see
    outcomes_are_points: bool  # whether they may lie beyond -1 and 1
    points_so_far: Callable[[State], float] | None  # of a lone player, whose outcome is the final total

    @classmethod
    def of(cls, game: Game) -> "GameExtras":
        return cls(
            name=str(getattr(game, "name", type(game).__name__)),
            compiled=bool(getattr(game, "compiled", False)),
            symmetries=getattr(game, "symmetries", lambda features, actions: ()),
            picture=getattr(game, "picture", str),
            action_name=getattr(game, "action_name", lambda state, action: str(action)),
            stones_fall=bool(getattr(game, "stones_fall", False)),
            chance_outcomes=getattr(game, "chance_outcomes", None),
            hidden_information=bool(getattr(game, "hidden_information", False)),
            picture_for=getattr(game, "picture_for", None),
            outcomes_are_points=bool(getattr(game, "outcomes_are_points", hasattr(game, "points_so_far"))),
            points_so_far=getattr(game, "points_so_far", None),
        )

    def chances(self, state: State) -> Chances | None:
        """What may happen in an unfinished game, if it is at a chance node."""
        given = self.chance_outcomes(state) if self.chance_outcomes else None
        return None if given is None else Chances.of(given)


def resembles_game(value: object) -> bool:
    """Whether it has most of a game's members. One that lacks some can then be told which."""
    return sum(hasattr(value, name) for name in REQUIRED) > len(REQUIRED) // 2
