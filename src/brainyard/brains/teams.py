"""Different brains for different rows of one behaviour's batch."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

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


def decide_in_parts(
    spec: ActionSpec, steps: Steps, parts: Iterable[tuple[NDArray[np.bool_], Callable[[Steps], Actions]]]
) -> Actions:
    """Answers a batch by giving each mask's rows to its function. Rows that are in no mask stay idle."""
    actions = idle_actions(spec, len(steps))
    for rows, decide in parts:
        if not (count := np.count_nonzero(rows)):
            continue
        if count == len(steps):
            return decide(steps)
        given = decide(steps.rows(rows))
        actions.continuous[rows], actions.discrete[rows] = given.continuous, given.discrete
    return actions


@dataclass(eq=False)
class SplitBrain:
    """Gives each row to the brain under its key, which is by default its team. The rest go to `others`."""

    spec: ActionSpec
    brains: Mapping[int, Brain]
    others: Brain | None = None
    keys_of: Callable[[Steps], NDArray[np.int64]] = teams_of

    def decide(self, steps: Steps) -> Actions:
        keys, is_left = self.keys_of(steps), np.ones(len(steps), bool)
        parts = [(keys == key, brain.decide) for key, brain in self.brains.items()]
        for rows, _ in parts:
            is_left &= ~rows
        if self.others:
            parts.append((is_left, self.others.decide))
        return decide_in_parts(self.spec, steps, parts)

    def clear_memory(self) -> None:
        for brain in (*self.brains.values(), self.others):
            clear_memory(brain)
