"""Which inputs mattered for a decision: how far it changes when one takes its value from another moment."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from brainyard.core.steps import Steps
from brainyard.inspection.inputs import Input
from brainyard.inspection.policy import Choices, Floats, PolicyReader

MEMORY = "its memory"
_SWAPS = 8
_NUMBERS_PER_ROW = 256  # what running a model costs at least, in numbers read


def affordable(reader: PolicyReader, inputs: Sequence[Input], rows: int) -> int:
    """How many decisions can be explained for the cost of running a small model on this many rows."""
    numbers = max(_NUMBERS_PER_ROW, sum(each.size for each in reader.spec.observations))
    return max(4, rows * _NUMBERS_PER_ROW // (numbers * _SWAPS * len(inputs)))


def influences(
    reader: PolicyReader, inputs: Sequence[Input], steps: Steps, memory: Floats, others: Steps
) -> NDArray[np.float64]:
    """A row for each decision, with a column for each input and then, if it has one, for a blank memory.

    An entry is the share of probability that moves to other choices, plus each continuous action's change
    as a share of its range, averaged over values from `others`.
    """
    usual, donors = (
        reader.choices(steps, memory),
        np.random.default_rng(0).integers(len(others), size=(_SWAPS, len(steps))),
    )
    ranges = np.maximum(2 * reader.spec.actions.unit_scale[1], 1e-9)

    def change(choices: Choices) -> NDArray[np.float64]:
        moved = np.abs(choices.probabilities - usual.probabilities).sum(axis=1) / 2
        return np.asarray(moved + (np.abs(choices.continuous - usual.continuous) / ranges).sum(axis=1))

    columns, swapped = [], steps.rows(np.arange(len(steps)))
    for _, index, places in inputs:
        flat, theirs = (each.observations[index].reshape(len(each), -1) for each in (swapped, others))
        own, column = flat[:, places], np.zeros(len(steps))
        for rows in donors:
            flat[:, places] = theirs[rows[:, None], places]
            if (flat[:, places] != own).any():
                column += change(reader.choices(swapped, memory)) / _SWAPS
        flat[:, places] = own
        columns.append(column)
    if memory.size:
        columns.append(change(reader.choices(steps, np.zeros_like(memory))))
    return np.column_stack(columns)
