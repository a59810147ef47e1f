"""What the board's page may ask for."""

from pydantic import Field

from brainyard.core.settings import Settings


class Behavior(Settings):
    run: str
    behavior: str


class Replay(Behavior):
    episode: int = Field(default=0, ge=0, lt=2**31)


class Episode(Settings):
    run: str
    evaluation: str
    episode: int = Field(ge=0)


class Position(Settings):
    """A game so far. With a `run` it has that run's options, and its model plays in place of UCT.

    `moves` are the players' alone. Those of chance follow from `seed`, so the page never holds a hidden card.
    """

    game: str
    run: str | None = None
    moves: tuple[int, ...] = Field(default=(), max_length=5000)
    seat: int = Field(default=0, ge=0)  # the person's
    seed: int = Field(default=0, ge=0, lt=2**31)


class Thinking(Position):
    simulations: int = Field(default=600, ge=1, le=20_000)
    level: str | float | None = None  # a model then searches as its levels say, whatever `simulations` is
    follow: bool = False
    pinned: str | None = None  # the model that this game began with


class SceneChoice(Settings):
    scene: str
    resume: str | None = None  # a recording of that scene to go on with, if it is still there
    discard: str | None = None


class RecordingChoice(Settings):
    recording: str


class Keystroke(RecordingChoice):
    keys: tuple[str, ...] = Field(default=(), max_length=32)
