"""An actor's distribution in an ONNX graph, and how a graph samples it. `distributions.py` is JAX's form."""

from dataclasses import dataclass

import numpy as np
from onnx import TensorProto

from brainyard.nets.distributions import LOG_ROOT_TWO_PI, MASKED_LOGIT
from brainyard.nets.graph import Tensor
from brainyard.nets.policy import LOG_STD_RANGE, SQUASHED_LOG_STD_RANGE, Actor


@dataclass(frozen=True)
class Gaussian:
    """The continuous actions' distribution, in the network's units."""

    mean: Tensor
    log_std: Tensor

    def sample(self, normal: Tensor) -> Tensor:
        return self.mean + normal * self.log_std.apply("Exp")

    def log_probs(self, normal: Tensor) -> Tensor:
        """The log density of each value that `normal` gives."""
        return normal * normal * -0.5 - (self.log_std + LOG_ROOT_TWO_PI)

    def squashed_entropy(self, sample: Tensor, normal: Tensor) -> Tensor:
        """Minus the log density of tanh(x), where log tanh' is 2 (log 2 - x - softplus(-2 x))."""
        minus_two = sample.graph.constant([-2])
        doubled = sample * minus_two
        half_square, softplus = normal * normal * 0.5, doubled.apply("Softplus") * minus_two
        return half_square.apply("Sum", self.log_std, doubled, softplus, LOG_ROOT_TWO_PI + np.log(4)).sum(1)


@dataclass(frozen=True)
class Categorical:
    """One branch's distribution. Its choices count from 0."""

    logits: Tensor

    def likeliest(self) -> Tensor:
        return self.logits.apply("ArgMax", axis=1)

    def sample(self) -> Tensor:
        """A choice drawn by the runtime, with ML-Agents' own operators, which Unity is known to run."""
        log_probs = self.logits.apply("Softmax", axis=1).apply("Log")
        return log_probs.apply("Multinomial", dtype=TensorProto.INT64, sample_size=1)

    def with_noise(self, noise: Tensor) -> "Categorical":
        """The distribution whose likeliest choice is a sample of this one, if `noise` is Gumbel's."""
        return Categorical(self.logits + noise)

    def log_prob(self, noisy: "Categorical") -> Tensor:
        """The log probability of the choice that is likeliest in `noisy`."""
        return (self.logits.apply("LogSoftmax", axis=1) * noisy.logits.apply("Hardmax", axis=1)).sum(1)

    def entropy(self) -> Tensor:
        terms = self.logits.apply("Softmax", axis=1) * self.logits.apply("LogSoftmax", axis=1)
        return terms.sum(1).apply("Neg")


def distribution(
    actor: Actor, hidden: Tensor, legal: Tensor | None
) -> tuple[Gaussian | None, list[Categorical]]:
    """The ONNX form of `Actor.distribution`."""
    size, choices = actor.actions.continuous_size, actor.actions.mask_size
    if actor.actor_head:
        hidden, _ = actor.actor_head.to_onnx([hidden])
    outputs = actor.head.to_onnx(hidden)
    if actor.form == "greedy":
        outputs = outputs.reshape(-1, len(actor.head.bias) // choices, choices).sum(1, keepdims=0)
    widths = {"mean": size, "logits": choices, "log_std": size if actor.form == "squashed" else 0}
    widths = {name: width for name, width in widths.items() if width}
    parts = dict(zip(widths, outputs.split(list(widths.values())), strict=True))
    logits = masked(parts["logits"], legal).split(actor.actions.discrete_branches) if legal else []
    branches = [Categorical(each) for each in logits]
    if not size:
        return None, branches
    low, high = SQUASHED_LOG_STD_RANGE if actor.log_std is None else LOG_STD_RANGE
    log_std = parts["log_std"] if actor.log_std is None else actor.log_std
    return Gaussian(parts["mean"], hidden.graph.node("Clip", log_std, min=low, max=high)), branches


def masked(logits: Tensor, legal: Tensor) -> Tensor:
    """`logits`, with `MASKED_LOGIT` where `legal` is 0."""
    penalty = (1 - legal) * MASKED_LOGIT
    return logits * legal + penalty


def bounded(actor: Actor, value: Tensor) -> Tensor:
    """Continuous actions, from the network's units to the environment's."""
    if actor.form == "squashed":
        value = value.apply("Tanh")
    actions, largest = actor.actions, np.finfo(np.float32).max
    centre, half = actions.unit_scale
    low, high = np.array(actions.low), np.array(actions.high)
    steps = {"Mul": half / actor.action_scale, "Add": centre, "Max": low, "Min": high}
    for operator, operand in steps.items():
        value = value.apply(operator, np.clip(operand, -largest, largest))
    return value
