"""The brain of a policy in training."""

from collections.abc import Iterable
from dataclasses import replace

import jax
import numpy as np
from onnx import ValueInfoProto
from onnx.helper import tensor_dtype_to_np_dtype

from brainyard.brains.sampler import ActionSampler, Arrays, SamplerModel
from brainyard.core.specs import BehaviorSpec
from brainyard.nets.body import Body
from brainyard.nets.graph import Graph
from brainyard.nets.onnx.policy import export_sampler
from brainyard.nets.policy import Policy
from brainyard.nets.weights import named_arrays


class PolicyBrain(ActionSampler):
    """Runs a policy with onnxruntime, and follows its weights as they are trained.

    `follow` takes a few milliseconds, unless the brain is `live`: the weights are then inputs, and each
    decision is a little slower. A `critic_body` with memory is run too, so that its memory is recorded.
    """

    def __init__(
        self,
        policy: Policy,
        spec: BehaviorSpec,
        rng: np.random.Generator | None = None,
        *,
        critic_body: Body | None = None,
        live: bool = False,
    ) -> None:
        self.policy, self._critic_body = jax.tree.map(np.array, policy) if live else policy, critic_body
        super().__init__(_exported(self.policy, spec, critic_body, live), rng)

    def portable(self) -> SamplerModel:
        """Its present weights for a worker. They are live, so the worker opens no new session for them."""
        model = self._model
        if not model.weights:
            model = _exported(self.policy, model.spec, self._critic_body, True)
        return replace(model, epsilon=self.epsilon, is_searching=self.is_searching)

    def follow(self, policy: Policy, critic_body: Body | None = None) -> None:
        if self._model.weights:
            for live, learned in zip(jax.tree.leaves(self.policy), jax.tree.leaves(policy), strict=True):
                live[...] = learned
        else:
            self.policy, self._critic_body = policy, critic_body
            self.load(_exported(policy, self._model.spec, critic_body, False))


def _exported(policy: Policy, spec: BehaviorSpec, critic_body: Body | None, live: bool) -> SamplerModel:
    arrays = named_arrays(policy)
    model = export_sampler(Graph(arrays, is_live=live), policy, spec, critic_body)
    weights = {each.name: arrays[each.name] for each in model.graph.input if each.name in arrays}
    # A user's encoder may write a weight in another form, which would then never change.
    if live and weights.keys() < {key for key in arrays if "actor.value." not in key}:
        return _exported(policy, spec, critic_body, False)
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
