"""Running a policy in training from its ONNX form, which takes its noise as inputs."""

from dataclasses import dataclass, replace

import numpy as np
from onnxruntime import IOBinding

from brainyard.brains.memory import AgentMemory
from brainyard.brains.model_info import ACTION_MASKS, observation_name
from brainyard.brains.noise import HeldNoise
from brainyard.brains.sessions import open_session
from brainyard.core.protocols import Brain
from brainyard.core.specs import BehaviorSpec
from brainyard.core.steps import Actions, Steps

NORMAL_NOISE, GUMBEL_NOISE = "normal_noise", "gumbel_noise"
MEMORY, NEXT_MEMORY = "memory", "next_memory"
# Drowns any advantage, but not a mask.
RANDOM_CHOICE_SCALE = 1e6
_SEARCHING_WIDTH = 3.0

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class SamplerModel:
    """A graph from `export_sampler`. `inputs` and `outputs` have no rows; `weights` are further inputs."""

    data: bytes
    spec: BehaviorSpec
    inputs: Arrays
    outputs: Arrays
    weights: Arrays
    epsilon: float | None
    is_searching: bool = False

    def brain(self, rng: np.random.Generator, earlier: Brain | None = None) -> Brain:
        weights = {name: np.array(each, order="C") for name, each in self.weights.items()}
        model = replace(self, weights=weights)
        if not isinstance(earlier, ActionSampler):
            return ActionSampler(model, rng)
        earlier.load(model)
        earlier.epsilon, earlier.is_searching = self.epsilon, self.is_searching
        return earlier


class ActionSampler:
    """The brain that explores. It samples with `rng`, and without one takes the likeliest action.

    It runs on arrays that are bound once, so `extras` last only until the next call. For a small batch that
    costs under half of a JAX call. A greedy policy chooses at random for a share `epsilon` of its rows.
    While it `is_searching` for a first reward, its noise is wider, and each agent holds it for a while.
    """

    def __init__(self, model: SamplerModel, rng: np.random.Generator | None) -> None:
        self.epsilon, self.is_searching, self._rng = model.epsilon, model.is_searching, rng
        self._starts = np.array(model.spec.actions.starts, np.int64)
        self._observations = [observation_name(index) for index in range(len(model.spec.observations))]
        self._storage: Arrays = {}
        self._capacity = 0
        self._model = replace(model, data=b"")
        self.clear_memory()
        self.load(model)

    def load(self, model: SamplerModel) -> None:
        if model.data != self._model.data:
            self._session = open_session(model.data, "The policy")
        self._model = model
        self._bindings: dict[int, tuple[IOBinding, Arrays, Arrays, Arrays]] = {}

    def clear_memory(self) -> None:
        inputs, actions = self._model.inputs, self._model.spec.actions
        self._memory = AgentMemory(inputs[MEMORY].shape[1] if MEMORY in inputs else 0)
        self._held = self._rng and HeldNoise(actions.continuous_size + actions.mask_size, self._rng)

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
                    noise *= RANDOM_CHOICE_SCALE * (rng.random((count, 1)) < self.epsilon)
        if self._held and self.is_searching:
            if NORMAL_NOISE in inputs:
                inputs[NORMAL_NOISE] *= _SEARCHING_WIDTH
            self._held.apply(steps, *(inputs[x] for x in (NORMAL_NOISE, GUMBEL_NOISE) if x in inputs))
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

    def _bind(self, count: int) -> tuple[IOBinding, Arrays, Arrays, Arrays]:
        """Binds arrays of `count` rows. Every batch size uses the first rows of the same storage."""
        model = self._model
        if count > self._capacity:
            self._capacity, self._bindings = 2 * count, {}
            for name, empty in (model.inputs | model.outputs).items():
                self._storage[name] = np.zeros((self._capacity, *empty.shape[1:]), empty.dtype)
        binding = self._session.io_binding()
        inputs, outputs = (
            {name: self._storage[name][:count] for name in names} for names in (model.inputs, model.outputs)
        )
        for bind, arrays in ((binding.bind_input, inputs | model.weights), (binding.bind_output, outputs)):
            for name, array in arrays.items():
                bind(name, "cpu", 0, array.dtype.type, array.shape, array.ctypes.data)
        extras = {name: array for name, array in outputs.items() if name not in ("bounded", NEXT_MEMORY)}
        if MEMORY in inputs:
            extras[MEMORY] = inputs[MEMORY]
        self._bindings[count] = binding, inputs, outputs, extras
        return self._bindings[count]
