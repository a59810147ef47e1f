"""A policy as an ONNX graph: the model that ships, and the sampler that explores in training."""

import numpy as np
import onnx

from brainyard.brains.model_info import (
    ACTION_MASKS,
    CONTINUOUS_ACTIONS,
    DETERMINISTIC,
    DISCRETE_ACTIONS,
    RECURRENT_IN,
    RECURRENT_OUT,
)
from brainyard.brains.sampler import GUMBEL_NOISE, MEMORY, NEXT_MEMORY, NORMAL_NOISE
from brainyard.core.specs import ActionSpec, BehaviorSpec
from brainyard.nets.body import Body
from brainyard.nets.graph import BATCH, Graph, Tensor, join
from brainyard.nets.onnx.sampling import bounded, distribution
from brainyard.nets.policy import Policy
from brainyard.nets.weights import named_arrays

_UNITY_MODEL_VERSION = 3
_FLOAT, _INT64 = onnx.TensorProto.FLOAT, onnx.TensorProto.INT64


def export_policy(policy: Policy, spec: BehaviorSpec) -> onnx.ModelProto:
    """The model with ML-Agents' inputs, outputs and constants."""
    graph, actor, actions = Graph(named_arrays(policy)), policy.actor, spec.actions
    observations = policy.inputs.to_onnx(graph, spec.observations)
    legal = graph.input(ACTION_MASKS, [actions.mask_size]) if actions.mask_size else None
    size = actor.body.memory_size
    memory = graph.input(RECURRENT_IN, [1, size]).reshape(-1, size) if size else None
    hidden, memory = actor.body.to_onnx(observations, memory)
    gaussian, branches = distribution(actor, hidden, legal)
    add_version(graph, size)
    if gaussian:
        shape = (BATCH, actions.continuous_size)
        sampled = gaussian.sample(gaussian.mean.apply("RandomNormalLike", dtype=_FLOAT))
        graph.output(CONTINUOUS_ACTIONS, bounded(actor, sampled), shape)
        graph.constant_output("continuous_action_output_shape", [actions.continuous_size])
        graph.output(DETERMINISTIC + CONTINUOUS_ACTIONS, bounded(actor, gaussian.mean), shape)
    if branches:
        likeliest = join([each.likeliest() for each in branches])
        samples = likeliest if actor.form == "greedy" else join([each.sample() for each in branches])
        add_choices(graph, actions, samples, likeliest)
    if size:
        graph.output(RECURRENT_OUT, memory.reshape(-1, 1, size), (BATCH, 1, size))
    return graph.model()


def add_version(graph: Graph, memory_size: int = 0) -> None:
    """Adds the constants that Unity reads first."""
    graph.constant_output("version_number", [_UNITY_MODEL_VERSION])
    graph.constant_output("memory_size", [memory_size])


def add_choices(graph: Graph, actions: ActionSpec, sampled: Tensor, likeliest: Tensor) -> None:
    """Adds the discrete outputs, from choices that count from 0."""

    def add(name: str, value: Tensor) -> None:
        if any(actions.starts):
            value += graph.constant(actions.starts, np.int64)
        graph.output(name, value, (BATCH, len(actions.discrete_branches)), _INT64)

    add(DISCRETE_ACTIONS, sampled)
    graph.constant_output("discrete_action_output_shape", [actions.discrete_branches])
    add(DETERMINISTIC + DISCRETE_ACTIONS, likeliest)


def export_sampler(
    graph: Graph, policy: Policy, spec: BehaviorSpec, critic_body: Body | None
) -> onnx.ModelProto:
    """The graph that explores in training. It takes its noise as inputs.

    It gives `bounded` actions, and the `continuous` and `choices` behind them. The last two are in the
    network's units, and `log_probs` has a column for each of them. SAC has `entropies` instead: the
    continuous actions', if any, then each branch's. A `critic_body` only keeps its memory, after the actor's.
    """
    actor, actions = policy.actor, spec.actions
    observations = policy.inputs.to_onnx(graph, spec.observations)
    legal = graph.input(ACTION_MASKS, [actions.mask_size]) if actions.mask_size else None
    bodies = [actor.body, *([critic_body] if critic_body else [])]
    sizes = [body.memory_size for body in bodies]
    before = graph.input(MEMORY, [sum(sizes)]).split(sizes) if any(sizes) else [None]
    outputs = [body.to_onnx(observations, own) for body, own in zip(bodies, before, strict=True)]
    hidden, after = zip(*outputs, strict=True)
    if any(sizes):
        graph.output(NEXT_MEMORY, join(after), (BATCH, sum(sizes)))
    gaussian, branches = distribution(actor, hidden[0], legal)
    log_probs, choices, entropies = [], [], []
    if gaussian:
        shape = (BATCH, actions.continuous_size)
        normal = graph.input(NORMAL_NOISE, [actions.continuous_size])
        sampled = gaussian.sample(normal)
        graph.output("bounded", bounded(actor, sampled), shape)
        graph.output("continuous", sampled, shape)
        if actor.form == "clipped":
            log_probs.append(gaussian.log_probs(normal))
        elif actor.form == "squashed":
            entropies.append(gaussian.squashed_entropy(sampled, normal))
    if branches:
        noises = graph.input(GUMBEL_NOISE, [actions.mask_size]).split(actions.discrete_branches)
        for branch, noise in zip(branches, noises, strict=True):
            noisy = branch.with_noise(noise)
            choices.append(noisy.likeliest())
            if actor.form == "clipped":
                log_probs.append(branch.log_prob(noisy))
            elif actor.form == "squashed":
                entropies.append(branch.entropy())
        graph.output("choices", join(choices), (BATCH, len(branches)), _INT64)
    if log_probs:
        graph.output("log_probs", join(log_probs), (BATCH, actions.continuous_size + len(branches)))
    if entropies:
        graph.output("entropies", join(entropies), (BATCH, len(entropies)))
    return graph.model()
