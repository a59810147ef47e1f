"""The brain of a policy in training."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx.helper import tensor_dtype_to_np_dtype

from brainyard.brains.model_info import ACTION_MASKS, observation_name
from brainyard.brains.sessions import open_session
from brainyard.core.specs import BehaviorSpec
from brainyard.core.steps import Actions, Steps
from brainyard.nets.export import GUMBEL_NOISE, NORMAL_NOISE, export_sampler
from brainyard.nets.policy import Policy

Arrays = dict[str, NDArray[Any]]


class PolicyBrain:
    """Samples with `rng`; without one it takes the most likely action. `extras` last until the next call.

    It runs the policy's ONNX form on arrays that are bound once. For a small batch that costs under
    half of a JAX call, and needs no compiling and no padding. The price is a few milliseconds in `follow`.
    """

    def __init__(self, policy: Policy, spec: BehaviorSpec, rng: np.random.Generator | None = None) -> None:
        self._spec, self._rng = spec, rng
        self._starts = np.array(spec.actions.starts, np.int64)
        self._observations = [observation_name(index) for index in range(len(spec.observations))]
        self._storage: Arrays = {}
        self._capacity = 0
        self.follow(policy)

    def follow(self, policy: Policy) -> None:
        model = export_sampler(policy, self._spec)
        self._graph = model.graph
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
                inputs[GUMBEL_NOISE][...] = rng.gumbel(size=inputs[GUMBEL_NOISE].shape)
        self._session.run_with_iobinding(binding)
        if "bounded" in outputs:
            continuous = outputs["bounded"].copy()
        if "choices" in outputs:
            discrete = outputs["choices"] + self._starts
        return Actions(continuous, discrete, extras)

    def _bind(self, count: int) -> tuple[Any, Arrays, Arrays, Arrays]:
        """Every batch size uses the first rows of the same storage."""
        if count > self._capacity:
            self._capacity, self._bindings = 2 * count, {}
            for value in (*self._graph.input, *self._graph.output):
                tensor = value.type.tensor_type
                shape = (self._capacity, *(size.dim_value for size in tensor.shape.dim[1:]))
                self._storage[value.name] = np.zeros(shape, tensor_dtype_to_np_dtype(tensor.elem_type))
        binding = self._session.io_binding()
        inputs, outputs = (
            {value.name: self._storage[value.name][:count] for value in values}
            for values in (self._graph.input, self._graph.output)
        )
        for bind, arrays in ((binding.bind_input, inputs), (binding.bind_output, outputs)):
            for name, array in arrays.items():
                bind(name, "cpu", 0, array.dtype.type, array.shape, array.ctypes.data)
        extras = {name: array for name, array in outputs.items() if name != "bounded"}
        self._bindings[count] = binding, inputs, outputs, extras
        return self._bindings[count]
