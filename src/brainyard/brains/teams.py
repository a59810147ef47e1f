"""Different brains for different rows of one behaviour's batch."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from brainyard.brains.simple import idle_actions
from brainyard.core.protocols import Brain
from brainyard.core.specs import ActionSpec
from brainyard.core.steps import Actions, Steps

# The behaviours that have agents on each team.
Teams = Mapping[int, frozenset[str]]
# A behaviour with one of its teams, or with None for all of them.
Role = tuple[str, int | None]


def teams_of(steps: Steps) -> NDArray[np.int64]:
    return np.zeros(len(steps), np.int64) if steps.team_ids is None else steps.team_ids


def teams_from(roles: Iterable[tuple[str, int]]) -> Teams:
    pairs = set(roles)
    numbers = sorted({team for _, team in pairs})
    return {team: frozenset(name for name, own in pairs if own == team) for team in numbers}


def roles_in(teams: Teams) -> set[tuple[str, int]]:
    return {(name, team) for team, names in teams.items() for name in names}


def clear_memory(brain: object) -> None:
    """Makes a brain forget its agents' episodes, if it is one that remembers them."""
    if hasattr(brain, "clear_memory"):
        brain.clear_memory()


class SplitBrain:
    """Gives each row to the brain under its key, which is by default its team. The rest go to `others`."""

    def __init__(
        self,
        spec: ActionSpec,
        brains: Mapping[int, Brain],
        others: Brain | None = None,
        keys_of: Callable[[Steps], NDArray[np.int64]] = teams_of,
    ) -> None:
        self._spec, self._brains, self._others, self._keys_of = spec, brains, others, keys_of

    def decide(self, steps: Steps) -> Actions:
        keys, actions = self._keys_of(steps), idle_actions(self._spec, len(steps))
        parts = [(brain, keys == key) for key, brain in self._brains.items()]
        if self._others:
            parts.append((self._others, ~np.logical_or.reduce([rows for _, rows in parts])))
        for brain, rows in parts:
            if rows.all():
                return brain.decide(steps)
            if rows.any():
                given = brain.decide(steps.rows(rows))
                actions.continuous[rows], actions.discrete[rows] = given.continuous, given.discrete
        return actions

    def clear_memory(self) -> None:
        for brain in (*self._brains.values(), self._others):
            clear_memory(brain)
