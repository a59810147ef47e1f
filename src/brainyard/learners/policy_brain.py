"""The brain of a policy in training."""

import numpy as np

from brainyard.brains.onnx_brain import open_session, session_inputs
from brainyard.core.specs import BehaviorSpec
from brainyard.core.steps import Actions, Steps
from brainyard.nets.export import GUMBEL_NOISE, NORMAL_NOISE, export_sampler
from brainyard.nets.policy import Policy


class PolicyBrain:
    """Samples with `rng`; without one it takes the most likely action.

    It runs the policy's ONNX form. For a small batch that costs half of a JAX call, and needs no
    compiling and no padding. The price is a few milliseconds in `follow`.
    """

    def __init__(self, policy: Policy, spec: BehaviorSpec, rng: np.random.Generator | None = None) -> None:
        self._spec, self._rng = spec, rng
        self._starts = np.array(spec.actions.starts, np.int64)
        self.follow(policy)

    def follow(self, policy: Policy) -> None:
        model = export_sampler(policy, self._spec)
        self._outputs = [output.name for output in model.graph.output]
        self._session = open_session(model.SerializeToString(), "The policy")

    def decide(self, steps: Steps) -> Actions:
        feed, rng, count = session_inputs(steps, self._spec), self._rng, len(steps)
        if size := self._spec.actions.continuous_size:
            shape = (count, size)
            feed[NORMAL_NOISE] = (
                rng.standard_normal(shape, np.float32) if rng else np.zeros(shape, np.float32)
            )
        if size := self._spec.actions.mask_size:
            shape = (count, size)
            feed[GUMBEL_NOISE] = (rng.gumbel(size=shape) if rng else np.zeros(shape)).astype(np.float32)
        extras = dict(zip(self._outputs, self._session.run(self._outputs, feed), strict=True))
        discrete = extras["choices"] + self._starts if "choices" in extras else None
        return Actions(extras.pop("bounded", None), discrete, extras)
