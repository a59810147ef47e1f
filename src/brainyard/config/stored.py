"""The settings of a run that is resumed: those that it stored, under those given now."""

from typing import Any

from brainyard.config.image_order import order_layer, order_of_run
from brainyard.config.layers import Layer, is_bot, overlaid, read_layer
from brainyard.config.mlagents.translation import read_config
from brainyard.config.schema import LIMITS
from brainyard.core.errors import InputError
from brainyard.core.spelling import meaning_of
from brainyard.core.system.log import log
from brainyard.envs.target import Target
from brainyard.runs.folder import RunFolder


def resumed_layer(folder: RunFolder, given: Layer, target: Target) -> Layer:
    stored = _stored_layer(folder, with_player=target.speaks_mlagents)
    if given.values.get("initialize_from") not in (None, stored.values.get("initialize_from")):
        raise InputError(
            "--initialize-from starts a new run and --resume continues one. Give only one of them."
        )
    layer = over_stored(stored, given)
    return order_layer(layer, order_of_run(folder.path)).under(layer)


def _stored_layer(folder: RunFolder, *, with_player: bool) -> Layer:
    """Refuses a file that lacks settings, since the run would resume with defaults in their place."""
    path = folder.configuration
    written = read_layer(path).values
    is_whole = written.keys() >= {"behaviors", "worker_timeout"} or written.keys() >= {"behaviors", "debug"}
    if not (is_whole or written.keys() >= {"seed", "repeatable"} > written.keys() & {"seed", "algo"}):
        raise InputError(
            f"{path} is empty or cut short, so the run's settings are unknown. Put the whole file back, or "
            f"train on from its best model with --initialize-from {folder.path} and a new --run-id."
        )
    return read_config(path, with_player=with_player)


def over_stored(stored: Layer, given: Layer) -> Layer:
    """`given` over `stored`. A new limit or threshold replaces all the old ways to stop."""
    values = dict(stored.values)
    if any(given.values.get(limit) is not None for limit in LIMITS):
        for key in (*LIMITS, "until_plateau", "eval_threshold", "confirm_threshold"):
            values.pop(key, None)
    bots = [name for name, own in given.section("behaviors").values.items() if is_bot(own)]
    values["behaviors"] = {x: own for x, own in stored.section("behaviors").values.items() if x not in bots}
    return overlaid(Layer(values, stored.places), with_words_of(stored, given))


def with_words_of(stored: Layer, given: Layer) -> Layer:
    """`given`, with `off` and the like left as text in `env_args` if a run of version 1 began so."""

    def kept(old: Any, new: Any, key: str) -> Any:
        if isinstance(old, dict) and isinstance(new, dict):
            return {name: kept(old.get(name), value, f"{key}.{name}") for name, value in new.items()}
        if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
            return [kept(*pair, key) for pair in zip(old, new, strict=True)]
        if isinstance(old, str) and not isinstance(new, str) and meaning_of(old) is new:
            log.warning("%s stays the text %r, with which this run began. A new run gets %s.", key, old, new)
            return old
        return new

    if "env_args" not in given.values:
        return given
    arguments = kept(stored.values.get("env_args"), given.values["env_args"], "env_args")
    return Layer({**given.values, "env_args": arguments}, given.places)
