"""An agent's observations, cut into the inputs that a person would name."""

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from brainyard.core.specs import BehaviorSpec, ObservationSpec

_MAX_INPUTS = 96  # of one observation
_PATCHES = 5  # along each side of an image


class Input(NamedTuple):
    """Some numbers of one observation, by their places in its flat form."""

    label: str
    observation: int
    places: NDArray[np.intp]


def name_of(spec: BehaviorSpec, index: int) -> str:
    return spec.observations[index].name or ("observation" if len(spec.observations) == 1 else f"obs_{index}")


def rays_in(sensor: ObservationSpec) -> tuple[int, int, int] | None:
    """The frames, rays and tags of a ray sensor's numbers."""
    rays, tags = (int(sensor.geometry.get(key, 0)) for key in ("rays", "tags"))
    is_fan = rays > 0 and tags > 0 and "field_of_view" in sensor.geometry and not sensor.size % (rays * tags)
    return (sensor.size // (rays * tags), rays, tags) if is_fan else None


def inputs_of(spec: BehaviorSpec) -> list[Input]:
    return [
        Input(name_of(spec, index) + label, index, places.ravel())
        for index, sensor in enumerate(spec.observations)
        for label, places in _parts(sensor)
    ]


def _parts(sensor: ObservationSpec) -> Iterator[tuple[str, NDArray[np.intp]]]:
    places = np.arange(sensor.size).reshape(sensor.shape)
    if (fan := rays_in(sensor)) and fan[1] <= _MAX_INPUTS:
        for ray in range(fan[1]):
            degrees = math.degrees(((ray + 0.5) / fan[1] - 0.5) * sensor.geometry["field_of_view"])
            yield f": ray {ray} at {degrees:.0f}°", places.reshape(fan)[:, ray]
    elif sensor.is_image:
        for rows, columns in product(*(_stretches(size, _PATCHES) for size in sensor.shape[1:])):
            yield f"[:, {_words(rows)}, {_words(columns)}]", places[:, rows, columns]
    elif sensor.is_entity_list:  # whose order means nothing
        for columns in _stretches(sensor.shape[1], _MAX_INPUTS):
            yield f"[:, {_words(columns)}]", places[:, columns]
    elif sensor.size <= _MAX_INPUTS:
        for index in np.ndindex(sensor.shape):
            yield str(list(index)), np.array(places[index])
    else:
        for rows in _stretches(sensor.shape[0], _MAX_INPUTS // 2):
            yield f"[{_words(rows)}]", places[rows]


def _stretches(size: int, most: int) -> list[slice]:
    return [
        slice(int(each[0]), int(each[-1]) + 1) for each in np.array_split(np.arange(size), min(size, most))
    ]


def _words(part: slice) -> str:
    return str(part.start) if part.stop == part.start + 1 else f"{part.start}:{part.stop}"
