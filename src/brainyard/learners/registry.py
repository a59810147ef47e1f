"""The algorithms that `--algo` can name. Looking one up does not import JAX."""

import pkgutil
from dataclasses import dataclass

from brainyard.core.specs import BehaviorSpec
from brainyard.learners.ppo_settings import PPOSettings
from brainyard.learners.protocol import Learner
from brainyard.nets.settings import NetworkSettings


@dataclass(frozen=True)
class Algorithm:
    settings: type[PPOSettings]
    learner: str

    def create(
        self, spec: BehaviorSpec, settings: PPOSettings, network: NetworkSettings, seed: int
    ) -> Learner:
        learner: Learner = pkgutil.resolve_name(self.learner)(spec, settings, network, seed=seed)
        return learner


ALGORITHMS = {"ppo": Algorithm(PPOSettings, "brainyard.learners.ppo:PPO")}
