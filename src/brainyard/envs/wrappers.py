"""An environment with teams filled in, or with some of its agents played by bots."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from brainyard.agents.scene import Scene
from brainyard.brains.simple import idle_actions
from brainyard.brains.teams import Role, Teams, clear_memory, roles_in, teams_from, teams_of
from brainyard.core.protocols import Brain, Env
from brainyard.core.specs import BehaviorSpec
from brainyard.core.steps import Actions, Ids, Steps

Batches = Mapping[str, Steps]


class EnvWrapper:
    """Passes everything on to `inner`."""

    def __init__(self, inner: Env) -> None:
        self.inner = inner

    def __getattr__(self, name: str) -> Any:
        return getattr(self.inner, name)

    @property
    def specs(self) -> Mapping[str, BehaviorSpec]:
        return self.inner.specs

    def reset(self, seed: int) -> Batches:
        return self.inner.reset(seed)

    def step(self, actions: Mapping[str, Actions]) -> Batches:
        return self.inner.step(actions)

    def close(self) -> None:
        self.inner.close()


def unwrapped(env: Env) -> Env:
    return unwrapped(env.inner) if isinstance(env, EnvWrapper) else env


def teams_in(env: Env) -> Teams:
    """The teams that the environment knows of."""
    teams: Teams = env.team_rosters() if hasattr(env, "team_rosters") else {}
    return teams or {0: frozenset(env.specs)}


def is_copied(env: Env) -> bool:
    """Whether it consists of separate copies of one world, and can tell them apart."""
    return hasattr(env, "copies_and_seats")


def locate(env: Any, ids: Ids) -> tuple[Ids, Ids]:
    """Each agent's copy of the world, and its seat there."""
    found: tuple[Ids, Ids] = env.copies_and_seats(ids) if is_copied(env) else (0 * ids, ids)
    return found


def arenas_in(env: Env) -> int:
    """How many independent arenas a scene says that it holds."""
    scene = unwrapped(env)
    return getattr(scene, "num_envs", 1) if isinstance(scene, Scene) and not scene.shares_draws() else 1


class WithTeams(EnvWrapper):
    """Says who is on which team. `by_seat` has each behaviour's teams, unless the steps have their own."""

    def __init__(self, inner: Env, teams: Teams, by_seat: Mapping[str, Sequence[int]]) -> None:
        super().__init__(inner)
        self._teams, self._by_seat = teams, {name: np.array(each) for name, each in by_seat.items()}

    def team_rosters(self) -> Teams:
        return self._teams

    def reset(self, seed: int) -> Batches:
        return self._labelled(self.inner.reset(seed))

    def step(self, actions: Mapping[str, Actions]) -> Batches:
        return self._labelled(self.inner.step(actions))

    def _labelled(self, batches: Batches) -> Batches:
        labelled = dict(batches)
        for name in batches.keys() & self._by_seat.keys():
            labelled[name] = steps = copy(batches[name])
            steps.team_ids = self._by_seat[name].take(locate(self.inner, steps.agent_ids)[1], mode="wrap")
        return labelled


class WithBots(EnvWrapper):
    """Answers for the bots itself, and shows only the other agents.

    `make_bots(seed)` gives their brains anew at each reset, so that a seed repeats their play too.
    """

    def __init__(self, inner: Env, make_bots: Callable[[int], Mapping[Role, Brain]]) -> None:
        super().__init__(inner)
        self._make_bots, self.bots = make_bots, make_bots(0)
        self._asking: Batches = {}
        self._shown: dict[str, NDArray[np.bool_]] = {}

    def team_rosters(self) -> Teams:
        roles = roles_in(teams_in(self.inner))
        return teams_from(each for each in roles if not self.bots.keys() & {each, (each[0], None)})

    @property
    def specs(self) -> Mapping[str, BehaviorSpec]:
        hidden = {name for name, _ in self.bots} - {name for name, _ in roles_in(self.team_rosters())}
        return {name: spec for name, spec in self.inner.specs.items() if name not in hidden}

    @property
    def agent_counts(self) -> Mapping[str, int]:
        """An estimate, for teams of one size."""
        counts = getattr(self.inner, "agent_counts", {})
        left, every = ([name for name, _ in roles_in(teams_in(env))] for env in (self, self.inner))
        return {name: max(1, counts.get(name, 1) * left.count(name) // every.count(name)) for name in left}

    def reset(self, seed: int) -> Batches:
        self.bots = self._make_bots(seed)
        for brain in self.bots.values():
            clear_memory(brain)
        return self.without_bots(self.inner.reset(seed))

    def step(self, actions: Mapping[str, Actions]) -> Batches:
        return self.without_bots(self.inner.step(self.completed(actions)))

    def completed(self, actions: Mapping[str, Actions]) -> Mapping[str, Actions]:
        """The answer to the last batches, given that to the rows that were shown."""
        answers = dict(actions)
        for name, shown in self._shown.items():
            steps = self._asking[name]
            answers[name] = answer = idle_actions(self.inner.specs[name].actions, len(steps))
            parts, waiting = [(shown, actions[name])] if shown.any() else [], ~shown
            for team in (*np.unique(teams_of(steps)).tolist(), None):
                rows = waiting if team is None else waiting & (teams_of(steps) == team)
                if (brain := self.bots.get((name, team))) and rows.any():
                    parts.append((rows, brain.decide(steps.rows(rows))))
                    waiting = waiting & ~rows
            for rows, given in parts:
                answer.continuous[rows], answer.discrete[rows] = given.continuous, given.discrete
        return answers

    def without_bots(self, batches: Batches) -> Batches:
        self._asking, self._shown, visible = batches, {}, dict(batches)
        for name, team in self.bots:
            if name in batches:
                is_shown = (
                    np.zeros(len(batches[name]), bool) if team is None else teams_of(batches[name]) != team
                )
                self._shown[name] = self._shown.get(name, is_shown) & is_shown
        for name, shown in self._shown.items():
            visible[name] = batches[name].rows(shown)
        return {name: steps for name, steps in visible.items() if len(steps)}
