"""Sensors that look around a 2-D world. A thing's tag counts from 0, and a negative tag hides it."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from brainyard.agents.parts import Rows
from brainyard.agents.sensors import Out, Read, Sensor
from brainyard.core.errors import InputError


class RaySensor(Sensor):
    """A fan of rays. Each gives a number per tag: for what it hits first, 1 - distance / `length`; else 0.

    `pose` gives `x, y, heading` (radians from the x axis towards y). `circles` gives rows of
    `x, y, radius, tag`, and `segments` rows of `x1, y1, x2, y2, tag`. A circle around the agent, such
    as its own body, is not seen.
    """

    def __init__(
        self,
        name: str,
        pose: Read,
        *,
        rays: int,
        length: float,
        tags: int,
        field_of_view: float = math.pi,
        circles: Read | None = None,
        segments: Read | None = None,
    ) -> None:
        if not (circles or segments) or length <= 0:
            raise InputError(f"Sensor {name!r} needs a positive length, and circles or segments to see.")
        super().__init__(name, (rays * tags,))
        self._pose, self._circles, self._segments = pose, circles, segments
        self._length, self._tags = length, tags
        # Each ray is in the middle of an equal share, so a full circle has no two alike.
        self.angles = (((np.arange(rays) + 0.5) / rays - 0.5) * field_of_view).astype(np.float32)

    def write(self, out: Out, rows: Rows) -> None:
        # Arrays are [things, rays, agents]: NumPy is fastest along the last axis, so that is the long one.
        x, y, heading = np.ascontiguousarray(self._rows_of(self._pose(), rows, 3).T, np.float32)
        angles = heading + self.angles[:, None]
        ray = (x, y, np.cos(angles), np.sin(angles))
        nearest = np.full((len(self.angles), len(out)), self._length, np.float32)
        seen = np.zeros_like(nearest)
        for read, width, distances_to in ((self._circles, 4, _to_circles), (self._segments, 5, _to_segments)):
            if read and (things := self._rows_of(read(), rows, None, width)).size:
                *geometry, tags = np.ascontiguousarray(things.T, np.float32)[:, :, None]
                _check_tags(self, tags, self._tags)
                distances, hits = distances_to(*ray, *geometry)
                distances = np.where(hits & (tags >= 0), distances, np.float32(np.inf))
                distance = distances.min(axis=0)
                seen = np.where(distance < nearest, (tags * (distances == distance)).max(axis=0), seen)
                nearest = np.minimum(nearest, distance)
        # Networks learn more from this than from a one-hot tag beside a distance, which they must multiply.
        readings = (seen == np.arange(self._tags)[:, None, None]) * (1 - nearest / self._length)
        out[...] = readings.T.reshape(len(out), -1)


def _to_circles(*columns: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    x, y, cos, sin, centre_x, centre_y, radius = columns
    dx, dy = centre_x - x, centre_y - y
    along = dx * cos + dy * sin
    half_chord_squared = along**2 - (dx**2 + dy**2 - radius**2)
    entry = along - np.sqrt(np.abs(half_chord_squared))
    return entry, (half_chord_squared >= 0) & (entry >= 0)


def _to_segments(*columns: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    x, y, cos, sin, x1, y1, x2, y2 = columns
    dx, dy, run, rise = x1 - x, y1 - y, x2 - x1, y2 - y1
    with np.errstate(divide="ignore", invalid="ignore"):  # a parallel ray fails the test below
        crossing = 1 / (cos * rise - sin * run)
        distance, share = (dx * rise - dy * run) * crossing, (dx * sin - dy * cos) * crossing
    return distance, (distance >= 0) & (share >= 0) & (share <= 1)


def _check_tags(sensor: Sensor, tags: NDArray[Any], count: int) -> None:
    if tags.size and tags.max() >= count:
        raise InputError(
            f"Sensor {sensor.name!r} saw tag {tags.max():g}, but has {count} tags, numbered from 0."
        )


class GridSensor(Sensor):
    """Which cells around the agent hold something, as an image with one channel per tag.

    `centre` gives `x, y`, and `things` gives rows of `x, y, tag`. Columns follow x, and rows follow y.
    """

    def __init__(
        self,
        name: str,
        centre: Read,
        things: Read,
        *,
        height: int,
        width: int,
        tags: int,
        cell_size: float = 1.0,
    ) -> None:
        super().__init__(name, (tags, height, width))
        self._centre, self._things, self._cell_size = centre, things, cell_size

    def write(self, out: Out, rows: Rows) -> None:
        n_tags, height, width = self.spec.shape
        things = self._rows_of(self._things(), rows, None, 3)
        things = np.broadcast_to(things, (len(out), *things.shape[1:]))
        offsets = (things[..., :2] - self._rows_of(self._centre(), rows, 2)[:, None]) / self._cell_size
        column, row = np.floor(offsets + np.array([width, height]) / 2).astype(int).transpose(2, 0, 1)
        tags = things[..., 2].astype(int)
        _check_tags(self, tags, n_tags)
        visible = (tags >= 0) & (row >= 0) & (row < height) & (column >= 0) & (column < width)
        out[...] = 0
        out[np.nonzero(visible)[0], tags[visible], row[visible], column[visible]] = 1
