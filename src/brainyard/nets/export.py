"""A policy as an ONNX graph: the model that ships, and the sampler that explores in training."""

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
from brainyard.nets.distributions import LOG_ROOT_TWO_PI, MASKED_LOGIT
from brainyard.nets.onnx_graph import BATCH, Graph
from brainyard.nets.policy import LOG_STD_RANGE, Actor, Policy
from brainyard.nets.weights import named_arrays

NORMAL_NOISE = "normal_noise"
GUMBEL_NOISE = "gumbel_noise"
_UNITY_MODEL_VERSION = 3
_FLOAT, _INT64 = onnx.TensorProto.FLOAT, onnx.TensorProto.INT64


def export_policy(policy: Policy, spec: BehaviorSpec) -> onnx.ModelProto:
    """The model with ML-Agents' inputs, outputs and constants."""
    graph, actions = Graph(named_arrays(policy)), spec.actions
    mean, branches = _mean_and_logits(graph, policy, spec)
    add_version(graph)
    if mean:
        shape = (BATCH, actions.continuous_size)
        sampled = _perturbed(graph, policy.actor, mean, graph.node("RandomNormalLike", mean, dtype=_FLOAT))
        graph.output(CONTINUOUS_ACTIONS, _bounded(graph, policy.actor, sampled), shape)
        graph.constant_output("continuous_action_output_shape", [actions.continuous_size])
        graph.output(DETERMINISTIC + CONTINUOUS_ACTIONS, _bounded(graph, policy.actor, mean), shape)
    if branches:
        samples = graph.join([sample_of(graph, logits) for logits in branches])
        add_choices(graph, actions, samples, graph.join([graph.node("ArgMax", x, axis=1) for x in branches]))
    return graph.model()


def add_version(graph: Graph) -> None:
    graph.constant_output("version_number", [_UNITY_MODEL_VERSION])
    graph.constant_output("memory_size", [0])


def add_choices(graph: Graph, actions: ActionSpec, sampled: str, likeliest: str) -> None:
    """The discrete outputs, from choices that count from 0."""

    def add(name: str, value: str) -> None:
        if any(actions.starts):
            value = graph.node("Add", value, graph.constant(actions.starts, np.int64))
        graph.output(name, value, (BATCH, len(actions.discrete_branches)), _INT64)

    add(DISCRETE_ACTIONS, sampled)
    graph.constant_output("discrete_action_output_shape", [actions.discrete_branches])
    add(DETERMINISTIC + DISCRETE_ACTIONS, likeliest)


def sample_of(graph: Graph, logits: str) -> str:
    """The same chain as in ML-Agents' own models, which is what Unity's importer is known to run."""
    log_probs = graph.node("Log", graph.node("Softmax", logits, axis=1))
    return graph.node("Multinomial", log_probs, dtype=_INT64, sample_size=1)


def masked(graph: Graph, logits: str, legal: str) -> str:
    penalty = graph.node("Mul", graph.node("Sub", graph.constant([1]), legal), graph.constant([MASKED_LOGIT]))
    return graph.node("Add", graph.node("Mul", logits, legal), penalty)


def export_sampler(policy: Policy, spec: BehaviorSpec) -> onnx.ModelProto:
    """Takes its noise as inputs. Gives `bounded` actions, and the `continuous` and `choices` behind them.

    The last two are in the network's units, and `log_probs` has a column for each of them.
    """
    graph, actions = Graph(named_arrays(policy)), spec.actions
    mean, branches = _mean_and_logits(graph, policy, spec)
    log_probs, choices = [], []
    if mean:
        shape = (BATCH, actions.continuous_size)
        noise = graph.input(NORMAL_NOISE, shape[1:])
        sampled = _perturbed(graph, policy.actor, mean, noise)
        graph.output("bounded", _bounded(graph, policy.actor, sampled), shape)
        graph.output("continuous", sampled, shape)
        exponent = graph.node("Mul", graph.node("Mul", noise, noise), graph.constant([-0.5]))
        scale = np.clip(policy.actor.log_std, *LOG_STD_RANGE) + LOG_ROOT_TWO_PI
        log_probs.append(graph.node("Sub", exponent, graph.constant(scale)))
    if branches:
        noises = graph.split(graph.input(GUMBEL_NOISE, [actions.mask_size]), actions.discrete_branches)
        for logits, noise in zip(branches, noises, strict=True):
            noisy = graph.node("Add", logits, noise)
            choices.append(graph.node("ArgMax", noisy, axis=1))
            one_hot = graph.node("Hardmax", noisy, axis=1)
            chosen = graph.node("Mul", graph.node("LogSoftmax", logits, axis=1), one_hot)
            log_probs.append(graph.node("ReduceSum", chosen, axes=[1]))
        graph.output("choices", graph.join(choices), (BATCH, len(branches)), _INT64)
    graph.output("log_probs", graph.join(log_probs), (BATCH, actions.continuous_size + len(branches)))
    return graph.model()


def _mean_and_logits(graph: Graph, policy: Policy, spec: BehaviorSpec) -> tuple[str | None, list[str]]:
    """The Gaussian's mean, if there is one, and each branch's masked logits."""
    actions = spec.actions
    observations = [graph.input(observation_name(i), each.shape) for i, each in enumerate(spec.observations)]
    features = policy.inputs.to_onnx(graph, observations, spec.observations)
    outputs = policy.actor.head.to_onnx(graph, policy.actor.body.to_onnx(graph, features))
    parts = graph.split(outputs, [size for size in (actions.continuous_size, actions.mask_size) if size])
    mean = parts[0] if actions.continuous_size else None
    if not actions.mask_size:
        return mean, []
    legal = graph.input(ACTION_MASKS, [actions.mask_size])
    return mean, graph.split(masked(graph, parts[-1], legal), actions.discrete_branches)


def _perturbed(graph: Graph, actor: Actor, mean: str, noise: str) -> str:
    log_std = graph.node("Clip", graph.constant(actor.log_std), min=LOG_STD_RANGE[0], max=LOG_STD_RANGE[1])
    return graph.node("Add", mean, graph.node("Mul", noise, graph.node("Exp", log_std)))


def _bounded(graph: Graph, actor: Actor, value: str) -> str:
    """From the network's units to the environment's."""
    low, high = np.array(actor.actions.low), np.array(actor.actions.high)
    has_both = np.isfinite(low) & np.isfinite(high)
    # Without both bounds there is no natural scale: use 1, and start inside the bound that exists.
    lower = np.where(has_both, low, np.maximum(low, np.minimum(high - 2, -1)))
    upper = np.where(has_both, high, lower + 2)
    largest = np.finfo(np.float32).max
    steps = {"Mul": (upper - lower) / 2 / actor.reach, "Add": (upper + lower) / 2, "Max": low, "Min": high}
    for operator, operand in steps.items():
        value = graph.node(operator, value, graph.constant(np.clip(operand, -largest, largest)))
    return value
