"""The two messages of the exchange: agents ask with `Steps`, and a brain answers with `Actions`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from brainyard.core.spaces import Space

Ids = NDArray[np.int64]
RowIndex = np.ndarray | slice | list[int]  # a mask, or row numbers
# Collectors add multiples of this to a world's own ids, to keep workers and resets apart.
ID_STRIDE = 2**32
# An agent may vanish with no last row, and then looks like one that seldom decides. Whatever keeps a row for
# each agent keeps this many for agents that it has not just heard from, and drops the longest silent.
MAX_SILENT_AGENTS = 100_000
_OPTIONAL = ("action_masks", "team_ids", "group_ids", "group_rewards", "states")
_COLUMNS = ("rewards", "terminated", "truncated", *_OPTIONAL)


class Steps:
    """A batch of one behaviour's agents, one row each.

    A row either asks for a decision or, if `terminated` or `truncated`, delivers an episode's last
    observation. One id may have a finished row and then a deciding row in the same batch.
    `rewards` is what each agent earned since its previous row. In `action_masks` the branches lie
    side by side and true means legal. A truncated row needs its masks too, since it is valued by its
    legal actions. Rewards and flags that are left out are zero and false.
    A board game also gives each row's state, and its `Rules`, for brains that search. `space` says how
    the observations were read from an environment's own, for a model that reads them in another way.
    """

    __slots__ = ("agent_ids", "observations", *_COLUMNS, "rules", "space", "done", "n_decisions")

    def __init__(
        self,
        agent_ids: ArrayLike,
        observations: Sequence[ArrayLike],
        rewards: ArrayLike | None = None,
        terminated: ArrayLike | None = None,
        truncated: ArrayLike | None = None,
        *,
        action_masks: ArrayLike | None = None,
        team_ids: ArrayLike | None = None,
        group_ids: ArrayLike | None = None,
        group_rewards: ArrayLike | None = None,
        states: np.ndarray | None = None,
        rules: object = None,
        space: Space | None = None,
    ) -> None:
        self.agent_ids = np.asarray(agent_ids, np.int64)
        self.observations = [np.asarray(observation, np.float32) for observation in observations]
        self.rewards = self._column(rewards, np.float64)
        self.terminated = self._column(terminated, np.bool_)
        self.truncated = self._column(truncated, np.bool_)
        self.done: NDArray[np.bool_] = self.terminated | self.truncated
        self.action_masks = None if action_masks is None else np.asarray(action_masks, np.bool_)
        self.team_ids = None if team_ids is None else self._column(team_ids, np.int64)
        self.group_ids = None if group_ids is None else self._column(group_ids, np.int64)
        self.group_rewards = None if group_rewards is None else self._column(group_rewards, np.float64)
        self.states, self.rules, self.space = states, rules, space
        self.n_decisions = len(self.agent_ids) - int(np.count_nonzero(self.done))

    def _column(self, values: ArrayLike | None, dtype: type[np.generic]) -> np.ndarray:
        if values is None:
            return np.zeros(len(self.agent_ids), dtype)
        column = np.asarray(values, dtype)
        if column.shape != self.agent_ids.shape:
            raise ValueError(
                f"Steps has {len(self.agent_ids)} agent ids but a column of shape {column.shape}"
            )
        return column

    def __len__(self) -> int:
        return len(self.agent_ids)

    def rows(self, chosen: RowIndex) -> "Steps":
        """A copy of some rows, by mask or by number."""
        columns = {name: each[chosen] for name in _COLUMNS if (each := getattr(self, name)) is not None}
        observations = [each[chosen] for each in self.observations]
        return Steps(self.agent_ids[chosen], observations, rules=self.rules, space=self.space, **columns)

    @property
    def total_rewards(self) -> NDArray[np.float64]:
        """Each agent's own reward plus its group's."""
        return self.rewards if self.group_rewards is None else self.rewards + self.group_rewards


def join_steps(parts: Sequence[Steps]) -> Steps:
    """The rows of several batches of one behaviour, in order."""
    if len(parts) == 1:
        return parts[0]

    def column(name: str) -> np.ndarray | None:
        arrays = [getattr(steps, name) for steps in parts]
        if (like := next((array for array in arrays if array is not None), None)) is None:
            return None
        for index, steps in enumerate(parts):
            if arrays[index] is None:  # zeros, but a missing mask allows everything
                arrays[index] = np.full((len(steps), *like.shape[1:]), name == "action_masks")
        return np.concatenate(arrays)

    ids = np.concatenate([steps.agent_ids for steps in parts])
    observations = [
        np.concatenate(each) for each in zip(*(steps.observations for steps in parts), strict=True)
    ]
    columns = {name: column(name) for name in _COLUMNS}
    return Steps(ids, observations, rules=parts[0].rules, space=parts[0].space, **columns)


def largest_group(group_ids: Ids | None) -> int:
    """How many agents share the commonest group. Group 0 is none."""
    if group_ids is None:
        return 0
    return int(np.unique(group_ids[group_ids != 0], return_counts=True)[1].max(initial=0))


def parts_of(sizes: Iterable[Mapping[str, int]]) -> Iterator[dict[str, slice]]:
    """Where each part's rows lie in the joined batches, given how many it has of each behaviour."""
    used: dict[str, int] = {}
    for part in sizes:
        rows = {name: slice(start := used.get(name, 0), start + size) for name, size in part.items()}
        used |= {name: own.stop for name, own in rows.items()}
        yield rows


class Actions:
    """A brain's answer, in the environment's own units, with a row for each row of the `Steps`.

    Finished rows hold a placeholder, which the environment ignores. `extras` carries per-row
    arrays, such as log-probabilities, from a brain to its learner.
    """

    __slots__ = ("continuous", "discrete", "extras")

    def __init__(
        self,
        continuous: ArrayLike | None = None,
        discrete: ArrayLike | None = None,
        extras: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        self.continuous = np.asarray(() if continuous is None else continuous, np.float32)
        self.discrete = np.asarray(() if discrete is None else discrete, np.int64)
        if continuous is None:
            self.continuous = self.continuous.reshape(len(self.discrete), 0)
        if discrete is None:
            self.discrete = self.discrete.reshape(len(self.continuous), 0)
        self.extras = extras or {}

    def __len__(self) -> int:
        return len(self.continuous)

    def rows(self, chosen: RowIndex) -> "Actions":
        extras = {name: values[chosen] for name, values in self.extras.items()}
        return Actions(self.continuous[chosen], self.discrete[chosen], extras)


def join_actions(parts: Sequence[Actions]) -> Actions:
    extras = {name: np.concatenate([each.extras[name] for each in parts]) for name in parts[0].extras}
    continuous, discrete = zip(*((each.continuous, each.discrete) for each in parts), strict=True)
    return Actions(np.concatenate(continuous), np.concatenate(discrete), extras)
