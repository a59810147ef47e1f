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
        for each in situation.spec.observations:
            if network.style == "ml-agents" and len(each.shape) > 1:
                raise InputError(
                    f"Observation {each.name!r}: image and entity networks are not supported yet."
                )
            if each.is_goal and network.goal_conditioning_type == "hyper":
                raise InputError(f"Observation {each.name!r} is a goal. Set goal_conditioning_type to none.")
        return network.completed()


def scheduled(value: float, schedule: Schedule, progress: float, final: float = 0.0) -> float:
    return final + (value - final) * (1 - progress) if schedule == "linear" else value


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
                f"Set network_settings.{key} to {str(stored).lower()}, or start a new run."
            )
