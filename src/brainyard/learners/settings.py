"""What every algorithm's hyperparameters have in common."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Self

from brainyard.core.errors import InputError
from brainyard.core.settings import Settings
from brainyard.core.specs import BehaviorSpec
from brainyard.learners.protocol import LearnerState
from brainyard.nets.settings import NetworkSettings

if TYPE_CHECKING:
    from brainyard.games.rules import Rules

Schedule = Literal["linear", "constant"]


@dataclass(frozen=True)
class Situation:
    """What a learner faces. In a board game, `agents` counts boards."""

    spec: BehaviorSpec
    agents: int = 1
    rules: "Rules | None" = None


class LearnerSettings(Settings):
    def fitted(self, situation: Situation) -> Self:
        """These settings, with those that were not given chosen to suit."""
        raise NotImplementedError

    def fitted_network(self, network: NetworkSettings, situation: Situation) -> NetworkSettings:
        return network.completed()


def scheduled(value: float, schedule: Schedule, progress: float) -> float:
    return value * (1 - progress) if schedule == "linear" else value


def require_same(state: LearnerState, algo: str, network: NetworkSettings) -> None:
    """Stored weights fit only the algorithm and the network that made them."""
    if (stored := state.values.get("algo", algo)) != algo:
        raise InputError(
            f"The stored weights are for {stored}, not {algo}. Give --algo {stored}, or start anew."
        )
    for key, value in network.model_dump().items():
        if (stored := state.values["network"].get(key, value)) != value:
            raise InputError(
                f"The stored network has {key}: {stored}, but this run asks for {value}. "
                f"Leave network_settings.{key} out, or start a new run."
            )
