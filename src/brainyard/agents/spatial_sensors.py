"""Sensors that look around a 2-D world. A thing's tag counts from 0, and a negative tag hides it."""

import math
from collections.abc import Hashable

import numpy as np
from numpy.typing import NDArray

from brainyard.agents.parts import ALL, Rows
from brainyard.agents.sensors import Out, Read, Sensor
from brainyard.core.errors import InputError

_NOTHING = np.empty((1, 0, 0), np.float32)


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
        self._record_geometry(rays=rays, tags=tags, length=length, field_of_view=field_of_view)
        self._pose, self._circles, self._segments = pose, circles, segments
        self._length, self._tags = length, tags
        # Each ray is in the middle of an equal share, so a full circle has no two alike.
        self.angles = (((np.arange(rays) + 0.5) / rays - 0.5) * field_of_view).astype(np.float32)

    def write(self, out: Out, rows: Rows) -> None:
        out[...] = self.readings(len(out), *self.surroundings(rows))

    def surroundings(self, rows: Rows) -> tuple[np.ndarray, ...]:
        """Poses, circles and segments, each with a row for every agent or one for all."""
        circles, segments = (
            self._rows_of(read(), rows, None, width) if read else _NOTHING
            for read, width in ((self._circles, 4), (self._segments, 5))
        )
        return self._rows_of(self._pose(), rows, 3), circles, segments

    def readings(
        self, agents: int, poses: np.ndarray, circles: np.ndarray, segments: np.ndarray
    ) -> NDArray[np.float32]:
        # Arrays are [things, rays, agents]: NumPy is fastest along the last axis, so that is the long one.
        x, y, heading = np.ascontiguousarray(poses.T, np.float32)
        angles = heading + self.angles[:, None]
        ray = (x, y, np.cos(angles), np.sin(angles))
        nearest = np.full((len(self.angles), agents), self._length, np.float32)
        seen = np.zeros_like(nearest)
        for things, distances_to in ((circles, _to_circles), (segments, _to_segments)):
            if things.size:
                *geometry, tags = np.ascontiguousarray(things.T, np.float32)[:, :, None]
                _check_tags(self, tags, self._tags)
                distances, hits = distances_to(*ray, *geometry)
                distances = np.where(hits & (tags >= 0), distances, np.float32(np.inf))
                distance = distances.min(axis=0)
                seen = np.where(distance < nearest, (tags * (distances == distance)).max(axis=0), seen)
                nearest = np.minimum(nearest, distance)
        # Networks learn more from this than from a one-hot tag beside a distance, which they must multiply.
        readings = (seen == np.arange(self._tags)[:, None, None]) * (1 - nearest / self._length)
        return np.asarray(readings.T.reshape(agents, -1))


class RayBatch:
    """Gathers what single agents' ray sensors see. Casting for many costs hardly more than for one."""

    def __init__(self) -> None:
        self.waiting = 0
        self._casts: dict[Hashable, tuple[RaySensor, list[Out], list[list[Out]]]] = {}

    def write(self, sensor: Sensor, out: Out) -> None:
        """Has a sensor write `out`. A ray sensor only looks now, and the next `cast` writes for it."""
        if not isinstance(sensor, RaySensor) or type(sensor).write is not RaySensor.write:
            sensor.write(out, ALL)
            return
        seen = [each.astype(np.float32) for each in sensor.surroundings(ALL)]  # a game may reuse its arrays
        geometry = sensor.angles.tobytes(), *sensor.spec.geometry.values()
        kind = sensor.name, geometry, seen[1].shape, seen[2].shape
        _, outs, rows = self._casts.setdefault(kind, (sensor, [], []))
        outs.append(out)
        rows.append(seen)
        self.waiting += 1

    def cast(self) -> None:
        casts, self._casts, self.waiting = self._casts, {}, 0
        for sensor, outs, rows in casts.values():
            readings = sensor.readings(len(outs), *map(np.concatenate, zip(*rows, strict=True)))
            for out, reading in zip(outs, readings, strict=True):
                out[...] = reading


def _to_circles(*columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    x, y, cos, sin, centre_x, centre_y, radius = columns
    dx, dy = centre_x - x, centre_y - y
    along = dx * cos + dy * sin
    half_chord_squared = along**2 - (dx**2 + dy**2 - radius**2)
    entry = along - np.sqrt(np.abs(half_chord_squared))
    return entry, (half_chord_squared >= 0) & (entry >= 0)


def _to_segments(*columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    x, y, cos, sin, x1, y1, x2, y2 = columns
    dx, dy, run, rise = x1 - x, y1 - y, x2 - x1, y2 - y1
    with np.errstate(divide="ignore", invalid="ignore"):  # a parallel ray fails the test below
        crossing = 1 / (cos * rise - sin * run)
        distance, share = (dx * rise - dy * run) * crossing, (dx * sin - dy * cos) * crossing
    return distance, (distance >= 0) & (share >= 0) & (share <= 1)


def _check_tags(sensor: Sensor, tags: np.ndarray, count: int) -> None:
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
        self._record_geometry(cell_size=cell_size)
        self._centre, self._things, self._cell_size = centre, things, cell_size

    def surroundings(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Centres and things, each with a row for every agent or one for all."""
        things = self._rows_of(self._things(), rows, None, 3)
        return self._rows_of(self._centre(), rows, 2), things

    def write(self, out: Out, rows: Rows) -> None:
        (n_tags, height, width), (centres, things) = self.spec.shape, self.surroundings(rows)
        things = np.broadcast_to(things, (len(out), *things.shape[1:]))
        offsets = (things[..., :2] - centres[:, None]) / self._cell_size
        column, row = np.floor(offsets + np.array([width, height]) / 2).astype(int).transpose(2, 0, 1)
        tags = things[..., 2].astype(int)
        _check_tags(self, tags, n_tags)
        visible = (tags >= 0) & (row >= 0) & (row < height) & (column >= 0) & (column < width)
        out[...] = 0
        out[np.nonzero(visible)[0], tags[visible], row[visible], column[visible]] = 1
