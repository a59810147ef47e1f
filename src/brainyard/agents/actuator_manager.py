"""One agent's, or one batch's, actuators behind a single pair of action buffers."""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from brainyard.agents.actuators import ActionBuffers, ActionMask, Actuator
from brainyard.agents.parts import ALL, Parts, Rows
from brainyard.brains.keyboard import Keys
from brainyard.core.errors import InputError
from brainyard.core.specs import ActionSpec


class _Segment(NamedTuple):
    """An actuator's columns, and its views of the manager's buffers."""

    actuator: Actuator
    continuous: slice
    discrete: slice
    stored: ActionBuffers
    mask: ActionMask


class ActuatorManager(Parts[Actuator]):
    """A list of actuators. With `agents`, its buffers have that many rows; without, they are vectors."""

    def __init__(self, actuators: Iterable[Actuator] = (), *, agents: int | None = None) -> None:
        super().__init__(Actuator, actuators)
        self._agents = agents

    @property
    def n_continuous(self) -> int:
        return sum(actuator.spec.continuous_size for actuator in self._parts)

    @property
    def n_branches(self) -> int:
        return sum(len(actuator.spec.discrete_branches) for actuator in self._parts)

    @property
    def branch_size_sum(self) -> int:
        return sum(actuator.spec.mask_size for actuator in self._parts)

    @property
    def n_actions(self) -> int:
        return self.n_continuous + self.n_branches

    @cached_property
    def spec(self) -> ActionSpec:
        """The combined spec. Asking for it counts as the first use."""
        self.freeze()
        branches = tuple(size for actuator in self._parts for size in actuator.spec.discrete_branches)
        return ActionSpec(self.n_continuous, branches)

    @cached_property
    def stored(self) -> ActionBuffers:
        """The manager's own buffers, of which each actuator sees a segment."""
        return ActionBuffers.zeros(self.spec, self._agents)

    @cached_property
    def legal(self) -> NDArray[np.bool_]:
        """The masks as last collected."""
        return np.ones((*self.stored.active.shape, self.spec.mask_size), bool)

    def store(self, continuous: ArrayLike = (), discrete: ArrayLike = (), rows: Rows = ALL) -> None:
        """Keep new actions for `rows`. An empty part clears its buffer."""
        stored = self.stored
        checked = _fitting("continuous", continuous, stored.continuous, rows)
        stored.discrete[rows] = _fitting("discrete", discrete, stored.discrete, rows)
        stored.continuous[rows] = checked  # only now, so that a refusal changes nothing

    def collect_masks(self, deciding: NDArray[np.bool_] | bool = True) -> NDArray[np.bool_]:
        """Ask every actuator afresh. Only the `deciding` agents need a legal action in each branch."""
        self.legal[...] = True
        for segment in self._segments:
            segment.actuator.write_mask(segment.mask)
            segment.mask.check(deciding)
        return self.legal

    def apply_heuristic(self, actions: ActionBuffers) -> None:
        """Let each actuator fill its own segment of the caller's buffers."""
        shapes = [(each.continuous.shape, each.discrete.shape) for each in (actions, self.stored)]
        if shapes[0] != shapes[1]:
            raise InputError(
                f"The heuristic's buffers have shapes {shapes[0]}, but the actuators take {shapes[1]}."
            )
        for segment in self._segments:
            segment.actuator.heuristic(actions.columns(segment.continuous, segment.discrete))

    def execute(self, active: NDArray[np.bool_] | bool = True) -> None:
        """Let each actuator act on the stored actions."""
        self.stored.active[...] = active
        for segment in self._segments:
            segment.actuator.act(segment.stored)

    def reset(self, rows: Rows = ALL) -> None:
        """Clear the buffers, the masks and every actuator's own data. Before the first use, nothing."""
        if not self.is_frozen:
            return
        self.stored.continuous[rows] = self.stored.discrete[rows] = 0
        self.legal[rows] = True
        for actuator in self._parts:
            actuator.reset(rows)

    @cached_property
    def has_heuristic(self) -> bool:
        return any(segment.actuator.has_heuristic for segment in self._segments)

    @property
    def keys(self) -> Keys | None:
        """The actuators' keys joined, if any has some."""
        if not any(segment.actuator.keys for segment in self._segments):
            return None
        return Keys.joined((each.actuator.keys or Keys(), each.actuator.spec) for each in self._segments)

    @cached_property
    def _segments(self) -> list[_Segment]:
        """Where each actuator that has actions lies in the buffers."""
        self.freeze()
        segments, starts = [], [0, 0, 0]
        for actuator in self._parts:
            spec = actuator.spec
            sizes = spec.continuous_size, len(spec.discrete_branches), spec.mask_size
            ends = np.add(starts, sizes).tolist()
            if ends != starts:
                continuous, discrete, choices = map(slice, starts, ends)
                stored = self.stored.columns(continuous, discrete)
                mask = ActionMask(actuator, self.legal[..., choices])
                segments.append(_Segment(actuator, continuous, discrete, stored, mask))
            starts = ends
        return segments


def _fitting(kind: str, given: ArrayLike, buffer: np.ndarray, rows: Rows) -> np.ndarray | int:
    """What to write to those rows of the buffer."""
    values = np.asarray(given)
    expected = buffer.shape if isinstance(rows, slice) else (len(rows), buffer.shape[-1])
    if values.size and values.shape != expected:
        raise InputError(f"Got {kind} actions of shape {values.shape}, but the actuators take {expected}.")
    return values if values.size else 0
