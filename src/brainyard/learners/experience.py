"""On-policy experience: one flat log of every agent's rows, in the order in which they came."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from brainyard.core.specs import BehaviorSpec
from brainyard.core.steps import Actions, Steps
from brainyard.core.table import NO_ROW, Table, link_rows


@dataclass(frozen=True)
class Rollout:
    """Views of the log. A row with a `following` row is a whole transition.

    `transitions` has each agent's together and in order.
    """

    columns: Table
    observations: list[NDArray[np.float32]]
    following: NDArray[np.intp]
    transitions: NDArray[np.intp]

    def column(self, name: str) -> NDArray[Any]:
        """For every row. A kind of action or memory that the behaviour lacks has no width."""
        return self.columns[name] if name in self.columns else np.empty((len(self.columns), 0), np.float32)


class Experience:
    def __init__(self, spec: BehaviorSpec, size: int, *, with_groups: bool = False) -> None:
        self._with_groups, self._moment = with_groups, 0
        self._rows = Table()
        self._size = size
        self._observation_keys = [f"observation_{index}" for index in range(len(spec.observations))]
        self._all_legal = np.ones((1, spec.actions.mask_size), bool)
        # A row completes at most one transition, so the log needs linking only when this many exist.
        self._rows_needed = size
        self._abandoned = 0  # no outcome will come for a row before this one

    def add(self, steps: Steps, actions: Actions) -> None:
        legal = steps.action_masks
        columns: dict[str, NDArray[Any]] = {
            "id": steps.agent_ids,
            "reward": steps.total_rewards,
            "terminated": steps.terminated,
            "done": steps.done,
            "legal": self._all_legal if legal is None else legal,
        }
        if self._with_groups:
            self._moment += 1
            columns["moment"] = np.array([self._moment])
            columns["group"] = np.zeros(1, np.int64) if steps.group_ids is None else steps.group_ids
            columns["group_reward"] = np.zeros(1) if steps.group_rewards is None else steps.group_rewards
        columns.update(actions.extras)
        columns.update(zip(self._observation_keys, steps.observations, strict=True))
        self._rows.append(len(steps), columns)

    def full_rollout(self) -> Rollout | None:
        """The log, once it holds `size` whole transitions."""
        rows = self._rows
        if len(rows) < self._rows_needed:
            return None
        following = link_rows(rows["id"], rows["done"])
        transitions = np.flatnonzero(following != NO_ROW)
        if len(transitions) < self._size:
            self._rows_needed = len(rows) + self._size - len(transitions)
            return None
        transitions = transitions[np.argsort(rows["id"][transitions], kind="stable")]
        return Rollout(rows, [rows[key] for key in self._observation_keys], following, transitions)

    def abandon_episodes(self) -> None:
        self._abandoned = len(self._rows)

    def discard(self, rollout: Rollout) -> None:
        """Keep only the decisions whose outcome is still to come."""
        waiting = np.flatnonzero((rollout.following == NO_ROW) & ~self._rows["done"])
        self._rows.keep(waiting[waiting >= self._abandoned])
        self._rows_needed, self._abandoned = len(self._rows) + self._size, 0
