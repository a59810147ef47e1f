"""The successive versions of a search model's file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from brainyard.brains.model import Model
from brainyard.brains.searching.networks import SearchNetworks
from brainyard.brains.sessions import read_model
from brainyard.brains.watcher import ModelWatcher
from brainyard.core.errors import InputError
from brainyard.core.specs import BehaviorSpec, require_fit
from brainyard.search.worlds import Floats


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
