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
from brainyard.nets.distributions import LOG_ROOT_TWO_PI, MASKED_LOGIT
from brainyard.nets.onnx.graph import BATCH, Graph
from brainyard.nets.policy import LOG_STD_RANGE, SQUASHED_LOG_STD_RANGE, Actor, Policy
from brainyard.nets.weights import named_arrays

_UNITY_MODEL_VERSION = 3
_FLOAT, _INT64 = onnx.TensorProto.FLOAT, onnx.TensorProto.INT64


def export_policy(policy: Policy, spec: BehaviorSpec) -> onnx.ModelProto:
    """The model with ML-Agents' inputs, outputs and constants."""
    graph, actor, actions = Graph(named_arrays(policy)), policy.actor, spec.actions
    observations = policy.inputs.to_onnx(graph, spec.observations)
    legal = graph.input(ACTION_MASKS, [actions.mask_size]) if actions.mask_size else ""
    size = actor.body.memory_size
    memory = graph.reshape(graph.input(RECURRENT_IN, [1, size]), -1, size) if size else ""
    hidden, memory = actor.body.to_onnx(graph, observations, memory)
    mean, log_std, branches = _heads(graph, actor, hidden, legal)
    add_version(graph, size)
    if mean:
        shape = (BATCH, actions.continuous_size)
        sampled = _perturbed(graph, mean, log_std, graph.node("RandomNormalLike", mean, dtype=_FLOAT))
        graph.output(CONTINUOUS_ACTIONS, _bounded(graph, actor, sampled), shape)
        graph.constant_output("continuous_action_output_shape", [actions.continuous_size])
        graph.output(DETERMINISTIC + CONTINUOUS_ACTIONS, _bounded(graph, actor, mean), shape)
    if branches:
        likeliest = graph.join([graph.node("ArgMax", x, axis=1) for x in branches])
        samples = likeliest if actor.form == "greedy" else graph.join([sample_of(graph, x) for x in branches])
        add_choices(graph, actions, samples, likeliest)
    if size:
        graph.output(RECURRENT_OUT, graph.reshape(memory, -1, 1, size), (BATCH, 1, size))
    return graph.model()


def add_version(graph: Graph, memory_size: int = 0) -> None:
    graph.constant_output("version_number", [_UNITY_MODEL_VERSION])
    graph.constant_output("memory_size", [memory_size])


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


def export_sampler(
    graph: Graph, policy: Policy, spec: BehaviorSpec, companion: Body | None
) -> onnx.ModelProto:
    """Takes its noise as inputs. Gives `bounded` actions, and the `continuous` and `choices` behind them.

    The last two are in the network's units, and `log_probs` has a column for each of them. SAC has
    `entropies` instead: the continuous actions', if any, then each branch's. A `companion` only keeps its
    memory, after the actor's.
    """
    actor, actions = policy.actor, spec.actions
    observations = policy.inputs.to_onnx(graph, spec.observations)
    legal = graph.input(ACTION_MASKS, [actions.mask_size]) if actions.mask_size else ""
    bodies = [actor.body, *([companion] if companion else [])]
    sizes = [body.memory_size for body in bodies]
    before = graph.split(graph.input(MEMORY, [sum(sizes)]), sizes) if any(sizes) else [""]
    hidden, after = zip(
        *(body.to_onnx(graph, observations, own) for body, own in zip(bodies, before, strict=True)),
        strict=True,
    )
    if any(sizes):
        graph.output(NEXT_MEMORY, graph.join(after), (BATCH, sum(sizes)))
    mean, log_std, branches = _heads(graph, actor, hidden[0], legal)
    log_probs, choices, entropies = [], [], []
    if mean:
        shape = (BATCH, actions.continuous_size)
        noise = graph.input(NORMAL_NOISE, shape[1:])
        sampled = _perturbed(graph, mean, log_std, noise)
        graph.output("bounded", _bounded(graph, actor, sampled), shape)
        graph.output("continuous", sampled, shape)
        if actor.form == "clipped":
            exponent = graph.node("Mul", graph.node("Mul", noise, noise), graph.constant([-0.5]))
            log_probs.append(
                graph.node("Sub", exponent, graph.node("Add", log_std, graph.constant([LOG_ROOT_TWO_PI])))
            )
        elif actor.form == "squashed":
            entropies.append(_squashed_entropy(graph, sampled, log_std, noise))
    if branches:
        noises = graph.split(graph.input(GUMBEL_NOISE, [actions.mask_size]), actions.discrete_branches)
        for logits, noise in zip(branches, noises, strict=True):
            noisy = graph.node("Add", logits, noise)
            choices.append(graph.node("ArgMax", noisy, axis=1))
            if actor.form == "clipped":
                chosen = graph.node(
                    "Mul", graph.node("LogSoftmax", logits, axis=1), graph.node("Hardmax", noisy, axis=1)
                )
                log_probs.append(graph.node("ReduceSum", chosen, axes=[1]))
            elif actor.form == "squashed":
                terms = graph.node(
                    "Mul", *(graph.node(op, logits, axis=1) for op in ("Softmax", "LogSoftmax"))
                )
                entropies.append(graph.node("Neg", graph.node("ReduceSum", terms, axes=[1])))
        graph.output("choices", graph.join(choices), (BATCH, len(branches)), _INT64)
    if log_probs:
        graph.output("log_probs", graph.join(log_probs), (BATCH, actions.continuous_size + len(branches)))
    if entropies:
        graph.output("entropies", graph.join(entropies), (BATCH, len(entropies)))
    return graph.model()


def _squashed_entropy(graph: Graph, raw: str, log_std: str, noise: str) -> str:
    """Minus the log density of tanh(raw), where log tanh' is 2 (log 2 - raw - softplus(-2 raw))."""
    minus_two = graph.constant([-2])
    doubled = graph.node("Mul", raw, minus_two)
    terms = (
        graph.node("Mul", graph.node("Mul", noise, noise), graph.constant([0.5])),
        log_std,
        doubled,
        graph.node("Mul", graph.node("Softplus", doubled), minus_two),
        graph.constant([LOG_ROOT_TWO_PI + np.log(4)]),
    )
    return graph.node("ReduceSum", graph.node("Sum", *terms), axes=[1])


def _heads(graph: Graph, actor: Actor, hidden: str, legal: str) -> tuple[str, str, list[str]]:
    """The Gaussian's mean and log spread, if there is one, and each branch's masked logits."""
    size, choices = actor.actions.continuous_size, actor.actions.mask_size
    outputs = actor.head.to_onnx(graph, actor.neck.to_onnx(graph, [hidden])[0] if actor.neck else hidden)
    if actor.form == "greedy":
        signals = graph.reshape(outputs, -1, len(actor.head.bias) // choices, choices)
        outputs = graph.node("ReduceSum", signals, axes=[1], keepdims=0)
    widths = {"mean": size, "logits": choices, "log_std": size if actor.form == "squashed" else 0}
    widths = {name: width for name, width in widths.items() if width}
    parts = dict(zip(widths, graph.split(outputs, list(widths.values())), strict=True))
    branches = (
        graph.split(masked(graph, parts["logits"], legal), actor.actions.discrete_branches) if choices else []
    )
    if not size:
        return "", "", branches
    low, high = SQUASHED_LOG_STD_RANGE if "log_std" in parts else LOG_STD_RANGE
    log_std = graph.node("Clip", parts.get("log_std") or graph.constant(actor.log_std), min=low, max=high)
    return parts["mean"], log_std, branches


def _perturbed(graph: Graph, mean: str, log_std: str, noise: str) -> str:
    return graph.node("Add", mean, graph.node("Mul", noise, graph.node("Exp", log_std)))


def _bounded(graph: Graph, actor: Actor, value: str) -> str:
    """From the network's units to the environment's."""
    if actor.form == "squashed":
        value = graph.node("Tanh", value)
    actions, largest = actor.actions, np.finfo(np.float32).max
    centre, half = actions.unit_scale
    steps = {
        "Mul": half / actor.reach,
        "Add": centre,
        "Max": np.array(actions.low),
        "Min": np.array(actions.high),
    }
    for operator, operand in steps.items():
        value = graph.node(operator, value, graph.constant(np.clip(operand, -largest, largest)))
    return value
