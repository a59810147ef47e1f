"""A pool of Ray actors. Ray places them, and restarts them on any node that has room."""

import logging
import math
import os
import pickle
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

from brainyard.core.errors import BrainyardError, InputError
from brainyard.core.system.extras import import_extra
from brainyard.core.system.log import log
from brainyard.distributed.pool import SECONDS_TO_CLOSE, Lost, MakeWorker, WorkerHost, WorkerPool

RayHandle: TypeAlias = Any  # to an actor or a call; Ray is optional, so its types cannot be named

LOCAL = "local"
_SECONDS_BETWEEN_COUNTS = 2.0
_SECONDS_BEFORE_WARNING = 60.0


@contextmanager
def cluster(address: str) -> Iterator[None]:
    """Connects to a Ray cluster. A connection that the program made itself is used, and left open."""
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
    """How many actors fit: one for each of the cluster's cores, but for the learner's."""
    return max(1, int(import_extra("ray", "ray").cluster_resources().get("CPU", 0)) - 1)


class Actor(WorkerHost):
    def packed_answer(self, method: str, *arguments: object) -> bytes:
        """The answer as bytes, since arrays straight from the object store would be read-only."""
        return pickle.dumps(self.answer(method, *arguments), 5)


class RayPool(WorkerPool):
    """Workers as Ray actors, which each reserve `cores`. With `may_grow`, more are added as nodes join."""

    def __init__(self, make_worker: MakeWorker, timeout: float, *, cores: int, may_grow: bool) -> None:
        super().__init__(make_worker, timeout)
        self._ray, self._may_grow = import_extra("ray", "ray"), may_grow
        remote = self._ray.remote(num_cpus=cores, max_restarts=-1, scheduling_strategy="SPREAD")
        self._actor_class = remote(Actor)
        self._actors: dict[int, RayHandle] = {}
        self._calls: dict[int, RayHandle] = {}
        self._unplaced: dict[int, tuple[object, ...]] = {}  # what each will join with, once Ray has placed it
        self._dead: set[int] = set()
        self._counted_at = self._answered_at = time.monotonic()

    def share(self, value: object) -> object:
        return self._ray.put(value)

    def _start(self, slot: int) -> None:
        self._actors[slot] = self._actor_class.remote()

    def _replace(self, slot: int) -> None:
        if slot not in self._dead:
            self._ray.kill(self._actors[slot], no_restart=False)
        self._dead.discard(slot)

    def _send(self, slot: int, method: str, arguments: tuple[object, ...]) -> None:
        actor = self._actors[slot]
        if method == "join":  # first it waits for a free core, however long that takes
            self._unplaced[slot], self._slots[slot].deadline = arguments, math.inf
            self._calls[slot] = actor.close.options(max_task_retries=-1).remote()
        else:
            self._calls[slot] = actor.packed_answer.remote(method, *arguments)

    def _receive(self, slots: list[int], seconds: float) -> Iterable[tuple[int, object]]:
        self._check_cluster()
        ray, calls = self._ray, {self._calls[slot]: slot for slot in slots}
        ready, _ = ray.wait(list(calls), num_returns=len(calls), timeout=0)
        for call in ready or ray.wait(list(calls), timeout=seconds)[0]:
            slot, self._answered_at = calls[call], time.monotonic()
            try:
                answer = ray.get(call)
            except ray.exceptions.RayError as error:
                if slot in self._unplaced:
                    raise BrainyardError(
                        "A Ray actor could not start. Install the same Brainyard and Python on every node. "
                        f"Ray says: {str(error).strip().splitlines()[-1]}"
                    ) from error
                self._dead.add(slot)
                yield slot, Lost("died")
                continue
            if slot in self._unplaced:
                self._start_clock(slot)
                self._calls[slot] = self._actors[slot].packed_answer.remote("join", *self._unplaced.pop(slot))
            else:
                yield slot, pickle.loads(answer)

    def _check_cluster(self) -> None:
        if (now := time.monotonic()) - self._counted_at < _SECONDS_BETWEEN_COUNTS:
            return
        self._counted_at = now
        if self._may_grow:
            self.grow(room_for_actors())
        if now - self._answered_at > _SECONDS_BEFORE_WARNING and len(self._unplaced) == len(self):
            self._answered_at = now
            log.warning("No Ray actor has started. Each needs a free core; see `ray status`.")

    def close(self) -> None:
        closings = [each.close.remote() for slot, each in self._actors.items() if slot not in self._unplaced]
        self._ray.wait(closings, num_returns=len(closings), timeout=SECONDS_TO_CLOSE)
        while self._actors:
            self._ray.kill(self._actors.popitem()[1])
