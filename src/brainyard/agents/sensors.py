"""Sensors that pass on what the game computes.

A sensor reads through functions. In an `AgentBatch` each gives one row per slot; a value without
that leading axis is the same for all, which is also the form that a single `Agent` uses.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from brainyard.agents.parts import Rows
from brainyard.core.errors import InputError
from brainyard.core.specs import ObservationSpec

Read = Callable[[], ArrayLike]
Out = NDArray[np.float32]


class Sensor:
    """The base of all sensors. A subclass implements `write`."""

    def __init__(self, name: str, shape: tuple[int, ...], *, goal: bool = False) -> None:
        self.name = name
        self.spec = ObservationSpec(shape, name, goal, geometry={"depth": 1})
        self.agents = 1

    def prepare(self, agents: int) -> None:
        """Called once, with the number of slots, before anything is written."""
        self.agents = agents

    def write(self, out: Out, rows: Rows) -> None:
        """Fill `out` with one observation for each slot in `rows`."""
        raise NotImplementedError

    def reset(self, rows: Rows) -> None:
        """Forget the past of the agents whose episode begins."""

    def _record_geometry(self, **settings: float) -> None:
        self.spec = replace(self.spec, geometry={**self.spec.geometry, **settings})

    def _rows_of(self, values: ArrayLike, rows: Rows, *shape: int | None) -> np.ndarray:
        """`values` for `rows`, or one row that all of them share. None in `shape` is any size."""
        array = np.asarray(values)
        if array.shape == (self.agents, *shape):
            return array[rows]
        if array.shape == (0,) and shape[0] is None:  # an empty list
            array = array.reshape(0, *(size or 0 for size in shape[1:]))
        if shape == (1,) and array.shape in ((), (self.agents,)):
            array = array[..., None]
        own = array.shape[max(array.ndim - len(shape), 0) :]
        if len(own) == len(shape) and all(size in (None, got) for size, got in zip(shape, own, strict=True)):
            if array.ndim == len(shape):
                return array[None]
            if array.shape[: -len(shape)] == (self.agents,):
                return array[rows]
        wanted = ", ".join("any" if size is None else str(size) for size in shape)
        batched = f" or ({self.agents}, {wanted})" if self.agents > 1 else ""
        raise InputError(
            f"Sensor {self.name!r} read values of shape {array.shape}, but needs ({wanted}){batched}."
        )


class VectorSensor(Sensor):
    """`size` numbers. A `goal` says what the agent should do."""

    def __init__(self, name: str, size: int, read: Read, *, goal: bool = False) -> None:
        super().__init__(name, (size,), goal=goal)
        self._read = read

    def write(self, out: Out, rows: Rows) -> None:
        out[...] = self._rows_of(self._read(), rows, *self.spec.shape)


class ImageSensor(Sensor):
    """`read` gives `(height, width, channels)`, as integers to 255 or floats to 1."""

    def __init__(self, name: str, height: int, width: int, read: Read, *, channels: int = 3) -> None:
        super().__init__(name, (channels, height, width))
        self._read = read

    def write(self, out: Out, rows: Rows) -> None:
        channels, height, width = self.spec.shape
        pixels = self._rows_of(self._read(), rows, height, width, channels)
        out[...] = pixels.transpose(0, 3, 1, 2)
        if np.issubdtype(pixels.dtype, np.integer):
            out /= 255


class EntitySensor(Sensor):
    """A list of varying length, `size` numbers per entity, padded with rows of zeros to `limit`.

    `read` gives `(entities, size)`. In a batch, `present` says which of them each agent has.
    Entities past the limit are left out, so put the most important first.
    """

    def __init__(self, name: str, limit: int, size: int, read: Read, *, present: Read | None = None) -> None:
        super().__init__(name, (limit, size))
        self.spec = replace(self.spec, is_entity_list=True)
        self._read, self._present = read, present

    def write(self, out: Out, rows: Rows) -> None:
        limit, size = self.spec.shape
        entities = self._rows_of(self._read(), rows, None, size)
        if self._present:
            present = self._rows_of(self._present(), rows, entities.shape[1]).astype(bool)[..., None]
            order = np.argsort(~present, axis=1, kind="stable")
            entities = np.take_along_axis(np.where(present, entities, 0), order, axis=1)
        count = min(limit, entities.shape[1])
        out[:, :count], out[:, count:] = entities[:, :count], 0


class StackedSensor(Sensor):
    """Another sensor's last `depth` observations, oldest first, with zeros before the episode began."""

    def __init__(self, sensor: Sensor, depth: int) -> None:
        if depth < 1:
            raise InputError(f"Sensor {sensor.name!r}: the stack's depth must be at least 1, not {depth}.")
        first, *rest = sensor.spec.shape
        super().__init__(sensor.name, (depth * first, *rest), goal=sensor.spec.is_goal)
        self.inner, geometry = sensor, sensor.spec.geometry
        self._record_geometry(**{**geometry, "depth": depth * geometry.get("depth", 1)})

    def prepare(self, agents: int) -> None:
        super().prepare(agents)
        self.inner.prepare(agents)
        self._history = np.zeros((agents, *self.spec.shape), np.float32)

    def write(self, out: Out, rows: Rows) -> None:
        width = self.inner.spec.shape[0]
        out[:, :-width] = self._history[rows, width:]
        self.inner.write(out[:, -width:], rows)
        self._history[rows] = out

    def reset(self, rows: Rows) -> None:
        self._history[rows] = 0
        self.inner.reset(rows)
