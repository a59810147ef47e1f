"""Who was in each row's group at the time, found for a whole log at once."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from brainyard.core.table import NO_ROW, Table


class Groupmates(NamedTuple):
    """For each row, the latest rows of its group. `NO_ROW` stands for none."""

    members: NDArray[np.intp]  # the row itself, and then each groupmate's
    successors: NDArray[np.intp]  # that of a groupmate whose episode goes on


def find_groupmates(rows: Table) -> Groupmates:
    ids, places = rows["id"], np.arange(len(rows))
    agents = np.unique(ids, return_inverse=True)[1]
    groups = np.unique(rows["group"], return_inverse=True)[1]
    groups = np.where(rows["group"] == 0, -1 - agents, groups)  # an agent with no group is its own
    # Within a moment, last rows come first, so that a group's old episode never meets its new one.
    order = np.lexsort((~rows["done"], rows["moment"], groups))
    group, moment, done = groups[order], rows["moment"][order], rows["done"][order]
    opens_group = np.concatenate([[True], np.diff(group) != 0])
    opens_block = opens_group | np.concatenate([[True], (np.diff(moment) != 0) | (done[1:] != done[:-1])])
    group_start, block_start = (np.maximum.accumulate(places * opens) for opens in (opens_group, opens_block))
    block_end = np.append(np.flatnonzero(opens_block)[1:], len(rows))[np.cumsum(opens_block) - 1] - 1

    pairs = np.unique(group * (agents.max() + 1) + agents[order], return_inverse=True)[1]
    seats = pairs - np.minimum.reduceat(pairs, np.flatnonzero(opens_group))[np.cumsum(opens_group) - 1]
    latest = np.full((len(rows), seats.max() + 1), NO_ROW)
    latest[places, seats] = places
    latest = np.maximum.accumulate(latest)[block_end]
    latest[places, seats] = places
    goes_on = (latest >= group_start[:, None]) & ~done[latest]
    present = goes_on | (latest >= block_start[:, None])

    ranks = np.argsort(-(present.astype(np.int8) + (latest == places[:, None])), axis=1, kind="stable")
    members = np.take_along_axis(
        np.where(present, order[latest], NO_ROW), ranks[:, : present.sum(axis=1).max()], 1
    )
    successors = np.where(goes_on.any(axis=1), order[latest[places, goes_on.argmax(axis=1)]], NO_ROW)
    back = np.argsort(order)
    return Groupmates(members[back], successors[back])
