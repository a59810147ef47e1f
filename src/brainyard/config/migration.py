"""Configs that an earlier release wrote, with the keys that have been added since."""

from typing import Any

from brainyard.config.layers import Layer
from brainyard.learners.registry import BUILT_IN
from brainyard.nets.settings import PLAIN_NETWORK


def migrated(layer: Layer, version: int) -> Layer:
    """`layer` with each later key at the value that does what the earlier release did."""
    if version >= 3 or "algo" not in layer.values:
        return layer
    values = {"wrappers": [], **layer.values}
    if behaviors := layer.section("behaviors").values:
        values["behaviors"] = {name: _as_before(own) for name, own in behaviors.items()}
    return Layer(values if behaviors else _as_before(values), layer.places)


def _as_before(learner: Any) -> Any:
    if not isinstance(learner, dict) or not (algorithm := BUILT_IN.get(str(learner.get("algo")))):
        return learner
    plain = {"hyperparameters": dict(algorithm.settings.plain), "network_settings": dict(PLAIN_NETWORK)}
    return Layer(plain).under(Layer(learner)).values
