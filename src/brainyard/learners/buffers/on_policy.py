"""On-policy experience: one flat log of every agent's rows, in the order in which they came."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Int
from numpy.typing import NDArray

from brainyard.core.specs import BehaviorSpec
from brainyard.core.steps import Actions, Steps
from brainyard.core.system.log import log
from brainyard.core.table import NO_ROW, Table, link_rows
from brainyard.learners.buffers.images import BYTE_SCALE, as_bytes
from brainyard.nets.settings import is_camera

# Room for decisions whose outcome is still to come. Beyond it, the oldest are taken to have none.
_WAITING_ROWS, _WAITING_NUMBERS = 2**16, 2**24


@dataclass(frozen=True)
class Rollout:
    """The rows of one update, as views of the log."""

    columns: Table
    observations: list[np.ndarray]  # a camera's may be bytes
    following: Int[np.ndarray, " rows"]  # the same agent's next row in its episode, or NO_ROW
    transitions: Int[np.ndarray, " transitions"]  # the rows that have one: each agent's together, in order

    def column(self, name: str, dtype: type = np.float32) -> np.ndarray:
        """A column of the log. A kind of action or memory that the behaviour lacks has no width."""
        return self.columns[name] if name in self.columns else np.empty((len(self.columns), 0), dtype)


class RolloutBuffer:
    """The rollout buffer. Agents may decide at their own rates, and come and go."""

    def __init__(self, spec: BehaviorSpec, size: int, *, with_groups: bool = False) -> None:
        self._with_groups, self._moment = with_groups, 0
        self._rows = Table()
        self._size = size
        self._observation_keys = [f"observation_{index}" for index in range(len(spec.observations))]
        self._in_bytes = {
            key
            for key, each in zip(self._observation_keys, spec.observations, strict=True)
            if is_camera(each)
        }
        self._all_legal = np.ones((1, spec.actions.mask_size), bool)
        # A row completes at most one transition, so the log needs linking only when this many exist.
        self._rows_needed = size
        self._abandoned = 0  # no outcome will come for a row before this one
        numbers = sum(each.size for each in spec.observations)
        self._room = max(2 * size, min(_WAITING_ROWS, _WAITING_NUMBERS // numbers))
        self._has_warned = False

    def add(self, steps: Steps, actions: Actions) -> None:
        legal, self._room = steps.action_masks, max(self._room, 2 * len(steps))
        columns: dict[str, np.ndarray] = {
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
        for key in list(self._in_bytes):
            if (small := as_bytes(columns[key])) is not None:
                columns[key] = small
            else:
                self._in_bytes.remove(key)
                self._rows.divide(key, BYTE_SCALE)
        self._rows.append(len(steps), columns)

    def full_rollout(self) -> Rollout | None:
        """The log, once it holds `size` whole transitions."""
        rows = self._rows
        if len(rows) < self._rows_needed:
            return None
        following = link_rows(rows["id"], rows["done"])
        transitions = np.flatnonzero(following != NO_ROW)
        is_used = following != NO_ROW
        is_used[following[transitions]] = True
        n_unused = len(rows) - np.count_nonzero(is_used)
        if len(transitions) < self._size:
            if n_unused > 2 * self._room:
                self._keep(np.union1d(np.flatnonzero(is_used), self._waiting(following)))
            self._rows_needed = len(rows) + self._size - len(transitions)
            return None
        if n_unused > self._size // 8:  # agents that are away, or gone, must not make the update grow
            rows = rows.copy_of(np.flatnonzero(is_used))
            following = link_rows(rows["id"], rows["done"])
            transitions = np.flatnonzero(following != NO_ROW)
        transitions = transitions[np.argsort(rows["id"][transitions], kind="stable")]
        return Rollout(rows, [rows[key] for key in self._observation_keys], following, transitions)

    def abandon_episodes(self) -> None:
        """Stops waiting for the outcomes of the decisions so far."""
        self._abandoned = len(self._rows)

    def discard(self, rollout: Rollout) -> None:
        """Keeps only the decisions whose outcome is still to come."""
        rows = self._rows
        following = rollout.following if rollout.columns is rows else link_rows(rows["id"], rows["done"])
        self._keep(self._waiting(following))
        self._rows_needed = len(rows) + self._size

    def _waiting(self, following: NDArray[np.intp]) -> NDArray[np.intp]:
        waiting = np.flatnonzero((following == NO_ROW) & ~self._rows["done"])
        waiting = waiting[waiting >= self._abandoned]
        if len(waiting) > self._room and not self._has_warned:
            self._has_warned = True
            log.warning(
                "Over %s agents have left with no last row, so nothing is learned from their last decisions. "
                "Give each a terminated or truncated row before it leaves.",
                f"{self._room:,}",
            )
        return waiting[-self._room :]

    def _keep(self, rows: NDArray[np.intp]) -> None:
        self._abandoned = int(np.searchsorted(rows, self._abandoned))
        self._rows.keep(rows)
