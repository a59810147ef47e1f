"""Actuators: what turns a brain's numbers into changes in the game."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from brainyard.agents.parts import Rows
from brainyard.brains.keyboard import Keys
from brainyard.core.errors import InputError
from brainyard.core.specs import ActionSpec


@dataclass(frozen=True)
class ActionBuffers:
    """Actions, as vectors for one `Agent`, or with a row per slot for an `AgentBatch`.

    `active` marks the rows that act this step. The others hold old actions, or zeros.
    """

    continuous: NDArray[np.float32]
    discrete: NDArray[np.int64]
    active: NDArray[np.bool_]

    @classmethod
    def zeros(cls, spec: ActionSpec, agents: int | None = None) -> "ActionBuffers":
        rows = () if agents is None else (agents,)
        continuous = np.zeros((*rows, spec.continuous_size), np.float32)
        return cls(continuous, np.zeros((*rows, len(spec.discrete_branches)), np.int64), np.ones(rows, bool))

    def columns(self, continuous: slice, discrete: slice) -> "ActionBuffers":
        return ActionBuffers(self.continuous[..., continuous], self.discrete[..., discrete], self.active)


class ActionMask:
    """One actuator's branches, numbered from 0. Every action is legal until it is forbidden."""

    def __init__(self, actuator: "Actuator", legal: NDArray[np.bool_]) -> None:
        self._name = actuator.name
        self._branches = [legal[..., part] for part in actuator.spec.branch_slices]

    def forbid(self, branch: int, actions: int | Sequence[int], where: ArrayLike = True) -> None:
        """Makes these actions illegal. In the batch form, `where` picks the agents."""
        if not 0 <= branch < len(self._branches):
            raise InputError(
                f"Actuator {self._name!r} masks branch {branch}, but has {len(self._branches)}, "
                "numbered from 0."
            )
        legal = self._branches[branch]
        for action in np.ravel(actions).tolist():
            if not 0 <= action < legal.shape[-1]:
                raise InputError(
                    f"Actuator {self._name!r} masks action {action} of branch {branch}, "
                    f"which has {legal.shape[-1]}, numbered from 0."
                )
            legal[..., action] = False if where is True else legal[..., action] & np.logical_not(where)

    def check(self, deciding: NDArray[np.bool_] | bool) -> None:
        """Refuses a mask that leaves a `deciding` agent no action in some branch."""
        for branch, legal in enumerate(self._branches):
            if legal.ndim > 1:
                is_stuck = bool((~legal.any(axis=1) & deciding).any())
            else:
                is_stuck = not np.count_nonzero(legal) and bool(deciding)
            if is_stuck:
                raise InputError(
                    f"Actuator {self._name!r} masks every action of branch {branch}. Leave one legal."
                )


class Actuator:
    """Receives its share of each decision. Pass it functions, or subclass it and override the methods."""

    def __init__(
        self,
        name: str,
        spec: ActionSpec,
        act: Callable[[ActionBuffers], object] | None = None,
        *,
        mask: Callable[[ActionMask], object] | None = None,
        heuristic: Callable[[ActionBuffers], object] | None = None,
        keys: Keys | None = None,
    ) -> None:
        if spec != ActionSpec(spec.continuous_size, spec.discrete_branches):
            raise InputError(
                f"Actuator {name!r}: actions lie in [-1, 1] and count from 0. Scale them in act()."
            )
        if act is None and type(self).act is Actuator.act and (spec.continuous_size or spec.mask_size):
            raise InputError(f"Actuator {name!r} does nothing with its actions. Give it an act function.")
        if keys:
            keys.check(spec, f"Actuator {name!r}")
        self.name, self.spec, self.keys = name, spec, keys
        self._act, self._mask, self._heuristic = act, mask, heuristic

    def act(self, actions: ActionBuffers) -> None:
        if self._act:
            self._act(actions)

    def write_mask(self, mask: ActionMask) -> None:
        if self._mask:
            self._mask(mask)

    def heuristic(self, actions: ActionBuffers) -> None:
        """Write a scripted choice into `actions`, which starts as zeros."""
        if self._heuristic and self._heuristic(actions) is not None:
            raise InputError(
                f"Actuator {self.name!r}: a heuristic writes into its argument and returns nothing."
            )

    def reset(self, rows: Rows) -> None:
        """Clear any data of your own for the agents whose episode begins."""

    @property
    def has_heuristic(self) -> bool:
        return self._heuristic is not None or type(self).heuristic is not Actuator.heuristic
