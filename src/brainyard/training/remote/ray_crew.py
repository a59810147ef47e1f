"""A crew of Ray actors. Ray places them, and restarts them on any node that has room."""

import logging
import math
import os
import pickle
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from brainyard.core.errors import BrainyardError, InputError
from brainyard.core.extras import import_extra
from brainyard.training.remote.crew import Crew, Host, Loss

log = logging.getLogger("brainyard")

LOCAL = "local"
_SECONDS_BETWEEN_COUNTS = 2.0
_SECONDS_BEFORE_WARNING = 60.0


@contextmanager
def cluster(address: str) -> Iterator[None]:
    """A connection that the program made itself is used, and left open."""
    if address == LOCAL:  # despite its name, this keeps a cluster on loopback on any system
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    ray = import_extra("ray", "ray")
    if ray.is_initialized():
        yield
        return
    try:
        own = {"include_dashboard": False} if address == LOCAL else {}
        ray.init(address, logging_level=logging.ERROR, **own)
    except (ConnectionError, ValueError) as error:
        raise InputError(
            f"There is no Ray cluster at '{address}' ({error}). Give the address that `ray start` printed, "
            "or none for a local cluster."
        ) from error
    try:
        yield
    finally:
        ray.shutdown()


def room_for_actors() -> int:
    """One for each of the cluster's cores, but for the learner's."""
    return max(1, int(import_extra("ray", "ray").cluster_resources().get("CPU", 0)) - 1)


class Actor(Host):
    def packed_answer(self, method: str, *arguments: Any) -> bytes:
        """Arrays straight from the object store would be read-only."""
        return pickle.dumps(self.answer(method, *arguments), 5)


class RayCrew(Crew):
    """Each actor reserves `cores`. With `may_grow` it takes on more actors as nodes join."""

    is_far = True

    def __init__(
        self, hire: Callable[[int, int], Any], timeout: float, *, cores: int, may_grow: bool
    ) -> None:
        super().__init__(hire, timeout)
        self._ray, self._may_grow = import_extra("ray", "ray"), may_grow
        self._actor_class = self._ray.remote(num_cpus=cores, max_restarts=-1, scheduling_strategy="SPREAD")(
            Actor
        )
        self._actors: dict[int, Any] = {}
        self._calls: dict[int, Any] = {}
        self._dead: set[int] = set()
        self._counted_at = self._heard_at = time.monotonic()

    def share(self, value: Any) -> Any:
        return self._ray.put(value)

    def _start(self, post: int) -> None:
        self._actors[post] = self._actor_class.remote()

    def _replace(self, post: int) -> None:
        if post not in self._dead:
            self._ray.kill(self._actors[post], no_restart=False)
        self._dead.discard(post)

    def _send(self, post: int, method: str, arguments: tuple[Any, ...]) -> None:
        call = self._actors[post].packed_answer
        if method == "join":  # it waits for a free core, however long that takes
            call, self._posts[post].deadline = call.options(max_task_retries=-1), math.inf
        self._calls[post] = call.remote(method, *arguments)

    def _receive(self, posts: list[int], seconds: float) -> Iterable[tuple[int, Any]]:
        self._look_around()
        ray, calls = self._ray, {self._calls[post]: post for post in posts}
        ready, _ = ray.wait(list(calls), num_returns=len(calls), timeout=0)
        for call in ready or ray.wait(list(calls), timeout=seconds)[0]:
            self._heard_at = time.monotonic()
            try:
                yield calls[call], pickle.loads(ray.get(call))
            except ray.exceptions.RayError as error:
                if self._posts[calls[call]].answers < 0:
                    raise BrainyardError(
                        "A Ray actor could not start. Install the same Brainyard and Python on every node. "
                        f"Ray says: {str(error).strip().splitlines()[-1]}"
                    ) from error
                self._dead.add(calls[call])
                yield calls[call], Loss("died")

    def _look_around(self) -> None:
        if (now := time.monotonic()) - self._counted_at < _SECONDS_BETWEEN_COUNTS:
            return
        self._counted_at = now
        if self._may_grow:
            self.grow(room_for_actors())
        if now - self._heard_at > _SECONDS_BEFORE_WARNING and all(post.answers < 0 for post in self._posts):
            self._heard_at = now
            log.warning("No Ray actor has started. Each needs a free core; see `ray status`.")

    def close(self) -> None:
        while self._actors:
            self._ray.kill(self._actors.popitem()[1])
