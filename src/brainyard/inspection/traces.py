"""An episode's steps, and the actions of a whole round, as arrays that can be stored."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from brainyard.brains.frames import stacked_episodes
from brainyard.core.readings import reread
from brainyard.core.specs import BehaviorSpec
from brainyard.core.steps import Actions, Steps, join_actions, join_steps
from brainyard.learners.protocol import EpisodeRows

Arrays = dict[str, np.ndarray]
_COLUMNS = ("agent_ids", "rewards", "terminated", "truncated", "action_masks", "group_ids")


@dataclass(frozen=True)
class Trace:
    """One agent's rows in one episode, in order, among those of its groupmates. `moments` count batches."""

    agent: int
    steps: Steps
    actions: Actions
    moments: NDArray[np.int64]

    @property
    def decisions(self) -> NDArray[np.intp]:
        """The rows in which the agent itself decided."""
        return np.flatnonzero((self.steps.agent_ids == self.agent) & ~self.steps.done)

    @property
    def rewards(self) -> NDArray[np.float64]:
        """What followed each decision. The first also has what was paid before it."""
        paid = self.steps.rewards[self.steps.agent_ids == self.agent]
        rewards = np.zeros(len(self.decisions))
        rewards[: len(paid) - 1] = paid[1:]
        rewards[0] += paid[0]
        return rewards

    @property
    def n_bytes(self) -> int:
        return sum(each.nbytes for each in self.arrays().values())

    def as_seen_by(self, model: BehaviorSpec, env: BehaviorSpec) -> EpisodeRows:
        """The rows with their grids read, and their frames stacked, as a model of that spec has them."""
        steps = self.steps.rows(slice(None))
        if env.observation_space and env.observation_space != model.observation_space:
            steps.observations = reread(steps.observations, env.observation_space, model)
        if model.frames > env.frames:
            order = np.argsort(steps.agent_ids, kind="stable")
            is_last = steps.done[order] | (np.diff(steps.agent_ids[order], append=-1) != 0)
            stacked = stacked_episodes([each[order] for each in steps.observations], is_last, model)
            steps.observations = [each[np.argsort(order)] for each in stacked]
        return EpisodeRows(steps, self.moments, self.decisions)

    def arrays(self) -> Arrays:
        columns = {name: each for name in _COLUMNS if (each := getattr(self.steps, name)) is not None}
        columns |= {f"observation_{index}": each for index, each in enumerate(self.steps.observations)}
        return {
            **columns,
            "continuous": self.actions.continuous,
            "discrete": self.actions.discrete,
            "moments": self.moments,
        }

    @classmethod
    def of(cls, agent: int, arrays: Arrays) -> "Trace":
        seen = [
            arrays[f"observation_{index}"]
            for index in range(sum(key.startswith("observation_") for key in arrays))
        ]
        optional = {"action_masks": arrays.get("action_masks"), "group_ids": arrays.get("group_ids")}
        outcomes = arrays["rewards"], arrays["terminated"], arrays["truncated"]
        steps = Steps(arrays["agent_ids"], seen, *outcomes, **optional)  # type: ignore[arg-type]
        return cls(agent, steps, Actions(arrays["continuous"], arrays["discrete"]), arrays["moments"])


class Tracer:
    """Follows the first episodes of some agents. Past `max_bytes` it only counts their decisions."""

    def __init__(self, max_bytes: int) -> None:
        self.lengths: dict[int, int] = {}
        self.endings: dict[int, str] = {}
        self._room, self._moment = max_bytes, 0
        self._groups: dict[int, int] = {}  # of the agents whose episodes go on
        self._parts: list[tuple[Steps, Actions, int]] = []
        self._whole: tuple[Steps, Actions, NDArray[np.int64]] | None = None

    def add(self, steps: Steps, actions: Actions, wanted: Mapping[int, object]) -> list[int]:
        """Takes a batch, and gives the `wanted` agents whose episodes it ends."""
        groups = [0] * len(steps) if steps.group_ids is None else steps.group_ids.tolist()
        rows, ended, followed = [], [], set(self._groups.values())
        for row, (agent, is_done) in enumerate(
            zip(steps.agent_ids.tolist(), steps.done.tolist(), strict=True)
        ):
            if agent in self._groups and is_done:
                self.endings[agent] = "terminated" if steps.terminated[row] else "truncated"
                del self._groups[agent]
                ended.append(agent)
            elif agent in wanted and agent not in self.endings and not is_done:
                self.lengths[agent], self._groups[agent] = self.lengths.get(agent, 0) + 1, groups[row]
            else:
                continue
            rows.append(row)
        if followed := (followed | {*self._groups.values()}) - {0}:
            rows = sorted({*rows, *(row for row, group in enumerate(groups) if group in followed)})
        if rows and self._room > 0:
            own = steps.rows(rows)
            own.rewards, own.group_rewards = own.total_rewards, None
            self._parts.append((own, Actions(actions.continuous[rows], actions.discrete[rows]), self._moment))
            self._room -= sum(each.nbytes for each in own.observations) + 64 * len(rows) + 2048
        self._moment += 1
        return ended

    def trace_of(self, agent: int) -> Trace | None:
        """It is cut short if there was no room for more."""
        if self._whole is None:
            parts, answers, moments = zip(*self._parts, strict=True)
            self._whole = join_steps(parts), join_actions(answers), np.repeat(moments, [*map(len, parts)])
            self._parts = []
        steps, actions, moments_ = self._whole
        own = np.flatnonzero(steps.agent_ids == agent)
        if not len(decided := own[~steps.done[own]]):
            return None
        own = own[own >= decided[0]][: self.lengths[agent] + 1]
        if steps.group_ids is not None and (group := steps.group_ids[own[0]]):
            is_mate = (steps.group_ids == group) & (steps.agent_ids != agent)
            own = np.union1d(own, np.flatnonzero(is_mate & (moments_ <= moments_[own[-1]])))
        return Trace(agent, steps.rows(own), actions.rows(own), moments_[own])


@dataclass(frozen=True, eq=False)
class Tape:
    """A reset's seed and every answer after it. They repeat a round, whoever played it."""

    seed: int
    answers: list[Mapping[str, Actions]]

    def arrays(self, behaviors: Sequence[str]) -> Arrays:
        arrays = {"seed": np.array([self.seed])}
        for index, name in enumerate(behaviors):
            if own := [each[name] for each in self.answers if name in each]:
                arrays[f"{index}.rows"] = np.array(
                    [len(each[name]) if name in each else 0 for each in self.answers]
                )
                whole = join_actions(own)
                arrays |= {f"{index}.continuous": whole.continuous, f"{index}.discrete": whole.discrete}
        return arrays

    @classmethod
    def of(cls, arrays: Arrays, behaviors: Sequence[str]) -> "Tape":
        def answers_of(index: int) -> Iterator[Actions]:
            whole, end = Actions(arrays[f"{index}.continuous"], arrays[f"{index}.discrete"]), 0
            for size in arrays[f"{index}.rows"].tolist():
                yield whole.rows(slice(end, end := end + size))

        each = {name: answers_of(index) for index, name in enumerate(behaviors) if f"{index}.rows" in arrays}
        answers = [
            {name: x for name, x in zip(each, own, strict=True) if len(x)}
            for own in zip(*each.values(), strict=True)
        ]
        return cls(int(arrays["seed"][0]), [*answers])
