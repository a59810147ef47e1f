"""Brains that search before they decide."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from brainyard.brains.levels import Handicap
from brainyard.brains.searching.joint_actions import JointActions
from brainyard.core.specs import ActionSpec
from brainyard.core.steps import Actions, Steps
from brainyard.games.rules import Rules, rules_in
from brainyard.search.results import SearchResults
from brainyard.search.search import Search
from brainyard.search.settings import SearchSettings
from brainyard.search.worlds import NoisyRoots, Positions, RandomPlayouts, World, require_no_secrets


class SearchBrain:
    """Decides by tree search. `last` holds the latest results, one row per deciding agent."""

    def __init__(
        self,
        make_world: Callable[[Rules | None], World],
        actions: ActionSpec,
        settings: SearchSettings,
        rng: np.random.Generator,
    ) -> None:
        self.settings, self.joint = settings, JointActions(actions)
        self.last: SearchResults | None = None
        self._make_world, self._actions, self._rng = make_world, actions, rng
        self._search: tuple[Rules | None, Search] | None = None

    def decide(self, steps: Steps) -> Actions:
        chosen = np.zeros(len(steps), np.int64)
        if steps.n_decisions:
            self.last = self.search(self.positions(steps).rows(~steps.done), rules_in(steps))
            chosen[~steps.done] = self.last.actions
        return Actions(None, self.joint.values[chosen])

    def weakened(self, handicap: Handicap) -> "SearchBrain":
        """The same with a shallower search, which starts from a less exact first impression."""
        make_world, rng = self._make_world, self._rng
        simulations = min(self.settings.simulations, max(1, int(handicap.simulations + 0.5)))
        return SearchBrain(
            lambda rules: NoisyRoots(make_world(rules), handicap.temperature, rng),
            self._actions,
            replace(self.settings, simulations=simulations),
            rng,
        )

    def positions(self, steps: Steps) -> Positions:
        features = np.concatenate([each.reshape(len(steps), -1) for each in steps.observations], axis=1)
        legal = self.joint.legal(steps.action_masks, len(steps))
        legal[steps.terminated | (steps.truncated & ~legal.any(axis=1))] = True
        seats = steps.agent_ids % (rules.n_players if (rules := rules_in(steps)) else 1)
        return Positions(features, legal, seats, steps.states)

    def search(self, positions: Positions, rules: Rules | None) -> SearchResults:
        if self._search is None or self._search[0] is not rules:
            # No closure over self: in a cycle, the trees of each replaced brain would wait for the collector.
            self._search = rules, Search(partial(self._make_world, rules), self.settings, self._rng)
        return self._search[1].run(positions)


def uct_brain(rules: Rules, simulations: int, seed: int) -> SearchBrain:
    """The baseline: plain UCT, with one random playout per leaf."""
    require_no_secrets(rules)
    width = SearchSettings().c_uct * rules.typical_outcome
    rng, settings = np.random.default_rng(seed), SearchSettings(simulations, "uct", solve=False, c_uct=width)
    return SearchBrain(lambda _: RandomPlayouts(rules, rng), rules.spec.actions, settings, rng)
