"""The episodes, rewards and decision times of one behaviour's agents, as arrays with a row per slot."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from brainyard.agents.actuator_manager import ActuatorManager
from brainyard.agents.ledger import EpisodeLedger
from brainyard.agents.parts import ALL, Rows, Where
from brainyard.agents.sensors import Sensor
from brainyard.core.errors import InputError
from brainyard.core.specs import BehaviorSpec
from brainyard.core.steps import Actions, Steps

_TERMINATED, _TRUNCATED = 1, 2
_NEVER = np.iinfo(np.int64).max


def _any(values: np.ndarray) -> bool:
    return bool(np.count_nonzero(values))  # a third of the cost of .any()


class Population(ABC):
    """The agents of one behaviour. A slot's number is its agent's id. Each scene step calls, in this order:

        close_episodes, open_episodes, ask, accept, act, count_step

    `where` is a mask, slot numbers or one slot number; left out, it means all slots.
    """

    actuators: ActuatorManager  # those of all its agents, or of the first

    def __init__(self, behavior: str, slots: int) -> None:
        self.behavior = behavior
        self.alive = np.zeros(slots, bool)
        self.episode_steps = np.zeros(slots, np.int64)
        self.teams = np.zeros(slots, np.int64)
        self.groups = np.zeros(slots, np.int64)
        self._rewards: np.ndarray = np.zeros(slots)
        self._group_rewards = np.zeros(slots)
        self._step_limits = np.full(slots, _NEVER)
        self._periods = np.zeros(slots, np.int64)
        self._repeats = np.zeros(slots, bool)
        self._ending = np.zeros(slots, np.int8)
        self._starting = np.zeros(slots, bool)
        self._leaving = np.zeros(slots, bool)
        self._requested = np.zeros(slots, bool)
        self._has_decided = np.zeros(slots, bool)
        self._deciding = np.zeros(slots, bool)
        self._slot_arrays = [name for name, value in vars(self).items() if isinstance(value, np.ndarray)]
        self._slots = np.arange(slots)
        self.ledger = EpisodeLedger(slots)
        self._always_decides = True
        self._out: dict[str, np.ndarray] = {}
        self._observations: list[NDArray[np.float32]] = []
        self._n_finished = 0
        self._rows: Rows = ALL

    def __len__(self) -> int:
        return len(self.alive)

    # What a game calls.

    def add_reward(self, reward: ArrayLike, where: Where = ALL, *, name: str | None = None) -> None:
        """Add one reward to all slots that `where` picks, or one for each. `name` says what it is for."""
        if name is not None:
            self.ledger.pay(name, reward, where)
        self._rewards[where] += reward

    def set_reward(self, reward: ArrayLike, where: Where = ALL, *, name: str | None = None) -> None:
        """Replace what was earned since the last decision."""
        self.ledger.forget_pending(where)
        if name is not None:
            self.ledger.pay(name, reward, where)
        self._rewards[where] = reward

    def record_statistic(self, name: str, values: ArrayLike, where: Where = ALL) -> None:
        """As the scene's, but `eval` also lists each agent's mean with its episode."""
        self.ledger.record(name, values, where)

    def end_episode(self, where: Where = ALL, *, truncated: bool = False) -> None:
        """End these episodes. The next scene step takes the last observation, and then begins anew.

        `truncated` says that the episode was cut short, so its future still has value.
        """
        self._ending[where] |= _TRUNCATED if truncated else _TERMINATED

    def request_decision(self, where: Where = ALL) -> None:
        self._requested[where] = True

    def spawn(self, where: Where = ALL) -> None:
        """Bring empty slots to life at the next scene step. A slot that is leaving starts anew."""
        self._starting[where] |= ~self.alive[where]
        self._leaving[where] = False

    def remove(self, where: Where = ALL) -> None:
        """End these agents' episodes and empty their slots."""
        self.end_episode(where)
        self._leaving[where], self._starting[where] = self.alive[where], False

    # What a scene calls.

    @property
    def n_agents(self) -> int:
        return len(self)

    @property
    def team_numbers(self) -> set[int]:
        return set(self.teams.tolist())

    def restart(self) -> None:
        """Abandon every episode, with no last observation."""
        self._starting |= self.alive & ~self._leaving
        self._vacate(np.flatnonzero(self._leaving))
        self.alive[:] = self._ending[:] = self.episode_steps[:] = self._n_finished = 0
        self.ledger.restart()

    def add_group_rewards(
        self, groups: NDArray[np.int64], rewards: NDArray[np.float64], name: str | None
    ) -> None:
        """Pay the members of these groups, whose numbers are sorted."""
        places = np.minimum(np.searchsorted(groups, self.groups), len(groups) - 1)
        earned = np.where(groups[places] == self.groups, rewards[places], 0)
        if name is not None:
            self.ledger.pay(name, earned, ALL, is_final=True)
        self._group_rewards += earned

    def close_episodes(self) -> None:
        """Write the last row of each episode that is over."""
        self._fit_buffers()
        (over,) = (self._ending | (self.episode_steps >= self._step_limits)).nonzero()
        self._n_finished = 0
        if not len(over):
            return
        # An agent that never decided has no episode for a brain to hear of.
        rows = over[self._has_decided[over] & self.alive[over]]
        if len(rows):
            self._write_rows(slice(0, len(rows)), rows)
            self._out["terminated"][: len(rows)] = self._ending[rows] & _TERMINATED
            if self.spec.actions.mask_size:
                self._write_last_masks(rows)
            self._n_finished = len(rows)
            self.ledger.close(rows)
        self._starting[over] |= self.alive[over] & ~self._leaving[over]
        self._vacate(over[self._leaving[over]])
        self._ending[over] = self.episode_steps[over] = 0

    @property
    def has_starters(self) -> bool:
        return _any(self._starting)

    def open_episodes(self) -> None:
        while len(rows := self._starting.nonzero()[0]):  # beginning may spawn more
            self.alive[rows] = True
            for array in (self._starting, self._has_decided, self._rewards, self._group_rewards):
                array[rows] = 0
            self.ledger.open(rows)
            self._begin(rows)

    def ask(self) -> Steps | None:
        """The finished rows, then a row for each agent that needs a decision."""
        self._fit_buffers()
        deciding = self.alive.copy()
        if not self._always_decides:
            is_due = (self._periods > 0) & (self.episode_steps % np.maximum(self._periods, 1) == 0)
            deciding &= is_due | self._requested
            self._requested[:] = False
        count, first = int(np.count_nonzero(deciding)), self._n_finished
        self._deciding = deciding
        self._rows = slice(0, count) if count == len(self) else deciding.nonzero()[0]
        end, out = first + count, self._out
        if not end:
            return None
        legal = out["legal"][:end] if self.spec.actions.mask_size else None
        if count:
            self._write_rows(slice(first, end), self._rows)
        if legal is not None and count:
            self._write_masks(legal[first:], self._rows, deciding)
            out["asked"][self._rows] = legal[first:]
        terminated, truncated = out["terminated"][:end], out["truncated"][:end]
        terminated[first:] = truncated[first:] = False
        if first:
            truncated[:first] = ~terminated[:first]
        ids, has_groups = out["ids"][:end], _any(self.groups)
        return Steps(
            ids,
            [buffer[:end] for buffer in self._observations],
            out["rewards"][:end],
            terminated,
            truncated,
            action_masks=legal,
            team_ids=self.teams[ids] if _any(self.teams) else None,
            group_ids=self.groups[ids] if has_groups else None,
            group_rewards=out["group_rewards"][:end] if has_groups else None,
        )

    def accept(self, actions: Actions | None) -> None:
        """Take the answer to the last `ask`."""
        first, count = self._n_finished, int(np.count_nonzero(self._deciding))
        if not count:
            return
        spec, rows = self.spec.actions, first + count
        wanted = ((rows, spec.continuous_size), (rows, len(spec.discrete_branches)))
        if actions is None or (actions.continuous.shape, actions.discrete.shape) != wanted:
            got = "none" if actions is None else f"{actions.continuous.shape} and {actions.discrete.shape}"
            raise InputError(
                f"{self.behavior!r} needs continuous and discrete actions of shapes {wanted[0]} and "
                f"{wanted[1]}, one row for each row of its Steps, but got {got}."
            )
        self._store(actions.continuous[first:], actions.discrete[first:], self._rows)
        self._has_decided |= self._deciding

    def act(self) -> None:
        active, self._deciding = self._deciding, np.zeros(len(self), bool)
        if not self._always_decides:
            active = active | (self.alive & self._has_decided & self._repeats)
        if _any(active):
            self._execute(active)

    def count_step(self) -> None:
        self.episode_steps += self.alive

    def _write_rows(self, place: slice, rows: Rows) -> None:
        self._observe([buffer[place] for buffer in self._observations], rows)
        self._out["ids"][place] = self._slots[rows]
        for name, earned in (("rewards", self._rewards), ("group_rewards", self._group_rewards)):
            self._out[name][place] = earned[rows]
            earned[rows] = 0
        self.ledger.settle(rows, self._out["rewards"][place], self._out["group_rewards"][place])

    def _write_last_masks(self, rows: NDArray[np.intp]) -> None:
        """Masks for last rows. A truncated one is valued by what is legal next, or else by what was."""
        legal, is_cut = self._out["legal"][: len(rows)], ~self._out["terminated"][: len(rows)]
        legal[:] = True
        if len(cut := rows[is_cut]):
            masks = legal[is_cut]
            self._write_masks(masks, cut, np.zeros(len(self), bool))
            legal[is_cut] = self.spec.actions.with_a_choice(masks, self._out["asked"][cut])

    def _resize(self, slots: int) -> None:
        added = slots - len(self)
        for name in self._slot_arrays:
            setattr(self, name, np.pad(getattr(self, name), (0, added)))
        self._step_limits[slots - added :] = _NEVER
        self._slots = np.arange(slots)
        self.ledger.resize(slots)

    def _fit_buffers(self) -> None:
        """Makes room for a finished and a deciding row for each agent. Rows already written stay."""
        if (missing := 2 * len(self) - len(self._out.get("ids", ()))) <= 0:
            return
        if not self._out:
            flags = dict.fromkeys(("terminated", "truncated"), bool)
            columns = {"ids": np.int64, "rewards": float, "group_rewards": float, **flags}
            self._out = {name: np.zeros(0, dtype) for name, dtype in columns.items()}
            for name in ("legal", "asked"):  # by row, and by slot as of its last decision
                self._out[name] = np.zeros((0, self.spec.actions.mask_size), bool)
            self._observations = [np.zeros((0, *each.shape), np.float32) for each in self.spec.observations]

        def grown(buffer: np.ndarray) -> np.ndarray:
            return np.concatenate([buffer, np.zeros((missing, *buffer.shape[1:]), buffer.dtype)])

        self._out = {name: grown(buffer) for name, buffer in self._out.items()}
        self._observations = [grown(buffer) for buffer in self._observations]

    def _set_timing(self, where: Where, max_steps: int | None, period: int | None, repeat: bool) -> None:
        for name, value in (("max_steps", max_steps), ("decision_period", period)):
            if value is not None and not (isinstance(value, int | np.integer) and value >= 1):
                raise InputError(
                    f"{self.behavior!r}: {name} must be a whole number from 1, or None, not {value!r}."
                )
        self._step_limits[where] = max_steps or _NEVER
        self._periods[where], self._repeats[where] = period or 0, repeat and period is not None
        self._always_decides &= period == 1

    def _vacate(self, rows: NDArray[np.intp]) -> None:
        self.alive[rows] = self._leaving[rows] = self._requested[rows] = False

    @property
    @abstractmethod
    def spec(self) -> BehaviorSpec: ...

    @abstractmethod
    def heuristic(self, steps: Steps) -> Actions: ...

    @abstractmethod
    def sensors_around(self, slot: int | None) -> list[tuple[Sequence[Sensor], Rows]]:
        """The sensors of the agents that surely share one world, with each one's row. `slot` comes first."""

    @abstractmethod
    def _begin(self, rows: NDArray[np.intp]) -> None: ...

    @abstractmethod
    def _observe(self, outs: Sequence[NDArray[np.float32]], rows: Rows) -> None: ...

    @abstractmethod
    def _write_masks(self, out: NDArray[np.bool_], rows: Rows, deciding: NDArray[np.bool_]) -> None: ...

    @abstractmethod
    def _store(self, continuous: NDArray[np.float32], discrete: NDArray[np.int64], rows: Rows) -> None: ...

    @abstractmethod
    def _execute(self, active: NDArray[np.bool_]) -> None: ...
