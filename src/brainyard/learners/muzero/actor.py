"""The brain that plays while a planning learner trains."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from brainyard.brains.searching.brain import SearchBrain
from brainyard.brains.searching.info import SearchInfo
from brainyard.brains.searching.networks import SearchNetworks
from brainyard.core.protocols import Brain
from brainyard.core.specs import ActionSpec
from brainyard.core.steps import Actions, Steps
from brainyard.games.rules import Rules, random_actions
from brainyard.learners.buffers.sequence_replay import Visits
from brainyard.search.results import SearchResults
from brainyard.search.settings import SearchSettings
from brainyard.search.worlds import Positions


@dataclass(frozen=True)
class ActorModel:
    networks: SearchInfo
    actions: ActionSpec
    search: SearchSettings
    random_moves: float

    def brain(self, rng: np.random.Generator, earlier: Brain | None = None) -> Brain:
        return SelfPlayActor(self, rng)


class SelfPlayActor:
    """Searches, sometimes plays a random move instead, and hands the search's findings on as extras."""

    def __init__(self, model: ActorModel, rng: np.random.Generator, device: str = "cpu") -> None:
        self._n_players, self._random_moves = model.networks.n_players, model.random_moves
        self._rng, self._device = rng, device
        self.load(model)

    def load(self, model: ActorModel) -> None:
        world = SearchNetworks(model.networks, device=self._device).world
        self._model, self.brain = model, SearchBrain(world, model.actions, model.search, self._rng)

    def portable(self) -> ActorModel:
        return self._model

    def search(self, positions: Positions, rules: Rules | None) -> SearchResults:
        """The search's findings, with the policy that the network is to learn."""
        found = self.brain.search(positions, rules)
        if self._model.networks.is_game:
            return found
        # A search moves a logit by a few units at most, so it could never bring back a prior near zero.
        uniform = positions.legal / positions.legal.sum(axis=1, keepdims=True, dtype=np.float32)
        return found._replace(policy=found.policy + self._random_moves * (uniform - found.policy))

    def decide(self, steps: Steps) -> Actions:
        count, positions = len(steps), self.brain.positions(steps)
        actions, ends_return = np.zeros(count, np.int64), np.zeros(count, np.bool_)
        policy = np.zeros(positions.legal.shape, np.float32)
        values = np.zeros((count, self._n_players), np.float32)
        # A row that a time limit cut off takes no action, but its value completes the returns before it.
        if len(rows := np.flatnonzero(~steps.terminated)):
            found = self.search(positions.rows(rows), steps.rules)
            actions[rows], policy[rows], values[rows] = found.actions, found.policy, found.best_values
            ends_return[rows] = found.is_solved
            rows = rows[self._rng.random(len(rows)) < self._random_moves]
            actions[rows], ends_return[rows] = random_actions(positions.legal[rows], self._rng), True
        extras: dict[str, Any] = {
            "actions": actions,
            "policy": policy,
            "values": values,
            "ends_return": ends_return,
        }
        return Actions(None, self.brain.joint.values[actions], extras)

    def visits(self, steps: Steps, actions: Actions) -> Visits:
        """An exchange as replay rows. A board's players share one stream, and one last row."""
        seats, positions = self._n_players, self.brain.positions(steps)
        rewards = np.zeros((len(steps), seats))
        rewards[np.arange(len(steps)), positions.to_play] = steps.total_rewards
        lasts = np.flatnonzero(steps.done).reshape(-1, seats)
        rewards[lasts[:, 0]] = rewards[lasts].sum(axis=1)
        rows = np.delete(np.arange(len(steps)), lasts[:, 1:].ravel())
        return Visits(
            steps.agent_ids[rows] // seats,
            positions.rows(rows),
            rewards[rows],
            steps.terminated[rows],
            steps.done[rows],
            **{name: column[rows] for name, column in actions.extras.items()},
        )
