"""The compiled passes that turn replay rows into training targets."""

from typing import Any, NamedTuple

import numpy as np

from brainyard.core.system.kernels import inner_kernel, leaf_kernel
from brainyard.core.table import NO_ROW

ROW = np.dtype(
    [("following", "i4"), ("action", "i4"), ("player", "i2"), ("terminated", "?"), ("ends_return", "?")],
    align=True,
)
VALUE, REWARD = range(2)  # the rows of `values[slot]`


class Unrolled(NamedTuple):
    """Sequences of K moves and K + 1 states. Players are listed from each state's mover onwards.

    After an episode's end, states absorb: any action passes the turn, with no reward or change of value.
    """

    weights: Any  # [batch]
    legal: Any  # [batch, actions], of the first state
    actions: Any  # [batch, K]
    policies: Any  # [batch, K + 1, actions]
    values: Any  # [batch, K + 1, players]
    rewards: Any  # [batch, K, players]
    turns: Any  # [batch, K]: how many seats further on the next mover sits
    is_known: Any  # [batch, K + 1]: false beyond a time limit, or beyond the newest row
    is_live: Any  # [batch, K + 1]: known, and not absorbing


@inner_kernel
def _return_from(
    rows: Any, values: Any, slot: int, gamma: float, lambd: float, td_steps: int, out: Any
) -> None:
    """The lambda-return over at most `td_steps` moves, by seat: the search's value plus its later errors."""
    for seat in range(len(out)):
        out[seat] = values[slot, VALUE, seat]
    weight = 1.0
    for _ in range(td_steps):
        after = rows[slot].following
        if after == NO_ROW or rows[slot].ends_return:
            break
        carried = 0.0 if rows[after].terminated else gamma
        for seat in range(len(out)):
            ahead = values[after, REWARD, seat] + carried * values[after, VALUE, seat]
            out[seat] += weight * (ahead - values[slot, VALUE, seat])
        slot, weight = after, weight * gamma * lambd


@leaf_kernel
def measure_errors(
    rows: Any, values: Any, slots: Any, gamma: float, lambd: float, td_steps: int, scratch: Any, errors: Any
) -> None:
    for slot in slots:
        _return_from(rows, values, slot, gamma, lambd, td_steps, scratch)
        errors[slot] = abs(scratch[rows[slot].player] - values[slot, VALUE, rows[slot].player])


@leaf_kernel
def unroll(
    rows: Any, stored_features: Any, stored_legal: Any, stored_policy: Any, stored_values: Any,
    feature_orders: Any, action_orders: Any, slots: Any, images: Any,
    gamma: float, lambd: float, td_steps: int, keeps_outcome: bool, scratch: Any,
    features: Any, legal: Any, actions: Any, policies: Any, values: Any, rewards: Any, turns: Any,
    is_known: Any, is_live: Any,
) -> None:  # fmt: skip
    seats, steps = values.shape[2], actions.shape[1]
    for sample in range(len(slots)):
        slot, feature_order, action_order = (
            slots[sample],
            feature_orders[images[sample]],
            action_orders[images[sample]],
        )
        for action in range(len(action_order)):
            legal[sample, action] = stored_legal[slot, action_order[action]]
        player = rows[slot].player
        for step in range(steps + 1):
            row = rows[slot]
            is_known[sample, step] = True
            if row.terminated:
                for offset in range(seats if keeps_outcome else 0):
                    values[sample, step, offset] = stored_values[slot, REWARD, (player + offset) % seats]
                if step < steps:
                    turns[sample, step], player = 1 % seats, (player + 1) % seats
                continue
            is_live[sample, step] = True
            if step < len(features):
                for index in range(len(feature_order)):
                    features[step, sample, index] = stored_features[slot, feature_order[index]]
            for action in range(len(action_order)):
                policies[sample, step, action] = stored_policy[slot, action_order[action]]
                if step < steps and action_order[action] == row.action:
                    actions[sample, step] = action
            _return_from(rows, stored_values, slot, gamma, lambd, td_steps, scratch)
            for offset in range(seats):
                values[sample, step, offset] = scratch[(row.player + offset) % seats]
            if step == steps or row.following == NO_ROW:
                break
            slot = row.following
            player = (row.player + 1) % seats if rows[slot].terminated else rows[slot].player
            turns[sample, step] = (player - row.player) % seats
            for offset in range(0 if keeps_outcome else seats):
                rewards[sample, step, offset] = stored_values[slot, REWARD, (row.player + offset) % seats]
