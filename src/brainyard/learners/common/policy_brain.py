"""The brain of a policy in training."""

from collections.abc import Iterable
from dataclasses import replace

import jax
import numpy as np
from onnx import ValueInfoProto
from onnx.helper import tensor_dtype_to_np_dtype

from brainyard.brains.sampler import Arrays, Sampler, SamplerModel
from brainyard.core.specs import BehaviorSpec
from brainyard.nets.body import Body
from brainyard.nets.onnx.graph import Graph
from brainyard.nets.onnx.policy import export_sampler
from brainyard.nets.policy import Policy
from brainyard.nets.weights import named_arrays


class PolicyBrain(Sampler):
    """`follow` takes a few milliseconds, unless the brain is `live`.

    The weights are then inputs, which `follow` overwrites, and each decision is a little slower.
    """

    def __init__(
        self,
        policy: Policy,
        spec: BehaviorSpec,
        rng: np.random.Generator | None = None,
        *,
        companion: Body | None = None,
        live: bool = False,
    ) -> None:
        self.policy, self._companion = jax.tree.map(np.array, policy) if live else policy, companion
        super().__init__(_exported(self.policy, spec, companion, live), rng)

    def portable(self) -> SamplerModel:
        """Live, so that a worker takes new weights without opening a new session."""
        model = self._model
        if not model.weights:
            model = _exported(self.policy, model.spec, self._companion, True)
        return replace(model, epsilon=self.epsilon)

    def follow(self, policy: Policy, companion: Body | None = None) -> None:
        if self._model.weights:
            for live, learned in zip(jax.tree.leaves(self.policy), jax.tree.leaves(policy), strict=True):
                live[...] = learned
        else:
            self.policy, self._companion = policy, companion
            self.load(_exported(policy, self._model.spec, companion, False))


def _exported(policy: Policy, spec: BehaviorSpec, companion: Body | None, live: bool) -> SamplerModel:
    arrays = named_arrays(policy)
    model = export_sampler(Graph(arrays, is_live=live), policy, spec, companion)
    weights = {each.name: arrays[each.name] for each in model.graph.input if each.name in arrays}
    # A user's encoder may write a weight in another form, which would then never change.
    if live and weights.keys() < {key for key in arrays if "actor.value." not in key}:
        return _exported(policy, spec, companion, False)
    return SamplerModel(
        model.SerializeToString(),
        spec,
        _without_rows(each for each in model.graph.input if each.name not in arrays),
        _without_rows(model.graph.output),
        weights,
        0.0 if policy.actor.form == "greedy" else None,
    )


def _without_rows(values: Iterable[ValueInfoProto]) -> Arrays:
    tensors = {value.name: value.type.tensor_type for value in values}
    return {
        name: np.empty(
            (0, *(size.dim_value for size in tensor.shape.dim[1:])),
            tensor_dtype_to_np_dtype(tensor.elem_type),
        )
        for name, tensor in tensors.items()
    }
