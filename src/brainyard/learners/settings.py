"""What every algorithm's hyperparameters have in common."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray

from brainyard.core.errors import InputError
from brainyard.core.protocols import LearnerState
from brainyard.core.settings import Settings
from brainyard.core.specs import BehaviorSpec
from brainyard.nets.settings import NetworkSettings

if TYPE_CHECKING:
    from brainyard.games.rules import Rules

Schedule = Literal["linear", "constant"]
# Each of these can start from the policy of another.
SAME_POLICY = {"ppo", "poca", "bc"}
# Added to the logit of a choice that an agent gains in a warm start, so that it acts as before until it
# learns. It lies far below any logit that is learned, and far above a masked one.
LOCKED = -1e4


@dataclass(frozen=True)
class Situation:
    """What a learner faces. In a board game, `agents` counts boards."""

    spec: BehaviorSpec
    agents: int = 1
    rules: "Rules | None" = None
    has_memory: bool = False
    has_rivals: bool = False  # teams of agents in self-play


class LearnerSettings(Settings):
    # Settings of the run that suit the algorithm better than the trainer's own defaults.
    run_defaults: ClassVar[Mapping[str, Any]] = {}

    def fitted(self, situation: Situation) -> Self:
        """These settings, with those that were not given chosen to suit."""
        return self

    def fitted_network(self, network: NetworkSettings, situation: Situation) -> NetworkSettings:
        return network.completed()


def scheduled(value: float, schedule: Schedule, progress: float, final: float = 0.0) -> float:
    return final + (value - final) * (1 - progress) if schedule == "linear" else value


def learner_state(
    arrays: Mapping[str, NDArray[Any]],
    algo: str,
    network: NetworkSettings,
    rng: np.random.Generator,
    **own: Any,
) -> LearnerState:
    """With what `require_same` checks, the random state, and the learner's `own` values."""
    values = {"algo": algo, "network": network.model_dump(), "rng": rng.bit_generator.state}
    return LearnerState(arrays, values | own)


def require_same(
    state: LearnerState, algo: str, network: NetworkSettings, *, weights_only: bool = False
) -> None:
    """Stored weights fit only the algorithm and the network that made them."""
    stored = state.values.get("algo", algo)
    if stored != algo and not (weights_only and {stored, algo} <= SAME_POLICY):
        raise InputError(
            f"The stored weights are for {stored}, not {algo}. Give --algo {stored}, or start anew."
        )
    for key, value in network.model_dump().items():
        stored = state.values["network"].get(key, value)
        if key == "memory" and stored and value:  # the length of sequences shapes no weight
            stored = {**stored, "sequence_length": value["sequence_length"]}
        if stored != value:
            raise InputError(
                f"The stored network has {key}: {stored}, but this run asks for {value}. "
                f"Set network_settings.{key} to {json.dumps(stored)}, or train afresh, "
                "without --resume or --initialize-from."
            )
