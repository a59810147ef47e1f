"""The brain of a policy in training."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx.helper import tensor_dtype_to_np_dtype

from brainyard.brains.memory import AgentMemory
from brainyard.brains.model_info import ACTION_MASKS, observation_name
from brainyard.brains.sessions import open_session
from brainyard.core.specs import BehaviorSpec
from brainyard.core.steps import Actions, Steps
from brainyard.nets.body import Body
from brainyard.nets.export import GUMBEL_NOISE, MEMORY, NEXT_MEMORY, NORMAL_NOISE, export_sampler
from brainyard.nets.onnx_graph import Graph
from brainyard.nets.policy import Policy
from brainyard.nets.weights import named_arrays

Arrays = dict[str, NDArray[Any]]
# Drowns any advantage, but not a mask.
_RANDOM_CHOICE_SCALE = 1e6


class PolicyBrain:
    """Samples with `rng`; without one it takes the most likely action. `extras` last until the next call.

    It runs the policy's ONNX form on arrays that are bound once. For a small batch that costs under
    half of a JAX call, and needs no compiling and no padding. `follow` takes a few milliseconds, unless
    it is `live`: the weights are then inputs, to be changed in place, and each decision is a little slower.
    A greedy policy chooses at random for a share `epsilon` of its rows.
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
        self.epsilon = 0.0 if policy.actor.form == "greedy" else None
        self._spec, self._rng = spec, rng
        self._starts = np.array(spec.actions.starts, np.int64)
        self._observations = [observation_name(index) for index in range(len(spec.observations))]
        self._storage: Arrays = {}
        self._weights: Arrays = {}
        self._capacity = 0
        self._memory = AgentMemory(policy.actor.body.memory_size * (2 if companion else 1))
        self._open(policy, companion, live)
        # A user's encoder may write a weight in another form, which would then never change.
        if live and self._weights.keys() < {key for key in named_arrays(policy) if "actor.value." not in key}:
            self._open(policy, companion, False)

    def follow(self, policy: Policy, companion: Body | None = None) -> None:
        """A live brain reads the arrays that it was made with, so it follows by itself."""
        if not self._weights:
            self._open(policy, companion, False)

    def _open(self, policy: Policy, companion: Body | None, live: bool) -> None:
        arrays = named_arrays(policy)
        model = export_sampler(Graph(arrays, is_live=live), policy, self._spec, companion)
        self._weights = {each.name: arrays[each.name] for each in model.graph.input if each.name in arrays}
        self._inputs = [each for each in model.graph.input if each.name not in arrays]
        self._outputs = list(model.graph.output)
        self._session = open_session(model.SerializeToString(), "The policy")
        self._bindings: dict[int, tuple[Any, Arrays, Arrays, Arrays]] = {}

    def decide(self, steps: Steps) -> Actions:
        count, rng = len(steps), self._rng
        binding, inputs, outputs, extras = self._bindings.get(count) or self._bind(count)
        for name, observation in zip(self._observations, steps.observations, strict=True):
            inputs[name][...] = observation
        continuous = discrete = None
        if rng and NORMAL_NOISE in inputs:
            rng.standard_normal(dtype=np.float32, out=inputs[NORMAL_NOISE])
        if ACTION_MASKS in inputs:
            inputs[ACTION_MASKS][...] = 1.0 if steps.action_masks is None else steps.action_masks
            if rng:
                noise = inputs[GUMBEL_NOISE]
                if self.epsilon is None:
                    noise[...] = rng.gumbel(size=noise.shape)
                else:
                    rng.random(dtype=np.float32, out=noise)
                    noise *= _RANDOM_CHOICE_SCALE * (rng.random((count, 1)) < self.epsilon)
        if MEMORY in inputs:
            inputs[MEMORY][...] = self._memory.recall(steps)
        self._session.run_with_iobinding(binding)
        if MEMORY in inputs:
            self._memory.remember(steps, outputs[NEXT_MEMORY])
        if "bounded" in outputs:
            continuous = outputs["bounded"].copy()
        if "choices" in outputs:
            discrete = outputs["choices"] + self._starts
        return Actions(continuous, discrete, extras)

    def _bind(self, count: int) -> tuple[Any, Arrays, Arrays, Arrays]:
        """Every batch size uses the first rows of the same storage."""
        if count > self._capacity:
            self._capacity, self._bindings = 2 * count, {}
            for value in (*self._inputs, *self._outputs):
                tensor = value.type.tensor_type
                shape = (self._capacity, *(size.dim_value for size in tensor.shape.dim[1:]))
                self._storage[value.name] = np.zeros(shape, tensor_dtype_to_np_dtype(tensor.elem_type))
        binding = self._session.io_binding()
        inputs, outputs = (
            {value.name: self._storage[value.name][:count] for value in values}
            for values in (self._inputs, self._outputs)
        )
        for bind, arrays in ((binding.bind_input, inputs | self._weights), (binding.bind_output, outputs)):
            for name, array in arrays.items():
                bind(name, "cpu", 0, array.dtype.type, array.shape, array.ctypes.data)
        extras = {name: array for name, array in outputs.items() if name not in ("bounded", NEXT_MEMORY)}
        if MEMORY in inputs:
            extras[MEMORY] = inputs[MEMORY]
        self._bindings[count] = binding, inputs, outputs, extras
        return self._bindings[count]
