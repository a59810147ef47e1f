"""Making a trained policy try again what it has given up, or never had."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from brainyard.learners.settings import LOCKED
from brainyard.nets.lstm import RecurrentState
from brainyard.nets.normalizer import Inputs
from brainyard.nets.policy import Actor
from brainyard.nets.weights import AnyArray

_FIRST_ODDS = 0.1  # of a new choice against its branch's old ones, in a typical state
_SOFT_RANGE = 2.0  # between a branch's highest and lowest logit, in a typical state
_ROWS = 256


def has_locked(actor: Actor) -> bool:
    """Whether a warm start gave it new choices, which it does not take yet."""
    return bool(np.min(actor.head.bias) < LOCKED / 2)


def unlocked(actor: Actor, inputs: Inputs, observations: Sequence[AnyArray]) -> Actor:
    """The actor with each new choice likely enough to be tried, however sure of itself it was."""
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


def softened(actor: Actor, inputs: Inputs, observations: Sequence[AnyArray]) -> Actor:
    """The actor with the same likeliest actions, and about the entropy of an untrained one."""
    scale = np.ones(len(actor.head.bias), np.float32)
    for columns, logits in _branches(actor, inputs, observations):
        scale[columns] = _SOFT_RANGE / max(_SOFT_RANGE, float(np.median(np.ptp(logits, axis=1))))
    head = actor.head.rescaled(scale, 0.0)
    return replace(actor, head=head, log_std=None if actor.log_std is None else np.maximum(actor.log_std, 0))


def _branches(
    actor: Actor, inputs: Inputs, observations: Sequence[AnyArray]
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each branch's columns in the head, and its logits for some of these observations."""
    actions, seen = actor.actions, [each[:: max(1, len(each) // _ROWS)] for each in observations]
    if not actions.mask_size:
        return []
    legal = np.ones((len(seen[0]), actions.mask_size), bool)
    memory = RecurrentState(np.zeros((len(legal), actor.body.memory_size), np.float32))
    columns = actions.continuous_size + np.arange(actions.mask_size)
    pairs = zip(actions.branch_slices, actor(inputs(seen), legal, memory).branch_logits, strict=True)
    return [(columns[part], np.asarray(logits)) for part, logits in pairs]
