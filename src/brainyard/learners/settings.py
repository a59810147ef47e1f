"""What every algorithm's hyperparameters have in common."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Literal, TypeVar

from brainyard.core.errors import InputError
from brainyard.core.settings import Settings
from brainyard.core.specs import BehaviorSpec
from brainyard.games.rules import Rules
from brainyard.nets.settings import NetworkSettings

Kind = TypeVar("Kind", bound="LearnerSettings")
Schedule = Literal["linear", "constant"]
# Each of these can start from the policy of another.
SAME_POLICY = {"ppo", "poca", "bc"}
# Added to the logit of a choice that an agent gains in a warm start, so that it acts as before until it
# learns. It lies far below any logit that is learned, and far above a masked one.
LOCKED = -1e4


@dataclass(frozen=True)
class Situation:
    """What a learner faces, from which its defaults are chosen. In a board game, `agents` counts boards."""

    spec: BehaviorSpec
    agents: int = 1
    rules: Rules | None = None
    has_memory: bool = False
    has_rivals: bool = False  # teams of agents in self-play


class LearnerSettings(Settings):
    """The base of an algorithm's `hyperparameters`."""

    # Settings of the run that suit the algorithm better than the trainer's own defaults.
    run_defaults: ClassVar[Mapping[str, object]] = {}

    def fitted(self: Kind, situation: Situation) -> Kind:
        """These settings, with those that were not given chosen to suit."""
        return self

    def fitted_network(self, network: NetworkSettings, situation: Situation) -> NetworkSettings:
        """The network's settings, with those that were not given chosen to suit."""
        return network.completed()


def fit_settings(
    kind: type[Kind],
    settings: LearnerSettings | None,
    network: NetworkSettings | None,
    spec: BehaviorSpec,
    rules: Rules | None = None,
) -> tuple[Kind, NetworkSettings]:
    """Checks and completes the settings of a learner that is built by hand. Fitted ones stay as they are."""
    settings, network = settings or kind(), network or NetworkSettings()
    if not isinstance(settings, kind):
        raise InputError(f"This learner takes {kind.__name__}, not {type(settings).__name__}.")
    situation = Situation(spec, rules=rules, has_memory=network.memory is not None)
    fitted = settings.fitted(situation)
    return fitted, fitted.fitted_network(network, situation)


def scheduled(value: float, schedule: Schedule, progress: float, final: float = 0.0) -> float:
    """`value` at this `progress`, from 0 to 1. A linear schedule ends at `final`."""
    return final + (value - final) * (1 - progress) if schedule == "linear" else value
