"""The compiled passes that turn the rows of a `SequenceReplay` into training targets."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from brainyard.core.system.kernels import inner_kernel, leaf_kernel
from brainyard.core.table import NO_ROW
from brainyard.nets.weights import AnyArray

# What a return reads of each row lies together in memory. With `ends_return`, the search's value stands for
# the rest of the episode: it is certain, or the move was random.
ROW = np.dtype(
    [("following", "i4"), ("action", "i4"), ("to_play", "i2"), ("terminated", "?"), ("ends_return", "?")],
    align=True,
)
VALUE, REWARD = range(2)


class StoredRows(NamedTuple):
    """The replay's columns, as the compiled passes read them."""

    rows: np.ndarray  # of ROW
    features: Float[np.ndarray, "slots features"]
    legal: Bool[np.ndarray, "slots actions"]
    policy: Float[np.ndarray, "slots actions"]
    values: Float[np.ndarray, "slots 2 players"]  # VALUE and REWARD, by seat


class TargetSettings(NamedTuple):
    """How returns and unrolled sequences are made."""

    gamma: float
    lambd: float
    td_steps: int
    unroll_steps: int
    later_features: bool
    # In a board game the outcome is the value of every absorbing state, and not a reward. Then only the
    # prediction network has to recognise a win.
    keeps_outcome: bool = False
    learns_outcomes: bool = False  # of chance


class Unrolled(NamedTuple):
    """Sequences of K moves and K + 1 states. Players are listed from each state's mover onwards.

    After an episode's end, states absorb: any action passes the turn, with no reward or change of value.
    """

    weights: Float[AnyArray, " batch"]
    legal: Bool[AnyArray, "batch actions"]  # in the first state
    actions: Int[AnyArray, "batch moves"]
    policies: Float[AnyArray, "batch states actions"]
    values: Float[AnyArray, "batch states players"]
    rewards: Float[AnyArray, "batch moves players"]
    turns: Int[AnyArray, "batch moves"]  # how many seats further on the next mover sits
    is_known: Bool[AnyArray, "batch states"]  # false beyond a time limit, or beyond the newest row
    is_live: Bool[AnyArray, "batch states"]  # known, and not absorbing
    # With chance: what each afterstate led to, listed from its mover; and for AlphaZero, if there was one.
    move_values: Float[AnyArray, "batch afterstates players"]
    meets_chance: Bool[AnyArray, " batch"]


@inner_kernel
def _return_from(stored: StoredRows, slot: int, targets: TargetSettings, out: np.ndarray) -> None:
    """The lambda-return over at most `td_steps` moves, by seat: the search's value plus its later errors."""
    rows, values = stored.rows, stored.values
    for seat in range(len(out)):
        out[seat] = values[slot, VALUE, seat]
    weight = 1.0
    for _ in range(targets.td_steps):
        after = rows[slot].following
        if after == NO_ROW or rows[slot].ends_return:
            break
        carried = 0.0 if rows[after].terminated else targets.gamma
        for seat in range(len(out)):
            ahead = values[after, REWARD, seat] + carried * values[after, VALUE, seat]
            out[seat] += weight * (ahead - values[slot, VALUE, seat])
        slot, weight = after, weight * targets.gamma * targets.lambd


@leaf_kernel
def measure_errors(
    stored: StoredRows, slots: np.ndarray, targets: TargetSettings, scratch: np.ndarray, errors: np.ndarray
) -> None:
    """Writes, for each of `slots`, how far the mover's return is from the search's value."""
    for slot in slots:
        _return_from(stored, slot, targets, scratch)
        player = stored.rows[slot].to_play
        errors[slot] = abs(scratch[player] - stored.values[slot, VALUE, player])


@leaf_kernel
def add_afterstates(
    stored: StoredRows,
    afterstates: tuple[np.ndarray, np.ndarray],
    slots: np.ndarray,
    symmetries: tuple[np.ndarray, np.ndarray, np.ndarray],
    targets: TargetSettings,
    scratch: np.ndarray,
    features: np.ndarray,
    values: np.ndarray,
) -> None:
    """Fills in the `features` and `values` of the chance nodes that the moves at `slots` led to.

    `afterstates` has their stored features, and what the moves themselves were paid.
    """
    (stored_features, paid), (orders, _, taken), rows = afterstates, symmetries, stored.rows
    for sample, slot in enumerate(slots):
        order, after = orders[taken[sample]], rows[slot].following
        for index in range(len(order)):
            features[sample, index] = stored_features[slot, order[index]]
        _return_from(stored, after, targets, scratch)
        for offset in range(len(scratch)):
            seat = (rows[slot].to_play + offset) % len(scratch)
            later = 0.0 if rows[after].terminated else scratch[seat]
            values[sample, 0, offset] = stored.values[after, REWARD, seat] - paid[slot] + later


@leaf_kernel
def unroll(
    stored: StoredRows,
    slots: np.ndarray,
    symmetries: tuple[np.ndarray, np.ndarray, np.ndarray],
    targets: TargetSettings,
    scratch: np.ndarray,
    features: np.ndarray,
    out: tuple[np.ndarray, ...],
) -> None:
    """Fills `features` and `out`, the arrays of an `Unrolled`, with the sequences that start at `slots`.

    `symmetries` has each one's order of features and of actions, and then which one each sequence takes.
    """
    _, legal, actions, policies, values, rewards, turns, is_known, is_live, _, _ = out
    feature_orders, action_orders, taken = symmetries
    rows, seats, steps = stored.rows, len(scratch), targets.unroll_steps
    for sample, slot in enumerate(slots):
        feature_order, action_order = feature_orders[taken[sample]], action_orders[taken[sample]]
        for action in range(len(action_order)):
            legal[sample, action] = stored.legal[slot, action_order[action]]
        player = rows[slot].to_play
        for step in range(steps + 1):
            row = rows[slot]
            is_known[sample, step] = True
            if row.terminated:
                for offset in range(seats if targets.keeps_outcome else 0):
                    values[sample, step, offset] = stored.values[slot, REWARD, (player + offset) % seats]
                if step < steps:
                    turns[sample, step], player = 1 % seats, (player + 1) % seats
                continue
            is_live[sample, step] = True
            if step < len(features):
                for index in range(len(feature_order)):
                    features[step, sample, index] = stored.features[slot, feature_order[index]]
            for action in range(len(action_order)):
                policies[sample, step, action] = stored.policy[slot, action_order[action]]
                if step < steps and action_order[action] == row.action:
                    actions[sample, step] = action
            _return_from(stored, slot, targets, scratch)
            for offset in range(seats):
                values[sample, step, offset] = scratch[(row.to_play + offset) % seats]
            if step == steps or row.following == NO_ROW:
                break
            slot = row.following
            player = (row.to_play + 1) % seats if rows[slot].terminated else rows[slot].to_play
            turns[sample, step] = (player - row.to_play) % seats
            for offset in range(0 if targets.keeps_outcome else seats):
                rewards[sample, step, offset] = stored.values[slot, REWARD, (row.to_play + offset) % seats]
