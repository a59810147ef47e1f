"""The successive versions of a search model's file."""

import logging
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from brainyard.brains.file_watch import FileWatch
from brainyard.brains.model import Model
from brainyard.brains.searching.networks import SearchNetworks
from brainyard.brains.sessions import read_model
from brainyard.core.errors import InputError
from brainyard.core.specs import BehaviorSpec, require_fit

log = logging.getLogger("brainyard")


@dataclass(frozen=True, eq=False)
class Generation:
    """All the networks of one reading of the file. Its methods answer a batch of single requests."""

    number: int
    spec: BehaviorSpec
    networks: SearchNetworks

    def represent(self, features: Sequence[Any]) -> list[Any]:
        return [*self.networks.represent(np.array(features))]

    def imagine(self, moves: Sequence[Any]) -> list[Any]:
        hidden, actions = zip(*moves, strict=True)
        return [*zip(*self.networks.imagine(np.array(hidden), np.array(actions, np.int64))[:3], strict=True)]

    def predict(self, hidden: Sequence[Any]) -> list[Any]:
        return [*zip(*self.networks.predict(np.array(hidden)), strict=True)]


class Generations:
    """Shared by an evaluator set and its clones."""

    def __init__(self, path: Path, *, watch: bool, device: str) -> None:
        self.path, self._device = path, device
        self._watch = FileWatch() if watch else None
        self._lock = threading.Lock()
        if self._watch:
            self._watch.has_changed(path)
        self._current = self._read(0)

    def current(self) -> Generation:
        """When watching, this first takes up a changed file. A bad one leaves the old networks running."""
        with self._lock:
            if self._watch and self._watch.has_changed(self.path):
                try:
                    self._current = self._successor()
                except InputError as error:
                    log.warning("%s The previous model plays on.", error)
            return self._current

    def _successor(self) -> Generation:
        old, new = self._current, self._read(self._current.number + 1)
        require_fit(new.spec, old.spec, str(self.path))
        if new.networks.info.n_players != old.networks.info.n_players:
            raise InputError(f"{self.path} is now for another number of players.")
        return new

    def _read(self, number: int) -> Generation:
        model = Model(read_model(self.path), str(self.path))
        if model.search is None:
            raise InputError(f"{self.path} has no search networks. Train it with alphazero or muzero.")
        return Generation(number, model.info.spec, SearchNetworks(model.search, str(self.path), self._device))
