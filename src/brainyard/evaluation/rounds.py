"""Which episodes count after one reset, and which of them are the same game."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from brainyard.brains.teams import Teams, teams_of
from brainyard.core.episodes import Episodes, EpisodeTracker
from brainyard.core.scores import Returns
from brainyard.core.steps import Ids, Steps
from brainyard.envs.vec_env import VecEnv

_ORDERS: tuple[Literal["C", "F"], ...] = ("C", "F")

Floats = NDArray[np.float64]
Side = tuple[str, bool]  # a behaviour, and whether these agents of it are on the team that is scored


class Round:
    """The agents' first episodes after one reset. Counting those that finish first would favour short ones.

    Where the environment has separate copies or arenas, each is one episode, with the mean of its agents,
    and up to `wanted` of them count. Otherwise its agents may all share their luck: each has an episode, up
    to `most` of them count, and together they are one game. Without a `team`, every agent is scored.
    """

    def __init__(
        self,
        env: VecEnv,
        team: int | None,
        teams: Teams,
        wanted: Mapping[str, int],
        most: Mapping[str, int],
        seed: int,
    ) -> None:
        self._env, self._team, self._wanted, self._seed = env, team, wanted, seed
        self._teams = teams
        self._is_copied, self._arenas = env.capabilities.has_copies, env.arenas
        self._room = {name: min(number, most[name]) for name, number in wanted.items()}
        self._trackers: dict[str, EpisodeTracker] = defaultdict(EpisodeTracker)
        self._seen: dict[str, set[int]] = defaultdict(set)
        self._open: dict[str, dict[int, Side]] = defaultdict(dict)
        self._returns: dict[Side, dict[int, float]] = {}  # by agent id, and NaN while an episode lasts
        self._has_any_ended = False

    @property
    def is_over(self) -> bool:
        return not any(self._open.values()) and all((name, True) in self._returns for name in self._wanted)

    def add(self, behavior: str, steps: Steps) -> None:
        if not self._seen[behavior].issuperset(steps.agent_ids.tolist()):
            self._admit(behavior, steps)
        (tracker := self._trackers[behavior]).add(steps)
        if steps.n_decisions < len(steps):
            self._close(behavior, tracker.take_finished().played())

    def cut_off(self) -> bool:
        """Counts the open episodes with their rewards so far. Says whether there were any."""
        had_open = any(self._open.values())
        for behavior, tracker in self._trackers.items():
            tracker.take_finished()
            self._close(behavior, tracker.unfinished())
        return had_open

    def returns(self) -> dict[str, Returns]:
        rivals = [_by_id(own) for (_, is_ours), own in self._returns.items() if not is_ours]
        return {
            name: self._counted(*_by_id(self._returns[name, True]), rivals, number)
            for name, number in self._wanted.items()
            if (name, True) in self._returns
        }

    def scored(self, behavior: str) -> Mapping[int, float]:
        """The returns of the agents that have been admitted so far, by id."""
        return self._returns.get((behavior, True), {})

    def counted(self, behavior: str) -> dict[int, float]:
        """Those of them that `returns` counts. A scene may have more arenas than are wanted."""
        if not self.scored(behavior):
            return {}
        ids, values = _by_id(self.scored(behavior))
        places = np.arange(len(ids))
        if order := self._layout(values):
            places = np.sort(places.reshape(self._arenas, -1, order=order)[: self._wanted[behavior]], None)
        elif not self._is_copied:
            places = places[: self._wanted[behavior]]
        return dict(zip(ids[places].tolist(), values[places].tolist(), strict=True))

    def _layout(self, values: Floats) -> Literal["C", "F"] | None:
        """A scene does not say how its slots are laid out. Arenas differ most under the right layout."""
        if self._is_copied or self._arenas == 1 or len(values) % self._arenas:
            return None
        return max(_ORDERS, key=lambda order: _by_arena(values, self._arenas, order).var())

    def _admit(self, behavior: str, steps: Steps) -> None:
        seen = self._seen[behavior]
        is_new = ~steps.done & np.array([agent not in seen for agent in steps.agent_ids.tolist()])
        seen.update(steps.agent_ids[is_new].tolist())
        seats = [team for team, names in self._teams.items() if behavior in names]
        on_team = (np.full(len(steps), seats[0]) if len(seats) == 1 else teams_of(steps)) == self._team
        on_team |= self._team is None
        for is_ours in (True, False):
            if (behavior in self._wanted) if is_ours else not self._has_any_ended:
                side = behavior, is_ours
                for agent in self._chosen(side, np.unique(steps.agent_ids[is_new & (on_team == is_ours)])):
                    self._open[behavior][agent] = side
                    self._returns.setdefault(side, {})[agent] = np.nan

    def _chosen(self, side: Side, agents: NDArray[np.int64]) -> list[int]:
        if self._is_copied:
            return list(map(int, agents[self._env.locate(agents)[0] < max(self._wanted.values())]))
        room = self._room[side[0]] if side[1] else max(self._room.values())
        room -= len(self._returns.get(side, ()))
        if self._arenas > 1 or len(agents) <= room:
            return list(map(int, agents))
        # Neighbours often share an arena, so one is taken from each stretch: the same one on every side.
        rng = np.random.default_rng(self._seed)
        return [int(rng.choice(stretch)) for stretch in np.array_split(agents, room)] if room else []

    def _close(self, behavior: str, episodes: Episodes) -> None:
        for agent, total in zip(episodes.agent_ids.tolist(), episodes.returns.tolist(), strict=True):
            if side := self._open[behavior].pop(agent, None):
                self._returns[side][agent], self._has_any_ended = total, True

    def _counted(self, ids: Ids, values: Floats, rivals: list[tuple[Ids, Floats]], wanted: int) -> Returns:
        games = None
        if self._is_copied:
            size = max(self._wanted.values())
            values, *theirs = (_means(self._env.locate(a)[0], x, size) for a, x in [(ids, values), *rivals])
            is_played = ~np.isnan(values)
            values, theirs = values[is_played], [each[is_played] for each in theirs]
        elif order := self._layout(values):
            values, *theirs = (_by_arena(x, self._arenas, order) for _, x in [(ids, values), *rivals])
        else:
            theirs = [x if len(x) == len(values) else np.full(len(values), x.mean()) for _, x in rivals]
            games = np.zeros(min(wanted, len(values)), int)
        leads = values - np.mean(np.nan_to_num(theirs), axis=0) if theirs else values
        return Returns.of(values[:wanted], games, () if self._team is None else leads[:wanted])


def _by_id(returns: Mapping[int, float]) -> tuple[NDArray[np.int64], Floats]:
    ids = sorted(returns)
    return np.array(ids), np.array([returns[agent] for agent in ids])


def _means(copies: NDArray[np.int64], values: Floats, size: int) -> Floats:
    with np.errstate(invalid="ignore"):  # a copy that has none of these agents
        return np.asarray(np.bincount(copies, values, size) / np.bincount(copies, minlength=size))


def _by_arena(values: Floats, arenas: int, order: Literal["C", "F"]) -> Floats:
    if len(values) % arenas:
        return np.full(arenas, values.mean())
    return np.asarray(values.reshape(arenas, -1, order=order).mean(axis=1))
