"""Making a trained policy try again what it has given up, or never had."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from brainyard.learners.settings import LOCKED
from brainyard.nets.layers import Linear
from brainyard.nets.lstm import RecurrentState
from brainyard.nets.normalizer import Inputs
from brainyard.nets.policy import Actor

_FIRST_ODDS = 0.1  # of a new choice against its branch's old ones, in a typical state
_SOFT_SPREAD = 2.0  # between a branch's highest and lowest logit, in a typical state
_ROWS = 256


def has_locked(actor: Actor) -> bool:
    return bool(np.min(actor.head.bias) < LOCKED / 2)


def unlocked(actor: Actor, inputs: Inputs, observations: Sequence[Any]) -> Actor:
    """Each new choice becomes likely enough to be tried, however sure of itself the policy was."""
    is_locked = np.asarray(actor.head.bias) < LOCKED / 2
    bias = np.array(actor.head.bias - LOCKED * is_locked, np.float32)
    actor = replace(actor, head=replace(actor.head, bias=bias))
    if actor.form == "greedy":  # it explores at random
        return actor
    for columns, logits in _branches(actor, inputs, observations):
        is_new = is_locked[columns]
        lead = np.logaddexp.reduce(logits[:, ~is_new], axis=1, keepdims=True) - logits[:, is_new]
        bias[columns[is_new]] += np.median(lead, axis=0) + np.log(_FIRST_ODDS)
    return actor


def softened(actor: Actor, inputs: Inputs, observations: Sequence[Any]) -> Actor:
    """The same likeliest actions, with about the spread of an untrained policy around them."""
    scale = np.ones(len(actor.head.bias), np.float32)
    for columns, logits in _branches(actor, inputs, observations):
        scale[columns] = _SOFT_SPREAD / max(_SOFT_SPREAD, float(np.median(np.ptp(logits, axis=1))))
    head: Linear = actor.head.rescaled(scale, 0.0)
    return replace(actor, head=head, log_std=None if actor.log_std is None else np.maximum(actor.log_std, 0))


def _branches(
    actor: Actor, inputs: Inputs, observations: Sequence[Any]
) -> list[tuple[NDArray[Any], NDArray[Any]]]:
    """Each branch's columns in the head, and its logits for some of these observations."""
    actions, seen = actor.actions, [each[:: max(1, len(each) // _ROWS)] for each in observations]
    if not actions.mask_size:
        return []
    legal: Any = np.ones((len(seen[0]), actions.mask_size), bool)
    recall = RecurrentState(np.zeros((len(legal), actor.body.memory_size), np.float32))
    columns = actions.continuous_size + np.arange(actions.mask_size)
    pairs = zip(actions.branch_slices, actor(inputs(seen), legal, recall).branch_logits, strict=True)
    return [(columns[part], np.asarray(logits)) for part, logits in pairs]
