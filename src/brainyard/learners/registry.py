"""The algorithms that `--algo` can name. Looking one up does not import JAX."""

import pkgutil
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import EntryPoint, entry_points

from brainyard.core.errors import InputError, describe
from brainyard.learners.imitation.settings import BCSettings
from brainyard.learners.mmd.settings import MMDSettings
from brainyard.learners.muzero.settings import AlphaZeroSettings, MuZeroSettings
from brainyard.learners.off_policy.settings import DQNSettings, SACSettings
from brainyard.learners.ppo.settings import POCASettings, PPOSettings
from brainyard.learners.protocol import Learner
from brainyard.learners.settings import LearnerSettings, Situation
from brainyard.nets.settings import NetworkSettings

ENTRY_POINT_GROUP = "brainyard.learners"


@dataclass(frozen=True)
class Algorithm:
    """A learner with the class of its hyperparameters.

    `learner`, or the `module:name` of it, is called as `learner(spec, settings, network, seed=...)`.
    """

    settings: type[LearnerSettings]
    learner: Callable[..., Learner] | str
    takes_rules: bool = False

    def create(
        self, situation: Situation, settings: LearnerSettings, network: NetworkSettings, seed: int
    ) -> Learner:
        rules = {"rules": situation.rules} if self.takes_rules else {}
        make = pkgutil.resolve_name(self.learner) if isinstance(self.learner, str) else self.learner
        learner: Learner = make(situation.spec, settings, network, seed=seed, **rules)
        return learner


BUILT_IN = {
    "ppo": Algorithm(PPOSettings, "brainyard.learners.ppo.learner:PPO"),
    "poca": Algorithm(POCASettings, "brainyard.learners.ppo.poca:POCA"),
    "sac": Algorithm(SACSettings, "brainyard.learners.off_policy.sac:SAC"),
    "dqn": Algorithm(DQNSettings, "brainyard.learners.off_policy.dqn:DQN"),
    "bc": Algorithm(BCSettings, "brainyard.learners.imitation.cloning:BC"),
    "alphazero": Algorithm(
        AlphaZeroSettings, "brainyard.learners.muzero.learner:AlphaZero", takes_rules=True
    ),
    "muzero": Algorithm(MuZeroSettings, "brainyard.learners.muzero.learner:MuZero", takes_rules=True),
    "mmd": Algorithm(MMDSettings, "brainyard.learners.mmd.learner:MMD", takes_rules=True),
}


class _Registry(Mapping[str, Algorithm]):
    """Algorithms by name. Other packages are searched only for a name that is not built in."""

    @cached_property
    def _installed(self) -> dict[str, EntryPoint]:
        return {each.name.lower(): each for each in entry_points(group=ENTRY_POINT_GROUP)}

    def __getitem__(self, name: str) -> Algorithm:
        if name in BUILT_IN:
            return BUILT_IN[name]
        entry = self._installed[name]
        try:
            algorithm = entry.load()
        except Exception as error:
            raise InputError(f"Loading the learner {entry.value} failed with {describe(error)}") from error
        if not isinstance(algorithm, Algorithm):
            raise InputError(f"The entry point {entry.value} must name a brainyard.Algorithm.")
        return algorithm

    def __contains__(self, name: object) -> bool:
        return name in BUILT_IN or name in self._installed

    def __iter__(self) -> Iterator[str]:
        return iter({**BUILT_IN, **self._installed})

    def __len__(self) -> int:
        return len(BUILT_IN.keys() | self._installed.keys())


ALGORITHMS = _Registry()
