"""A policy as an ONNX model with ML-Agents' inputs and outputs."""

import numpy as np
import onnx

from brainyard.brains.model_info import (
    ACTION_MASKS,
    CONTINUOUS_ACTIONS,
    DETERMINISTIC,
    DISCRETE_ACTIONS,
    observation_name,
)
from brainyard.core.specs import ActionSpec, BehaviorSpec
from brainyard.nets.distributions import MASKED_LOGIT
from brainyard.nets.onnx_graph import BATCH, Graph
from brainyard.nets.policy import LOG_STD_RANGE, Actor, Policy
from brainyard.nets.weights import named_arrays

_UNITY_MODEL_VERSION = 3


def export_policy(policy: Policy, spec: BehaviorSpec) -> onnx.ModelProto:
    graph = Graph(named_arrays(policy))
    observations = [graph.input(observation_name(i), each.shape) for i, each in enumerate(spec.observations)]
    features = policy.inputs.to_onnx(graph, observations, spec.observations)
    outputs = policy.actor.head.to_onnx(graph, policy.actor.body.to_onnx(graph, features))
    graph.constant_output("version_number", [_UNITY_MODEL_VERSION])
    graph.constant_output("memory_size", [0])
    n_continuous, n_logits = spec.actions.continuous_size, spec.actions.mask_size
    is_hybrid = n_continuous and n_logits
    if n_continuous:
        mean = graph.columns(outputs, slice(0, n_continuous)) if is_hybrid else outputs
        _add_continuous(graph, policy.actor, mean)
    if n_logits:
        logits = (
            graph.columns(outputs, slice(n_continuous, n_continuous + n_logits)) if is_hybrid else outputs
        )
        _add_discrete(graph, spec.actions, logits)
    return graph.model()


def _add_continuous(graph: Graph, actor: Actor, mean: str) -> None:
    size = actor.actions.continuous_size
    log_std = graph.node("Clip", graph.constant(actor.log_std), min=LOG_STD_RANGE[0], max=LOG_STD_RANGE[1])
    noise = graph.node("RandomNormalLike", mean, dtype=onnx.TensorProto.FLOAT)
    sampled = graph.node("Add", mean, graph.node("Mul", noise, graph.node("Exp", log_std)))
    scale, centre, low, high = (graph.constant(part) for part in actor.action_mapping())

    def in_env_units(value: str) -> str:
        value = graph.node("Add", graph.node("Mul", value, scale), centre)
        return graph.node("Min", graph.node("Max", value, low), high)

    graph.output(CONTINUOUS_ACTIONS, in_env_units(sampled), [BATCH, size])
    graph.constant_output("continuous_action_output_shape", [size])
    graph.output(DETERMINISTIC + CONTINUOUS_ACTIONS, in_env_units(mean), [BATCH, size])


def _add_discrete(graph: Graph, actions: ActionSpec, logits: str) -> None:
    legal = graph.input(ACTION_MASKS, [actions.mask_size])
    penalty = graph.node("Mul", graph.node("Sub", graph.constant([1]), legal), graph.constant([MASKED_LOGIT]))
    masked = graph.node("Add", graph.node("Mul", logits, legal), penalty)
    parts = actions.branch_slices
    branches = [graph.columns(masked, part) for part in parts] if len(parts) > 1 else [masked]

    def sample(branch: str) -> str:
        # The same chain as in ML-Agents' own models, which is what Unity's importer is known to run.
        log_probs = graph.node("Log", graph.node("Softmax", branch, axis=1))
        return graph.node("Multinomial", log_probs, dtype=onnx.TensorProto.INT64, sample_size=1)

    def add_output(name: str, choices: list[str]) -> None:
        value = graph.join(choices)
        if any(actions.starts):
            value = graph.node("Add", value, graph.constant(actions.starts, np.int64))
        graph.output(name, value, [BATCH, len(parts)], onnx.TensorProto.INT64)

    add_output(DISCRETE_ACTIONS, [sample(branch) for branch in branches])
    graph.constant_output("discrete_action_output_shape", [actions.discrete_branches])
    likeliest = [graph.node("ArgMax", branch, axis=1, keepdims=1) for branch in branches]
    add_output(DETERMINISTIC + DISCRETE_ACTIONS, likeliest)
