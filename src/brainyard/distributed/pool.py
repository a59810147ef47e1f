"""Workers that answer requests, and are replaced when they die or hang."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from time import monotonic
from typing import Any, Literal, NamedTuple, Protocol

import cloudpickle

from brainyard.core.errors import BrainyardError, EnvClosedError, EnvError, InputError, describe
from brainyard.core.system.log import log

MAX_LOSSES_IN_A_ROW = 3
SECONDS_TO_CLOSE = 3.0
# Starting and the first requests also import and compile.
_FIRST_ANSWERS, _PATIENCE_AT_FIRST = 2, 300.0


class Worker(Protocol):
    """The object in a worker process, whose other methods are asked for by name."""

    def close(self) -> None: ...


MakeWorker = Callable[[int, int], Worker]  # from its slot and its serial number


class Reply(NamedTuple):
    """News of a slot. After "joined" its worker is a new one; after "lost" it has none for a while."""

    slot: int
    kind: Literal["joined", "answered", "lost"]
    value: Any = None  # whatever the method that was asked for gives


class Lost(NamedTuple):
    """What takes the place of the answer of a worker that has died or hung."""

    reason: str


class WorkerHost:
    """A worker's side of the pool. It holds the object whose methods are asked for."""

    def __init__(self) -> None:
        self._worker: Worker | None = None

    def answer(self, method: str, *arguments: object) -> object:
        """What the method gives, or its error as one of the plain kinds, which can be pickled."""
        try:
            if method == "join":
                self.close()
                make_worker, slot, serial = arguments
                self._worker = cloudpickle.loads(make_worker)(slot, serial)
                return None
            if self._worker is None:
                return Lost("was restarted")
            return getattr(self._worker, method)(*arguments)
        except BrainyardError as error:
            kinds = (InputError, EnvClosedError, EnvError, BrainyardError)
            return next(kind for kind in kinds if isinstance(error, kind))(str(error))
        except Exception as error:
            return EnvError(f"A worker raised {describe(error)}")

    def close(self) -> None:
        worker, self._worker = self._worker, None
        if worker is not None:
            worker.close()


@dataclass
class _Slot:
    answers: int = -1  # of its present worker, which is still joining at -1
    deadline: float | None = None  # None while nothing is asked
    losses: int = 0


class WorkerPool(ABC):
    """Workers in numbered slots. Each has one request at a time.

    A worker builds its object with `make_worker(slot, serial)`. No two workers have the same serial number.
    """

    def __init__(self, make_worker: MakeWorker, timeout: float) -> None:
        self._make_worker: bytes = cloudpickle.dumps(make_worker)
        self._timeout = timeout
        self._slots: list[_Slot] = []
        self._serial = 0

    def __len__(self) -> int:
        return len(self._slots)

    @property
    def free(self) -> set[int]:
        """The slots whose worker has joined, and has no request."""
        return {slot for slot, state in enumerate(self._slots) if state.deadline is None}

    def grow(self, size: int) -> None:
        for slot in range(len(self), size):
            self._slots.append(_Slot())
            self._start(slot)
            self._join(slot)

    def ask(self, slot: int, method: str, *arguments: object) -> None:
        self._start_clock(slot)
        self._send(slot, method, arguments)

    def _start_clock(self, slot: int) -> None:
        state = self._slots[slot]
        state.deadline = monotonic() + self._timeout + (state.answers < _FIRST_ANSWERS) * _PATIENCE_AT_FIRST

    def forgive(self, slot: int) -> None:
        """Forgets a loss that says nothing about the next request."""
        self._slots[slot].losses = 0

    def share(self, value: object) -> object:
        """An argument in the form in which many workers can get it."""
        return value

    def replies(self, seconds: float) -> list[Reply]:
        """The replies that are ready, after at most this long. What a worker raised is raised here."""
        asked = {slot: state.deadline for slot, state in enumerate(self._slots) if state.deadline}
        now = monotonic()
        outcomes = dict(self._receive(list(asked), seconds))
        for slot, deadline in asked.items():
            if deadline < now and slot not in outcomes:
                outcomes[slot] = Lost(f"gave no answer within worker_timeout ({self._timeout:g} s)")
        return [self._reply(slot, outcome) for slot, outcome in outcomes.items()]

    def _reply(self, slot: int, outcome: object) -> Reply:
        state = self._slots[slot]
        state.deadline = None
        if isinstance(outcome, BrainyardError):
            raise outcome
        if not isinstance(outcome, Lost):
            state.answers += 1
            if state.answers >= _FIRST_ANSWERS:
                state.losses = 0
            return Reply(slot, "answered" if state.answers else "joined", outcome)
        state.answers, state.losses = -1, state.losses + 1
        if state.losses == MAX_LOSSES_IN_A_ROW:
            raise EnvError(
                f"Worker {slot} {outcome.reason}, {state.losses} times in a row. "
                "To see the fault, train with no workers: `brainyard train --workers 0`."
            )
        log.warning("Worker %d %s. A new one takes its place.", slot, outcome.reason)
        self._replace(slot)
        self._join(slot)
        return Reply(slot, "lost")

    def _join(self, slot: int) -> None:
        self._serial += 1
        self.ask(slot, "join", self._make_worker, slot, self._serial)

    @abstractmethod
    def _start(self, slot: int) -> None: ...

    @abstractmethod
    def _replace(self, slot: int) -> None: ...

    @abstractmethod
    def _send(self, slot: int, method: str, arguments: tuple[object, ...]) -> None: ...

    @abstractmethod
    def _receive(self, slots: list[int], seconds: float) -> Iterable[tuple[int, object]]:
        """What `WorkerHost.answer` gave, or a `Lost`, for those that are ready."""

    @abstractmethod
    def close(self) -> None: ...
