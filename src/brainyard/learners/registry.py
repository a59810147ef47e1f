"""The algorithms that `--algo` can name. Looking one up does not import JAX."""

import pkgutil
from dataclasses import dataclass

from brainyard.learners.planning_settings import AlphaZeroSettings, MuZeroSettings
from brainyard.learners.ppo_settings import PPOSettings
from brainyard.learners.protocol import Learner
from brainyard.learners.settings import LearnerSettings, Situation
from brainyard.nets.settings import NetworkSettings


@dataclass(frozen=True)
class Algorithm:
    settings: type[LearnerSettings]
    learner: str
    takes_rules: bool = False
    # A search decides for many episodes in little more time than for one.
    episodes_per_eval: int | None = None

    def create(
        self, situation: Situation, settings: LearnerSettings, network: NetworkSettings, seed: int
    ) -> Learner:
        rules = {"rules": situation.rules} if self.takes_rules else {}
        learner: Learner = pkgutil.resolve_name(self.learner)(
            situation.spec, settings, network, seed=seed, **rules
        )
        return learner


_PLANNING = "brainyard.learners.planning:PlanningLearner"
ALGORITHMS = {
    "ppo": Algorithm(PPOSettings, "brainyard.learners.ppo:PPO"),
    "alphazero": Algorithm(AlphaZeroSettings, _PLANNING, takes_rules=True),
    "muzero": Algorithm(MuZeroSettings, _PLANNING, takes_rules=True, episodes_per_eval=25),
}
