"""An environment with teams filled in, with its frames stacked, or with some of its agents played by bots."""

from collections.abc import Callable, Collection, Mapping, Sequence
from copy import copy

import numpy as np
from numpy.typing import ArrayLike

from brainyard.brains.frames import FrameStacker
from brainyard.brains.keyboard import Keys
from brainyard.brains.simple import HeuristicBrain
from brainyard.brains.teams import Role, SplitBrain, Teams, clear_memory, roles_in, teams_from, teams_of
from brainyard.core.protocols import Brain, Env
from brainyard.core.samplers import Parameter
from brainyard.core.specs import BehaviorSpec
from brainyard.core.steps import Actions, Ids, Steps
from brainyard.envs.vec_env import Batches, Statistics, VecEnv


class EnvWrapper(VecEnv):
    """Passes everything on to `inner`."""

    def __init__(self, inner: VecEnv) -> None:
        super().__init__({}, inner.capabilities)
        self.inner = inner

    @property
    def specs(self) -> Mapping[str, BehaviorSpec]:
        return self.inner.specs

    def close(self) -> None:
        self.inner.close()

    @property
    def unwrapped(self) -> Env:
        return self.inner.unwrapped

    @property
    def agent_counts(self) -> Mapping[str, int]:
        return self.inner.agent_counts

    @property
    def group_sizes(self) -> Mapping[str, int]:
        return self.inner.group_sizes

    @property
    def arenas(self) -> int:
        return self.inner.arenas

    def teams(self) -> Teams:
        return self.inner.teams()

    def locate(self, ids: Ids) -> tuple[Ids, Ids]:
        return self.inner.locate(ids)

    def heuristic(self, behavior: str) -> Brain | None:
        return self.inner.heuristic(behavior)

    def keyboard_keys(self, behavior: str) -> Keys:
        return self.inner.keyboard_keys(behavior)

    def set_parameters(self, values: Mapping[str, Parameter]) -> None:
        self.inner.set_parameters(values)

    def statistics(self) -> Statistics:
        return self.inner.statistics()

    def statistics_for(self, behaviors: Collection[str]) -> Mapping[str, Statistics]:
        return self.inner.statistics_for(behaviors)

    @property
    def draws_agents(self) -> bool:
        return self.inner.draws_agents

    def render(self) -> ArrayLike | None:
        return self.inner.render()


class WithFrames(EnvWrapper):
    """Gives each agent the observations of its last `frames` decisions."""

    def __init__(self, inner: VecEnv, frames: int) -> None:
        super().__init__(inner)
        self._frames, self._stackers = frames, dict[str, FrameStacker]()

    @property
    def specs(self) -> Mapping[str, BehaviorSpec]:
        return {name: spec.with_frames(self._frames) for name, spec in self.inner.specs.items()}

    def reset(self, seed: int) -> Batches:
        self._stackers.clear()
        return self._stacked(self.inner.reset(seed))

    def step(self, actions: Mapping[str, Actions]) -> Batches:
        return self._stacked(self.inner.step(actions))

    def _stacked(self, batches: Batches) -> Batches:
        for name in batches.keys() - self._stackers.keys():
            self._stackers[name] = FrameStacker(self.specs[name])
        return {name: self._stackers[name].stacked(steps) for name, steps in batches.items()}


def with_frames(env: VecEnv, frames: int) -> VecEnv:
    return env if frames == 1 else WithFrames(env, frames)


class WithTeams(EnvWrapper):
    """Says who is on which team. `by_seat` has each behaviour's teams, unless the steps have their own."""

    def __init__(self, inner: VecEnv, teams: Teams, by_seat: Mapping[str, Sequence[int]]) -> None:
        super().__init__(inner)
        self._teams, self._by_seat = teams, {name: np.array(each) for name, each in by_seat.items()}

    def teams(self) -> Teams:
        return self._teams

    def reset(self, seed: int) -> Batches:
        return self._labelled(self.inner.reset(seed))

    def step(self, actions: Mapping[str, Actions]) -> Batches:
        return self._labelled(self.inner.step(actions))

    def _labelled(self, batches: Batches) -> Batches:
        labelled = dict(batches)
        for name in batches.keys() & self._by_seat.keys():
            labelled[name] = steps = copy(batches[name])
            steps.team_ids = self._by_seat[name].take(self.locate(steps.agent_ids)[1], mode="wrap")
        return labelled


class WithBots(EnvWrapper):
    """Answers for the bots itself, and shows only the other agents.

    `make_bots(seed)` gives their brains anew at each reset, so that a seed repeats their play too.
    """

    def __init__(self, inner: VecEnv, make_bots: Callable[[int], Mapping[Role, Brain]]) -> None:
        super().__init__(inner)
        self._make_bots, self.bots = make_bots, make_bots(0)
        self._asking: Batches = {}

    def teams(self) -> Teams:
        roles = roles_in(self.inner.teams())
        return teams_from(each for each in roles if not self.bots.keys() & {each, (each[0], None)})

    @property
    def specs(self) -> Mapping[str, BehaviorSpec]:
        hidden = {name for name, _ in self.bots} - {name for name, _ in roles_in(self.teams())}
        return {name: spec for name, spec in self.inner.specs.items() if name not in hidden}

    @property
    def agent_counts(self) -> Mapping[str, int]:
        """The agents that are left, if all teams have one size."""
        counts = self.inner.agent_counts
        left, every = ([name for name, _ in roles_in(env.teams())] for env in (self, self.inner))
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
        with_bots = {name for name, _ in self.bots}
        asked = {name: steps for name, steps in self._asking.items() if name in with_bots and len(steps)}
        return {**actions, **{name: self._answer(name, steps, actions) for name, steps in asked.items()}}

    def _answer(self, behavior: str, steps: Steps, given: Mapping[str, Actions]) -> Actions:
        teams = sorted(team for name, team in self.bots if name == behavior and team is not None)
        by_team = {team: self.bots[behavior, team] for team in teams}
        others = self.bots.get((behavior, None)) or HeuristicBrain(lambda _: given[behavior])
        return SplitBrain(self.inner.specs[behavior].actions, by_team, others).decide(steps)

    def without_bots(self, batches: Batches) -> Batches:
        self._asking, shown = batches, dict(batches)
        for name, team in self.bots:
            if steps := shown.get(name):
                shown[name] = steps.rows([] if team is None else teams_of(steps) != team)
        return {name: steps for name, steps in shown.items() if len(steps)}
