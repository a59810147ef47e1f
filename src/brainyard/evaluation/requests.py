"""The episodes that the selector asks for, and who plays them."""

from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, TypeVar

from brainyard.brains.teams import Teams
from brainyard.core.samplers import Parameter
from brainyard.core.scores import Returns
from brainyard.play.players import Lineup
from brainyard.rollout.collector import Exchange

Result = TypeVar("Result")


@dataclass(frozen=True)
class Request:
    """Episodes to play: `episodes` for each of the `behaviors`, in at least `games` independent games.

    With an `opponent`, the lineup takes each of the `teams` in turn, and the opponent the others. The same
    seed gives the same episodes, whoever plays them.
    """

    lineup: Lineup
    behaviors: tuple[str, ...]
    episodes: int
    seed: int
    games: int = 1
    opponent: Lineup | None = None
    teams: Teams = field(default_factory=dict)


class Played(NamedTuple):
    returns: Mapping[str, Returns]  # without the behaviours that never appeared
    decisions: int  # what it cost, over all agents


# It pauses after each step, so that its caller can heed Ctrl-C, or let a game's own loop run.
Playing = Generator[Exchange, object, Played]


class Evaluation(Protocol):
    """Plays requests: here, as `LocalEvaluation` does, or on workers that each have one of those."""

    is_in_place: bool  # it plays in the training environment
    samples_actions: bool  # its game samples from a shipped model
    wide_episodes: int | None  # it plays this many about as fast as it plays a few

    def playing(self, request: Request) -> Playing: ...

    def set_parameters(self, values: Mapping[str, Parameter]) -> None: ...


def to_the_end(
    work: Generator[object, None, Result], at_each_pause: Callable[[], None] = lambda: None
) -> Result:
    try:
        while True:
            next(work)
            at_each_pause()
    except StopIteration as finished:
        result: Result = finished.value
        return result
