"""Telling a person's pauses from the times when doing nothing was the move.

A rest is a run of decisions with no key down, in which the observation stayed the same. It is a pause if
it gained nothing, and the person then moved on that very observation or ran out of time. If the world
ended it, as when a light turns green, the person was waiting for that. Coasting changes the observation,
so it is no rest at all.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from brainyard.core.specs import ObservationSpec
from brainyard.core.steps import Steps


def find_pauses(
    steps: Steps, is_idle: NDArray[np.bool_], specs: Sequence[ObservationSpec]
) -> NDArray[np.bool_]:
    """Which rows are pauses. `steps` go episode by episode, and each episode has its last row."""
    gains = np.roll(steps.total_rewards, -1)
    moves = ~is_idle & ~steps.done
    usual_gain = np.median(gains[moves]) if moves.any() else 0.0
    # In a game that only time ends, or that pays for most steps, holding still to the end may be the aim.
    is_race = steps.terminated.any() and usual_gain <= 0
    rests = is_idle & ~steps.done & _looks_like_next(steps, specs)
    pauses = np.zeros(len(steps), bool)
    for start, stop in np.flatnonzero(np.diff(rests, prepend=False, append=False)).reshape(-1, 2):
        best_gain = gains[start:stop].max()
        if moves[stop]:
            pauses[start:stop] = best_gain <= max(usual_gain, 0)
        elif steps.truncated[stop]:
            pauses[start:stop] = is_race and best_gain <= usual_gain
    return pauses


def is_full_of_pauses(
    steps: Steps, is_idle: NDArray[np.bool_], pauses: NDArray[np.bool_], specs: Sequence[ObservationSpec]
) -> bool:
    """Whether there is a pause for every two moves, in a game where most moves change the observation."""
    moves = ~is_idle & ~steps.done
    return bool(2 * pauses.sum() >= moves.sum() > 2 * (moves & _looks_like_next(steps, specs)).sum())


def without_pauses(
    steps: Steps, pauses: NDArray[np.bool_], specs: Sequence[ObservationSpec]
) -> tuple[Steps, NDArray[np.intp]]:
    """The other rows, as if the person had not paused, and their numbers. Each episode keeps its return."""
    rows = np.flatnonzero(~pauses)
    firsts = np.concatenate([[0], rows[:-1] + 1])  # of the pause that led to each row, or the row itself
    kept = steps.rows(rows)
    kept.rewards = np.add.reduceat(steps.rewards, firsts)
    if steps.group_rewards is not None:
        kept.group_rewards = np.add.reduceat(steps.group_rewards, firsts)
    begins = np.roll(kept.done, 1)
    for spec, recorded, stacks in zip(specs, steps.observations, kept.observations, strict=True):
        if (width := _frame_width(spec)) < spec.shape[0] and pauses.any():
            stacks[begins] = recorded[firsts[begins]]
            for row in np.flatnonzero(~begins):
                stacks[row, :-width] = stacks[row - 1, width:]
    has_decisions = ~(begins & kept.done)
    return kept.rows(has_decisions), rows[has_decisions]


def _looks_like_next(steps: Steps, specs: Sequence[ObservationSpec]) -> NDArray[np.bool_]:
    is_same = np.ones(len(steps), bool)
    for spec, observation in zip(specs, steps.observations, strict=True):
        newest = observation[:, -_frame_width(spec) :].reshape(len(steps), -1)
        is_same[:-1] &= (newest[:-1] == newest[1:]).all(axis=1)
    if (legal := steps.action_masks) is not None:
        is_same[:-1] &= (legal[:-1] == legal[1:]).all(axis=1) | steps.done[1:]
    return is_same


def _frame_width(spec: ObservationSpec) -> int:
    """How much of its first axis is the newest frame, if it is a stack."""
    return spec.shape[0] // int(spec.geometry.get("depth", 1))
