"""Workers that answer requests, and are replaced when they die or hang."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from time import monotonic
from typing import Any, Literal, NamedTuple

import cloudpickle

from brainyard.core.errors import BrainyardError, EnvClosedError, EnvError, InputError, describe

log = logging.getLogger("brainyard")

MAX_LOSSES_IN_A_ROW = 3
SECONDS_TO_CLOSE = 3.0
# Starting and the first requests also import and compile.
_FIRST_ANSWERS, _PATIENCE_AT_FIRST = 2, 300.0


class Reply(NamedTuple):
    """After "joined" the worker at this post is a new one, and after "lost" there is none for a while."""

    post: int
    kind: Literal["joined", "answered", "lost"]
    value: Any = None


class Failure(NamedTuple):
    kind: type[BrainyardError]
    message: str


class Loss(NamedTuple):
    reason: str


class Host:
    """A worker's side. It holds the object whose methods are asked for."""

    def __init__(self) -> None:
        self._hand: Any = None

    def answer(self, method: str, *arguments: Any) -> Any:
        try:
            if method == "join":
                self.close()
                self._hand = cloudpickle.loads(arguments[0])(*arguments[1:])
                return None
            if self._hand is None:
                return Loss("was restarted")
            return getattr(self._hand, method)(*arguments)
        except BrainyardError as error:
            kinds = (InputError, EnvClosedError, EnvError, BrainyardError)
            return Failure(next(kind for kind in kinds if isinstance(error, kind)), str(error))
        except Exception as error:
            return Failure(EnvError, f"A worker raised {describe(error)}")

    def close(self) -> None:
        hand, self._hand = self._hand, None
        if hand is not None:
            hand.close()


@dataclass
class _Post:
    answers: int = -1  # of its present worker, which is still joining at -1
    deadline: float | None = None  # None while nothing is asked
    losses: int = 0


class WorkerPool(ABC):
    """Each post has one worker, which has one request at a time.

    A worker builds its object with `hire(post, serial)`. No two workers have the same serial number.
    """

    def __init__(self, hire: Callable[[int, int], Any], timeout: float) -> None:
        self._hire: bytes = cloudpickle.dumps(hire)
        self._timeout = timeout
        self._posts: list[_Post] = []
        self._serial = 0

    def __len__(self) -> int:
        return len(self._posts)

    def grow(self, size: int) -> None:
        for post in range(len(self), size):
            self._posts.append(_Post())
            self._start(post)
            self._join(post)

    def ask(self, post: int, method: str, *arguments: Any) -> None:
        self._start_clock(post)
        self._send(post, method, arguments)

    def _start_clock(self, post: int) -> None:
        state = self._posts[post]
        state.deadline = monotonic() + self._timeout + (state.answers < _FIRST_ANSWERS) * _PATIENCE_AT_FIRST

    def forgive(self, post: int) -> None:
        """For a loss that says nothing about the next request."""
        self._posts[post].losses = 0

    def share(self, value: Any) -> Any:
        """An argument for many workers."""
        return value

    def replies(self, seconds: float) -> list[Reply]:
        """Waits at most this long for the first. What a worker raised is raised here."""
        asked = {post: state.deadline for post, state in enumerate(self._posts) if state.deadline}
        now = monotonic()
        outcomes = dict(self._receive(list(asked), seconds))
        for post, deadline in asked.items():
            if deadline < now and post not in outcomes:
                outcomes[post] = Loss(f"gave no answer within worker_timeout ({self._timeout:g} s)")
        return [self._reply(post, outcome) for post, outcome in outcomes.items()]

    def _reply(self, post: int, outcome: Any) -> Reply:
        state = self._posts[post]
        state.deadline = None
        if isinstance(outcome, Failure):
            raise outcome.kind(outcome.message)
        if not isinstance(outcome, Loss):
            state.answers += 1
            if state.answers >= _FIRST_ANSWERS:
                state.losses = 0
            return Reply(post, "answered" if state.answers else "joined", outcome)
        state.answers, state.losses = -1, state.losses + 1
        if state.losses == MAX_LOSSES_IN_A_ROW:
            raise EnvError(
                f"Worker {post} {outcome.reason}, {state.losses} times in a row. "
                "To see the fault, train with no workers: `brainyard train --workers 0`."
            )
        log.warning("Worker %d %s. A new one takes its place.", post, outcome.reason)
        self._replace(post)
        self._join(post)
        return Reply(post, "lost")

    def _join(self, post: int) -> None:
        self._serial += 1
        self.ask(post, "join", self._hire, post, self._serial)

    @abstractmethod
    def _start(self, post: int) -> None: ...

    @abstractmethod
    def _replace(self, post: int) -> None: ...

    @abstractmethod
    def _send(self, post: int, method: str, arguments: tuple[Any, ...]) -> None: ...

    @abstractmethod
    def _receive(self, posts: list[int], seconds: float) -> Iterable[tuple[int, Any]]:
        """What `Host.answer` gave, or a `Loss`, for those that are ready."""

    @abstractmethod
    def close(self) -> None: ...
