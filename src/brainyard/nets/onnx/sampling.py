"""An actor's distribution in an ONNX graph, and how a graph samples it. `distributions.py` is JAX's form."""

from dataclasses import dataclass

import numpy as np
from onnx import TensorProto

from brainyard.nets.distributions import LOG_ROOT_TWO_PI, MASKED_LOGIT
from brainyard.nets.graph import Graph
from brainyard.nets.policy import LOG_STD_RANGE, SQUASHED_LOG_STD_RANGE, Actor


@dataclass(frozen=True)
class Gaussian:
    """The continuous actions' distribution, in the network's units."""

    graph: Graph
    mean: str
    log_std: str

    def sample(self, normal: str) -> str:
        graph = self.graph
        return graph.node("Add", self.mean, graph.node("Mul", normal, graph.node("Exp", self.log_std)))

    def log_probs(self, normal: str) -> str:
        """The log density of each value that `normal` gives."""
        graph = self.graph
        exponent = graph.node("Mul", graph.node("Mul", normal, normal), -0.5)
        return graph.node("Sub", exponent, graph.node("Add", self.log_std, LOG_ROOT_TWO_PI))

    def squashed_entropy(self, sample: str, normal: str) -> str:
        """Minus the log density of tanh(x), where log tanh' is 2 (log 2 - x - softplus(-2 x))."""
        graph = self.graph
        minus_two = graph.constant([-2])
        doubled = graph.node("Mul", sample, minus_two)
        terms = (
            graph.node("Mul", graph.node("Mul", normal, normal), 0.5),
            self.log_std,
            doubled,
            graph.node("Mul", graph.node("Softplus", doubled), minus_two),
            LOG_ROOT_TWO_PI + np.log(4),
        )
        return graph.node("ReduceSum", graph.node("Sum", *terms), axes=[1])


@dataclass(frozen=True)
class Categorical:
    """One branch's distribution. Its choices count from 0."""

    graph: Graph
    logits: str

    def likeliest(self) -> str:
        return self.graph.node("ArgMax", self.logits, axis=1)

    def sample(self) -> str:
        """A choice drawn by the runtime, with ML-Agents' own operators, which Unity is known to run."""
        log_probs = self.graph.node("Log", self.graph.node("Softmax", self.logits, axis=1))
        return self.graph.node("Multinomial", log_probs, dtype=TensorProto.INT64, sample_size=1)

    def with_noise(self, noise: str) -> "Categorical":
        """The distribution whose likeliest choice is a sample of this one, if `noise` is Gumbel's."""
        return Categorical(self.graph, self.graph.node("Add", self.logits, noise))

    def log_prob(self, noisy: "Categorical") -> str:
        """The log probability of the choice that is likeliest in `noisy`."""
        graph = self.graph
        log_probs = graph.node("LogSoftmax", self.logits, axis=1)
        chosen = graph.node("Mul", log_probs, graph.node("Hardmax", noisy.logits, axis=1))
        return graph.node("ReduceSum", chosen, axes=[1])

    def entropy(self) -> str:
        graph = self.graph
        terms = graph.node("Mul", *(graph.node(op, self.logits, axis=1) for op in ("Softmax", "LogSoftmax")))
        return graph.node("Neg", graph.node("ReduceSum", terms, axes=[1]))


def distribution(
    graph: Graph, actor: Actor, hidden: str, legal: str
) -> tuple[Gaussian | None, list[Categorical]]:
    """The ONNX form of `Actor.distribution`."""
    size, choices = actor.actions.continuous_size, actor.actions.mask_size
    if actor.actor_head:
        hidden, _ = actor.actor_head.to_onnx(graph, [hidden])
    outputs = actor.head.to_onnx(graph, hidden)
    if actor.form == "greedy":
        signals = graph.reshape(outputs, -1, len(actor.head.bias) // choices, choices)
        outputs = graph.node("ReduceSum", signals, axes=[1], keepdims=0)
    widths = {"mean": size, "logits": choices, "log_std": size if actor.form == "squashed" else 0}
    widths = {name: width for name, width in widths.items() if width}
    parts = dict(zip(widths, graph.split(outputs, list(widths.values())), strict=True))
    logits = (
        graph.split(masked(graph, parts["logits"], legal), actor.actions.discrete_branches) if choices else []
    )
    branches = [Categorical(graph, each) for each in logits]
    if not size:
        return None, branches
    low, high = SQUASHED_LOG_STD_RANGE if actor.log_std is None else LOG_STD_RANGE
    log_std = parts["log_std"] if actor.log_std is None else actor.log_std
    return Gaussian(graph, parts["mean"], graph.node("Clip", log_std, min=low, max=high)), branches


def masked(graph: Graph, logits: str, legal: str) -> str:
    """`logits`, with `MASKED_LOGIT` where `legal` is 0."""
    penalty = graph.node("Mul", graph.node("Sub", 1, legal), MASKED_LOGIT)
    return graph.node("Add", graph.node("Mul", logits, legal), penalty)


def bounded(graph: Graph, actor: Actor, value: str) -> str:
    """Continuous actions, from the network's units to the environment's."""
    if actor.form == "squashed":
        value = graph.node("Tanh", value)
    actions, largest = actor.actions, np.finfo(np.float32).max
    centre, half = actions.unit_scale
    low, high = np.array(actions.low), np.array(actions.high)
    steps = {"Mul": half / actor.action_scale, "Add": centre, "Max": low, "Min": high}
    for operator, operand in steps.items():
        value = graph.node(operator, value, np.clip(operand, -largest, largest))
    return value
