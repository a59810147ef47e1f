"""What every algorithm's hyperparameters have in common."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Literal, TypeVar

from brainyard.core.errors import InputError
from brainyard.core.settings import Settings
from brainyard.core.specs import BehaviorSpec
from brainyard.games.rules import Rules
from brainyard.nets.settings import NetworkSettings, is_camera

Kind = TypeVar("Kind", bound="LearnerSettings")
Schedule = Literal["linear", "constant"]
# Each of these can start from the policy of another.
SAME_POLICY = {"ppo", "poca", "bc"}
# Added to the logit of a choice that an agent gains in a warm start, so that it acts as before until it
# learns. It lies far below any logit that is learned, and far above a masked one.
LOCKED = -1e4
MANY_JOINTS = 3  # with this many continuous actions, an agent counts as a body
LONG_EPISODE = 500  # in decisions
_MAX_STATES = 10_000
_LARGE_CAMERA_SIDE = 80


@dataclass(frozen=True)
class Situation:
    """What a learner faces, from which its defaults are chosen. In a board game, `agents` counts boards."""

    spec: BehaviorSpec
    agents: int = 1
    rules: Rules | None = None
    has_memory: bool = False
    has_rivals: bool = False  # teams of agents in self-play
    time_limit: int | None = None
    max_steps: int | None = None  # of the whole training
    needs_memory: bool = False
    group_size: int = 0
    is_compiled: bool = False  # it is written in JAX
    is_in_engine: bool = False  # it runs in another program, which will also run the model


class LearnerSettings(Settings):
    """The base of an algorithm's `hyperparameters`."""

    # Settings of the run that suit the algorithm better than the trainer's own defaults.
    run_defaults: ClassVar[Mapping[str, object]] = {}
    # The values that give the algorithm as ML-Agents has it, and as configs before version 3 meant it.
    plain: ClassVar[Mapping[str, object]] = {}
    can_remember: ClassVar[bool] = False  # it takes `network_settings.memory`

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


def for_cameras(network: NetworkSettings, situation: Situation) -> NetworkSettings:
    """`network`, with the defaults that make large images cheaper and quicker to learn from."""
    images = [each for each in situation.spec.observations if each.is_image]
    # An engine's importer is known to run only ML-Agents' own encoders.
    if situation.is_in_engine or network.style != "standard" or not any(map(is_camera, images)):
        return network
    is_large = all(min(each.shape[1:]) >= _LARGE_CAMERA_SIDE for each in images if is_camera(each))
    is_halved = is_large and network.vis_encode_type == "auto" and not network.encoders
    return network.with_defaults(
        downscale=1 + is_halved, normalize_images=network.normalize and not network.encoders
    )


def has_countable_states(spec: BehaviorSpec) -> bool:
    """Whether the whole observation is the number of a state, as in a small maze."""
    space = spec.observation_space
    return (
        space is not None
        and space.kind == "choice"
        and len(space.sizes) == 1
        and space.sizes[0] <= _MAX_STATES
    )


def scheduled(value: float, schedule: Schedule, progress: float, final: float = 0.0) -> float:
    """`value` at this `progress`, from 0 to 1. A linear schedule ends at `final`."""
    return final + (value - final) * (1 - progress) if schedule == "linear" else value
