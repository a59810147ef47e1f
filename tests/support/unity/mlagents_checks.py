"""Comparisons with the models and event files that ML-Agents writes."""

import math
from pathlib import Path

import numpy as np
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import brainyard
from brainyard.brains.sessions import open_session
from brainyard.training.warm_start.sources import WarmStart

REWARD = "Environment/Cumulative Reward"


def independent_choice(folder, steps, tag=REWARD):
    """The step and score that the rule picks, by TensorBoard's own reader."""
    events = EventAccumulator(str(folder), {"scalars": 0}, purge_orphaned_data=False).Reload()
    points = list(enumerate(events.Scalars(tag))) if tag in events.Tags()["scalars"] else []
    best = None, -math.inf
    for step in sorted(steps) if points else ():
        _, event = min(points, key=lambda point: (abs(point[1].step - step), -point[1].step, -point[0]))
        if event.value > best[1]:
            best = step, event.value
    return best


def interface(model):
    """Inputs, outputs with their types and shapes for five agents, constants, and the operator set."""
    session = open_session(model.SerializeToString(), "The model")
    feed = {each.name: np.ones((5, *each.shape[1:]), np.float32) for each in session.get_inputs()}
    outputs = dict(zip((each.name for each in session.get_outputs()), session.run(None, feed), strict=True))
    return (
        [(each.name, each.type, each.shape) for each in session.get_inputs()],
        [(name, value.dtype, value.shape) for name, value in outputs.items()],
        {name: value.tolist() for name, value in outputs.items() if not name.endswith(("actions", "_out"))},
        [(each.domain, each.version) for each in model.opset_import],
    )


def taken_over(path, spec):
    """A learner that starts from a model, as with --initialize-from."""
    start = WarmStart(str(path), Path("results"))
    start.match(["B"], may_add=False)
    weights = start.weights_for("B")
    learner = brainyard.PPO(spec, None, brainyard.NetworkSettings(**weights.state.values["network"]))
    weights.load_into(learner, spec)
    return learner


def same_actions(theirs, learner):
    rng = np.random.default_rng(0)
    steps = brainyard.Steps(
        range(50), [rng.normal(size=(50, *each.shape)) for each in theirs.spec.observations]
    )
    wanted, got = theirs.decide(steps), learner.brain(training=False).decide(steps)
    return (
        np.allclose(got.continuous, wanted.continuous, atol=1e-5) and (got.discrete == wanted.discrete).all()
    )
