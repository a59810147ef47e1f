"""The base of PPO, SAC, DQN and BC."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
import onnx

from brainyard.core.protocols import Brain, LearnerState
from brainyard.core.specs import BehaviorSpec
from brainyard.learners.common.policy_brain import PolicyBrain
from brainyard.learners.common.stored import has_all, learner_state, moments_behind, require_same
from brainyard.nets.devices import configure_jax
from brainyard.nets.normalizer import Inputs, initial_moments
from brainyard.nets.onnx.policy import export_policy
from brainyard.nets.policy import Actor, Policy
from brainyard.nets.settings import NetworkSettings
from brainyard.nets.weights import named_arrays, with_arrays


class PolicyLearner(ABC):
    """A learner whose model is an `Actor` behind an observation normaliser."""

    algo: ClassVar[str]
    _training_brain: PolicyBrain

    def __init__(self, spec: BehaviorSpec, network: NetworkSettings, seed: int) -> None:
        configure_jax()
        self.spec, self.network = spec, network
        self._rng = np.random.default_rng(seed)
        self._observed = initial_moments(spec.observations, network)

    @property
    @abstractmethod
    def _actor(self) -> Actor:
        """The actor that plays and is exported."""

    def _inputs(self) -> Inputs:
        return Inputs.of(self._observed)

    def _policy(self) -> Policy:
        return Policy(self._inputs(), self._actor)

    def brain(self, training: bool) -> Brain:
        return self._training_brain if training else PolicyBrain(self._policy(), self.spec)

    def export(self) -> onnx.ModelProto:
        return export_policy(self._policy(), self.spec)

    def _state_with(self, arrays: dict[str, np.ndarray], **values: object) -> LearnerState:
        arrays = arrays | named_arrays(self._observed, "observed.")
        return learner_state(arrays, self.algo, self.network, self._rng, **values)

    def _restore_policy(self, state: LearnerState, weights_only: bool) -> Actor:
        """Restores the normaliser and the random state, and gives the stored actor.

        Where its value head is missing, or is for other reward signals, ours stays.
        """
        require_same(state, self.algo, self.network, weights_only=weights_only)
        arrays, value = dict(state.arrays), self._actor.value
        if not has_all(arrays, actor={"value": value}):
            arrays |= named_arrays(value, "actor.value.")
        actor = with_arrays(self._actor, arrays, "actor.")
        if any(name.startswith("inputs.") for name in arrays):  # from a model file
            normalizers = with_arrays(self._inputs(), arrays, "inputs.").normalizers
            pairs = zip(normalizers, self._observed, strict=True)
            self._observed = tuple(
                moments_behind(each, type(own), state) if each and own else None for each, own in pairs
            )
        else:
            self._observed = with_arrays(self._observed, arrays, "observed.")
        if not weights_only:
            self._rng.bit_generator.state = state.values["rng"]
        return actor
