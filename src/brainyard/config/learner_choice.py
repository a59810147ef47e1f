"""A behaviour's algorithm with all its settings, checked and fitted to what it is to learn."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from brainyard.config.layers import Layer, layer_of
from brainyard.config.schema import BehaviorConfig, learner_layer
from brainyard.learners.registry import ALGORITHMS
from brainyard.learners.settings import LearnerSettings, Situation
from brainyard.nets.settings import NetworkSettings


@dataclass(frozen=True)
class LearnerChoice:
    algo: str
    hyperparameters: LearnerSettings
    network_settings: NetworkSettings

    def to_dict(self) -> dict[str, object]:
        sections = {"hyperparameters": self.hyperparameters, "network_settings": self.network_settings}
        return {"algo": self.algo, **{key: settings.model_dump() for key, settings in sections.items()}}


def choose_learner(
    layer: Layer,
    behavior: str | None,
    situation: Situation | None = None,
    network: Mapping[str, object] | None = None,
    discount: float | None = None,
) -> LearnerChoice:
    """A behaviour's checked settings.

    The situation fills the gaps, as do the `network` it starts from and the environment's `discount`.
    """
    own = learner_layer(layer, behavior)
    algo = own.build(BehaviorConfig).algo
    section, network_section = own.section("hyperparameters"), own.section("network_settings")
    if discount is not None and "gamma" in ALGORITHMS[algo].settings.model_fields:
        section = layer_of({"gamma": discount}, "The environment's discount, as").under(section)
    hyperparameters = section.build(ALGORITHMS[algo].settings)
    network_settings = network_section.build(NetworkSettings).with_defaults(**(network or {}))
    if situation:
        situation = replace(situation, has_memory=network_settings.memory is not None)
        with section.naming_places():
            hyperparameters = hyperparameters.fitted(situation)
        with network_section.naming_places():
            network_settings = hyperparameters.fitted_network(network_settings, situation)
    return LearnerChoice(algo, hyperparameters, network_settings)
