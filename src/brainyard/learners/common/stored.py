"""Writing a learner's state, and checking that a stored one fits."""

import json
from collections.abc import Mapping

import numpy as np

from brainyard.core.errors import InputError
from brainyard.core.protocols import LearnerState
from brainyard.learners.settings import SAME_POLICY
from brainyard.nets.normalizer import Moments, Normalizer
from brainyard.nets.settings import NetworkSettings, stored_network
from brainyard.nets.weights import named_arrays


def learner_state(
    arrays: Mapping[str, np.ndarray],
    algo: str,
    network: NetworkSettings,
    rng: np.random.Generator,
    **own: object,
) -> LearnerState:
    """The arrays, with what `require_same` checks, the random state and the learner's `own` values."""
    values = {"algo": algo, "network": network.model_dump(mode="json"), "rng": rng.bit_generator.state}
    return LearnerState(arrays, values | own)


def require_same(
    state: LearnerState, algo: str, network: NetworkSettings, *, weights_only: bool = False
) -> None:
    """Refuses weights that another algorithm or another network made."""
    stored = state.values.get("algo", algo)
    if stored != algo and not (weights_only and {stored, algo} <= SAME_POLICY):
        raise InputError(
            f"The stored weights are for {stored}, not {algo}. Give --algo {stored}, or start anew."
        )
    for key, value in network.model_dump(mode="json").items():
        stored = stored_network(state.values).get(key, value)
        if key == "memory" and stored and value:  # the length of sequences shapes no weight
            stored = {**stored, "sequence_length": value["sequence_length"]}
        if stored != value:
            raise InputError(
                f"The stored network has {key}: {stored}, but this run asks for {value}. "
                f"Set network_settings.{key} to {json.dumps(stored)}, or train afresh, "
                "without --resume or --initialize-from."
            )


def has_all(arrays: Mapping[str, np.ndarray], **parts: object) -> bool:
    """Whether every array of these networks is stored under their names, in the same shape."""
    return all(
        name in arrays and arrays[name].shape == array.shape for name, array in named_arrays(parts).items()
    )


def moments_behind(normalizer: Normalizer, kind: type[Moments], state: LearnerState) -> Moments:
    """The statistics that gave a model file's normaliser. Only a checkpoint stores them as they were."""
    mean, std = (np.asarray(each, np.float64) for each in (normalizer.mean, normalizer.std))
    return kind(np.array(state.values["step"], np.float64), mean, std**2)
