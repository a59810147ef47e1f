"""Queues in front of a search model's networks, for any number of callers."""

import copy
import os
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from brainyard.brains.batcher import Batcher
from brainyard.brains.model import Model
from brainyard.brains.search_info import DYNAMICS, PREDICTION, REPRESENTATION
from brainyard.brains.searching.networks import SearchNetworks
from brainyard.brains.sessions import read_model
from brainyard.brains.watcher import ModelWatcher
from brainyard.core.errors import InputError
from brainyard.core.specs import BehaviorSpec, require_fit
from brainyard.core.system.closing import Closing
from brainyard.search.worlds import Floats

SEARCH = "search"


@dataclass(frozen=True, eq=False)
class Generation:
    """All the networks of one reading of the file. Its methods answer a batch of single requests."""

    number: int
    spec: BehaviorSpec
    networks: SearchNetworks

    def represent(self, features: Sequence[Floats]) -> list[Floats]:
        return [*self.networks.represent(np.array(features))]

    def imagine(self, moves: Sequence[tuple[Floats, int]]) -> list[tuple[Floats, Floats, int]]:
        hidden, actions = zip(*moves, strict=True)
        after, rewards, turns, _, _ = self.networks.imagine(np.array(hidden), np.array(actions, np.int64))
        return [*zip(after, rewards, turns, strict=True)]

    def predict(self, hidden: Sequence[Floats]) -> list[tuple[Floats, Floats]]:
        return [*zip(*self.networks.predict(np.array(hidden)), strict=True)]


class Generations:
    """The latest good reading of a search model's file. An evaluator set shares it with its clones."""

    def __init__(self, path: Path, *, watch: bool, device: str) -> None:
        self.path, self._device = path, device
        self._watcher = ModelWatcher(known=path) if watch else None
        self._current = self._read(0)

    def current(self) -> Generation:
        """The networks to use now. When watching, this first takes up a changed file."""
        if self._watcher:
            self._watcher.poll(self.path, self._reload)
        return self._current

    def _reload(self) -> None:
        old, new = self._current, self._read(self._current.number + 1)
        require_fit(new.spec, old.spec, str(self.path))
        if new.networks.info.n_players != old.networks.info.n_players:
            raise InputError(f"{self.path} is now for another number of players.")
        self._current = new

    def _read(self, number: int) -> Generation:
        model = Model(read_model(self.path), str(self.path))
        if model.search is None:
            raise InputError(f"{self.path} has no search networks. Train it with alphazero or muzero.")
        return Generation(number, model.info.spec, SearchNetworks(model.search, str(self.path), self._device))


class Evaluators(Closing):
    """A queue for each network, and one for whole searches, which is where players send their boards.

    Use it in a `with` block, or call `close`. With `watch_models` it follows the model file.
    """

    def __init__(
        self,
        model: str | os.PathLike[str],
        *,
        batch_size: int = 64,
        flush_seconds: float = 0.002,
        max_queued: int = 1024,
        watch_models: bool = False,
        device: str = "cpu",
    ) -> None:
        self._new_queue = partial(
            Batcher, batch_size=batch_size, flush_seconds=flush_seconds, max_queued=max_queued
        )
        self.queues = self._new_queues()
        self.generations = Generations(Path(model).expanduser(), watch=watch_models, device=device)

    def clone(self) -> Self:
        """Another set, with its own queues and threads, and the same weights."""
        twin = copy.copy(self)
        twin.queues = self._new_queues()
        return twin

    def networks(self) -> "QueuedNetworks":
        """The three networks as they are now. Keep it for one search, and it never mixes generations."""
        return QueuedNetworks(self.generations.current(), self.queues)

    def close(self) -> None:
        for queue in self.queues.values():
            queue.close()

    def __str__(self) -> str:
        limits = ", ".join(f"{name} {value}" for name, value in self._new_queue.keywords.items())
        return f"{self.generations.path} ({limits})"

    def _new_queues(self) -> dict[str, Batcher]:
        return {name: self._new_queue(name) for name in (REPRESENTATION, DYNAMICS, PREDICTION, SEARCH)}


@dataclass(frozen=True)
class QueuedNetworks:
    """The networks, for one position at a time. Players are listed from the one to move onwards."""

    _generation: Generation
    _queues: dict[str, Batcher]

    @property
    def generation(self) -> int:
        return self._generation.number

    def representation(self, features: ArrayLike) -> Future[Floats]:
        """The hidden state. For AlphaZero, that is the features themselves."""
        row = _row(features, self._generation.networks.n_features, "features")
        return self._queues[REPRESENTATION].submit(self._generation.represent, row)

    def dynamics(self, hidden: ArrayLike, action: int) -> Future[tuple[Floats, Floats, int]]:
        """The next hidden state, the rewards, and how many seats further on the next mover sits."""
        networks = self._generation.networks
        if action not in range(count := networks.info.n_actions + networks.info.n_outcomes):
            raise InputError(f"The action must be from 0 to {count - 1}, not {action!r}.")
        row = _row(hidden, networks.hidden_size, "hidden state")
        return self._queues[DYNAMICS].submit(self._generation.imagine, (row, action))

    def prediction(self, hidden: ArrayLike) -> Future[tuple[Floats, Floats]]:
        """The policy's logits, and the values."""
        row = _row(hidden, self._generation.networks.hidden_size, "hidden state")
        return self._queues[PREDICTION].submit(self._generation.predict, row)


def _row(values: ArrayLike, size: int, what: str) -> Floats:
    """One checked row, so that a bad request does not fail the others in its batch."""
    row = np.array(values, np.float32).ravel()
    if len(row) != size:
        raise InputError(f"The model's {what} should have {size} numbers, not {len(row)}.")
    return row
