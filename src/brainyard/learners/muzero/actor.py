"""The brain that plays while AlphaZero or MuZero trains. It needs no JAX, so workers can run it."""

from dataclasses import dataclass

import numpy as np

from brainyard.brains.search_info import SearchInfo
from brainyard.brains.searching.brain import SearchBrain
from brainyard.brains.searching.networks import SearchNetworks
from brainyard.core.errors import InputError
from brainyard.core.protocols import Brain
from brainyard.core.specs import ActionSpec
from brainyard.core.steps import Actions, Steps
from brainyard.games.chance import CHANCE
from brainyard.games.rules import Rules, random_actions, rules_in
from brainyard.search.results import SearchResults
from brainyard.search.settings import SearchSettings
from brainyard.search.worlds import Integers, Positions


@dataclass(frozen=True)
class ActorModel:
    """All that a `SelfPlayActor` is made from, in a form that can go to another process."""

    networks: SearchInfo
    actions: ActionSpec
    search: SearchSettings
    random_moves: float
    hands_on_states: bool  # so that they can be searched again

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
        if rules and not (self._model.networks.is_game or rules.has_points):
            raise InputError("This is a board game, so give its rules: MuZero(..., rules=board.rules).")
        found = self.brain.search(positions, rules)
        if rules and not rules.has_chance:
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
            found = self.search(positions.rows(rows), rules_in(steps))
            actions[rows], policy[rows], values[rows] = found.actions, found.policy, found.best_values
            ends_return[rows] = found.is_solved
            rows = rows[self._rng.random(len(rows)) < self._random_moves]
            actions[rows], ends_return[rows] = random_actions(positions.legal[rows], self._rng), True
        extras: dict[str, np.ndarray] = {"action": actions, "policy": policy, "value": values}
        if self._model.hands_on_states and positions.states is not None:
            extras["states"] = positions.states
        if (rules := rules_in(steps)) and rules.has_chance and self._model.networks.algo == "alphazero":
            extras |= _afterstates(rules, positions, actions, np.flatnonzero(~steps.done))
        return Actions(None, self.brain.joint.values[actions], {**extras, "ends_return": ends_return})


def _afterstates(
    rules: Rules, positions: Positions, actions: Integers, rows: Integers
) -> dict[str, np.ndarray]:
    """Which of the moves in these rows lead to a chance node, its features, and what the move is paid."""
    assert positions.states is not None
    before, count = positions.states[rows], len(actions)
    view = rules.view(after := rules.play(before, actions[rows]))
    meets_chance, features, paid = (
        np.zeros(count, np.bool_),
        np.zeros_like(positions.features),
        np.zeros(count),
    )
    meets_chance[rows], paid[rows] = view.to_play == CHANCE, rules.rewards(before, after, view)[:, 0]
    features[meets_chance] = rules.features(after[meets_chance[rows]], positions.to_play[meets_chance])
    return {"meets_chance": meets_chance, "afterstate": features, "paid": paid}
